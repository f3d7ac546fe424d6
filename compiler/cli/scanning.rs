//! What a person should know of a staged change before agreeing to it.

use std::collections::{BTreeMap, BTreeSet};
use std::io::Read;
use std::path::{Component, Path, PathBuf};
use std::time::Duration;

use polc_core::eval::Session;
use polc_core::policy::ScopeNames;
use polc_core::policy::{Effect, Verb};
use polc_core::request::Request;
use polc_runtime::monitor::{Citation, Loaded};
use polc_runtime::stage::{Change, Content, Stage};
use polc_runtime::system::cannot;
use similar::TextDiff;

use crate::arguments::Input;
use crate::{keeping, loading};

const MOST_SCANNED_BYTES: u64 = 64 << 20;
/// What is protected whatever the run's policy says.
const PROTECTED: &str = "import \"std/protect\"\nallow write \"/\"\n";

pub struct Finding {
    pub what: String,
    pub can_be_accepted: bool,
}

#[derive(Default)]
pub struct Review {
    pub findings: Vec<Finding>,
    /// With secrets taken out. `None` for what is not text.
    pub difference: Option<String>,
}

pub struct Scanner {
    /// The run's own, and `std/protect`.
    policies: [Loaded; 2],
    /// Where a link comes or goes.
    links: BTreeSet<PathBuf>,
}

/// `None` if it is too large.
fn bytes(content: &Option<Content>) -> Result<Option<Vec<u8>>, String> {
    let Some(Content::File { source, .. }) = content else { return Ok(Some(Vec::new())) };
    let mut bytes = Vec::new();
    let read = std::fs::File::open(source).and_then(|file| file.take(MOST_SCANNED_BYTES + 1).read_to_end(&mut bytes));
    Ok((read.map_err(cannot("read", source))? as u64 <= MOST_SCANNED_BYTES).then_some(bytes))
}

impl Scanner {
    pub fn new(stage: &Stage, changes: &[Change]) -> Result<Self, String> {
        let own = loading::load(&stage.policy().to_string_lossy(), &Input::default())?;
        let own = keeping::prepare(own, &ScopeNames::default())?;
        let anchors = &own.policy().anchors;
        let params = BTreeMap::from(
            [("workspace", &anchors.workspace), ("home", &anchors.home)]
                .map(|(name, it)| (name.to_owned(), it.clone())),
        );
        let protected = keeping::prepare(loading::of_text(PROTECTED, &params)?, &ScopeNames::default())?;
        let has_link =
            |change: &&Change| [&change.before, &change.after].iter().any(|it| matches!(it, Some(Content::Link(_))));
        Ok(Self {
            policies: [own, protected],
            links: changes.iter().filter(has_link).map(|it| it.path.clone()).collect(),
        })
    }

    /// Why a path may not be changed, if it may not.
    fn protection(&self, verb: Verb, path: &str) -> Option<String> {
        self.policies.iter().find_map(|loaded| {
            let answer = Session::new(loaded.policy(), loaded.scope).decide(&Request::Path(verb, path.to_owned()));
            let rule = Citation::all(&answer, loaded.policy(), &loaded.sources, |_| String::new()).into_iter().next();
            let why =
                rule.map(|rule| format!("{} ({})", rule.because.as_ref().unwrap_or(&rule.statement), rule.place()));
            (answer.effect != Effect::Allow).then(|| why.unwrap_or("the policy does not grant it".to_owned()))
        })
    }

    /// Whether a link could lead out of the workspace, or to what is protected. Other links may lie on its way.
    fn is_leaving(&self, link: &Path, target: &Path) -> bool {
        let climbs_late = target
            .components()
            .skip_while(|part| *part == Component::ParentDir)
            .any(|part| part == Component::ParentDir);
        let reached = link.parent().and_then(|directory| polc_runtime::paths::real(&directory.join(target)).ok());
        let is_safe = |reached: &Path| {
            reached.starts_with(&self.policies[0].policy().anchors.workspace)
                && reached.to_str().is_some_and(|reached| self.protection(Verb::Write, reached).is_none())
        };
        // The real tree does not show yet where those will lead.
        let mut steps = link.ancestors().skip(1).map(Path::to_owned).collect::<Vec<_>>();
        let named = link.parent().map(|directory| directory.join(target)).unwrap_or_default();
        steps.extend(
            named
                .ancestors()
                .filter_map(|step| Some(polc_runtime::paths::real(step.parent()?).ok()?.join(step.file_name()?))),
        );
        climbs_late
            || steps.iter().chain(&reached).any(|step| self.links.contains(step))
            || !reached.is_some_and(|reached| is_safe(&reached))
    }

    pub fn review(&self, change: &Change) -> Result<Review, String> {
        let mut review = Review::default();
        let mut flag = |what: String, can_be_accepted| review.findings.push(Finding { what, can_be_accepted });
        if change.has_conflict {
            flag("it has changed since the run began".to_owned(), false);
        }
        let verb = if change.after.is_some() { Verb::Write } else { Verb::Delete };
        match change.path.to_str().map(|path| self.protection(verb, path)) {
            None => flag("its name is not UTF-8, so no rule can be held against it".to_owned(), false),
            Some(why) => why.into_iter().for_each(|why| flag(format!("it is protected: {why}"), true)),
        }
        if change.path.ends_with(".git") && matches!(change.after, Some(Content::File { .. } | Content::Link(_))) {
            flag("it tells git whose hooks and configuration to obey".to_owned(), true);
        }
        match &change.after {
            Some(Content::Special) => flag("it is a pipe or a socket".to_owned(), false),
            Some(Content::Link(target)) if self.is_leaving(&change.path, target) => {
                flag("it is a link that may lead out of the workspace, or to a protected path".to_owned(), true);
            }
            Some(Content::Link(_) | Content::Directory { .. }) | None => {}
            Some(Content::File { .. }) => {
                let (old, Some(new)) = (bytes(&change.before)?.unwrap_or_default(), bytes(&change.after)?) else {
                    flag(
                        format!("it is too large to search for secrets, at over {} MiB", MOST_SCANNED_BYTES >> 20),
                        true,
                    );
                    return Ok(review);
                };
                let (is_text, redactor) = (!old.contains(&0) && !new.contains(&0), &self.policies[0].redactor);
                let [old, new] = [&old, &new].map(|bytes| String::from_utf8_lossy(bytes));
                let [before, after] = [&old, &new].map(|text| {
                    redactor.find(text).into_iter().map(|secret| &text.as_bytes()[secret]).collect::<BTreeSet<_>>()
                });
                if !after.is_subset(&before) {
                    flag("it gains what looks like a secret".to_owned(), true);
                }
                let [old, new] = [&old, &new].map(|text| redactor.text(text));
                let shown = || {
                    TextDiff::configure()
                        .timeout(Duration::from_secs(2))
                        .diff_lines(&*old, &*new)
                        .unified_diff()
                        .to_string()
                };
                review.difference = is_text.then(shown);
            }
        }
        Ok(review)
    }
}
