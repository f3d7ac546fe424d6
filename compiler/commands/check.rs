use clap::{Args, ValueEnum};
use polc_lang::diagnostic::Diagnostic;
use polc_lang::{Resolution, eval, text};

use super::arguments::{DEFAULT_POLICY, Input};
use super::{COULD_NOT, FINDINGS, FINE};
use crate::loading;
use crate::report::{self, Stream, human, json};

/// Find mistakes in a policy, and run its tests
#[derive(Args)]
#[command(after_help = "Example:\n  polc check policy.pol --deny-warnings")]
pub struct Check {
    /// Policies, in any supported format
    #[arg(value_name = "PATH", default_value = DEFAULT_POLICY)]
    paths: Vec<String>,

    /// Exit with 1 on a warning too
    #[arg(long)]
    deny_warnings: bool,

    #[arg(long, value_enum, default_value_t)]
    format: Output,

    #[command(flatten)]
    input: Input,
}

#[derive(Clone, Copy, Default, ValueEnum)]
enum Output {
    #[default]
    Human,
    Json,
}

impl Check {
    pub fn run(self) -> Result<u8, String> {
        let mut code = FINE;
        let mut findings = Vec::new();
        for path in &self.paths {
            let Resolution { sources, mut diagnostics, policy } = match loading::load(path, &self.input) {
                Ok(loaded) => loaded.resolution,
                Err(message) => {
                    report::error(&message);
                    code = COULD_NOT;
                    continue;
                }
            };
            diagnostics.extend(policy.iter().flat_map(eval::run_tests));
            diagnostics.sort();
            if diagnostics.iter().any(|diagnostic| diagnostic.is_error() || self.deny_warnings) {
                code = code.max(FINDINGS);
            }
            match self.format {
                Output::Json => {
                    findings.extend(diagnostics.iter().map(|diagnostic| json::Finding::new(diagnostic, &sources)))
                }
                Output::Human => {
                    let drawn = human::diagnostics(&diagnostics, &sources, Stream::Stdout);
                    report::result(&format!(
                        "{drawn}{}: {}\n",
                        text::visible(path),
                        tally(&diagnostics, policy.as_ref())
                    ))?;
                }
            }
        }
        if let Output::Json = self.format {
            report::result(&text::json(&json::Diagnostics { diagnostics: findings }, false))?;
        }
        Ok(code)
    }
}

fn tally(diagnostics: &[Diagnostic], policy: Option<&polc_lang::policy::Policy>) -> String {
    let errors = diagnostics.iter().filter(|diagnostic| diagnostic.is_error()).count();
    let counted =
        |(number, noun, suffix): (usize, &str, &str)| (number > 0).then(|| text::count(number, noun) + suffix);
    let (tests, assertions) =
        policy.filter(|_| errors == 0).map_or((0, 0), |policy| (policy.tests.len(), policy.assertions.len()));
    let parts = [
        (errors, "error", ""),
        (diagnostics.len() - errors, "warning", ""),
        (tests, "test", " passed"),
        (assertions, "assertion", " read but not proved"),
    ];
    let ok = (errors == 0).then(|| "ok".to_owned());
    ok.into_iter().chain(parts.into_iter().filter_map(counted)).collect::<Vec<_>>().join(", ")
}
