//! Completion. The grammar says what kind of thing may be typed at the cursor, and the tokens before the cursor say
//! which.

use std::collections::HashSet;

use polc_syntax::diagnostic::Code;
use polc_syntax::scan::{self, RESERVED, Token};
use polc_syntax::source::Span;
use polc_syntax::text::{self, Word, quote};
use polc_syntax::{Next, Slot};

use super::{Declaration, Kind, Symbols, is_invariant, kind_of_argument, last_two, placeholder_at};
use crate::policy::BUILT_IN_LABELS;
use crate::policy::{
    Aggregator, ArgumentType, Builtin, Expected, Function, Input, Isolation, Period, SecretSource, TargetName, Verb,
};
use crate::resolve::{APPROVAL_KEYS, BUILT_IN_PARAMS, CREDENTIAL_KEYS, SANDBOX_KEYS, is_variable, owner_of};
use crate::{linux, stdlib};

const METHODS: [&str; 8] = ["GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS", "WEBSOCKET"];
const LONGEST_DETAIL: usize = 160;

pub struct Completion {
    pub text: String,
    pub kind: Kind,
    /// The statement that declares the completed name, safe to print.
    pub detail: Option<String>,
}

/// The completions so far.
struct Offer<'s> {
    symbols: &'s Symbols,
    /// The tokens of the current item: those before the cursor, and all of them.
    before: &'s [Token<'s>],
    whole: &'s [Token<'s>],
    /// Within a string, no name needs quotes of its own.
    is_in_string: bool,
    completions: Vec<Completion>,
}

impl Symbols {
    /// The completions, with the unfinished word before the cursor, which each would replace.
    pub fn completions(&self, cursor: Span) -> (Span, Vec<Completion>) {
        let (text, offset) = (&*self.sources.file(cursor.file).text, cursor.range().start);
        let line = text[..offset].rfind('\n').map_or(0, |end| end + 1);
        let typed = scan::tokens(&text[..offset], line).last().filter(|token| token.end() == offset);
        let string = typed.filter(|token| token.text.starts_with('"'));
        if string.is_some_and(|string| super::decoded(string.text).is_some()) {
            return (cursor, Vec::new());
        }
        let start = string.or(typed.filter(Token::is_word)).map_or(offset, |token| token.start);
        let start = text[..start].strip_suffix('@').map_or(start, str::len);
        let Some(next) = Next::after(&text[..start]) else { return (cursor, Vec::new()) };

        let starts_another = |it: &Token| it.start > offset && it.starts_line && RESERVED.contains(&it.text);
        let whole: Vec<Token> = scan::tokens(text, next.start).take_while(|it| !starts_another(it)).collect();
        let whole: Vec<Token> = whole.into_iter().filter(|token| token.start != start).collect();
        let before = &whole[..whole.partition_point(|token| token.start < start)];
        let mut offer = Offer { symbols: self, before, whole: &whole, is_in_string: false, completions: Vec::new() };
        let replaced = match string {
            Some(string) => string.start + offer.in_string(string.text, &next),
            None => {
                offer.keywords(&next, text[line..start].trim().is_empty());
                offer.names(&next);
                start
            }
        };
        let (mut completions, mut seen) = (offer.completions, HashSet::new());
        completions.retain(|completion| seen.insert(completion.text.clone()));
        (Span::new(cursor.file, replaced..offset), completions)
    }
}

impl<'s> Offer<'s> {
    fn words(&mut self, kind: Kind, words: impl IntoIterator<Item = impl ToString>) {
        self.completions.extend(words.into_iter().map(|word| Completion {
            text: word.to_string(),
            kind,
            detail: None,
        }));
    }

    fn declared(&mut self, kind: Kind) {
        self.declarations(self.symbols.declared(kind));
    }

    fn declarations(&mut self, declarations: impl Iterator<Item = &'s Declaration>) {
        let mut details = (usize::MAX, String::new());
        for Declaration { kind, name, statement, .. } in declarations {
            let quoted = quote(name);
            let text = match kind {
                _ if self.is_in_string => &quoted[1..quoted.len() - 1],
                Kind::Argument if is_word(name) => name,
                Kind::Argument => continue,
                _ if is_word(name) && !RESERVED.contains(&&**name) => name,
                _ => &quoted,
            };
            if details.0 != *statement {
                details = (*statement, text::shorten(&self.symbols.statements[*statement].summary(), LONGEST_DETAIL));
            }
            self.completions.push(Completion { text: text.to_owned(), kind: *kind, detail: Some(details.1.clone()) });
        }
    }

    fn verb(&self) -> Option<Verb> {
        self.before.iter().find_map(|token| Verb::from_word(token.text))
    }

    /// Returns the offset in the string at which the completed text starts.
    fn in_string(&mut self, string: &str, next: &Next) -> usize {
        self.is_in_string = true;
        let previous = last_two(self.before).1;
        if let Some((_, start)) = placeholder_at(string, string.len()) {
            match (previous, string[..start].ends_with("args.")) {
                (_, true) => self.declarations(self.symbols.arguments(self.before)),
                ("because", false) => self.variables(),
                (_, false) => self.params(),
            }
            return start;
        }
        match kind_of_argument(self.before) {
            _ if matches!(previous, "import" | "despite") => {
                self.words(Kind::File, stdlib::FILES.iter().map(|(name, _)| name))
            }
            _ if last_two(self.before) == ("given", "label") => self.labels(),
            Some(Kind::Label) => self.labels(),
            Some(kind) => self.declared(kind),
            None if self.takes_target(next) && self.verb() == Some(Verb::Call) => self.declared(Kind::Tool),
            None => {}
        }
        1
    }

