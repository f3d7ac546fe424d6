//! Reviews a staged change for `polc promote`: its diff, and the reasons not to apply it.

use std::collections::{BTreeMap, BTreeSet};
use std::io::Read;
use std::path::{Component, Path, PathBuf};
use std::time::Duration;

use polc_core::eval::Session;
use polc_core::policy::ScopeNames;
use polc_core::policy::{Effect, Verb};
use polc_core::request::Request;
use polc_runtime::monitor::{Citation, RuntimePolicy};
use polc_runtime::stage::{Change, Content, Stage};
use polc_runtime::system::{FileError, cannot};
use similar::TextDiff;

use crate::arguments::LoadArgs;
use crate::loading::{self, LoadError};

pub const MAX_SCANNED_BYTES: u64 = 64 << 20;
/// What is protected whatever the run's policy says.
const PROTECTED: &str = "import \"std/protect\"\nallow write \"/\"\n";

/// A reason not to apply a change.
pub enum Flag {
    /// The real file has changed since the run began.
    Conflict,
    NameNotUtf8,
    Protected(Protection),
    /// A `.git` file or link, which chooses the repository whose hooks and configuration git obeys.
    GitRedirect,
    /// A pipe or a socket.
    Special,
    /// A link that may lead out of the workspace, or to a protected path.
    EscapingLink,
    TooLargeToScan,
    NewSecret,
}

/// Why a policy does not let a path be changed.
pub enum Protection {
    Rule(Box<Citation>),
    NotGranted,
}

impl Flag {
    /// Whether `--accept` overrides the flag.
    pub fn can_be_accepted(&self) -> bool {
        match self {
            Self::Conflict | Self::NameNotUtf8 | Self::Special => false,
            Self::Protected(_) | Self::GitRedirect | Self::EscapingLink | Self::TooLargeToScan | Self::NewSecret => {
                true
            }
        }
    }
}

#[derive(Default)]
pub struct Review {
    pub flags: Vec<Flag>,
    /// The unified diff, with secrets redacted. `None` unless both sides are text.
    pub difference: Option<String>,
}

pub struct Reviewer {
    /// The run's own policy, and `std/protect`.
    policies: [RuntimePolicy; 2],
    /// The paths at which the stage adds, changes or removes a link.
    links: BTreeSet<PathBuf>,
}

/// A file's bytes, or no bytes for any other content. `None` if the file is too large.
fn bytes(content: &Option<Content>) -> Result<Option<Vec<u8>>, FileError> {
    let Some(Content::File { source, .. }) = content else { return Ok(Some(Vec::new())) };
    let mut bytes = Vec::new();
    let read = std::fs::File::open(source).and_then(|file| file.take(MAX_SCANNED_BYTES + 1).read_to_end(&mut bytes));
    Ok((read.map_err(cannot("read", source))? as u64 <= MAX_SCANNED_BYTES).then_some(bytes))
}

impl Reviewer {
    pub fn new(stage: &Stage, changes: &[Change]) -> Result<Self, LoadError> {
        let own = loading::load(&stage.policy().to_string_lossy(), &LoadArgs::default())?;
        let own = own.compile(&ScopeNames::default())?;
        let anchors = &own.policy().anchors;
        let params = BTreeMap::from(
            [("workspace", &anchors.workspace), ("home", &anchors.home)]
                .map(|(param, directory)| (param.to_owned(), directory.clone())),
        );
        let protected = loading::of_text(PROTECTED, &params)?.compile(&ScopeNames::default())?;
        let has_link = |change: &&Change| {
            [&change.before, &change.after].iter().any(|side| matches!(side, Some(Content::Link(_))))
        };
        Ok(Self {
            policies: [own, protected],
            links: changes.iter().filter(has_link).map(|change| change.path.clone()).collect(),
        })
    }

    /// Why a path may not be changed, if it may not.
    fn protection(&self, verb: Verb, path: &str) -> Option<Protection> {
        self.policies.iter().find_map(|loaded| {
            let answer = Session::new(loaded.policy(), loaded.scope).decide(&Request::Path(verb, path.to_owned()));
            let rule = Citation::all(&answer, loaded.policy(), &loaded.sources, |_| String::new()).into_iter().next();
            (answer.effect != Effect::Allow)
                .then(|| rule.map_or(Protection::NotGranted, |rule| Protection::Rule(rule.into())))
        })
    }

    /// Whether a link could lead out of the workspace, or to what is protected. Other links may lie on its way.
    fn may_escape(&self, link: &Path, target: &Path) -> bool {
        let climbs_late = target
            .components()
            .skip_while(|part| *part == Component::ParentDir)
            .any(|part| part == Component::ParentDir);
        let reached = link.parent().and_then(|directory| polc_runtime::paths::real(&directory.join(target)).ok());
        let is_safe = |reached: &Path| {
            reached.starts_with(&self.policies[0].policy().anchors.workspace)
                && reached.to_str().is_some_and(|reached| self.protection(Verb::Write, reached).is_none())
        };
        // A way through another staged link is not safe, since the real tree does not show yet where that link will
        // lead.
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

    pub fn review(&self, change: &Change) -> Result<Review, FileError> {
        let mut review = Review::default();
        let mut flag = |flag| review.flags.push(flag);
        if change.has_conflict {
            flag(Flag::Conflict);
        }
        let verb = if change.after.is_some() { Verb::Write } else { Verb::Delete };
        match change.path.to_str().map(|path| self.protection(verb, path)) {
            None => flag(Flag::NameNotUtf8),
            Some(Some(protection)) => flag(Flag::Protected(protection)),
            Some(None) => {}
        }
        if change.path.ends_with(".git") && matches!(change.after, Some(Content::File { .. } | Content::Link(_))) {
            flag(Flag::GitRedirect);
        }
        match &change.after {
            Some(Content::Special) => flag(Flag::Special),
            Some(Content::Link(target)) if self.may_escape(&change.path, target) => {
                flag(Flag::EscapingLink);
            }
            Some(Content::Link(_) | Content::Directory { .. }) | None => {}
            Some(Content::File { .. }) => {
                let (old, Some(new)) = (bytes(&change.before)?.unwrap_or_default(), bytes(&change.after)?) else {
                    flag(Flag::TooLargeToScan);
                    return Ok(review);
                };
                let (is_text, redactor) = (!old.contains(&0) && !new.contains(&0), &self.policies[0].redactor);
                let [old, new] = [&old, &new].map(|bytes| String::from_utf8_lossy(bytes));
                let [before, after] = [&old, &new].map(|text| {
                    redactor.find(text).into_iter().map(|secret| &text.as_bytes()[secret]).collect::<BTreeSet<_>>()
                });
                if !after.is_subset(&before) {
                    flag(Flag::NewSecret);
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
