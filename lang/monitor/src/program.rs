//! The compiled program: a policy's conditions, rewritten to read views instead of history.

use std::cmp::Ordering;
use std::collections::BTreeSet;

use polc_core::policy::{
    Builtin, Comparison, Condition, Expr, IdVec, LabelId, Literal, Relation, RelationId, RuleId, Variable,
};
use polc_syntax::source::Span;

pub type Variables = BTreeSet<Variable>;

#[derive(Default)]
pub struct Program {
    /// What `RelationRef::Defined` refers to in the program's conditions.
    pub relations: IdVec<RelationId, Relation>,
    /// Where the rows of each of those relations come from.
    pub sources: IdVec<RelationId, Source>,
    pub views: Vec<View>,
    /// The compiled guard of each rule of the policy.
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
    /// The compiled relation's own clauses, and the facts of this relation of the policy.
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
    /// An event that has none of these triggers gives no rows. `None` if any event may give rows.
    pub triggers: Option<Vec<Trigger>>,
}

/// A built-in relation, perhaps with the text of its second column: a tool, a role, a label or an approval.
pub(crate) type Trigger = (Builtin, Option<String>);

/// The columns of a view. A reader's arguments are the keys, the listed columns, the payload, and a serial number that
/// keeps rows distinct. A reader may omit trailing arguments.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Layout {
    /// Columns that the reader binds.
    pub keys: usize,
    /// Columns of which the reader needs every value.
    pub listed: usize,
    pub reduction: Reduction,
    /// Whether only the request's ancestors count.
    pub is_inherited: bool,
}

/// How the rows with equal keys and listed columns are reduced.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Reduction {
    /// Only the existence of a row is kept. There is no payload.
    One,
    /// The payload is a value and a rank, and the row whose rank is furthest this way is kept.
    Best(Ordering),
    /// The payload is an amount, and their sum is kept.
    Total,
    /// Like `Total`, where two events may give the same row, which counts once.
    DistinctTotal,
    /// The payload is an amount and a time or an event. The reader binds the second column, and gets the sum of the
    /// amounts whose time or event compares with it in this way.
    Window(Comparison),
}

impl Reduction {
    pub fn payload(self) -> usize {
        match self {
            Self::One => 0,
            Self::Total | Self::DistinctTotal => 1,
            Self::Best(_) | Self::Window(_) => 2,
        }
    }
}

impl Layout {
    /// Whether the view is a single flag that each event can inherit from its parents.
    pub(crate) fn is_mark(self) -> bool {
        self.is_inherited && self.keys + self.listed == 0 && self.reduction == Reduction::One
    }

    pub fn width(self) -> usize {
        self.keys + self.listed + self.reduction.payload()
    }
}
