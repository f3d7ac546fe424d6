//! The IR: a resolved policy, with every name bound, every pattern compiled and every condition checked.

mod adoption;
mod assertions;
pub(crate) mod binding;
mod condition;
mod escapes;
mod ids;
mod order;
mod possible_grant;
mod selector;
mod settings;
mod syscall_condition;
mod tool;
mod unmodelled;

use std::collections::{BTreeMap, BTreeSet};

pub use polc_syntax::argument_type::ArgumentType;
pub use polc_syntax::keywords::*;
use polc_syntax::source::{Origin, Span};
use polc_syntax::text;

use crate::pattern::Language;
use crate::pattern::path::Anchors;
use crate::region::{Field, Region};
pub use crate::verb::Verb;
pub use assertions::*;
pub use binding::Binder;
pub use condition::*;
pub use escapes::Escapes;
pub use ids::*;
pub use order::evaluation_order;
pub use possible_grant::*;
pub use selector::*;
pub use settings::*;
pub use syscall_condition::Bounds;
pub use tool::*;
pub use unmodelled::*;

/// Only [`crate::resolve()`] makes a policy, and only from files without errors.
#[derive(Debug)]
#[non_exhaustive]
pub struct Policy {
    /// Tells this policy from every other in the process, even from an equal one.
    pub serial: u64,
    pub anchors: Anchors,
    /// The value of every param, the built-in ones included.
    pub params: BTreeMap<String, String>,
    /// `workspace`, and each param whose default value is made from it.
    pub workspace_params: BTreeSet<String>,
    pub rules: IdVec<RuleId, Rule>,
    /// What grants with `despite` have taken out of standard denials, which now have it as an `except`.
    pub exceptions: Vec<Selector>,
    pub limits: IdVec<LimitId, Limit>,
    pub labels: IdVec<LabelId, Label>,
    pub tools: IdVec<ToolId, Tool>,
    pub tasks: IdVec<TaskId, String>,
    pub relations: IdVec<RelationId, Relation>,
    pub approvals: IdVec<ApprovalId, Approval>,
    pub credentials: Vec<Credential>,
    pub sandbox: Vec<SandboxSetting>,
    pub caches: Vec<Cache>,
    pub assertions: Vec<Assertion>,
    pub tests: Vec<Test>,
    pub waivers: Vec<Waiver>,
    pub unmodelled: Vec<Unmodelled>,
    /// Entries that are modelled here and need not be in another version, such as a profile that is selected. Each is in
    /// the words of [`Unmodelled::what`], so that a diff knows it for unchanged.
    pub modelled: Vec<String>,
    pub possible_grants: Vec<PossibleGrant<Selector>>,
    /// The params, lets and relations that nothing reads.
    pub unused_names: Vec<(String, Span)>,
}

/// The block that holds a statement.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Block {
    Top,
    Task(TaskId),
    Tool(ToolId),
}

impl Block {
    /// Whether some scope holds both blocks.
    pub fn meets(self, other: Block) -> bool {
        self == other || std::mem::discriminant(&self) != std::mem::discriminant(&other)
    }
}

/// The top level, plus at most one task's block and one tool's.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Scope {
    pub task: Option<TaskId>,
    pub tool: Option<ToolId>,
}

/// A [`Scope`] by the names of its task and its tool.
#[derive(Clone, Debug, Default)]
pub struct ScopeNames {
    pub task: Option<String>,
    pub tool: Option<String>,
}

/// `--task` or `--tool` names something that the policy does not have.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum ScopeError {
    #[error("the policy has no task `{name}`; {}", hint(.name, .known))]
    UnknownTask { name: String, known: Vec<String> },
    #[error("the policy has no tool `{name}`; {}", hint(.name, .known))]
    UnknownTool { name: String, known: Vec<String> },
}

fn hint(name: &str, known: &[String]) -> String {
    match text::nearest(name, known.iter().map(String::as_str)) {
        Some(nearest) => format!("did you mean `{nearest}`?"),
        None if known.is_empty() => "it has none".to_owned(),
        None => format!("it has {}", text::shorten(&text::list(known, "and"), 200)),
    }
}

impl Scope {
    pub fn includes(self, block: Block) -> bool {
        match block {
            Block::Top => true,
            Block::Task(task) => self.task == Some(task),
            Block::Tool(tool) => self.tool == Some(tool),
        }
    }
}

