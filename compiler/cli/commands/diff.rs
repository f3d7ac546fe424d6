//! `polc diff`.

use std::path::PathBuf;

use clap::{Args, ValueEnum};
use polc_core::ScopedPolicy;
use polc_core::policy::ScopeNames;
use polc_syntax::text::quote;

use super::exit::{FINDINGS, SUCCESS};
use crate::arguments::{LoadArgs, ScopeArgs};
use crate::disk::queries;
use crate::error::Result;
use crate::loading::{self, LoadError, LoadedPolicy};
use crate::report::diff::{Compared, Review};
use crate::report::{self, progress};
use crate::review::changed::{self, Changed, Versions};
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
    /// The cause is no `source`, since its diagnostics are printed already.
    #[error("on the old side, {0}")]
    OldSide(LoadError),
    #[error("{} was built for another --task or --tool than before; compare the policies", quote(.name))]
    OtherScope { name: String },
}

impl Diff {
    pub fn run(self) -> Result<u8> {
        queries::record(self.emit_smt.as_deref(), || self.compare())?
    }

    fn compare(&self) -> Result<u8> {
        progress::step("reading both sides");
        let Changed { policies: versions, others } = match (&self.git, &self.paths[..]) {
            (Some(revision), paths) => changed::since(revision, paths, &self.input)?,
            (None, [old, new]) => self.two_files(old, new)?,
            (None, _) => return Err(DiffError::NoOperands.into()),
        };
        let mut policies: Vec<Compared> = Vec::new();
        for Versions { names, sides, importers } in versions {
            // An imported file's widening shows in its importers. If they all hide it, it may still be deployed by itself.
            let is_shown = |importer: &String| {
                policies
                    .iter()
                    .any(|other| other.names.contains(&Some(importer.clone())) && other.diff.verdict().needs_review())
            };
            if importers.iter().any(is_shown) {
                continue;
            }
            let [old, new] = resolved(sides)?;
            if old.names.task != new.names.task || old.names.tool != new.names.tool {
                return Err(DiffError::OtherScope { name: names[1].clone().unwrap_or_default() }.into());
            }
            progress::step(&format!("comparing {}", names.iter().flatten().last().map_or("", String::as_str)));
            let diff = review::compare(old, new, &self.scope.names(), self.format == Output::Html)?;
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
        let review = Review::new(policies, self.git.is_some());
        report::result(&match self.format {
            Output::Human => review.human(),
            Output::Json => review.json(),
            Output::Markdown => review.markdown(),
            Output::Html => review.html(),
        })?;
        Ok(if review.verdict.needs_review() { FINDINGS } else { SUCCESS })
    }

    fn two_files(&self, old: &String, new: &String) -> Result<Changed> {
        if self.input.from.is_none()
            && self.input.layer.is_empty()
            && let Some(other) = agents::compare_files([old, new])?
        {
            return Ok(Changed { policies: Vec::new(), others: vec![other] });
        }
        let (before, after) =
            polc_runtime::system::both(|| loading::load(old, &self.input), || loading::load(new, &self.input))?;
        let names = [Some(old.clone()), Some(new.clone())];
        Ok(Changed {
            policies: vec![Versions { names, sides: [before?, after?], importers: Vec::new() }],
            others: Vec::new(),
        })
    }
}

/// If both sides have errors, the diagnostics of both are shown.
fn resolved(sides: [LoadedPolicy; 2]) -> Result<[ScopedPolicy; 2]> {
    match sides.map(|side| side.into_scoped(&ScopeNames::default())) {
        [Ok(old), new] => Ok([old, new?]),
        [Err(old), new] => {
            report::diagnostics_of(&old);
            if let Err(new) = &new {
                report::diagnostics_of(new);
            }
            Err(DiffError::OldSide(old).into())
        }
    }
}
