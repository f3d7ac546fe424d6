//! Prints built syntax trees as policy source, which parses to the same trees.

use std::fmt;

use crate::ast::{Expr, ExprKind, Item, ItemKind, Literal, LiteralKind, Selector, Setting, Test, Text, Tool, With};
use crate::build::{Generated, GeneratedRule, LineBreak};
use crate::text::{Word, quote};

const BLOCK_INDENT: usize = 2;
const CONTINUATION_INDENT: usize = 4;

impl Generated {
    /// The source with a final line break, filled to `width` as far as its words allow. In a line that is too long,
    /// each clause starts a new line.
    pub fn wrapped(&self, width: usize) -> String {
        Printer::of(|printer| printer.statement(self)).layout(Some(width)) + "\n"
    }
}

macro_rules! display_with {
    ($($node:ty: $method:ident),+) => {
        $(impl fmt::Display for $node {
            fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
                f.write_str(&Printer::of(|printer| printer.$method(self)).layout(None))
            }
        })+
    };
}

display_with!(Generated: statement, GeneratedRule: rule, Selector: selector, Literal: condition);

/// What stands before a word.
#[derive(Clone, Copy, PartialEq)]
enum Gap {
    Space,
    /// A space before a keyword such as `except` or `if`.
    Clause,
    /// A line break, and this indentation.
    Line(usize),
}

/// Collects words first, so that one traversal serves both the plain and the wrapped layout.
struct Printer {
    /// The words, with nothing between them.
    text: String,
    /// The offset in `text` at which each word starts.
    gaps: Vec<(usize, Gap)>,
}

impl Printer {
    fn of(print: impl FnOnce(&mut Self)) -> Self {
        let mut printer = Self { text: String::new(), gaps: vec![(0, Gap::Line(0))] };
        print(&mut printer);
        printer
    }

    /// Greedy line filling.
    fn layout(&self, width: Option<usize>) -> String {
        let ends = self.gaps.iter().skip(1).map(|(start, _)| *start).chain([self.text.len()]);
        let words: Vec<(Gap, &str)> =
            self.gaps.iter().zip(ends).map(|((start, gap), end)| (*gap, &self.text[*start..end])).collect();
        let width = width.unwrap_or(usize::MAX);
        let mut out = String::with_capacity(self.text.len() + words.len());
        for line in words.chunk_by(|_, (gap, _)| !matches!(gap, Gap::Line(_))) {
            let indent = if let Gap::Line(indent) = line[0].0 { indent } else { 0 };
            let is_long = indent + line.iter().map(|(_, word)| word.chars().count() + 1).sum::<usize>() - 1 > width;
            let mut column = 0;
            for (gap, word) in line {
                let length = word.chars().count();
                let new_line = match gap {
                    Gap::Line(indent) => Some(*indent),
                    Gap::Clause if is_long => Some(indent + CONTINUATION_INDENT),
                    Gap::Clause | Gap::Space => (column + 1 + length > width).then_some(indent + CONTINUATION_INDENT),
                };
                if new_line.is_some() && !out.is_empty() {
                    out.push('\n');
                }
                out.extend(std::iter::repeat_n(' ', new_line.unwrap_or(1)));
                out += word;
                column = new_line.unwrap_or(column + 1) + length;
            }
        }
        out
    }

    /// Continues the current word.
    fn push(&mut self, text: &str) {
        self.text += text;
    }

    /// Starts a word. Of two gaps in a row, the second counts.
    fn gap(&mut self, gap: Gap) {
        self.gaps.pop_if(|(start, _)| *start == self.text.len());
        self.gaps.push((self.text.len(), gap));
    }

    /// A word with a space on both sides.
    fn infix(&mut self, gap: Gap, word: &str) {
        self.gap(gap);
        self.prefix(word);
    }

    /// A word with a space after it.
    fn prefix(&mut self, word: &str) {
        self.push(word);
        self.gap(Gap::Space);
    }

    fn commas<T>(&mut self, items: impl IntoIterator<Item = T>, mut print: impl FnMut(&mut Self, T)) {
        for (index, item) in items.into_iter().enumerate() {
            if index > 0 {
                self.prefix(",");
            }
            print(self, item);
        }
    }

    fn words(&mut self, words: &[Text]) {
        self.commas(words, |printer, word| printer.push(&word.value));
        self.gap(Gap::Space);
    }

    fn item(&mut self, item: &Item) {
        match item.kind {
            ItemKind::String => self.push(&quote(&item.text)),
            ItemKind::Word | ItemKind::Number => self.push(&item.text),
        }
    }

