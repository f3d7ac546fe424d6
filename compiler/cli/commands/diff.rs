//! `polc diff`.

use clap::{Args, ValueEnum};
use polc_core::policy::ScopeNames;
use polc_syntax::text::quote;

use super::{FINDINGS, FINE};
use crate::arguments::{Input, ScopeArgs};
use crate::report::diff::{Compared, Review};
use crate::report::{self, progress};
use crate::review::agents;
use crate::review::changed::{self, Changed, Versions};
use crate::{loading, review};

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

    #[command(flatten)]
    scope: ScopeArgs,

    #[command(flatten)]
    input: Input,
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

impl Diff {
    pub fn run(self) -> Result<u8, String> {
        progress::step("reading both sides");
        let Changed { policies: versions, others } = match (&self.git, &self.paths[..]) {
            (Some(revision), paths) => changed::since(revision, paths, &self.input)?,
            (None, [old, new]) => self.two_files(old, new)?,
            (None, _) => return Err("name the old policy and the new one, or a commit with --git".into()),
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
            let [old, new] = sides.map(|side| side.ready(&ScopeNames::default()));
            let (old, new) = (old.map_err(|error| format!("on the old side, {error}"))?, new?);
            if old.names.task != new.names.task || old.names.tool != new.names.tool {
                return Err(format!(
                    "{} was built for another --task or --tool than before; compare the policies",
                    quote(names[1].as_deref().unwrap_or_default())
                ));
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
        policies.extend(others.into_iter().map(|other| Compared { diff: other.diff(), names: other.names }));
        let review = Review::new(policies, self.git.is_some());
        report::result(&match self.format {
            Output::Human => review.human(),
            Output::Json => review.json(),
            Output::Markdown => review.markdown(),
            Output::Html => review.html(),
        })?;
        Ok(if review.verdict.needs_review() { FINDINGS } else { FINE })
    }

    fn two_files(&self, old: &String, new: &String) -> Result<Changed, String> {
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
