//! The permission mode, which answers a request that no rule matches.

use polc_core::policy::{Effect, EntryKind, Feature, Meaning, Risk, Verb};
use polc_syntax::ast::Selector;
use polc_syntax::build::{GeneratedRule, allow, select};
use polc_syntax::text::Word;

use super::source::Source;
use crate::selectors::{READ_WRITE, any_request};
use crate::srt::paths::{self, Path};
use crate::srt::settings::{Located, Settings};

polc_syntax::words! {
    pub(crate) enum ModeName {
        Default = "default",
        Manual = "manual",
        AcceptEdits = "acceptEdits",
        Plan = "plan",
        Auto = "auto",
        DontAsk = "dontAsk",
        Bypass = "bypassPermissions",
    }
}

pub(crate) const AUTO_BY_DEFAULT: &str =
    "the mode `auto`, in which a terminal session starts unless `permissions.defaultMode` is set";
const AUTO: &str = "permissions.defaultMode: auto, in which a classifier answers in the place of a person";
const AUTO_DURING_PLAN: &str = "useAutoModeDuringPlan: true, the default, by which a classifier answers for commands";

/// What the classifier of `auto` may let through.
pub(crate) fn classified() -> [Selector; 4] {
    let fetches = select(&[Verb::Http], ["https://**:*"]).methods(["GET"]);
    [any_request(Verb::Call), any_request(Verb::Run), select(READ_WRITE, ["/"]), fetches]
}

pub struct Mode<'n> {
    pub name: ModeName,
    /// The key that sets the mode, or else the root of the last file.
    pub at: Located<'n>,
    /// The effect of a prompt: `Ask`, or `Deny` if nobody may be asked.
    pub prompt: Effect,
    /// The working directories beside the workspace.
    pub directories: Vec<Path<'n>>,
    /// Whether no file names a mode, so that a session in a terminal starts in `auto`.
    pub may_start_in_auto: bool,
}

impl<'n> Mode<'n> {
    pub fn read(settings: &mut Settings<'n, '_>) -> Self {
        let (mut name, mut at) = (ModeName::Default, settings.top());
        let mut may_plan = false;
        for stated in settings.values("permissions.defaultMode") {
            let Some(wanted) = stated.text().and_then(ModeName::from_word) else { continue };
            let lock = lock(settings, wanted);
            if let Some(lock) = lock {
                let message = format!("`{lock}` rules this mode out");
                settings.ignored(stated, "permissions.defaultMode", message, "choose another");
            }
            // Newer releases ignore a project's `auto` and `bypassPermissions`. The mode that allows more is kept.
            let may_be_passed_over = Source::of(settings.file(stated)).is_in_project()
                && (lock.is_some() || (wanted, name) == (ModeName::Auto, ModeName::Bypass));
            may_plan = wanted == ModeName::Plan || may_plan && may_be_passed_over;
            if !may_be_passed_over || matches!(name, ModeName::DontAsk | ModeName::Plan) {
                (name, at) = (if lock.is_some() { ModeName::Default } else { wanted }, stated);
            }
        }
        if name == ModeName::Auto {
            settings.reader(at).with_feature(Feature::AutoMode, |reader| {
                let meaning = Meaning::new(EntryKind::Grant, "the mode", "has a model answer its permission prompts");
                reader.with_meaning(meaning.with_risk(Risk::LostGuard), |reader| {
                    reader.unmodelled_grant_under_denials(at.key, Verb::Call, AUTO.to_owned(), &classified());
                });
            });
        }
        let mut during_plan = settings.values("useAutoModeDuringPlan");
        during_plan.retain(|at| at.is_true() || Source::of(settings.file(*at)) != Source::Project);
        if may_plan && during_plan.pop().is_none_or(Located::is_true) {
            settings.reader(at).with_feature(Feature::AutoModeDuringPlan, |reader| {
                let commands = [any_request(Verb::Run)];
                reader.unmodelled_grant_under_denials(at.key, Verb::Run, AUTO_DURING_PLAN.to_owned(), &commands);
            });
        }
        let never_asks = name == ModeName::DontAsk || settings.on("permissions.denyInsteadOfPrompting").is_some();
        let items = settings.items("permissions.additionalDirectories").into_iter().filter(|at| at.text().is_some());
        let directories = items.filter_map(|at| paths::entry(settings, at, ".")).collect();
        let may_start_in_auto = settings.values("permissions.defaultMode").is_empty()
            && !never_asks
            && lock(settings, ModeName::Auto).is_none();
        Self { name, at, prompt: if never_asks { Effect::Deny } else { Effect::Ask }, directories, may_start_in_auto }
    }

    pub(crate) fn working_directories(&self) -> impl Iterator<Item = &str> {
        std::iter::once(".").chain(self.directories.iter().map(Path::as_ref))
    }

    pub(crate) fn accepts_edits(&self) -> bool {
        matches!(self.name, ModeName::AcceptEdits | ModeName::Auto)
    }

    /// The grant, if there is one, for requests that no rule names.
    pub(crate) fn fallback(&self, selector: Selector) -> Option<GeneratedRule> {
        match (self.name, self.prompt) {
            (ModeName::Bypass, _) => Some(allow(selector)),
            (_, Effect::Deny) => None,
            _ => Some(allow(selector).with_approval()),
        }
    }

    /// The effect that a rule has in this mode.
    pub fn effect(&self, written: Effect) -> Effect {
        if written == Effect::Ask { self.prompt } else { written }
    }
}

/// The key by which some layer disables a mode.
fn lock(settings: &Settings, mode: ModeName) -> Option<&'static str> {
    let locks: &[&str] = match mode {
        ModeName::Bypass => &["permissions.disableBypassPermissionsMode"],
        ModeName::Auto => &["permissions.disableAutoMode", "disableAutoMode"],
        _ => &[],
    };
    locks.iter().copied().find(|key| settings.values(key).iter().any(|at| at.text() == Some("disable")))
}
