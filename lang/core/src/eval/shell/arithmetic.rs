//! Arithmetic. bash evaluates the text of any variable that an expression names, and runs the substitutions in its
//! subscripts. So an expression could be any command, unless each of its variables is known to hold a number.

use brush_parser::ast;

use super::Reader;
use super::variables::{self, Variables, is_name, is_name_character, leading_name};
use super::words::{Context, Piece, is_numeric};

const OPERATORS: &str = " \t\n+-*/%()<>=!&|^~?:,";

impl Reader<'_> {
    /// Reads an expression, and returns whether it only computes.
    pub(super) fn arithmetic(&mut self, written: &str) -> bool {
        self.variables.may_have_skipped = true;
        let unquoted = written.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')).unwrap_or(written);
        let pieces = self.pieces(unquoted, Context::Document);
        let only_computes = is_balanced(&pieces) && self.has_only_numbers(&pieces);
        if !only_computes {
            self.unknown(written);
        }
        only_computes
    }

    /// To dash, `((…))` is a command in two subshells.
    pub(super) fn arithmetic_command(&mut self, written: &str) {
        if self.arithmetic(written) && written.contains(|c: char| c.is_alphabetic() || c == '_') {
            let outside = std::mem::replace(&mut self.variables, Variables::opaque());
            self.subshell(|reader| reader.line(written));
            self.variables = outside;
        }
    }

    pub(super) fn arithmetic_loop(&mut self, clause: &ast::ArithmeticForClauseCommand) {
        let mark = self.variables.mark();
        if let Some(start) = &clause.initializer
            && self.arithmetic(&start.value)
        {
            // A later part may be in a branch that is not taken.
            let certain = if start.value.contains(['(', '?', '`', '$']) { 1 } else { usize::MAX };
            for name in start.value.split(',').take(certain).filter_map(assigned_name) {
                self.variables.assign(name);
            }
        }
        for expression in clause.condition.iter().chain(&clause.updater) {
            let first = self.script.commands.len();
            self.arithmetic(&expression.value);
            self.mark_repeated(first);
        }
        self.repeated(&[&clause.body.list]);
        self.variables.restore(mark);
    }

    fn has_only_numbers(&mut self, pieces: &[Piece]) -> bool {
        let is_operator = |piece: &Piece| matches!(piece, Piece::Quoted(c) if OPERATORS.contains(*c));
        // A computed number may bring a minus sign, which makes `--` of another.
        let may_assign =
            pieces.iter().any(|piece| matches!(piece, Piece::Quoted('=') | Piece::Integer | Piece::Digits))
                || pieces.windows(2).any(|pair| pair == [Piece::Quoted('+'); 2] || pair == [Piece::Quoted('-'); 2]);
        let mut end = 0;
        pieces.split(is_operator).all(|operand| {
            let start = end;
            end += operand.len() + 1;
            let text: Option<String> = operand.iter().map(|piece| piece.character()).collect();
            let Some(text) = text else {
                return operand.split(|piece| *piece == Piece::Quoted('#')).all(is_numeric);
            };
            if !is_name(&text) {
                let is_constant = text.starts_with(|c: char| c.is_ascii_digit());
                return text.is_empty() || is_constant && text.chars().all(|c| is_name_character(c) || c == '#');
            }
            let is_new = is_only_assigned(&pieces[..start], &pieces[end - 1..])
                && !variables::steers_programs(&text)
                && !variables::is_special(&text);
            let is_number = is_new || is_numeric(&self.variables.value(&text, &self.choice.values));
            if may_assign {
                self.variables.write(&text, vec![Piece::Integer]);
            }
            is_number
        })
    }
}

/// The variable of `NAME = …`.
fn assigned_name(expression: &str) -> Option<&str> {
    let expression = expression.trim_start();
    let name = leading_name(expression);
    let value = expression[name.len()..].trim_start().strip_prefix('=')?;
    (is_name(name) && !value.contains('=')).then_some(name)
}

/// Whether a name between these pieces is assigned to without being read.
fn is_only_assigned(before: &[Piece], after: &[Piece]) -> bool {
    let is_visible = |piece: &&Piece| **piece != Piece::Quoted(' ');
    let mut after = after.iter().filter(is_visible);
    matches!(before.iter().rfind(is_visible), None | Some(Piece::Quoted(',' | '(')))
        && after.next() == Some(&Piece::Quoted('='))
        && after.find(|piece| **piece != Piece::Digits) != Some(&Piece::Quoted('='))
}

/// Otherwise bash takes `$((a) | (b))` for commands.
fn is_balanced(pieces: &[Piece]) -> bool {
    let depth = pieces.iter().try_fold(0_usize, |depth, piece| match piece {
        Piece::Quoted('(') => Some(depth + 1),
        Piece::Quoted(')') => depth.checked_sub(1),
        _ => Some(depth),
    });
    depth == Some(0)
}
