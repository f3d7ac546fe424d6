//! `polc diff`.

use std::path::{Path, PathBuf};

use clap::{Args, ValueEnum};
use polc_core::policy::ScopeNames;
use polc_runtime::system::{self, sha256};
use polc_syntax::text::quote;
use serde_json::json;

use super::exit::{FINDINGS, SUCCESS};
use crate::arguments::{LoadArgs, ScopeArgs};
use crate::disk::{cannot_read, policies, queries};
use crate::error::Result;
use crate::loading;
use crate::project::Config;
use crate::report::diff::{Compared, Review};
use crate::report::{self, progress};
use crate::review::changed::{self, Changed, Versions};
use crate::review::digest::Digest;
use crate::review::sides::Sides;
use crate::review::{self, agents};

/// Say what a change to a policy makes possible, and impossible
#[derive(Args)]
#[command(
    override_usage = "polc diff [OPTIONS] OLD NEW\n       polc diff [OPTIONS] --git REV [PATH]...",
    after_help = "Exits with 1 if the change widens the policy, or may.\n\nExamples:\n  polc diff old.pol new.pol\n  polc diff --git origin/main --format markdown"
)]
pub struct Diff {
    /// The old policy and the new one; with --git, the files or directories to look in
    #[arg(value_name = "PATH")]
    paths: Vec<String>,

    /// Compare each policy that differs between this commit and the work tree
    #[arg(long, value_name = "REV")]
    git: Option<String>,

    /// Exit with 0 if the review has this digest, which any change to a file under review replaces
    #[arg(long, value_name = "DIGEST")]
    accept: Option<String>,

    #[arg(long, value_enum, default_value_t)]
    format: Output,

    /// Write each of the solver's queries to this directory, as SMT-LIB 2
    #[arg(long, value_name = "DIR")]
    emit_smt: Option<PathBuf>,

    #[command(flatten)]
    scope: ScopeArgs,

    #[command(flatten)]
    input: LoadArgs,
}

#[derive(Clone, Copy, Default, PartialEq, ValueEnum)]
enum Output {
    #[default]
    Human,
    Json,
    /// A comment for a pull request
    Markdown,
    /// One page, with the source and the dependency graph
    Html,
}

#[derive(Debug, thiserror::Error)]
enum DiffError {
    #[error("name the old policy and the new one, or a commit with --git")]
    NoOperands,
    #[error("{} was built for another --task or --tool than before; compare the policies", quote(.name))]
    OtherScope { name: String },
}

impl Diff {
    pub fn run(self) -> Result<u8> {
        queries::record(self.emit_smt.as_deref(), || self.compare())?
    }

    fn compare(&self) -> Result<u8> {
        progress::step("reading both sides");
        let Changed { policies: versions, others, config, digest } = match (&self.git, &self.paths[..]) {
            (Some(revision), paths) => changed::since(revision, paths, &self.input)?,
            (None, [old, new]) => self.two_files(old, new)?,
            (None, _) => return Err(DiffError::NoOperands.into()),
        };
        let mut policies: Vec<Compared> = Vec::new();
        for Versions { names, sides: Sides { policies: [old, new], remarks }, importers } in versions {
            // An imported file's widening shows in its importers. If they all hide it, it may still be deployed by itself.
            let is_shown = |importer: &String| {
                policies
                    .iter()
                    .any(|other| other.names.contains(&Some(importer.clone())) && other.diff.verdict().needs_review())
            };
            if importers.iter().any(is_shown) {
                continue;
            }
            let (new, old) = (new.into_scoped(&ScopeNames::default())?, old.into_scoped(&ScopeNames::default())?);
            if old.names.task != new.names.task || old.names.tool != new.names.tool {
                return Err(DiffError::OtherScope { name: names[1].clone().unwrap_or_default() }.into());
            }
            let name = names.iter().flatten().last().map_or("", String::as_str);
            progress::step(&format!("comparing {name}"));
            let mut diff = review::compare(old, new, &self.scope.names(), self.format == Output::Html)?;
            remarks.add_to(&mut diff, name);
            let is_listed = |importer: &String| {
                policies.iter().any(|it| it.names.contains(&Some(importer.clone())) && !it.diff.changes.is_empty())
            };
            let adds_nothing =
                diff.changes.is_empty() || importers.iter().any(is_listed) && !diff.verdict().needs_review();
            if importers.is_empty() || !adds_nothing {
                policies.push(Compared { names, diff });
            }
        }
        policies.extend(others.into_iter().map(|other| Compared { diff: other.diff, names: other.names }));
        for Compared { diff, .. } in &mut policies {
            diff.findings.retain_mut(|finding| config.severity(finding.code).map(|it| finding.severity = it).is_some());
        }
        let mut review = Review::new(policies, self.git.is_some());
        let needs_review = review.verdict.needs_review();
        review.digest = digest.filter(|_| needs_review).map(|digest| digest.finish(&self.scope, &self.input));
        review.is_accepted = review.digest.is_some() && review.digest == self.accept;
        report::result(&match self.format {
            Output::Human => review.human(),
            Output::Json => review.json(),
            Output::Markdown => review.markdown(),
            Output::Html => review.html(),
        })?;
        if !needs_review || review.is_accepted {
            return Ok(SUCCESS);
        }
        if self.accept.is_some() {
            report::error("--accept does not give the digest of this review; a file may have changed since");
        }
        Ok(FINDINGS)
    }

    fn two_files(&self, old: &String, new: &String) -> Result<Changed> {
        if self.input.from.is_none()
            && self.input.layer.is_empty()
            && let Some(other) = agents::compare_files([old, new])?
        {
            let digest = digest_of_files([old, new])?;
            return Ok(Changed { policies: Vec::new(), others: vec![other], config: Config::default(), digest });
        }
        let (before, after) = system::both(|| loading::load(old, &self.input), || loading::load(new, &self.input))?;
        let (files, mut digest) = ([before?, after?], Digest::default());
        for file in &files {
            digest.add_policy(file);
        }
        let (names, sides) = ([Some(old.clone()), Some(new.clone())], Sides::of_named(files, &self.input)?);
        let policies = vec![Versions { names, sides, importers: Vec::new() }];
        Ok(Changed { policies, others: Vec::new(), config: Config::default(), digest: Some(digest) })
    }
}

/// `None` if a file is a pipe, which cannot be read again.
fn digest_of_files(paths: [&String; 2]) -> Result<Option<Digest>> {
    let mut digest = Digest::default();
    for path in paths {
        if !Path::new(path).is_file() && path != "/dev/null" {
            return Ok(None);
        }
        digest.add(json!(sha256(policies::read_bytes(path).map_err(|error| cannot_read(path, error))?)));
    }
    Ok(Some(digest))
}
