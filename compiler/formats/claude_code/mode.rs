//! What happens to a request that no rule names.

use polc_lang::policy::{Effect, Loss, Verb};

use crate::formats::srt::paths::{self, Path};
use crate::formats::srt::settings::{At, Settings};

polc_lang::words! {
    pub enum Name {
        Default = "default",
        Manual = "manual",
        Delegate = "delegate",
        AcceptEdits = "acceptEdits",
        Plan = "plan",
        Auto = "auto",
        DontAsk = "dontAsk",
        Bypass = "bypassPermissions",
    }
}

pub struct Mode<'n> {
    pub name: Name,
    /// The key that sets it, or else the top of the last file.
    pub at: At<'n>,
    /// What comes of a prompt: `Deny` if nobody may be asked.
    pub prompt: Effect,
    /// The working directories beside the workspace.
    pub directories: Vec<Path<'n>>,
}

impl<'n> Mode<'n> {
    pub fn read(settings: &mut Settings<'n, '_>) -> Self {
        let mut chosen = None;
        for at in settings.values("permissions.defaultMode") {
            let entry = crate::formats::reader::Entry { name: "defaultMode", key: at.key, value: at.node };
            chosen = at.text().and_then(|_| settings.reader(at).word::<Name>(entry)).map(|name| (name, at));
        }
        let (mut name, at) = chosen.unwrap_or((Name::Default, settings.top()));
        let locks: &[&str] = match name {
            Name::Bypass => &["permissions.disableBypassPermissionsMode"],
            Name::Auto => &["permissions.disableAutoMode", "disableAutoMode"],
            _ => &[],
        };
        if let Some(lock) = locks.iter().find(|key| settings.values(key).iter().any(|at| at.text() == Some("disable")))
        {
            settings.ineffective(at, format!("`{lock}` rules this mode out"), "Claude Code starts in `default`");
            name = Name::Default;
        }
        if name == Name::Auto {
            let what = "permissions.defaultMode: auto, in which a classifier answers in the place of a person";
            settings.unmodelled(at, Verb::Call, Loss::Grant, what.to_owned());
        }
        if name == Name::Plan && settings.last("useAutoModeDuringPlan").is_none_or(At::is_true) {
            let what = "useAutoModeDuringPlan: true, the default, by which a classifier answers for commands";
            settings.unmodelled(at, Verb::Run, Loss::Grant, what.to_owned());
        }
        let never_asks = name == Name::DontAsk || settings.on("permissions.denyInsteadOfPrompting").is_some();
        let items = settings.items("permissions.additionalDirectories").into_iter().filter(|at| at.text().is_some());
        let directories = items.filter_map(|at| paths::entry(settings, at, ".")).collect();
        Self { name, at, prompt: if never_asks { Effect::Deny } else { Effect::Ask }, directories }
    }

    pub fn working_directories(&self) -> impl Iterator<Item = &str> {
        std::iter::once(".").chain(self.directories.iter().map(Path::as_ref))
    }

    pub fn accepts_edits(&self) -> bool {
        matches!(self.name, Name::AcceptEdits | Name::Auto)
    }

    /// The grant, if there is one, for requests that no rule names.
    pub fn fallback(&self, selector: &str) -> Option<String> {
        match (self.name, self.prompt) {
            (Name::Bypass, _) => Some(format!("allow {selector}")),
            (_, Effect::Deny) => None,
            _ => Some(format!("allow {selector} with approval")),
        }
    }

    /// What a rule of this effect comes to.
    pub fn effect(&self, written: Effect) -> Effect {
        if written == Effect::Ask { self.prompt } else { written }
    }
}
