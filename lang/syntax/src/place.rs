//! Turns a built statement into one that the resolver takes: gives it a span and its text, and applies the parser's limits.

use crate::ast::{Expr, ExprKind, Literal, LiteralKind, Selector, Setting, Statement, StatementKind, Text, Tool, With};
use crate::build::{Generated, GeneratedRule};
use crate::diagnostic::{Code, Diagnostic};
use crate::limits;
use crate::source::{Authorship, Origin, Span};

type Placed<T = ()> = Result<T, Box<Diagnostic>>;

impl Generated {
    /// Sets every span in the statement to `span`. `room` is how many more statements the policy may have.
    pub fn place(self, span: Span, authorship: Authorship, room: &mut usize) -> Placed<Statement> {
        let (placer, text) = (Placer(span), self.to_string().into());
        placer.count(room)?;
        let kind = match self {
            Self::Rule(rule) => placer.rule(*rule)?,
            Self::Tool(mut tool, rules) => {
                placer.tool(&mut tool)?;
                let body = rules.into_iter().map(|rule| Self::from(rule).place(span, authorship, room));
                tool.body = Some(body.collect::<Placed<Vec<_>>>()?).filter(|body| !body.is_empty());
                StatementKind::Tool(tool)
            }
            Self::Sandbox(mut settings) => {
                for setting in &mut settings {
                    placer.count(room)?;
                    placer.setting(setting)?;
                }
                StatementKind::Sandbox(settings)
            }
            Self::Import(path) => StatementKind::Import(Text { span, ..path }),
        };
        Ok(Statement { origin: Origin { span, text, authorship }, kind })
    }
}

impl Selector {
    /// Sets every span in a built selector to `span`.
    pub fn place(mut self, span: Span) -> Placed<Self> {
        Placer(span).selector(&mut self).map(|()| self)
    }
}

#[derive(Clone, Copy)]
struct Placer(Span);

impl Placer {
    fn error<T>(self, code: Code, message: String) -> Placed<T> {
        Err(Box::new(Diagnostic::new(code, self.0, message)))
    }

    fn count(self, room: &mut usize) -> Placed {
        if *room == 0 {
            let message = format!("the policy has more than the limit of {} statements", limits::STATEMENTS);
            return self.error(Code::TooLarge, message);
        }
        *room -= 1;
        Ok(())
    }

    fn deeper(self, depth: usize) -> Placed<usize> {
        if depth > limits::NESTING {
            let message = format!("this condition is nested deeper than the limit of {}", limits::NESTING);
            return self.error(Code::TooLarge, message);
        }
        Ok(depth + 1)
    }

