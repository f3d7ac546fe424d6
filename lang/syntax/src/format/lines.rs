//! Indents each line, and spaces its tokens.

use super::columns::{Comment, Line, Verb, width};
use crate::grammar::Rule;
use crate::trace::Lexeme;

const INDENT: usize = 2;
/// The greatest column beneath which a continued line is aligned.
const LAST_HANGING_COLUMN: usize = 40;

/// An open bracket, or a condition after `if` or `unless`.
struct Group {
    /// The indentation of the lines within the bracket, and of a line that starts by closing it.
    inner: usize,
    outer: usize,
    is_guard: bool,
}

struct Layout<'t> {
    text: &'t str,
    lines: Vec<Line<'t>>,
    blocks: usize,
    groups: Vec<Group>,
    /// The line on which the current item began.
    item_line: usize,
    /// Whether nothing but the start of an item stands on the current line.
    awaits_verb: bool,
}

pub fn of<'t>(text: &'t str, lexemes: &[Lexeme<'t>]) -> Vec<Line<'t>> {
    let mut layout =
        Layout { text, lines: Vec::new(), blocks: 0, groups: Vec::new(), item_line: 0, awaits_verb: false };
    for (index, lexeme) in lexemes.iter().enumerate() {
        layout.place(lexemes[..index].last(), lexeme, lexemes.get(index + 1));
    }
    layout.end_line(lexemes.last(), text.len(), 0);
    layout.lines.pop_if(|line| line.is_blank());
    layout.lines
}

impl<'t> Layout<'t> {
    fn place(&mut self, previous: Option<&Lexeme>, lexeme: &Lexeme, next: Option<&Lexeme>) {
        if ends_guard(lexeme) {
            self.groups.pop_if(|group| group.is_guard);
        }
        let inside = self.indentation(lexeme);
        let indent = match lexeme.role.rule {
            _ if lexeme.closes_block() => {
                self.blocks -= 1;
                self.blocks * INDENT
            }
            Rule::close_paren | Rule::close_bracket | Rule::close_brace => self.groups.pop().map_or(0, |it| it.outer),
            _ => inside,
        };
        match previous.filter(|previous| self.share_line(previous, lexeme)) {
            Some(previous) => self.space(previous, lexeme),
            None => {
                self.end_line(previous, lexeme.start, inside);
                self.lines.pop_if(|line| line.is_blank() && lexeme.closes_block());
                self.lines.push(Line { indent, ..Line::default() });
                self.awaits_verb = lexeme.role.starts_item;
            }
        }
        if lexeme.role.starts_item {
            self.item_line = self.lines.len();
        }
        self.line().code.push_str(lexeme.text);
        self.open(lexeme, next);
    }

    fn line(&mut self) -> &mut Line<'t> {
        self.lines.last_mut().expect("a token starts a line before it is placed")
    }

    fn share_line(&self, left: &Lexeme, right: &Lexeme) -> bool {
        !self.text[left.end()..right.start].contains('\n')
    }

    /// The indentation of a line that would start just before this token.
    fn indentation(&self, lexeme: &Lexeme) -> usize {
        let is_outermost = lexeme.role.starts_item || lexeme.opens_block() || lexeme.closes_block();
        if is_outermost { self.blocks * INDENT } else { self.continuation() }
    }

    fn continuation(&self) -> usize {
        self.groups.last().map_or((self.blocks + 1) * INDENT, |group| group.inner)
    }

    fn space(&mut self, previous: &Lexeme, lexeme: &Lexeme) {
        let written = self.text[previous.end()..lexeme.start].matches(' ').count();
        let spaces = match lexeme.role.starts_item && !previous.opens_block() {
            true => written.max(2),
            false => usize::from(are_spaced(previous, lexeme)),
        };
        self.line().code.extend(std::iter::repeat_n(' ', spaces));
        self.awaits_verb &= !lexeme.role.starts_item;
        if lexeme.role.is_verb && std::mem::take(&mut self.awaits_verb) {
            let line = self.line();
            line.verb = Some(Verb { at: line.code.len(), padding: written.saturating_sub(1) });
        }
    }

    fn open(&mut self, lexeme: &Lexeme, next: Option<&Lexeme>) {
        let is_guard = matches!(lexeme.role.rule, Rule::kw_if | Rule::kw_unless);
        if lexeme.opens_block() {
            self.blocks += 1;
        } else if is_guard || matches!(lexeme.role.rule, Rule::open_paren | Rule::open_bracket | Rule::open_brace) {
            let outer = self.continuation().min(self.line().indent);
            let is_condition = is_guard || (lexeme.role.rule, lexeme.role.parent) == (Rule::open_paren, Rule::operand);
            let hangs = is_condition
                && self.item_line != self.lines.len()
                && next.is_some_and(|next| self.share_line(lexeme, next));
            let line = self.line();
            let column = line.indent + line.code.chars().take(LAST_HANGING_COLUMN + 1).count() + usize::from(is_guard);
            let inner = if hangs && column <= LAST_HANGING_COLUMN { column } else { outer + INDENT };
            self.groups.push(Group { inner, outer, is_guard });
        }
    }

    /// Takes the comments and blank lines between a token and `end`.
    fn end_line(&mut self, previous: Option<&Lexeme>, end: usize, indent: usize) {
        let mut start = previous.map_or(0, Lexeme::end);
        let mut may_be_blank = previous.is_some_and(|previous| !previous.opens_block());
        for (index, piece) in self.text[start..end].split_inclusive('\n').enumerate() {
            let is_trailing = index == 0 && previous.is_some();
            let comment = piece.find('#').map(|at| {
                let line = &self.text[self.text[..start].rfind('\n').map_or(0, |end| end + 1)..start + at];
                let (column, text) = (width(line), piece[at..].trim_end_matches('\n').trim_end_matches(BLANKS));
                Comment { text, column, gap: column - width(line.trim_end_matches(BLANKS)) }
            });
            let above = self.lines.last().and_then(|line| line.comment.as_ref()).map(|comment| comment.column);
            match comment {
                Some(_) if is_trailing => self.line().comment = comment,
                // A trailing comment that continues on the lines beneath it.
                Some(comment) if above == Some(comment.column) => {
                    self.lines.push(Line { comment: Some(comment), ..Line::default() });
                }
                Some(comment) => self.lines.push(Line { indent, code: comment.text.to_owned(), ..Line::default() }),
                None if may_be_blank && !is_trailing && piece.ends_with('\n') => self.lines.push(Line::default()),
                None => {}
            }
            if !is_trailing {
                may_be_blank = piece.contains('#');
            }
            start += piece.len();
        }
    }
}

fn ends_guard(lexeme: &Lexeme) -> bool {
    let is_keyword = matches!(lexeme.role.rule, Rule::kw_unless | Rule::kw_with | Rule::kw_by | Rule::kw_because);
    lexeme.role.starts_item || lexeme.closes_block() || is_keyword && lexeme.role.parent != Rule::aggregate
}

fn are_spaced(left: &Lexeme, right: &Lexeme) -> bool {
    use Rule::*;
    !matches!(
        ((left.role.rule, left.role.parent), (right.role.rule, right.role.parent)),
        ((open_paren | open_bracket | dot | minus, _) | (open_brace, json_object) | (colon, setting), _)
            | (_, (comma | colon | question | dot | close_paren | close_bracket, _) | (close_brace, json_object))
            | (_, (open_paren, arguments | tool | request) | (open_bracket, operand))
            | ((open_brace, _), (close_brace, _))
    )
}

pub(super) const BLANKS: [char; 3] = [' ', '\t', '\r'];
