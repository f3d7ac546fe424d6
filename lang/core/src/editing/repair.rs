//! Quick fixes: the edits that a diagnostic suggests. The caller must find out what an edit does to the policy before
//! offering it.

use std::ops::Range;

use polc_syntax::diagnostic::{Code, Diagnostic, FixKind};
use polc_syntax::scan::{self, RESERVED, Token};
use polc_syntax::source::Origin;
use polc_syntax::text::{self, quote, shorten};

use super::completion::is_word;
use super::{Symbols, decoded, placeholder_at};

const LONGEST_QUOTATION: usize = 60;

pub struct Repair {
    /// Safe to print.
    pub title: String,
    /// In the diagnostic's file, in order.
    pub edits: Vec<(Range<usize>, String)>,
}

impl Repair {
    fn new(title: &str, edits: Vec<(Range<usize>, String)>) -> Self {
        Self { title: text::visible(title), edits }
    }

    pub fn applied_to(&self, text: &str) -> String {
        let mut text = text.to_owned();
        for (range, new) in self.edits.iter().rev() {
            text.replace_range(range.clone(), new);
        }
        text
    }
}

/// A statement, and the part of it that a diagnostic points at.
struct Site<'t> {
    /// The text of the whole file.
    text: &'t str,
    statement: &'t Origin,
    tokens: Vec<Token<'t>>,
    /// Indexes into `tokens`.
    marked: Range<usize>,
}

impl Symbols {
    pub fn repairs(&self, diagnostic: &Diagnostic) -> Vec<Repair> {
        let Some(site) = self.site(diagnostic) else { return Vec::new() };
        let mut repairs = Vec::from_iter(diagnostic.fix.as_ref().and_then(|fix| match fix.kind {
            FixKind::Word | FixKind::String => site.respelling(&fix.replacement),
            FixKind::RemoveVerb => site.without_verb(&fix.replacement),
        }));
        match diagnostic.code {
            Code::DeadAsk => repairs.extend([site.removal()].into_iter().chain(site.as_grant())),
            Code::DeadAllow | Code::Redundant | Code::Unused => repairs.push(site.removal()),
            _ => {}
        }
        repairs
    }

    fn site(&self, diagnostic: &Diagnostic) -> Option<Site<'_>> {
        let statement = self.statement_at(diagnostic.span).filter(|statement| self.is_in_place(statement))?;
        let (text, range) = (&*self.sources.file(statement.span.file).text, statement.span.range());
        let tokens: Vec<Token> = scan::tokens(&text[..range.end], range.start).collect();
        let Range { start, end } = diagnostic.span.range();
        let marked = tokens.partition_point(|it| it.end() <= start)..tokens.partition_point(|it| it.start < end);
        (!marked.is_empty()).then_some(Site { text, statement, tokens, marked })
    }
}

