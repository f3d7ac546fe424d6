//! What the diff reports: typed changes, and the verdict that sums them up.

use std::collections::BTreeSet;

use polc_core::policy::{
    Amount, Effect, EntryKind, Isolation, Meaning, Period, Resource, Risk, ScopeNames, SecretSource, TargetName, User,
    Verb,
};
use polc_solver::Witness;
use polc_syntax::source::Span;

use super::action::Action;
use crate::unproved::UnprovedReason;

polc_syntax::words! {
    pub enum Verdict { Equivalent = "equivalent", Narrows = "narrows", Unproved = "unproved", Widens = "widens", Mixed = "mixed" }
}

polc_syntax::words! {
    /// In the order in which they are shown.
    pub enum Direction { Widens = "widens", Unproved = "unproved", Narrows = "narrows" }
}

polc_syntax::words! {
    /// What kind of thing changed.
    pub enum Category {
        Answer = "answer",
        Approval = "approval",
        Limit = "limit",
        Sandbox = "sandbox",
        Credential = "credential",
        Assertion = "assertion",
        Label = "label",
        Waiver = "waiver",
        Entry = "entry",
        Unmodelled = "unmodelled",
    }
}

polc_syntax::words! {
    pub enum Version { Old = "old", New = "new" }
}

pub struct Change {
    pub direction: Direction,
    /// How the version `loose` is weaker than the other.
    pub kind: ChangeKind,
    pub loose: Version,
    pub support: Support,
    /// The witness's answers in the old policy and in the new one.
    pub effects: Option<[Effect; 2]>,
    pub scope: ScopeNames,
    /// The statements responsible. A statement may be listed more than once.
    pub statements: Vec<CitedStatement>,
    /// The version that has the literal which keeps the change unproved.
    pub culprit_version: Option<Version>,
    /// Why it matters that the loose version is weaker.
    pub risk: Option<Risk>,
    /// From 0 to about 100, for ordering the changes of one risk.
    pub severity: u32,
}

/// What shows that a change is real.
pub enum Support {
    /// The statements themselves show it, and no single request does.
    Certain,
    Witness(Box<Witness>),
    Unproved(UnprovedReason),
}

pub struct CitedStatement {
    pub version: Version,
    pub span: Span,
    /// On one line, and safe to print.
    pub text: String,
    pub because: Option<String>,
}

/// A way in which one policy, the loose side, is weaker than another, the strict side.
pub enum ChangeKind {
    Answer {
        action: Action,
        strict: Effect,
        loose: Effect,
    },
    /// The requests pass another approval than this one of the strict side. `None` is whoever started polc.
    WeakerApproval {
        action: Action,
        approval: Option<String>,
    },
    /// A syscall that kills the process on the strict side only fails on the loose one.
    NoKill(Action),
    /// A limit of the strict side that the loose side does not keep to.
    Limit {
        action: Action,
        amount: Amount,
        period: Period,
    },
    /// A `sandbox` setting of the strict side that the loose side does not keep to.
    Setting(LostSetting),
    /// The loose side names a privileged account, and the strict side names none.
    Privilege(Privilege),
    /// The sandbox gains a cache at this path.
    Cache(String),
    /// A credential of the loose side, with the patterns that it is sent to.
    Credential {
        name: String,
        patterns: Vec<String>,
        change: CredentialChange,
    },
    LostAssertion {
        statement: String,
    },
    NewWaiver {
        subject: WaiverSubject,
        because: String,
    },
    LostLabel {
        action: Action,
        label: String,
    },
    /// Only the loose side labels the requests `trusted`.
    NewTrust(Action),
    /// On the strict side only, a tool's calls record the labels and approvals of a declared effect of this verb.
    LostEffectRecords {
        tool: String,
        verb: Verb,
    },
    /// The same on the loose side only, where a condition can be met by those records.
    NewEffectRecords {
        tool: String,
        verb: Verb,
    },
    /// The loose side records more events of this approval, and a condition can be met by that.
    MoreApprovalRecords {
        approval: String,
    },
    /// The loose side records fewer, and a condition can be met by that.
    FewerApprovalRecords {
        approval: String,
    },
    NewCommandLabel {
        label: String,
    },
    LostCommandLabel {
        label: String,
    },
    /// The loose side refuses more calls of this tool, or more requests, and a condition can be met by that.
    MoreRefusals {
        tool: Option<String>,
    },
    /// An unmodelled grant may allow more on the loose side: these requests, if they are known.
    UnmodelledGrant(Option<Action>),
    /// Only one side has this unmodelled entry. That side counts as `loose`, whichever way the change goes.
    UnmodelledEntry(String),
    /// Each side has its own value for the key of this unmodelled entry, which is the loose side's.
    UnmodelledEdit(String),
    /// Only one side has this entry, of which it is known what it does.
    Entry(Meaning),
    /// Each side has its own version of an entry. This is the loose side's.
    EditedEntry(Meaning),
}