    fn statement(&mut self, statement: &Generated) {
        match statement {
            Generated::Rule(rule) => self.rule(rule),
            Generated::Tool(tool, rules) => self.tool(tool, rules),
            Generated::Sandbox(settings) => {
                self.prefix("sandbox");
                self.push("{");
                for setting in settings {
                    self.setting(setting);
                }
                self.gap(Gap::Space);
                self.push("}");
            }
            Generated::Import(path) => {
                self.prefix("import");
                self.push(&quote(&path.value));
            }
        }
    }

    fn rule(&mut self, GeneratedRule { decision, line_breaks }: &GeneratedRule) {
        self.prefix(decision.effect.word());
        self.selector_with(&decision.selector, line_breaks);
        if let Some(guard) = &decision.guard {
            self.guard(guard);
        }
        if let Some(with) = &decision.with {
            self.infix(Gap::Clause, "with");
            match &with.value {
                With::Approval => self.push("approval"),
                With::Kill => self.push("kill"),
                With::Errno(name) => {
                    self.prefix("errno");
                    self.push(&name.value);
                }
            }
        }
        if let Some(approval) = &decision.by {
            self.infix(Gap::Space, "by");
            self.push(&approval.value);
        }
        if let Some(standard) = &decision.despite {
            self.infix(Gap::Clause, "despite");
            self.push(&quote(&standard.value));
        }
        if let Some(reason) = &decision.because {
            let starts_line = line_breaks.contains(&LineBreak::Reason);
            self.infix(if starts_line { Gap::Line(CONTINUATION_INDENT) } else { Gap::Clause }, "because");
            self.push(&quote(&reason.value));
        }
    }

    fn selector(&mut self, selector: &Selector) {
        self.selector_with(selector, &[]);
    }

    fn selector_with(&mut self, selector: &Selector, line_breaks: &[LineBreak]) {
        self.words(&selector.verbs);
        let mut printed = 0;
        for (index, patterns) in std::iter::once(&selector.patterns).chain(&selector.except).enumerate() {
            if index > 0 {
                self.infix(Gap::Clause, "except");
            }
            self.words(&patterns.methods);
            self.commas(&patterns.items, |printer, item| {
                if line_breaks.contains(&LineBreak::Pattern(printed)) {
                    printer.gap(Gap::Line(CONTINUATION_INDENT));
                }
                printer.item(item);
                printed += 1;
            });
            for (keyword, items) in [("at", &patterns.at), ("from", &patterns.from)] {
                if !items.is_empty() {
                    self.infix(Gap::Clause, keyword);
                    self.commas(items, Self::item);
                }
            }
        }
    }

    fn tool(&mut self, tool: &Tool, rules: &[GeneratedRule]) {
        self.prefix("tool");
        let name = &tool.name.value;
        self.push(&if crate::scan::RESERVED.contains(&name.as_str()) { quote(name) } else { name.clone() });
        self.push("(");
        self.commas(tool.parameters.iter().map(Some).chain(tool.is_open.then_some(None)), |printer, parameter| {
            let Some(parameter) = parameter else { return printer.push("..") };
            printer.push(&parameter.name.value);
            printer.prefix(if parameter.is_optional { "?:" } else { ":" });
            printer.push(&parameter.argument_type.to_string());
        });
        self.push(")");
        for does in &tool.does {
            self.infix(Gap::Clause, "does");
            self.words(&does.verbs);
            self.commas(&does.methods, |printer, method| match &method.value {
                ExprKind::String(name) => printer.push(name),
                _ => printer.expression(method),
            });
            self.gap(Gap::Space);
            self.expression(&does.target);
        }
        if !rules.is_empty() {
            self.gap(Gap::Space);
            self.push("{");
            for rule in rules {
                self.gap(Gap::Line(BLOCK_INDENT));
                self.rule(rule);
            }
            self.gap(Gap::Line(0));
            self.push("}");
        }
    }

    fn setting(&mut self, setting: &Setting) {
        self.infix(Gap::Space, &setting.key.value);
        for (index, value) in setting.values.iter().enumerate() {
            match index.checked_sub(1).map(|previous| setting.values[previous].kind) {
                // A user and a group.
                Some(ItemKind::Number) => self.push(":"),
                _ => self.gap(Gap::Space),
            }
            self.item(value);
        }
        if let Some(selector) = &setting.selector {
            self.selector(selector);
        }
    }

