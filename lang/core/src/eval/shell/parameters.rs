//! Parameter expansions: whether one runs anything, and what is known of its value.

use super::variables::{self, Value, is_name, is_name_character, leading_name};
use super::words::{Context, Piece};
use super::{Form, Reader};

/// The operators that are followed by text or a pattern.
const TEXT_OPERATORS: [&str; 11] = [":-", ":+", ":?", "-", "+", "?", "#", "%", "/", "^", ","];

impl Reader<'_> {
    /// The value of an expansion, which stands before `after` in its word.
    pub(super) fn parameter(&mut self, source: &str, after: &str) -> Value {
        let braced = source.strip_prefix("${").and_then(|rest| rest.strip_suffix('}'));
        if let Some(inner) = braced.filter(|inner| !is_name(inner)) {
            self.variables.may_have_skipped = true;
            if !is_inert(inner) {
                self.record(Form::Unparsed, [source]);
                if !self.only_reads(inner) {
                    self.unknown(source);
                }
            }
        }
        // zsh needs no braces around a subscript or a modifier, and reads `$#name` as a length.
        let after = if braced.is_some() { "" } else { after };
        let is_constant =
            |subscript: &str| subscript.trim_start_matches(|c: char| c.is_ascii_digit() || c == '-').starts_with(']');
        if !after.trim_start_matches(is_name_character).strip_prefix('[').is_none_or(is_constant) {
            self.unknown(source);
        }
        let is_modified =
            after.strip_prefix(':').is_some_and(|rest| rest.starts_with(|c: char| c.is_alphabetic() || c == '&'));
        // bash joins continued lines first, which may lengthen the name.
        let is_continued = after.starts_with(|c: char| is_name_character(c) || c == '[') || after.starts_with("\\\n");
        match braced.or(source.get(1..)).unwrap_or_default() {
            _ if is_modified || is_continued => variables::unknown(),
            "?" | "#" | "$" => vec![Piece::Integer],
            "!" => vec![Piece::Digits],
            name if is_name(name) => self.variables.value(name, &self.choice.values),
            inner if is_length(inner) => vec![Piece::Integer],
            inner
                if inner
                    .strip_prefix("PIPESTATUS[")
                    .is_some_and(|rest| rest.len() == 2 && rest != "@]" && rest != "*]") =>
            {
                self.variables.value("PIPESTATUS", &self.choice.values)
            }
            inner if inner.contains('@') => vec![Piece::Words],
            _ => variables::unknown(),
        }
    }

    /// Reads the subscript, the offsets or the operand in `${…}`. Returns whether the expansion itself does nothing else.
    fn only_reads(&mut self, inner: &str) -> bool {
        let named = inner.strip_prefix('#').unwrap_or(inner);
        let length = if named.starts_with(['@', '*']) { 1 } else { leading_name(named).len() };
        let mut rest = &named[length..];
        if length == 0 {
            return false;
        }
        if let Some((subscript, after)) = rest.strip_prefix('[').and_then(|rest| rest.split_once(']')) {
            if !matches!(subscript, "@" | "*") {
                self.arithmetic(subscript);
            }
            rest = after;
        }
        if let Some(operand) = TEXT_OPERATORS.iter().find_map(|operator| rest.strip_prefix(operator)) {
            return self.is_plain_operand(operand);
        }
        if let Some(offsets) = rest.strip_prefix(':').filter(|offsets| !offsets.starts_with('=')) {
            self.arithmetic(offsets);
            return true;
        }
        rest.is_empty()
    }

    fn is_plain_operand(&mut self, operand: &str) -> bool {
        if !operand.contains(['$', '`', '(', '{']) {
            return true;
        }
        // What a single quote or a backslash means here depends on the operator, and on the quotes around.
        let is_syntax = |piece: &Piece| matches!(piece, Piece::Quoted('$' | '(' | '{' | '}'));
        !operand.contains(['\'', '\\']) && !self.pieces(operand, Context::Document).iter().any(is_syntax)
    }
}

/// Whether the text in `${…}` is `#NAME` or `#NAME[@]`.
fn is_length(inner: &str) -> bool {
    inner.strip_prefix('#').is_some_and(|name| is_name(name.strip_suffix("[@]").unwrap_or(name)))
}

/// Whether the text in `${…}` plainly only reads a variable: it runs nothing, computes nothing and assigns nothing.
fn is_inert(inner: &str) -> bool {
    let after_name = inner.trim_start_matches('#').trim_start_matches(is_name_character);
    let takes_text = matches!(after_name, "" | "@" | "*") || TEXT_OPERATORS.iter().any(|it| after_name.starts_with(it));
    takes_text && !after_name.contains(['(', '`', '{', '['])
}