pub enum LostSetting {
    User(User),
    /// In the resource's own unit.
    Limit(Resource, u64),
    Isolation(Isolation),
    Scratch {
        path: String,
        bytes: Option<u64>,
    },
}

/// What an account has that a container's default account lacks.
pub enum Privilege {
    Root,
    RootGroup,
}

pub enum CredentialChange {
    NewSource(SecretSource, String),
    /// It is injected in another way, or lasts longer.
    Injection,
    MoreDestinations,
}

pub enum WaiverSubject {
    Check(String),
    Gap(TargetName),
}

impl ChangeKind {
    pub fn category(&self) -> Category {
        match self {
            Self::Answer { .. } | Self::NoKill(_) | Self::MoreRefusals { .. } => Category::Answer,
            Self::WeakerApproval { .. } | Self::MoreApprovalRecords { .. } | Self::FewerApprovalRecords { .. } => {
                Category::Approval
            }
            Self::Limit { .. } => Category::Limit,
            Self::Setting(_) | Self::Privilege(_) | Self::Cache(_) => Category::Sandbox,
            Self::Credential { .. } => Category::Credential,
            Self::LostAssertion { .. } => Category::Assertion,
            Self::NewWaiver { .. } => Category::Waiver,
            Self::LostLabel { .. }
            | Self::NewTrust(_)
            | Self::LostEffectRecords { .. }
            | Self::NewEffectRecords { .. }
            | Self::NewCommandLabel { .. }
            | Self::LostCommandLabel { .. } => Category::Label,
            Self::UnmodelledGrant(_) | Self::UnmodelledEntry(_) | Self::UnmodelledEdit(_) => Category::Unmodelled,
            Self::Entry(_) | Self::EditedEntry(_) => Category::Entry,
        }
    }

    /// The risk of every change of this kind. That of an answer depends on its requests.
    pub(super) fn risk(&self) -> Option<Risk> {
        match self {
            Self::Entry(meaning) | Self::EditedEntry(meaning) if meaning.kind != EntryKind::Restriction => meaning.risk,
            Self::Credential { .. } => Some(Risk::Secret),
            Self::Answer { .. } | Self::UnmodelledGrant(_) | Self::UnmodelledEntry(_) | Self::UnmodelledEdit(_) => None,
            _ => Some(Risk::LostGuard),
        }
    }
}

impl Support {
    pub fn witness(&self) -> Option<&Witness> {
        if let Self::Witness(witness) = self { Some(witness) } else { None }
    }
}

impl Change {
    /// A change of answers counts as established only with a witness. A narrowing without one is sure not to widen, and
    /// no more.
    pub fn is_established(&self) -> bool {
        self.support.witness().is_some()
            || !matches!(self.kind.category(), Category::Answer | Category::Approval | Category::Unmodelled)
    }
}

impl Verdict {
    /// From the direction of each change, and whether it [is established](Change::is_established). Only an established
    /// narrowing makes a verdict mixed.
    pub fn of(changes: impl Iterator<Item = (Direction, bool)>) -> Self {
        let directions: BTreeSet<_> = changes.collect();
        match directions.first() {
            None => Self::Equivalent,
            Some((Direction::Widens, _)) if directions.contains(&(Direction::Narrows, true)) => Self::Mixed,
            Some((Direction::Widens, _)) => Self::Widens,
            Some((Direction::Unproved, _)) => Self::Unproved,
            Some((Direction::Narrows, _)) => Self::Narrows,
        }
    }

    pub fn needs_review(self) -> bool {
        self >= Self::Unproved
    }
}
