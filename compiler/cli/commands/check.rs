//! `polc check`: runs every check on some policies, and prints the findings.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use clap::{Args, ValueEnum};
use polc_core::Resolution;
use polc_core::policy::{Effect, Policy};
use polc_report::checks;
use polc_report::located::LocatedDiagnostic;
use polc_syntax::diagnostic::{Diagnostic, Severity};
use polc_syntax::source::FileId;
use polc_syntax::text;

use super::exit::{FAILURE, FINDINGS, SUCCESS};
use crate::arguments::{DEFAULT_POLICY, LoadArgs};
use crate::disk::{discovery, queries};
use crate::error::Result;
use crate::loading;
use crate::report::{self, Stream, github, human, json, progress, sarif};

#[derive(Debug, thiserror::Error)]
#[error("there is no policy in {}", text::quote(.0))]
struct NoPolicy(String);

/// Find mistakes and conflicts in a policy, prove its assertions and run its tests
#[derive(Args)]
#[command(after_help = "Examples:\n  polc check policy.pol --deny-warnings\n  polc check . --format github")]
pub struct Check {
    /// Policies in any supported format, or directories to search for them
    #[arg(value_name = "PATH", default_value = DEFAULT_POLICY)]
    paths: Vec<String>,

    /// Exit with 1 on a warning too
    #[arg(long)]
    deny_warnings: bool,

    #[arg(long, value_enum, default_value_t)]
    format: Output,

    /// Write each of the solver's queries to this directory, as SMT-LIB 2
    #[arg(long, value_name = "DIR")]
    emit_smt: Option<PathBuf>,

    #[command(flatten)]
    input: LoadArgs,
}

#[derive(Clone, Copy, Default, PartialEq, ValueEnum)]
enum Output {
    #[default]
    Human,
    Json,
    /// SARIF 2.1.0, for code scanning
    Sarif,
    /// Annotations for a GitHub workflow
    Github,
}

impl Check {
    pub fn run(self) -> Result<u8> {
        queries::record(self.emit_smt.as_deref(), || self.check())?
    }

    fn check(&self) -> Result<u8> {
        let mut code = SUCCESS;
        let (mut findings, mut failures) = (Vec::new(), Vec::new());
        for loaded in self.paths.iter().flat_map(|path| self.policies_at(path)) {
            let Resolution { sources, mut diagnostics, policy, .. } = match loaded {
                Ok(resolution) => resolution,
                Err(error) => {
                    report::failure(&*error);
                    failures.push(error.to_string());
                    code = FAILURE;
                    continue;
                }
            };
            if let Some(policy) = &policy {
                progress::step(&format!("checking {}", sources.file(FileId::ROOT).name));
                diagnostics = checks::run(policy, &sources, diagnostics, Severity::Warning);
            } else {
                diagnostics = checks::unresolved(diagnostics, &sources);
            }
            if diagnostics.iter().any(|diagnostic| diagnostic.is_error() || self.deny_warnings) {
                code = code.max(FINDINGS);
            }
            if self.format == Output::Human {
                let (name, drawn) =
                    (&sources.file(FileId::ROOT).name, human::diagnostics(&diagnostics, &sources, Stream::Stdout));
                report::result(&format!(
                    "{drawn}{}: {}\n",
                    text::visible(name),
                    summary(&diagnostics, policy.as_ref())
                ))?;
            } else {
                findings.extend(LocatedDiagnostic::all(&diagnostics, &sources));
            }
        }
        // Two policies may import the same mistake.
        let mut seen = HashSet::new();
        findings.retain(|finding| seen.insert((finding.code, finding.location.clone(), finding.in_full())));
        report::result(&match self.format {
            Output::Human => String::new(),
            Output::Json => text::json(&json::Diagnostics { diagnostics: findings }, false),
            Output::Sarif => sarif::log(&findings, &failures),
            Output::Github => github::annotations(&findings),
        })?;
        Ok(code)
    }

    fn policies_at(&self, path: &str) -> Vec<Result<Resolution>> {
        let load = |path: &str| {
            progress::step(&format!("reading {path}"));
            Ok(loading::load(path, &self.input)?.resolution)
        };
        if !Path::new(path).is_dir() {
            return vec![load(path)];
        }
        progress::step(&format!("searching {path}"));
        let names = match discovery::policies_in(path) {
            Ok(names) if names.is_empty() => return vec![Err(NoPolicy(path.to_owned()).into())],
            Ok(names) => names,
            Err(error) => return vec![Err(error.into())],
        };
        let loaded: Vec<_> = names.iter().map(|name| load(name)).collect();
        // An imported file may use its importer's names, and so is checked as a part of the importer.
        let imports: Vec<HashSet<&str>> = loaded
            .iter()
            .map(|loaded| loaded.iter().flat_map(|loaded| &loaded.imported).map(String::as_str).collect())
            .collect();
        let mut is_part = vec![false; names.len()];
        for (index, name) in names.iter().enumerate().rev() {
            is_part[index] = !loaded[index].as_ref().is_ok_and(|loaded| stands_alone(name, loaded))
                && (0..names.len()).any(|other| other != index && !is_part[other] && imports[other].contains(&**name));
        }
        loaded.into_iter().zip(is_part).filter(|(_, is_part)| !is_part).map(|(loaded, _)| loaded).collect()
    }
}

/// Whether a file is a policy in its own right, whose findings an importer's rules and waivers must not hide.
fn stands_alone(name: &str, loaded: &Resolution) -> bool {
    loaded.policy.as_ref().is_some_and(|policy| {
        Path::new(name).file_stem() == Path::new(DEFAULT_POLICY).file_stem()
            || !policy.assertions.is_empty() && policy.rules.iter().any(|rule| rule.effect == Effect::Allow)
    })
}

fn summary(diagnostics: &[Diagnostic], policy: Option<&Policy>) -> String {
    let errors = diagnostics.iter().filter(|diagnostic| diagnostic.is_error()).count();
    let counted =
        |(number, noun, suffix): (usize, &str, &str)| (number > 0).then(|| text::count(number, noun) + suffix);
    let (tests, assertions) =
        policy.filter(|_| errors == 0).map_or((0, 0), |policy| (policy.tests.len(), policy.assertions.len()));
    let parts = [
        (errors, "error", ""),
        (diagnostics.len() - errors, "warning", ""),
        (assertions, "assertion", " proved"),
        (tests, "test", " passed"),
    ];
    let ok = (errors == 0).then(|| "ok".to_owned());
    ok.into_iter().chain(parts.into_iter().filter_map(counted)).collect::<Vec<_>>().join(", ")
}