impl From<Block> for Scope {
    fn from(block: Block) -> Self {
        match block {
            Block::Top => Self::default(),
            Block::Task(task) => Self { task: Some(task), tool: None },
            Block::Tool(tool) => Self { task: None, tool: Some(tool) },
        }
    }
}

/// Whose approval an `ask` needs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Approver {
    /// Whoever started polc.
    Operator,
    Named(ApprovalId),
}

impl Approver {
    /// What history calls an approval by whoever started polc.
    pub const OPERATOR: &str = "operator";

    /// The approval's name, as the `approved` relation holds it.
    pub fn name(self, policy: &Policy) -> &str {
        if let Self::Named(approval) = self { &policy.approvals[approval].name } else { Self::OPERATOR }
    }
}

/// What a denied syscall does. Stricter is greater.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Denial {
    Errno(u16),
    Kill,
}

/// An `allow`, `ask` or `deny` statement.
#[derive(Debug)]
pub struct Rule {
    pub origin: Origin,
    pub block: Block,
    pub effect: Effect,
    pub selector: Selector,
    pub condition: Option<Condition>,
    /// Set on every `ask`, and on an `allow` with approval.
    pub approver: Option<Approver>,
    pub denial: Option<Denial>,
    pub because: Option<Because>,
}

polc_syntax::words! {
    pub enum Period {
        Request = "request",
        Second = "second",
        Minute = "minute",
        Hour = "hour",
        Day = "day",
        Session = "session",
    }
}

impl Period {
    pub fn seconds(self) -> Option<u32> {
        match self {
            Self::Second => Some(1),
            Self::Minute => Some(60),
            Self::Hour => Some(3_600),
            Self::Day => Some(86_400),
            Self::Request | Self::Session => None,
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub enum Amount {
    Requests(u64),
    Bytes(u64),
}

#[derive(Debug)]
pub struct Limit {
    pub origin: Origin,
    pub block: Block,
    pub selector: Selector,
    pub amount: Amount,
    pub period: Period,
    pub because: Option<String>,
}

#[derive(Debug)]
pub struct Label {
    pub origin: Origin,
    pub block: Block,
    pub name: String,
    pub selector: Selector,
    pub condition: Option<Condition>,
}

/// The label that takes [`NETWORK_LABELS`] off a network request.
pub const TRUSTED: &str = "trusted";
pub const NETWORK_LABELS: [&str; 2] = ["outbound", "untrusted"];
/// The labels that mean something to the checks.
pub const BUILT_IN_LABELS: [&str; 5] = [NETWORK_LABELS[0], NETWORK_LABELS[1], TRUSTED, "private", "irreversible"];

impl Policy {
    /// The scope of a task and a tool, as `--task` and `--tool` name them.
    pub fn scope(&self, task: Option<&str>, tool: Option<&str>) -> Result<Scope, ScopeError> {
        let mut scope = Scope::default();
        if let Some(name) = task {
            let unknown = || ScopeError::UnknownTask { name: name.to_owned(), known: self.tasks.raw.clone() };
            scope.task = Some(self.tasks.position(|task| task == name).ok_or_else(unknown)?);
        }
        if let Some(name) = tool {
            scope.tool = self.tool_block(name);
            if self.declarations_of(name).next().is_none() && scope.tool.is_none() {
                let known = self.tools.iter().map(|tool| tool.written.clone()).collect();
                return Err(ScopeError::UnknownTool { name: name.to_owned(), known });
            }
        }
        Ok(scope)
    }

    /// The declarations that a call of this tool must fit.
    pub fn declarations_of<'a>(&'a self, tool: &'a str) -> impl Iterator<Item = &'a Tool> {
        self.tools.iter().filter(move |declared| declared.names.matches(tool))
    }

    /// The block in which every tool with one of these names runs.
    pub fn tool_block_around(&self, names: &Language) -> Option<ToolId> {
        let blocks = || self.tools.iter_enumerated().filter(|(_, tool)| tool.has_block);
        let is_around = |(_, tool): &(ToolId, &Tool)| {
            let [inner, outer] = [names, &tool.names].map(|names| Region::texts(Field::Name, names));
            inner.without(&outer).has_member() == Ok(false)
        };
        blocks().find(|(_, tool)| tool.names == *names).or_else(|| blocks().find(is_around)).map(|(id, _)| id)
    }

    /// The block in which this tool runs. The resolver ensures that there is at most one.
    pub fn tool_block(&self, tool: &str) -> Option<ToolId> {
        self.tools.position(|declared| declared.has_block && (declared.written == tool || declared.names.matches(tool)))
    }
}
