//! Every single edit of a policy: each constant, comparison, list item, literal and rule, changed or dropped.

use std::ops::Range;

use polc_syntax::ast::{Expr, ExprKind, ItemKind, Literal, LiteralKind, Statement, StatementKind, Test};
use polc_syntax::source::{Authorship, FileId, Span};
use polc_syntax::text::{Word, quote};
use polc_syntax::{Placement, limits, parse_statements};

pub struct Edit {
    range: Range<usize>,
    replacement: String,
}

impl Edit {
    pub fn applied_to(&self, text: &str) -> String {
        [&text[..self.range.start], &self.replacement, &text[self.range.end..]].concat()
    }

    pub fn describe(&self, text: &str) -> String {
        let (line, old) = (text[..self.range.start].matches('\n').count() + 1, &text[self.range.clone()]);
        format!("line {line}: `{}` to `{}`", Vec::from_iter(old.split_whitespace()).join(" "), self.replacement)
    }
}

struct Editor<'t> {
    text: &'t str,
    edits: Vec<Edit>,
}

fn parse(text: &str) -> Vec<Statement> {
    let (placement, room) = (Placement::At(FileId::ROOT, 0), &mut { limits::STATEMENTS });
    parse_statements(text, placement, Authorship::Written, room, &mut Vec::new())
}

pub fn without_claims(policy: &str) -> String {
    let mut text = policy.to_owned();
    for statement in parse(policy).iter().rev() {
        if matches!(statement.kind, StatementKind::Test { .. } | StatementKind::Assertion { .. }) {
            text.replace_range(statement.origin.span.range(), "");
        }
    }
    text
}

/// Tests and assertions stay as they are. Some edits make the policy invalid.
pub fn of(text: &str) -> Vec<Edit> {
    let mut editor = Editor { text, edits: Vec::new() };
    for statement in parse(text) {
        match &statement.kind {
            StatementKind::Decision(decision) => {
                editor.drop_each(decision.selector.patterns.items.iter().map(|item| item.span));
                decision.guard.iter().for_each(|guard| editor.literal(guard));
            }
            StatementKind::Clause(clause) => {
                clause.head.iter().for_each(|column| editor.expression(column));
                clause.body.iter().for_each(|body| editor.literal(body));
            }
            StatementKind::Limit { amount, .. } if amount.kind == ItemKind::Number => editor.quantity(amount.span),
            StatementKind::Let { items, .. } => editor.drop_each(items.iter().map(|item| item.span)),
            _ => continue,
        }
        editor.replace(statement.origin.span.range(), "");
    }
    editor.edits
}

impl Editor<'_> {
    fn replace(&mut self, range: Range<usize>, replacement: &str) {
        self.edits.push(Edit { range, replacement: replacement.to_owned() });
    }

    /// Each part with the separator beside it, unless it is the only one.
    fn drop_each(&mut self, parts: impl Iterator<Item = Span>) {
        let parts: Vec<Range<usize>> = parts.map(Span::range).collect();
        for pair in parts.windows(2) {
            let separator = &self.text[pair[0].end..pair[1].start];
            let kept = separator.replace("or", "").replace([',', ' ', '\n'], "");
            self.replace(pair[0].start..pair[1].start, kept.trim_start_matches(')'));
        }
        if let [.., before, last] = &parts[..] {
            self.replace(before.end..last.end, "");
        }
    }

    /// A plain number goes up and down by one, and one with a unit is doubled.
    fn quantity(&mut self, span: Span) {
        let written = &self.text[span.range()];
        let (digits, unit) = written.split_at(written.find(|c: char| !c.is_ascii_digit()).unwrap_or(written.len()));
        let number: i64 = digits.parse().unwrap();
        for changed in if unit.is_empty() { vec![number + 1, number - 1] } else { vec![2 * number] } {
            self.replace(span.range(), &format!("{changed}{unit}"));
        }
    }

    fn literal(&mut self, literal: &Literal) {
        match &literal.value {
            LiteralKind::All(parts) | LiteralKind::Any(parts) => {
                self.drop_each(parts.iter().map(|part| part.span));
                parts.iter().for_each(|part| self.literal(part));
            }
            LiteralKind::Not(inner) | LiteralKind::NotGroup(inner) => self.literal(inner),
            LiteralKind::Relation(_, columns) => columns.iter().for_each(|column| self.expression(column)),
            LiteralKind::Has(_) => {}
            LiteralKind::Test(left, test, right) => {
                let between = left.span.range().end..right.span.range().start;
                if let Test::Compare(comparison) = test {
                    let others: &[&str] = match comparison.word() {
                        "==" => &["!="],
                        "!=" => &["=="],
                        "<" => &["<=", ">"],
                        "<=" => &["<", ">="],
                        ">" => &[">=", "<"],
                        _ => &[">", "<="],
                    };
                    for other in others {
                        self.replace(between.clone(), &self.text[between.clone()].replace(comparison.word(), other));
                    }
                }
                [left, right].into_iter().for_each(|side| self.expression(side));
            }
        }
    }

    fn expression(&mut self, expression: &Expr) {
        match &expression.value {
            ExprKind::String(text) => self.replace(expression.span.range(), &quote(&format!("x{text}"))),
            ExprKind::Quantity(_) => self.quantity(expression.span),
            ExprKind::Name(name) if name == "true" => self.replace(expression.span.range(), "false"),
            ExprKind::Name(name) if name == "false" => self.replace(expression.span.range(), "true"),
            ExprKind::Name(_) => {}
            ExprKind::List(items) => {
                self.drop_each(items.iter().map(|item| item.span));
                items.iter().for_each(|item| self.expression(item));
            }
            ExprKind::Call(_, operands) => operands.iter().for_each(|operand| self.expression(operand)),
            ExprKind::Field(inner, _) | ExprKind::Negate(inner) => self.expression(inner),
            ExprKind::Index(left, right) | ExprKind::Binary(left, _, right) => {
                [left, right].into_iter().for_each(|side| self.expression(side));
            }
            ExprKind::Aggregate(aggregate) => self.literal(&aggregate.body),
        }
    }
}
