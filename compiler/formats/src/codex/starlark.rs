//! A recursive-descent parser for the literal subset of Starlark: calls, and variables that hold strings and lists.
//! Anything else is an error.

use std::collections::HashMap;
use std::ops::Range;

use polc_syntax::diagnostic::Code;
use polc_syntax::limits;

use crate::reader::Reader;
use crate::tree::{Node, Value};

const SUBSET: &str = "polc reads calls, strings, lists, `+` and variables; write the rules out";

pub struct Call {
    /// The function's name.
    pub function: Node,
    /// The arguments, each with its name unless it is positional.
    pub arguments: Vec<(Option<Node>, Node)>,
}

/// Stops at the first mistake.
pub fn parse(reader: &mut Reader, source: &str) -> Option<Vec<Call>> {
    let mut parser = Parser { reader, source, at: 0, depth: 0, variables: HashMap::new() };
    let mut calls = Vec::new();
    loop {
        parser.skip(true)?;
        if parser.rest().is_empty() {
            return Some(calls);
        }
        if source[..parser.at].ends_with(' ') {
            return parser.fail("a statement cannot be indented");
        }
        loop {
            calls.extend(parser.statement()?);
            let goes_on = parser.eat(';')?;
            parser.skip(false)?;
            if parser.rest().chars().next().is_none_or(|c| c == '\n') {
                break;
            } else if !goes_on {
                return parser.expected("the end of the line");
            }
        }
    }
}

struct Parser<'a, 's> {
    reader: &'a mut Reader<'s>,
    source: &'a str,
    at: usize,
    /// The number of open brackets. Within brackets, a line break is white space.
    depth: usize,
    variables: HashMap<&'a str, Node>,
}

fn text(range: Range<usize>, text: impl Into<String>) -> Node {
    Node { range, value: Value::Text(text.into()) }
}