impl Site<'_> {
    fn range(&self, tokens: Range<usize>) -> Range<usize> {
        self.tokens[tokens.start].start..self.tokens[tokens.end - 1].end()
    }

    fn word_at(&self, index: Option<usize>) -> &str {
        index.and_then(|index| self.tokens.get(index)).map_or("", |token| token.text)
    }

    fn respelling(&self, meant: &str) -> Option<Repair> {
        let (range, new) = match (decoded(meant), &self.tokens[self.marked.clone()]) {
            (Some(name), _) if name.ends_with('…') => return None,
            (Some(name), [only]) => (self.range(self.marked.clone()), spelt_like(*only, &name)),
            (Some(_), _) => return None,
            // A misspelt method is reported at the pattern after it.
            (None, marked) => marked.iter().chain(&self.tokens[..self.marked.start]).find_map(|it| slip(*it, meant))?,
        };
        let [old, shown] = [&self.text[range.clone()], &new].map(|text| shorten(text, LONGEST_QUOTATION));
        Some(Repair::new(&format!("Change `{old}` to `{shown}`"), vec![(range, new)]))
    }

    /// Removes one item of a list, together with its comma.
    fn unlisted(&self, item: Range<usize>) -> Option<Repair> {
        let Range { start, end } = self.range(item.clone());
        let range = match (self.word_at(item.start.checked_sub(1)), self.word_at(Some(item.end))) {
            (_, ",") => start..self.skip_blanks(self.tokens[item.end].end()),
            (",", _) => return Some(self.without(item.start - 1..item.end, start..end)),
            _ => return None,
        };
        Some(Repair::new(&self.title_for(start..end), vec![(range, String::new())]))
    }

    /// Takes out tokens and the blanks before them, and keeps the comments between them.
    fn without(&self, tokens: Range<usize>, named: Range<usize>) -> Repair {
        let edit = |index: usize| {
            let (token, previous) = (self.tokens[index], self.tokens[index - 1]);
            let has_comment = self.text[previous.end()..token.start].contains('#');
            (if has_comment { token.start } else { previous.end() }..token.end(), String::new())
        };
        Repair::new(&self.title_for(named), tokens.map(edit).collect())
    }

    fn title_for(&self, removed: Range<usize>) -> String {
        format!("Remove `{}`", shorten(&scan::on_one_line(&self.text[removed]), LONGEST_QUOTATION))
    }

    fn skip_blanks(&self, offset: usize) -> usize {
        self.text.len() - self.text[offset..].trim_start_matches([' ', '\t']).len()
    }

    /// Takes one verb out of a list of verbs.
    fn without_verb(&self, verb: &str) -> Option<Repair> {
        let index = self.tokens[..self.marked.start].iter().position(|token| token.text == verb)?;
        self.unlisted(index..index + 1)
    }

    fn removal(&self) -> Repair {
        let marked = self.marked.clone();
        let is_method = |token: &Token| token.text == "," || token.text.chars().all(|c| c.is_ascii_uppercase());
        let except = self.tokens[..marked.start].iter().rposition(|token| !is_method(token));
        let except = except.filter(|index| self.tokens[*index].text == "except");
        let is_in_rule = matches!(self.tokens[0].text, "allow" | "ask" | "deny") && marked.start > 0;
        match (self.unlisted(marked.clone()).filter(|_| is_in_rule), except) {
            (Some(repair), _) => repair,
            (None, Some(except)) => self.without(except..marked.end, self.range(except..marked.end)),
            (None, None) => self.without_statement(),
        }
    }

    /// Removes the statement, and its line if nothing else is on the line.
    fn without_statement(&self) -> Repair {
        let Range { start, end } = self.statement.span.range();
        let (before, after) = (self.text[..start].trim_end_matches([' ', '\t']), self.skip_blanks(end));
        let starts_line = before.is_empty() || before.ends_with('\n');
        let range = match self.text[after..].chars().next() {
            Some('\n') if starts_line => before.len()..after + 1,
            Some('\n') | None => before.len()..after,
            Some(_) => start..after,
        };
        Repair::new(&self.title_for(start..end), vec![(range, String::new())])
    }

    /// Rewrites an `ask` with one pattern as `allow … with approval`.
    fn as_grant(&self) -> Option<Repair> {
        if self.marked.start == 0 || self.unlisted(self.marked.clone()).is_some() {
            return None;
        }
        let ending = |end: usize, word| if self.word_at(end.checked_sub(2)) == word { end - 2 } else { end };
        let end = self.tokens[ending(ending(self.tokens.len(), "because"), "by").checked_sub(1)?].end();
        let edits = vec![(self.range(0..1), "allow".to_owned()), (end..end, " with approval".to_owned())];
        Some(Repair::new("Change `ask` to `allow … with approval`", edits))
    }
}

/// The part of a token that is a misspelling of a name, and what to write there.
fn slip(token: Token, meant: &str) -> Option<(Range<usize>, String)> {
    let is_slip = |name: &str| text::nearest(name, [meant]).is_some();
    let mut placeholders = token.text.match_indices("${").filter_map(|(at, _)| placeholder_at(token.text, at + 2));
    if let Some((name, start)) = placeholders.find(|(name, _)| is_slip(name)) {
        return Some((token.start + start..token.start + start + name.len(), meant.to_owned()));
    }
    let new = if token.is_word() { meant.to_owned() } else { quote(meant) };
    super::name_in(token).filter(|name| is_slip(name)).map(|_| (token.start..token.end(), new))
}

/// A name, in quotes unless it replaces a bare word and can be one.
fn spelt_like(token: Token, name: &str) -> String {
    if token.is_word() && is_word(name) && !RESERVED.contains(&name) { name.to_owned() } else { quote(name) }
}
