//! Builds syntax trees in code, for the readers of other formats.
//!
//! A built node has an empty span until [`Generated::place`] puts its statement at the entry that it translates.
//!
//! ```
//! use polc_syntax::build::{allow, select};
//!
//! let rule = allow(select(&["read", "write"], ["."]).except(["./.env"])).with_approval();
//! assert_eq!(rule.to_string(), r#"allow read, write "." except "./.env" with approval"#);
//! ```

use crate::argument_type::ArgumentType;
use crate::ast::{
    Decision, Does, Expr, ExprKind, Item, ItemKind, Literal, LiteralKind, Parameter, Patterns, Selector, Setting,
    Spanned, Test, Text, Tool, With,
};
use crate::keywords::{Arithmetic, Comparison, Effect, TextTest};
use crate::source::Span;

/// A statement that was built and not parsed.
#[derive(Clone, Debug)]
pub enum Generated {
    Rule(Box<GeneratedRule>),
    /// A declaration without a body, and the rules of its block.
    Tool(Box<Tool>, Vec<GeneratedRule>),
    Sandbox(Vec<Setting>),
    Import(Text),
}

#[derive(Clone, Debug)]
pub struct GeneratedRule {
    pub decision: Decision,
    pub line_breaks: Vec<LineBreak>,
}

/// Where the printer starts a new line within a rule.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum LineBreak {
    /// Before the pattern with this index. The count goes on through each `except`.
    Pattern(usize),
    /// Before `because`.
    Reason,
}

impl LineBreak {
    /// The breaks between rows of patterns, where `skipped` other patterns come before the first row.
    pub fn after_each(rows: &[&[&str]], skipped: usize) -> impl Iterator<Item = Self> {
        rows.iter().scan(skipped, |end, row| {
            *end += row.len();
            Some(Self::Pattern(*end))
        })
    }
}

fn unplaced<T>(value: T) -> Spanned<T> {
    Spanned { value, span: Span::default() }
}

/// A verb, a method or another bare word.
pub fn word(text: impl ToString) -> Text {
    unplaced(text.to_string())
}

impl Item {
    pub fn new(kind: ItemKind, text: impl Into<String>) -> Self {
        Self { kind, text: text.into(), span: Span::default() }
    }
}

/// A list of strings, in any of their forms.
pub trait Strings: IntoIterator<Item: AsRef<str>> {}

impl<T: IntoIterator<Item: AsRef<str>>> Strings for T {}

fn items(kind: ItemKind, texts: impl Strings) -> Vec<Item> {
    Vec::from(texts.into_iter().map(|text| Item::new(kind, text.as_ref())).collect::<Box<[_]>>())
}

impl Patterns {
    /// Quoted patterns.
    pub fn strings(patterns: impl Strings) -> Self {
        Self { methods: Vec::new(), items: items(ItemKind::String, patterns), at: Vec::new(), from: Vec::new() }
    }

    /// Bare names and `@group`s. The printer does not escape them, so they must not come from an input file unchecked.
    pub fn names(names: impl Strings) -> Self {
        Self { methods: Vec::new(), items: items(ItemKind::Word, names), at: Vec::new(), from: Vec::new() }
    }

    /// An empty list means no `at` clause.
    #[must_use]
    pub fn at(self, addresses: impl Strings) -> Self {
        Self { at: items(ItemKind::String, addresses), ..self }
    }

    /// An empty list means no `from` clause, and so any program.
    #[must_use]
    pub fn from(self, programs: impl Strings) -> Self {
        Self { from: items(ItemKind::String, programs), ..self }
    }
}

/// The requests of these verbs that match one of these quoted patterns.
pub fn select(verbs: &[impl ToString], patterns: impl Strings) -> Selector {
    Selector::new(verbs, Patterns::strings(patterns))
}

impl Selector {
    pub fn new(verbs: &[impl ToString], patterns: Patterns) -> Self {
        let verbs = verbs.iter().map(|verb| word(verb.to_string())).collect();
        Self { span: Span::default(), verbs, patterns, except: Vec::new() }
    }

    /// An empty list means every method.
    #[must_use]
    pub fn methods(mut self, methods: impl Strings) -> Self {
        self.patterns.methods = methods.into_iter().map(|method| word(method.as_ref())).collect();
        self
    }

    /// See [`Patterns::at`].
    #[must_use]
    pub fn at(self, addresses: impl Strings) -> Self {
        Self { patterns: self.patterns.at(addresses), ..self }
    }

    /// See [`Patterns::from`].
    #[must_use]
    pub fn from(self, programs: impl Strings) -> Self {
        Self { patterns: self.patterns.from(programs), ..self }
    }

    /// Adds an `except` clause of quoted patterns, unless there are none.
    #[must_use]
    pub fn except(self, patterns: impl Strings) -> Self {
        self.except_each([Patterns::strings(patterns)])
    }

    /// Adds an `except` clause for each list that has a pattern.
    #[must_use]
    pub fn except_each(mut self, clauses: impl IntoIterator<Item = Patterns>) -> Self {
        self.except.extend(clauses.into_iter().filter(|clause| !clause.items.is_empty()));
        self
    }
}

pub fn rule(effect: Effect, selector: Selector) -> GeneratedRule {
    Decision { effect, selector, guard: None, with: None, by: None, despite: None, because: None }.into()
}

pub fn allow(selector: Selector) -> GeneratedRule {
    rule(Effect::Allow, selector)
}

pub fn deny(selector: Selector) -> GeneratedRule {
    rule(Effect::Deny, selector)
}