impl<'a> Parser<'a, '_> {
    fn rest(&self) -> &'a str {
        &self.source[self.at..]
    }

    fn here(&self) -> Node {
        text(self.at..self.source.ceil_char_boundary(self.at + 1), "")
    }

    fn fail<T>(&mut self, message: &str) -> Option<T> {
        self.reader.malformed(self.here().range, message.to_owned())
    }

    fn expected<T>(&mut self, what: &str) -> Option<T> {
        self.fail(&format!("expected {what}; {SUBSET}"))
    }

    fn skip(&mut self, crosses_lines: bool) -> Option<()> {
        loop {
            self.at += match self.rest().as_bytes() {
                [b' ', ..] => 1,
                [b'\n', ..] if crosses_lines => 1,
                [b'\\', b'\n', ..] => 2,
                [b'#', ..] => self.rest().find('\n').unwrap_or(self.rest().len()),
                [b'\t', ..] => return self.fail("Codex refuses a tab outside a string or comment; use spaces"),
                _ => return Some(()),
            };
        }
    }

    fn eat(&mut self, sign: char) -> Option<bool> {
        self.skip(self.depth > 0)?;
        let is_there = self.rest().starts_with(sign);
        self.at += usize::from(is_there);
        Some(is_there)
    }

    /// A name, unless it is the prefix of a string.
    fn name(&mut self) -> Option<(Range<usize>, &'a str)> {
        let rest = self.rest();
        let (name, after) =
            rest.split_at(rest.find(|c: char| !c.is_ascii_alphanumeric() && c != '_').unwrap_or(rest.len()));
        let is_name = name.starts_with(|c: char| !c.is_ascii_digit()) && !after.starts_with(['"', '\'']);
        is_name.then(|| {
            self.at += name.len();
            (self.at - name.len()..self.at, name)
        })
    }

    fn statement(&mut self) -> Option<Option<Call>> {
        let Some((range, name)) = self.name() else { return self.expression().map(|_documentation| None) };
        if self.eat('(')? {
            let arguments = self.items(')', Self::argument)?;
            return Some(Some(Call { function: text(range, name), arguments }));
        }
        if !self.eat('=')? {
            return self.reader.error(Code::Syntax, &text(range, ""), format!("cannot read `{name}` here; {SUBSET}"));
        }
        let value = self.expression()?;
        self.variables.insert(name, value);
        Some(None)
    }

    fn argument(&mut self) -> Option<(Option<Node>, Node)> {
        let start = self.at;
        let name = match self.name() {
            Some((range, name)) if self.eat('=')? => Some(text(range, name)),
            _ => {
                self.at = start;
                None
            }
        };
        Some((name, self.expression()?))
    }

    fn items<T>(&mut self, close: char, item: fn(&mut Self) -> Option<T>) -> Option<Vec<T>> {
        self.depth += 1;
        if self.depth > limits::NESTING {
            return self.too_deep();
        }
        let mut items = Vec::new();
        while !self.eat(close)? {
            items.push(item(self)?);
            if !self.eat(',')? && !self.rest().starts_with(close) {
                return self.expected(&format!("`,` or `{close}`"));
            }
        }
        self.depth -= 1;
        Some(items)
    }

    fn too_deep<T>(&mut self) -> Option<T> {
        let message = format!("lists are nested deeper than the limit of {}", limits::NESTING);
        self.reader.error(Code::TooLarge, &self.here(), message)
    }

    fn expression(&mut self) -> Option<Node> {
        let mut sum = self.operand()?;
        while self.eat('+')? {
            let next = self.operand()?;
            match (&mut sum.value, next.value) {
                (Value::Text(sum), Value::Text(next)) => sum.push_str(&next),
                (Value::List(sum), Value::List(next)) => sum.extend(next),
                _ => return self.reader.error(Code::TypeMismatch, &sum, "`+` joins two strings or two lists"),
            }
        }
        Some(sum)
    }

    fn operand(&mut self) -> Option<Node> {
        if self.eat('[')? {
            let start = self.at - 1;
            let value = Value::List(self.items(']', Self::expression)?);
            let first_line = self.source[start..self.at].find('\n');
            return Some(Node { range: start..first_line.map_or(self.at, |length| start + length), value });
        }
        let Some((range, name)) = self.name() else { return self.string() };
        let location = text(range, "");
        let Some(value) = self.variables.get(name) else {
            return self.reader.error(Code::UnknownName, &location, format!("`{name}` is not a variable; {SUBSET}"));
        };
        let mut size = 0;
        let Some(copy) = copy(value, self.depth, &mut size) else { return self.too_deep() };
        self.reader.spend(size, &location)?;
        Some(Node { range: location.range, ..copy })
    }

    fn string(&mut self) -> Option<Node> {
        let (start, is_raw) = (self.at, self.rest().starts_with('r'));
        let opened = &self.rest()[usize::from(is_raw)..];
        let Some(mark) = ["\"\"\"", "'''", "\"", "'"].into_iter().find(|mark| opened.starts_with(mark)) else {
            return self.expected("a string, a list or a variable");
        };
        self.at += usize::from(is_raw) + mark.len();
        let mut value = String::new();
        while !self.rest().starts_with(mark) {
            let Some(c) = self.rest().chars().next().filter(|c| *c != '\n' || mark.len() > 1) else {
                self.at = start;
                return self.fail("this string is never closed");
            };
            self.at += c.len_utf8();
            match c {
                '\\' if !is_raw => self.escape(&mut value)?,
                '\\' if self.rest().starts_with(['"', '\'', '\\']) => {
                    return self.fail("polc does not read an escape in a raw string; write an ordinary one");
                }
                c => value.push(c),
            }
        }
        self.at += mark.len();
        Some(text(start..self.at, value))
    }

    fn escape(&mut self, value: &mut String) -> Option<()> {
        let rest = self.rest();
        let (digits, radix, skipped) = match rest.bytes().next() {
            Some(b'x') => (2, 16, 1),
            Some(b'u') => (4, 16, 1),
            Some(b'U') => (8, 16, 1),
            Some(b'0'..=b'7') => (rest.bytes().take(3).take_while(|c| matches!(c, b'0'..=b'7')).count(), 8, 0),
            next => {
                match next.and_then(|next| b"abfnrtv\\'\"\n".iter().position(|known| *known == next)) {
                    Some(index) => {
                        value.extend("\x07\x08\x0c\n\r\t\x0b\\'\"".chars().nth(index));
                        self.at += 1;
                    }
                    None => value.push('\\'),
                }
                return Some(());
            }
        };
        let written = rest.get(skipped..skipped + digits).filter(|digits| !digits.starts_with('+'));
        let code = written.and_then(|digits| u32::from_str_radix(digits, radix).ok());
        let Some(c) = code.and_then(char::from_u32) else { return self.fail("this escape names no character") };
        value.push(c);
        self.at += skipped + digits;
        Some(())
    }
}

/// Copies a variable's value, and adds its bytes to `size`. `None` if the copy would be nested too deep.
fn copy(node: &Node, depth: usize, size: &mut usize) -> Option<Node> {
    *size += size_of::<Node>() + node.as_text().map_or(0, str::len);
    let value = match &node.value {
        Value::List(_) if depth >= limits::NESTING => return None,
        Value::List(items) => Value::List(items.iter().map(|item| copy(item, depth + 1, size)).collect::<Option<_>>()?),
        _ => Value::Text(node.as_text()?.to_owned()),
    };
    Some(Node { range: node.range.clone(), value })
}