    fn keywords(&mut self, next: &Next, starts_line: bool) {
        self.words(Kind::Keyword, &next.keywords);
        if next.slots.contains(&Slot::Statement) && (starts_line || self.before.is_empty()) {
            self.words(Kind::Keyword, RESERVED);
        }
        if next.slots.contains(&Slot::Setting) {
            let keys = match next.block {
                "approval" => APPROVAL_KEYS,
                "credential" => CREDENTIAL_KEYS,
                _ => SANDBOX_KEYS,
            };
            self.words(Kind::Keyword, keys);
        }
    }

    fn takes_target(&self, next: &Next) -> bool {
        let has = |slot| next.slots.contains(&slot);
        has(Slot::Target) || has(Slot::Name) && has(Slot::String) && self.verb().is_some()
    }

    fn names(&mut self, next: &Next) {
        let has = |slot| next.slots.contains(&slot);
        match last_two(self.before) {
            ("", "import") => self.words(Kind::File, stdlib::FILES.iter().map(|(name, _)| quote(name))),
            (_, "despite") if has(Slot::String) => {
                self.words(Kind::File, stdlib::FILES.iter().map(|(name, _)| quote(name)));
            }
            ("args", ".") => self.declarations(self.symbols.arguments(self.before)),
            _ if has(Slot::Condition) || has(Slot::Value) => self.values(),
            ("", "label") | ("never", "flow") => self.labels(),
            (_, "to") if self.before.iter().any(|token| token.text == "flow") => self.labels(),
            ("result", "of") => self.words(Kind::Keyword, [Verb::Call]),
            ("", "waive") => self.words(Kind::Constant, Code::warnings()),
            ("waive", "gap") => self.words(Kind::Constant, TargetName::ALL),
            ("", "expect") => self.words(Kind::Keyword, Expected::ALL),
            ("", "source") => self.words(Kind::Keyword, SecretSource::ALL),
            ("", "placeholder") => self.words(Kind::Keyword, ["env"]),
            ("", "isolation") => self.words(Kind::Keyword, Isolation::ALL),
            ("", "lasts") => self.words(Kind::Keyword, ["once", "session"]),
            ("with", "errno") => self.words(Kind::Constant, linux::errnos().keys()),
            (_, "per") if has(Slot::Word) => self.words(Kind::Keyword, Period::ALL),
            (_, "by") if has(Slot::Name) => self.declared(Kind::Approval),
            (_, "does") => self.words(Kind::Keyword, Verb::ALL),
            _ if has(Slot::Verb) => self.words(Kind::Keyword, Verb::ALL),
            _ if has(Slot::Type) => self.words(Kind::Keyword, ArgumentType::NAMED.iter().map(|(name, _)| name)),
            _ if self.takes_target(next) => self.targets(),
            (_, ",") if self.verb() == Some(Verb::Http) => self.words(Kind::Constant, METHODS),
            (_, ",") if has(Slot::Name) => self.words(Kind::Keyword, Verb::FILES),
            _ => {}
        }
    }

    fn targets(&mut self) {
        self.declared(Kind::Let);
        match (self.verb(), last_two(self.before).1) {
            (Some(Verb::Call), _) => self.declared(Kind::Tool),
            (Some(Verb::Syscall), _) => {
                self.words(Kind::Constant, linux::SyscallGroup::ALL);
                self.words(Kind::Constant, linux::syscalls().iter().map(|syscall| syscall.name));
            }
            (Some(Verb::Capability), _) => self.words(Kind::Constant, linux::CAPABILITIES),
            (Some(Verb::Http), "http" | "except") => self.words(Kind::Constant, METHODS),
            _ => {}
        }
    }

    fn values(&mut self) {
        let verb = self.verb().filter(|_| self.before.first().is_some_and(|it| !matches!(it.text, "tool" | "rule")));
        self.variables();
        self.declared(Kind::Let);
        self.params();
        self.declared(Kind::Relation);
        if is_invariant(self.before) {
            self.words(Kind::Relation, Builtin::ALL.iter().filter(|relation| !relation.describes_request()));
            self.words(Kind::Keyword, [Input::Now]);
        } else {
            self.words(Kind::Relation, Builtin::ALL);
            let is_there = |input: &&Input| owner_of(**input).zip(verb).is_none_or(|(owner, verb)| owner == verb);
            self.words(Kind::Keyword, Input::ALL.iter().filter(is_there));
        }
        self.words(Kind::Function, Function::words().chain(Aggregator::words()));
        self.words(Kind::Keyword, ["not", "has", "true", "false", "null"]);
        if verb == Some(Verb::Syscall) {
            self.words(Kind::Constant, linux::constants().keys());
        }
    }

    fn variables(&mut self) {
        let keyword = self.whole.iter().position(|token| matches!(token.text, "if" | "unless" | "rule"));
        let condition = if is_invariant(self.whole) { Some(0) } else { keyword };
        let pairs = self.whole[condition.unwrap_or(self.whole.len())..].windows(2);
        let variables = pairs.filter(|pair| pair[0].text != "." && is_variable(pair[1].text));
        self.words(Kind::Variable, variables.map(|pair| pair[1].text));
    }

    fn params(&mut self) {
        self.declared(Kind::Param);
        self.words(Kind::Param, BUILT_IN_PARAMS.map(|(name, _)| name));
    }

    fn labels(&mut self) {
        self.declared(Kind::Label);
        self.words(Kind::Label, BUILT_IN_LABELS);
    }
}

/// Whether a name can be written without quotes, unless it is reserved.
pub(super) fn is_word(name: &str) -> bool {
    name.is_ascii() && scan::tokens(name, 0).next().is_some_and(|token| token.is_word() && token.text == name)
}
