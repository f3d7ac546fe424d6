//! The syntax tree (AST), which the parser makes from text and a reader makes with [`crate::build`].

use crate::argument_type::ArgumentType;
use crate::keywords::{Aggregator, Arithmetic, Comparison, Effect, Expected, Promise, TextTest};
use crate::source::{Origin, Span};
use crate::value::Value;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Spanned<T> {
    pub value: T,
    pub span: Span,
}

/// A word, or a string with its escapes decoded.
pub type Text = Spanned<String>;

#[derive(Clone, Debug)]
pub struct Statement {
    pub origin: Origin,
    pub kind: StatementKind,
}

#[derive(Clone, Debug)]
pub enum StatementKind {
    Version(Text),
    Import(Text),
    Param {
        name: Text,
        default: Text,
    },
    Let {
        name: Text,
        items: Vec<Item>,
        is_list: bool,
    },
    Decision(Box<Decision>),
    Label {
        name: Text,
        selector: Selector,
        guard: Option<Literal>,
    },
    Limit {
        selector: Selector,
        amount: Item,
        period: Text,
        because: Option<Text>,
    },
    Tool(Box<Tool>),
    Task {
        name: Text,
        body: Vec<Statement>,
    },
    Clause(Box<Clause>),
    Approval {
        name: Text,
        settings: Vec<Setting>,
    },
    Credential {
        name: Text,
        settings: Vec<Setting>,
    },
    Sandbox(Vec<Setting>),
    Assertion {
        claim: Box<Claim>,
        because: Option<Text>,
    },
    Test {
        name: Text,
        steps: Vec<Spanned<Step>>,
    },
    Waiver {
        is_gap: bool,
        subject: Text,
        selector: Option<Selector>,
        because: Text,
    },
    /// A statement that did not parse. Its first two words tell the resolver which name not to report as unknown.
    Broken {
        keyword: String,
        name: String,
    },
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Decision {
    pub effect: Effect,
    pub selector: Selector,
    pub guard: Option<Literal>,
    pub with: Option<Spanned<With>>,
    pub by: Option<Text>,
    /// The standard policy to whose denials a grant makes an exception.
    pub despite: Option<Text>,
    pub because: Option<Text>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum With {
    Approval,
    Kill,
    Errno(Text),
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Selector {
    pub span: Span,
    pub verbs: Vec<Text>,
    pub patterns: Patterns,
    pub except: Vec<Patterns>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Patterns {
    pub methods: Vec<Text>,
    pub items: Vec<Item>,
    pub at: Vec<Item>,
    pub from: Vec<Item>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Item {
    pub kind: ItemKind,
    pub text: String,
    pub span: Span,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum ItemKind {
    String,
    /// A bare name, or an `@group`.
    Word,
    /// A number, a quantity or a range of ports.
    Number,
}

#[derive(Clone, Debug)]
pub struct Tool {
    pub name: Text,
    pub parameters: Vec<Parameter>,
    pub is_open: bool,
    pub does: Vec<Does>,
    pub body: Option<Vec<Statement>>,
}

#[derive(Clone, Debug)]
pub struct Parameter {
    pub name: Text,
    pub is_optional: bool,
    pub argument_type: ArgumentType,
}

#[derive(Clone, Debug)]
pub struct Does {
    pub span: Span,
    pub verbs: Vec<Text>,
    pub methods: Vec<Expr>,
    pub target: Expr,
}

/// A `rule`, or a `fact` if it has no body.
#[derive(Clone, Debug)]
pub struct Clause {
    pub name: Text,
    pub head: Vec<Expr>,
    pub body: Option<Literal>,
}

#[derive(Clone, Debug)]
pub struct Setting {
    pub span: Span,
    pub key: Text,
    pub values: Vec<Item>,
    pub selector: Option<Selector>,
}

#[derive(Clone, Debug)]
pub enum Claim {
    Answer { promise: Promise, selector: Selector, guard: Option<Literal> },
    Possible { selector: Selector, guard: Option<Literal> },
    Invariant(Literal),
    NoFlow { from: Text, to: Text },
    Within(Text),
}

#[derive(Clone, Debug)]
pub enum Step {
    /// `given user "…"`, `given time "…"` and the like.
    Context {
        key: Text,
        text: Text,
    },
    Given {
        request: Request,
        outcome: GivenResult,
    },
    /// `given result of …`, with the value that the call returned or the text with which it failed.
    Result {
        request: Request,
        result: Result<Value, String>,
    },
    Expect {
        expected: Expected,
        request: Request,
        because: Option<Text>,
    },
}

#[derive(Clone, Debug)]
pub enum GivenResult {
    WentAhead,
    Finished(Result<Value, String>),
    Refused,
    Approved { approval: Text, approver: String },
}

#[derive(Clone, Debug)]
pub struct Request {
    pub verb: Text,
    pub method: Option<Text>,
    pub target: Text,
    pub at: Option<Text>,
    pub from: Option<Text>,
    pub json: Option<Value>,
    /// Each syscall argument, as numbers and constants joined by `|`.
    pub arguments: Vec<Vec<Item>>,
}

pub type Literal = Spanned<LiteralKind>;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum LiteralKind {
    All(Vec<Literal>),
    Any(Vec<Literal>),
    /// `not (…)` and `unless …`, which may have variables of their own.
    NotGroup(Box<Literal>),
    /// `not` before one literal, whose variables must be bound elsewhere.
    Not(Box<Literal>),
    Relation(Text, Vec<Expr>),
    Has(Box<Expr>),
    Test(Box<Expr>, Test, Box<Expr>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Test {
    Compare(Comparison),
    Bind,
    In,
    Text(TextTest),
}

pub type Expr = Spanned<ExprKind>;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum ExprKind {
    String(String),
    Quantity(String),
    /// A variable, a constant, a `let`, a param or a value of the request.
    Name(String),
    List(Vec<Expr>),
    Call(Text, Vec<Expr>),
    Field(Box<Expr>, Text),
    Index(Box<Expr>, Box<Expr>),
    Negate(Box<Expr>),
    Binary(Box<Expr>, Arithmetic, Box<Expr>),
    Aggregate(Box<Aggregate>),
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Aggregate {
    pub aggregator: Aggregator,
    pub value: Option<Expr>,
    pub by: Option<Expr>,
    pub body: Literal,
}