    fn guard(&mut self, guard: &Literal) {
        let (required, excluded) = match &guard.value {
            LiteralKind::NotGroup(excluded) => (None, Some(excluded)),
            LiteralKind::All(literals)
                if let [required, last] = &literals[..]
                    && let LiteralKind::NotGroup(excluded) = &last.value =>
            {
                (Some(required), Some(excluded))
            }
            _ => (Some(guard), None),
        };
        for (keyword, condition) in [("if", required), ("unless", excluded.map(|literal| &**literal))] {
            if let Some(condition) = condition {
                self.infix(Gap::Clause, keyword);
                self.condition(condition);
            }
        }
    }

    /// A literal in a position where a conjunction or disjunction needs no parentheses.
    fn condition(&mut self, condition: &Literal) {
        match &condition.value {
            LiteralKind::All(literals) => self.commas(literals, Self::literal),
            LiteralKind::Any(literals) => {
                for (index, literal) in literals.iter().enumerate() {
                    if index > 0 {
                        self.infix(Gap::Space, "or");
                    }
                    self.literal(literal);
                }
            }
            _ => self.literal(condition),
        }
    }

    fn literal(&mut self, literal: &Literal) {
        match &literal.value {
            LiteralKind::All(_) | LiteralKind::Any(_) => self.enclosed("(", ")", |printer| printer.condition(literal)),
            LiteralKind::NotGroup(inner) => {
                self.prefix("not");
                self.enclosed("(", ")", |printer| printer.condition(inner));
            }
            LiteralKind::Not(inner) => match &inner.value {
                LiteralKind::Test(left, test @ (Test::In | Test::Text(_)), right) => {
                    self.expression(left);
                    self.infix(Gap::Space, "not");
                    self.test(*test, right);
                }
                _ => {
                    self.prefix("not");
                    self.literal(inner);
                }
            },
            LiteralKind::Relation(name, arguments) => self.call(name, arguments),
            LiteralKind::Has(value) => {
                self.prefix("has");
                self.expression(value);
            }
            LiteralKind::Test(left, test, right) => {
                self.expression(left);
                self.test(*test, right);
            }
        }
    }

    fn test(&mut self, test: Test, right: &Expr) {
        let operator = match test {
            Test::Compare(comparison) => comparison.word(),
            Test::Bind => "=",
            Test::In => "in",
            Test::Text(test) => test.word(),
        };
        self.infix(Gap::Space, operator);
        self.expression(right);
    }

    fn call(&mut self, name: &Text, arguments: &[Expr]) {
        self.push(&name.value);
        self.enclosed("(", ")", |printer| printer.commas(arguments, Self::expression));
    }

    fn enclosed(&mut self, open: &str, close: &str, print: impl FnOnce(&mut Self)) {
        self.push(open);
        print(self);
        self.push(close);
    }

    fn expression(&mut self, expression: &Expr) {
        match &expression.value {
            ExprKind::String(text) => self.push(&quote(text)),
            ExprKind::Quantity(text) | ExprKind::Name(text) => self.push(text),
            ExprKind::List(items) => self.enclosed("[", "]", |printer| printer.commas(items, Self::expression)),
            ExprKind::Call(name, arguments) => self.call(name, arguments),
            ExprKind::Field(base, name) => {
                self.operand(base, POSTFIX);
                self.push(".");
                self.push(&name.value);
            }
            ExprKind::Index(base, key) => {
                self.operand(base, POSTFIX);
                self.enclosed("[", "]", |printer| printer.expression(key));
            }
            ExprKind::Negate(inner) => {
                self.push("-");
                self.operand(inner, NEGATION);
            }
            ExprKind::Binary(left, operator, right) => {
                self.operand(left, operator.precedence());
                self.infix(Gap::Space, operator.word());
                self.operand(right, operator.precedence() + 1);
            }
            ExprKind::Aggregate(aggregate) => {
                self.prefix(aggregate.aggregator.word());
                if let Some(value) = &aggregate.value {
                    self.expression(value);
                }
                if let Some(order) = &aggregate.by {
                    self.infix(Gap::Space, "by");
                    self.expression(order);
                }
                self.infix(Gap::Space, "{");
                self.condition(&aggregate.body);
                self.gap(Gap::Space);
                self.push("}");
            }
        }
    }

    /// An expression, in parentheses if it binds less tightly than `precedence`.
    fn operand(&mut self, expression: &Expr, precedence: u8) {
        let own = match &expression.value {
            ExprKind::Binary(_, operator, _) => operator.precedence(),
            ExprKind::Negate(_) => NEGATION,
            _ => POSTFIX,
        };
        if own < precedence {
            self.enclosed("(", ")", |printer| printer.expression(expression));
        } else {
            self.expression(expression);
        }
    }
}

/// The precedences above those of the binary operators.
const NEGATION: u8 = 10;
const POSTFIX: u8 = 11;