    fn texts<'t>(self, texts: impl IntoIterator<Item = &'t mut Text>) {
        for text in texts {
            text.span = self.0;
        }
    }

    fn rule(self, GeneratedRule { mut decision, .. }: GeneratedRule) -> Placed<StatementKind> {
        self.selector(&mut decision.selector)?;
        if let Some(guard) = &mut decision.guard {
            self.literal(guard, 0)?;
        }
        if let Some(with) = &mut decision.with {
            with.span = self.0;
            if let With::Errno(name) = &mut with.value {
                name.span = self.0;
            }
        }
        self.texts(decision.by.iter_mut().chain(&mut decision.despite).chain(&mut decision.because));
        Ok(StatementKind::Decision(Box::new(decision)))
    }

    fn selector(self, selector: &mut Selector) -> Placed {
        selector.span = self.0;
        self.texts(&mut selector.verbs);
        for patterns in std::iter::once(&mut selector.patterns).chain(&mut selector.except) {
            // The grammar rules this out, and a restriction without a pattern would silently match nothing.
            if selector.verbs.is_empty() || patterns.items.is_empty() {
                return self.error(Code::Syntax, "a selector needs a verb and a pattern".to_owned());
            }
            self.texts(&mut patterns.methods);
            for item in patterns.items.iter_mut().chain(&mut patterns.at).chain(&mut patterns.from) {
                item.span = self.0;
            }
        }
        Ok(())
    }

    fn tool(self, tool: &mut Tool) -> Placed {
        self.texts(tool.parameters.iter_mut().map(|parameter| &mut parameter.name).chain([&mut tool.name]));
        for does in &mut tool.does {
            does.span = self.0;
            self.texts(&mut does.verbs);
            self.expressions(does.methods.iter_mut().chain([&mut does.target]), 0)?;
        }
        Ok(())
    }

    fn setting(self, setting: &mut Setting) -> Placed {
        (setting.span, setting.key.span) = (self.0, self.0);
        for value in &mut setting.values {
            value.span = self.0;
        }
        setting.selector.as_mut().map_or(Ok(()), |selector| self.selector(selector))
    }

    fn literal(self, literal: &mut Literal, depth: usize) -> Placed {
        let depth = self.deeper(depth)?;
        literal.span = self.0;
        match &mut literal.value {
            LiteralKind::All(literals) | LiteralKind::Any(literals) => {
                literals.iter_mut().try_for_each(|literal| self.literal(literal, depth))
            }
            LiteralKind::NotGroup(inner) | LiteralKind::Not(inner) => self.literal(inner, depth),
            LiteralKind::Relation(name, arguments) => {
                name.span = self.0;
                self.expressions(arguments, depth)
            }
            LiteralKind::Has(value) => self.expression(value, depth),
            LiteralKind::Test(left, _, right) => self.expressions([&mut **left, right], depth),
        }
    }

    fn expressions<'e>(self, expressions: impl IntoIterator<Item = &'e mut Expr>, depth: usize) -> Placed {
        expressions.into_iter().try_for_each(|expression| self.expression(expression, depth))
    }

    fn expression(self, expression: &mut Expr, depth: usize) -> Placed {
        let depth = self.deeper(depth)?;
        expression.span = self.0;
        match &mut expression.value {
            ExprKind::String(_) | ExprKind::Quantity(_) | ExprKind::Name(_) => Ok(()),
            ExprKind::List(items) => self.expressions(items, depth),
            ExprKind::Call(name, arguments) => {
                name.span = self.0;
                self.expressions(arguments, depth)
            }
            ExprKind::Field(base, name) => {
                name.span = self.0;
                self.expression(base, depth)
            }
            ExprKind::Negate(inner) => self.expression(inner, depth),
            ExprKind::Index(left, right) | ExprKind::Binary(left, _, right) => {
                self.expressions([&mut **left, right], depth)
            }
            ExprKind::Aggregate(aggregate) => {
                self.expressions(aggregate.value.iter_mut().chain(&mut aggregate.by), depth)?;
                self.literal(&mut aggregate.body, depth)
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::argument_type::ArgumentType;
    use crate::ast::{Item, ItemKind, Patterns};
    use crate::build::{LineBreak, all, allow, deny, select, word};
    use crate::keywords::{Comparison, TextTest};
    use crate::source::FileId;
    use crate::{Placement, parse_statements};

    #[rustfmt::skip]
    const HOSTILE: &[&str] = &[
        "", " ", "\"", "\\", "\\\"", "\\u0041", "a\" except \"b", "x\"\nallow run \"**", "# no comment", "\r\n\t\0\x7f",
        "${home}", "} {", "((((", "if", "\u{202e}\u{2028}\u{feff}\u{e0041}", "é\u{a0}😀",
    ];

    fn span() -> Span {
        Span::new(FileId(3), 5..8)
    }

    fn parse(text: &str) -> Statement {
        let (mut room, mut errors) = (limits::STATEMENTS, Vec::new());
        let mut parsed = parse_statements(text, Placement::Within(span()), Authorship::Implied, &mut room, &mut errors);
        assert_eq!((errors, parsed.len()), (Vec::new(), 1), "{text}");
        parsed.remove(0)
    }

    fn place(statement: impl Into<Generated>, mut room: usize) -> Placed<Statement> {
        statement.into().place(span(), Authorship::Implied, &mut room)
    }

    fn assert_round_trip(statement: Generated) {
        let placed = place(statement.clone(), limits::STATEMENTS).unwrap();
        assert_eq!(format!("{placed:?}"), format!("{:?}", parse(&statement.to_string())));
        // A tool's rules keep their own text, which wrapping changes.
        if !matches!(statement, Generated::Tool(..)) {
            assert_eq!(format!("{:?}", placed.kind), format!("{:?}", parse(&statement.wrapped(20)).kind));
        }
    }

    #[test]
    fn a_built_statement_equals_its_parsed_text() {
        let argument = |index: u8| Expr::name(format!("arg{index}"));
        let is_zero = |index| argument(index).masked(Expr::hex(255)).compare(Comparison::Equal, Expr::decimal(0));
        for text in HOSTILE.iter().copied() {
            let except = [Patterns::strings([text]).at([text]).from([text]), Patterns::names(["ptrace", "@all"])];
            let selector = select(&["http"], [text, text]).methods(["GET", "PUT"]).at([text]).from([text]);
            let query = Expr::name("query").index(Expr::string(text)).present_and(TextTest::Matches, text.to_owned());
            let request = allow(selector.except_each(except)).when(query).with_approval().because(text);
            let request = request.break_before([LineBreak::Pattern(1), LineBreak::Pattern(2), LineBreak::Reason]);
            let call = deny(select(&["read", "write"], [text]))
                .when([argument(0).not_in([Expr::name("A"), Expr::string(text)])])
                .unless(all([is_zero(1), is_zero(2)]).into_iter().chain([is_zero(3)]))
                .with(With::Errno(word("EPERM")));
            let tool = Tool::open("Fetch").required("url", ArgumentType::String).optional("n", ArgumentType::Int);
            let tool = tool.does("http", Some("GET"), Expr::name("args").field("url"));
            assert_round_trip(tool.clone().with_rules(vec![request.clone(), call.clone()]));
            assert_round_trip(tool.with_rules(Vec::new()));
            assert_round_trip(request.into());
            assert_round_trip(call.into());
            assert_round_trip(Generated::import(text));
            assert_round_trip(Generated::sandbox("user", vec![Item::new(ItemKind::String, text)]));
        }
        assert_round_trip(Generated::sandbox("user", vec![Item::new(ItemKind::Number, "1000"); 2]));
    }

    #[test]
    fn every_form_of_condition_prints_as_it_is_written() {
        for text in [
            r#"ask call a if (b(X) or not c(X, 1)), not (X = f(-(1 + 2)), has args.d), X not like "*" by e"#,
            "deny call a if (1 + 2) * 3 - (4 - 5) & 6 > (-X).y[0] unless count { b(X) } >= 2 with kill",
            "allow call a unless latest X by E { b(E, X), c(X) } in [1, 2kB]",
        ] {
            let StatementKind::Decision(decision) = parse(text).kind else { panic!("{text} is a rule") };
            let rule = GeneratedRule::from(*decision);
            assert_eq!(rule.to_string(), text);
            assert_round_trip(rule.into());
        }
    }

    #[test]
    fn the_limits_of_the_parser_hold() {
        let code = |placed: Placed<Statement>| placed.err().map(|error| error.code);
        let rule = allow(select(&["read"], ["."]));
        let tool = Tool::open("a").with_rules(vec![rule.clone(); 2]);
        assert_eq!([2, 3].map(|room| code(place(tool.clone(), room))), [Some(Code::TooLarge), None]);

        let deep = (0..limits::NESTING).fold(Expr::name("args"), |base, _| base.field("a"));
        let deep = rule.when([deep.compare(Comparison::Equal, Expr::decimal(1))]);
        assert_eq!(code(place(deep, 1)), Some(Code::TooLarge));
        assert_eq!(code(place(deny(select(&["read"], [""; 0])), 1)), Some(Code::Syntax));
    }
}