impl GeneratedRule {
    /// Adds `if` with the conjunction of these literals, unless there are none.
    #[must_use]
    pub fn when(self, literals: impl IntoIterator<Item = Literal>) -> Self {
        self.and(all(literals))
    }

    /// Adds `unless` with the disjunction of these literals, unless there are none. Call it after [`Self::when`].
    #[must_use]
    pub fn unless(self, literals: impl IntoIterator<Item = Literal>) -> Self {
        self.and(joined(literals, LiteralKind::Any).map(|any| unplaced(LiteralKind::NotGroup(Box::new(any)))))
    }

    fn and(mut self, literal: Option<Literal>) -> Self {
        self.decision.guard = all(self.decision.guard.into_iter().chain(literal));
        self
    }

    #[must_use]
    pub fn with(mut self, with: With) -> Self {
        self.decision.with = Some(unplaced(with));
        self
    }

    #[must_use]
    pub fn with_approval(self) -> Self {
        self.with(With::Approval)
    }

    #[must_use]
    pub fn because(mut self, reason: impl Into<String>) -> Self {
        self.decision.because = Some(unplaced(reason.into()));
        self
    }

    #[must_use]
    pub fn break_before(mut self, line_breaks: impl IntoIterator<Item = LineBreak>) -> Self {
        self.line_breaks.extend(line_breaks);
        self
    }
}

impl From<Decision> for GeneratedRule {
    fn from(decision: Decision) -> Self {
        Self { decision, line_breaks: Vec::new() }
    }
}

impl From<GeneratedRule> for Generated {
    fn from(rule: GeneratedRule) -> Self {
        Self::Rule(Box::new(rule))
    }
}

impl Generated {
    pub fn import(path: &str) -> Self {
        Self::Import(word(path))
    }

    /// A `sandbox` block with one setting.
    pub fn sandbox(key: &str, values: Vec<Item>) -> Self {
        Self::Sandbox(vec![Setting { span: Span::default(), key: word(key), values, selector: None }])
    }
}

impl Tool {
    /// A tool that takes any arguments.
    pub fn open(name: &str) -> Self {
        Self { name: word(name), parameters: Vec::new(), is_open: true, does: Vec::new(), body: None }
    }

    #[must_use]
    pub fn required(mut self, name: &str, argument_type: ArgumentType) -> Self {
        self.parameters.push(Parameter { name: word(name), is_optional: false, argument_type });
        self
    }

    #[must_use]
    pub fn optional(mut self, name: &str, argument_type: ArgumentType) -> Self {
        self.parameters.push(Parameter { name: word(name), is_optional: true, argument_type });
        self
    }

    /// Adds a declared effect. Only `http` takes a method.
    #[must_use]
    pub fn does(mut self, verb: impl ToString, method: Option<&str>, target: Expr) -> Self {
        let methods = method.into_iter().map(Expr::string).collect();
        self.does.push(Does { span: Span::default(), verbs: vec![word(verb)], methods, target });
        self
    }

    pub fn with_rules(self, rules: Vec<GeneratedRule>) -> Generated {
        Generated::Tool(Box::new(self), rules)
    }
}

/// The conjunction of the literals. `None` if there are none.
pub fn all(literals: impl IntoIterator<Item = Literal>) -> Option<Literal> {
    joined(literals, LiteralKind::All)
}

fn joined(literals: impl IntoIterator<Item = Literal>, join: fn(Vec<Literal>) -> LiteralKind) -> Option<Literal> {
    let mut literals = Vec::from_iter(literals);
    if literals.len() > 1 { Some(unplaced(join(literals))) } else { literals.pop() }
}

impl Expr {
    pub fn name(name: impl Into<String>) -> Self {
        unplaced(ExprKind::Name(name.into()))
    }

    pub fn string(text: impl Into<String>) -> Self {
        unplaced(ExprKind::String(text.into()))
    }

    pub fn decimal(number: u64) -> Self {
        unplaced(ExprKind::Quantity(number.to_string()))
    }

    pub fn hex(number: u64) -> Self {
        unplaced(ExprKind::Quantity(format!("{number:#x}")))
    }

    #[must_use]
    pub fn field(self, name: &str) -> Self {
        unplaced(ExprKind::Field(Box::new(self), word(name)))
    }

    #[must_use]
    pub fn index(self, key: Self) -> Self {
        unplaced(ExprKind::Index(Box::new(self), Box::new(key)))
    }

    /// `self & mask`.
    #[must_use]
    pub fn masked(self, mask: Self) -> Self {
        unplaced(ExprKind::Binary(Box::new(self), Arithmetic::And, Box::new(mask)))
    }

    pub fn compare(self, comparison: Comparison, other: Self) -> Literal {
        self.test(Test::Compare(comparison), other)
    }

    pub fn not_in(self, list: impl IntoIterator<Item = Self>) -> Literal {
        let list = unplaced(ExprKind::List(list.into_iter().collect()));
        unplaced(LiteralKind::Not(Box::new(self.test(Test::In, list))))
    }

    /// The two literals that say that this value is present and matches the pattern.
    pub fn present_and(self, test: TextTest, pattern: String) -> [Literal; 2] {
        [unplaced(LiteralKind::Has(Box::new(self.clone()))), self.test(Test::Text(test), Self::string(pattern))]
    }

    fn test(self, test: Test, other: Self) -> Literal {
        unplaced(LiteralKind::Test(Box::new(self), test, Box::new(other)))
    }
}
