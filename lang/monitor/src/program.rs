//! A policy's conditions, rewritten to read views in the place of history.

use std::cmp::Ordering;
use std::collections::BTreeSet;

use polc_core::policy::{
    Builtin, Comparison, Condition, Expr, IdVec, LabelId, Literal, Relation, RelationId, RuleId, Variable,
};
use polc_syntax::source::Span;

#[derive(Default)]
pub struct Program {
    /// What `RelationId::Defined` means in the conditions here.
    pub relations: IdVec<RelationId, Relation>,
    /// For each of those.
    pub sources: IdVec<RelationId, Source>,
    pub views: Vec<View>,
    /// By their places in the policy.
    pub rules: IdVec<RuleId, Option<Guard>>,
    pub labels: IdVec<LabelId, Option<Guard>>,
    /// The tools whose arguments are read together with their results. `None` is every tool.
    pub arguments_read: BTreeSet<Option<String>>,
}

pub struct Guard {
    pub condition: Condition,
    pub unbounded: Option<Unbounded>,
}

/// Why the cost of a condition grows with history.
#[derive(Clone, Debug)]
pub struct Unbounded {
    pub span: Span,
    pub reason: &'static str,
    pub remedy: &'static str,
}

#[derive(Clone, Copy)]
pub enum Source {
    /// Its own clauses, and the facts of this relation of the policy.
    Derived(RelationId),
    /// This relation of the policy, which reads neither history nor the request and is computed once.
    Constant(RelationId),
    View(usize),
}

/// A conjunction about one event, and what to keep of its rows.
pub struct View {
    pub body: Vec<Literal>,
    pub variable_count: usize,
    /// The variable for the event, unless a helper rule hides it.
    pub anchor: Option<Variable>,
    /// The keys, the listed columns, the payload, and then whatever else tells two rows of one event apart.
    pub columns: Vec<Expr>,
    pub layout: Layout,
    /// An event that has none of these gives no rows. `None` if any event may.
    pub triggers: Option<Vec<Trigger>>,
}

/// A built-in relation, perhaps with the text of its second column: a tool, a role, a label or an approval.
pub type Trigger = (Builtin, Option<String>);

/// A reader's arguments are the keys, the listed columns, the payload, and a serial number that keeps rows distinct. It
/// may stop before the end.
#[derive(Clone, Copy, Debug)]
pub struct Layout {
    /// Columns that the reader binds.
    pub keys: usize,
    /// Columns of which it needs every value.
    pub listed: usize,
    pub keep: Keep,
    /// Whether only the request's ancestors count.
    pub is_inherited: bool,
}

/// What is kept for each value of the keys and the listed columns.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Keep {
    /// That there is a row. There is no payload.
    One,
    /// The payload is a value and a rank, and the row whose rank is furthest this way is kept.
    Best(Ordering),
    /// The payload is an amount, and their sum is kept.
    Total,
    /// The same where two events may give one row, which counts once.
    DistinctTotal,
    /// The payload is an amount and a time or an event. The reader binds the second, and gets the sum of the amounts whose
    /// own compares with it so.
    Window(Comparison),
}

impl Keep {
    pub fn payload(self) -> usize {
        match self {
            Self::One => 0,
            Self::Total | Self::DistinctTotal => 1,
            Self::Best(_) | Self::Window(_) => 2,
        }
    }
}

impl Layout {
    /// Whether each event can simply inherit the answer from its parents.
    pub fn is_mark(self) -> bool {
        self.is_inherited && self.keys + self.listed == 0 && self.keep == Keep::One
    }

    pub fn width(self) -> usize {
        self.keys + self.listed + self.keep.payload()
    }
}
