//! Go to definition: from a name to where it is declared.

use polc_syntax::scan::{self, Token};
use polc_syntax::source::{Origin, Span};

use super::{
    Declaration, Kind, Symbols, are_one_tool, is_invariant, kind_of_argument, last_two, name_in, placeholder_at,
    span_of,
};
use crate::resolve::is_variable;

impl Symbols {
    /// The spans that define the name at the cursor, each with the statement that declares it if there is one.
    pub fn definitions(&self, cursor: Span) -> Vec<(Span, Option<&Origin>)> {
        self.definitions_at(cursor).unwrap_or_default()
    }

    fn definitions_at(&self, cursor: Span) -> Option<Vec<(Span, Option<&Origin>)>> {
        let statement = self.statement_at(cursor).filter(|statement| self.is_in_place(statement))?;
        let offset = cursor.range().start - statement.span.range().start;
        let tokens: Vec<Token> = scan::tokens(&statement.text, 0).collect();
        let is_name = |token: &Token| token.is_word() || token.text.starts_with('"');
        let index = tokens.iter().rposition(|token| (token.start..=token.end()).contains(&offset) && is_name(token))?;
        let (before, token) = (&tokens[..index], tokens[index]);
        let declarations = |kinds: &[Kind], name: &str| {
            let is_it = |it: &&Declaration| it.name == name || it.kind == Kind::Tool && are_one_tool(&it.name, name);
            self.described(kinds.iter().flat_map(|kind| self.declared(*kind)).filter(is_it))
        };
        let argument = |name: &str| self.described(self.arguments(&tokens).filter(|it| it.name == name));
        let variable = |name: &str| {
            let first = tokens.windows(2).find(|pair| pair[1].text == name && pair[0].text != ".");
            Vec::from_iter(first.map(|pair| (span_of(pair[1], statement), None)))
        };

        if let Some((name, start)) = placeholder_at(token.text, offset - token.start) {
            return Some(match name {
                _ if token.text[..start].ends_with("args.") => argument(name),
                _ if is_variable(name) => variable(name),
                _ => declarations(&[Kind::Param], name),
            });
        }
        let (name, next) = (name_in(token)?, tokens.get(index + 1).map_or("", |next| next.text));
        let has = |words: &[&str]| before.iter().any(|token| words.contains(&token.text));
        let is_in_condition = has(&["if", "unless", "does", "rule", "fact"]) || is_invariant(before);
        Some(match last_two(before) {
            ("", "import") | ("assert", "within") => {
                let file = self.sources.file(cursor.file).references.get(&name)?;
                vec![(Span::new(*file, 0..0), None)]
            }
            ("args", ".") => argument(&name),
            (_, "." | "because" | "") => Vec::new(),
            ("", "task") => declarations(&[Kind::Task], &name),
            ("", "tool") => declarations(&[Kind::Tool], &name),
            ("" | "given", "label") | (_, "flow") => declarations(&[Kind::Label], &name),
            (_, "to") if has(&["flow"]) => declarations(&[Kind::Label], &name),
            (_, "by" | "approval") if self.declared(Kind::Approval).any(|it| it.name == name) => {
                declarations(&[Kind::Approval], &name)
            }
            _ if is_in_condition && !token.is_word() => declarations(&[kind_of_argument(before)?], &name),
            _ if is_in_condition && next == "(" => declarations(&[Kind::Relation], &name),
            _ if is_in_condition && is_variable(&name) => variable(&name),
            _ if is_in_condition => declarations(&[Kind::Let, Kind::Param, Kind::Relation], &name),
            _ if !token.is_word() => declarations(has(&["call"]).then_some(Kind::Tool).as_slice(), &name),
            _ if has(&["call", "let"]) => declarations(&[Kind::Let, Kind::Tool], &name),
            _ => declarations(&[Kind::Let, Kind::Param], &name),
        })
    }

    fn described<'s>(&'s self, found: impl Iterator<Item = &'s Declaration>) -> Vec<(Span, Option<&'s Origin>)> {
        found.map(|it| (it.span, Some(&self.statements[it.statement]))).collect()
    }
}
