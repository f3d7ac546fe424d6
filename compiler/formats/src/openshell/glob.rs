//! Translates OpenShell's globs, which are those of the globset crate, into polc's patterns.
//!
//! The two differ in corner cases. In OpenShell a backslash escapes, `[^a]` negates, `{a}` is `a`, `**` inside a part
//! is a `*`, and a last `/**` does not match the path before it.

use polc_core::pattern::{PatternText, url};
use polc_core::region::{Field, Region};
use polc_syntax::diagnostic::Code;
use polc_syntax::limits;
use polc_syntax::text::escape_glob;

use crate::reader::Reader;
use crate::tree::Node;

pub(crate) const EVERY_PATH: &str = "/**";

#[derive(Clone, PartialEq)]
enum Token {
    Char(char),
    AnyChar,
    Class { is_negated: bool, ranges: Vec<(char, char)> },
    Star,
}

/// One alternative, without braces.
pub(crate) struct Glob(Vec<Token>);

#[derive(Debug, thiserror::Error)]
enum GlobError {
    #[error("`}}` has no `{{`")]
    UnopenedBrace,
    #[error("`{{` is never closed")]
    UnclosedBrace,
    #[error("the pattern ends in a backslash")]
    FinalBackslash,
    #[error("`[` is never closed, or a range in it runs backwards")]
    InvalidClass,
    #[error("braces are nested deeper than the limit of {}", limits::NESTING)]
    TooDeep,
    #[error("the braces expand to more than the limit of {} alternatives", limits::ALTERNATIVES)]
    TooManyAlternatives,
}

/// Every alternative that a pattern stands for.
pub fn parse(reader: &mut Reader, node: &Node, pattern: &str) -> Option<Vec<Glob>> {
    let mut parser = Parser { rest: pattern, has_placeholder: false };
    if pattern.len() > limits::PATTERN_CHARACTERS {
        let message = format!("the pattern is longer than the limit of {} characters", limits::PATTERN_CHARACTERS);
        return reader.error(Code::InvalidPattern, node, message);
    }
    // Each comma at most doubles the alternatives, and each brace copies them.
    let max_alternatives = 1 << pattern.matches(',').count().min(limits::ALTERNATIVES.ilog2() as usize);
    reader.spend(max_alternatives * pattern.len() * (1 + pattern.matches('{').count()), node)?;
    let alternatives = match parser.sequence(0) {
        Ok(alternatives) => alternatives,
        Err(error) => return reader.error(Code::InvalidPattern, node, error.to_string()),
    };
    if parser.has_placeholder {
        reader.ineffective(node, "braces list alternatives, so `{name}` matches only `name`", "write `*` for any text");
    }
    Some(alternatives.into_iter().map(Glob).collect())
}

/// What a region search over these patterns counts as against the reader's limit. Each wildcard can double its states.
pub(crate) fn search_cost(patterns: &str) -> usize {
    const USUAL_WILDCARDS: usize = 6;
    let doublings = patterns.matches(['*', '?', '[']).count().saturating_sub(USUAL_WILDCARDS);
    (64 * patterns.len()).saturating_mul(1 << doublings.min(24))
}

/// The requests whose URL has one of these paths, which are in polc's terms.
pub fn region(paths: &[String]) -> Option<Region> {
    let region = |path: &String| Some(Region::texts(Field::UrlPath, &url::parse_paths(&PatternText::new(path)).ok()?));
    Some(Region::any(paths.iter().map(region).collect::<Option<Vec<_>>>()?))
}

struct Parser<'p> {
    rest: &'p str,
    has_placeholder: bool,
}

impl Parser<'_> {
    fn next(&mut self) -> Option<char> {
        let c = self.rest.chars().next()?;
        self.rest = &self.rest[c.len_utf8()..];
        Some(c)
    }

    fn eat(&mut self, c: char) -> bool {
        self.rest.starts_with(c) && self.next().is_some()
    }

    fn sequence(&mut self, depth: usize) -> Result<Vec<Vec<Token>>, GlobError> {
        let mut alternatives = vec![Vec::new()];
        while !(depth > 0 && self.rest.starts_with([',', '}'])) {
            let token = match self.next() {
                None => break,
                Some('{') => {
                    let endings = self.braces(depth + 1)?;
                    within_limit(alternatives.len() * endings.len())?;
                    let extended = |start: &Vec<Token>| endings.iter().map(|end| [&start[..], end].concat()).collect();
                    alternatives = alternatives.iter().flat_map::<Vec<_>, _>(extended).collect();
                    continue;
                }
                Some('}') => return Err(GlobError::UnopenedBrace),
                Some('\\') => Token::Char(self.next().ok_or(GlobError::FinalBackslash)?),
                Some('*') => Token::Star,
                Some('?') => Token::AnyChar,
                Some('[') => self.class().ok_or(GlobError::InvalidClass)?,
                Some(c) => Token::Char(c),
            };
            for tokens in &mut alternatives {
                tokens.push(token.clone());
            }
        }
        Ok(alternatives)
    }

    fn braces(&mut self, depth: usize) -> Result<Vec<Vec<Token>>, GlobError> {
        if depth > limits::NESTING {
            return Err(GlobError::TooDeep);
        }
        let mut alternatives = self.sequence(depth)?;
        self.has_placeholder |= self.rest.starts_with('}');
        while self.eat(',') {
            alternatives.extend(self.sequence(depth)?);
            within_limit(alternatives.len())?;
        }
        // An empty alternative counts only if there is no other.
        if alternatives.iter().any(|tokens| !tokens.is_empty()) {
            alternatives.retain(|tokens| !tokens.is_empty());
        }
        if self.eat('}') { Ok(alternatives) } else { Err(GlobError::UnclosedBrace) }
    }

    fn class(&mut self) -> Option<Token> {
        let is_negated = self.eat('!') || self.eat('^');
        let mut ranges = Vec::new();
        // A `]` in first place is a member.
        while ranges.is_empty() || !self.eat(']') {
            let first = self.next()?;
            let last = if !self.rest.starts_with("-]") && self.eat('-') { self.next()? } else { first };
            ranges.push((first <= last).then_some((first, last))?);
        }
        Some(Token::Class { is_negated, ranges })
    }
}

fn within_limit(alternatives: usize) -> Result<(), GlobError> {
    if alternatives > limits::ALTERNATIVES {
        return Err(GlobError::TooManyAlternatives);
    }
    Ok(())
}

const DOUBLE_STAR: &[Token] = &[Token::Star, Token::Star];

impl Glob {
    fn parts(&self, separator: char) -> impl Iterator<Item = &[Token]> {
        self.0.split(move |token| *token == Token::Char(separator))
    }

    /// The parts after the first slash, as polc's patterns. `None` if no absolute, resolved path can match.
    fn path_parts(&self, star: &str) -> Option<Vec<String>> {
        let mut parts: Vec<String> = self.parts('/').map(|part| polc_part(part, star)).collect();
        match &*parts[0] {
            "**" => {}
            "" | "*" if parts.len() > 1 => drop(parts.remove(0)),
            _ => return None,
        }
        let is_resolved = !parts.iter().any(|part| part == "." || part == "..");
        (is_resolved && !parts.iter().rev().skip(1).any(String::is_empty)).then_some(parts)
    }

    /// The glob with those characters escaped that polc would take for the end of a URL's path: `#`, and `?` before
    /// `=`.
    fn for_url(&self) -> Self {
        let has_equals = self.0.contains(&Token::Char('='));
        let respelt = |token: &Token| match token {
            Token::Char(c @ ('#' | '?')) => format!("%{:X}", u32::from(*c)).chars().map(Token::Char).collect(),
            Token::AnyChar if has_equals => vec![Token::Class { is_negated: true, ranges: vec![('/', '/')] }],
            other => vec![other.clone()],
        };
        Self(self.0.iter().flat_map(respelt).collect())
    }

    /// The path of a URL pattern.
    pub(crate) fn url_path(&self) -> Option<String> {
        let mut parts = self.for_url().path_parts("*")?;
        if parts.len() > 1 && parts.last()? == "**" {
            parts.insert(parts.len() - 1, "*".to_owned());
        }
        Some(format!("/{}", parts.join("/")))
    }

    /// Like [`Self::url_path`], as OpenShell reads an endpoint's `path` to choose a parser: `*` crosses `/`, and
    /// `/a/**` covers `/a`.
    pub(crate) fn route(&self) -> Option<String> {
        Some(format!("/{}", self.for_url().path_parts("**")?.join("/")))
    }

    /// A pattern for `from`.
    pub fn program(&self) -> Option<String> {
        self.path_parts("*")
            .filter(|parts| !parts.contains(&String::new()))
            .map(|parts| format!("/{}", parts.join("/")))
    }

    /// A regular expression for a query's value, in which the separator is `.`.
    pub(crate) fn value_regex(&self) -> String {
        let literal =
            |c: char| if c.is_ascii_alphanumeric() { c.to_string() } else { format!("\\x{{{:x}}}", c as u32) };
        let token = |token: &Token| match token {
            Token::Char(c @ ('-' | '_' | '/')) => c.to_string(),
            Token::Char(c) => literal(*c),
            Token::AnyChar => "[^.]".to_owned(),
            Token::Star => "[^.]*".to_owned(),
            Token::Class { is_negated, ranges } => {
                let members: String = ranges.iter().map(|(a, b)| format!("{}-{}", literal(*a), literal(*b))).collect();
                format!("[{}{members}]", if *is_negated { "^." } else { "" })
            }
        };
        let part =
            |part: &[Token]| if part == DOUBLE_STAR { "(?s:.*)".into() } else { part.iter().map(token).collect() };
        self.parts('.').map(part).collect::<Vec<String>>().join("\\.")
    }
}

fn polc_part(tokens: &[Token], star: &str) -> String {
    if tokens == DOUBLE_STAR {
        return "**".to_owned();
    }
    let run = |run: &[Token]| match &run[0] {
        Token::Star => star.to_owned(),
        Token::AnyChar => "?".to_owned(),
        Token::Char(c) => escape_glob(&c.to_string()),
        Token::Class { is_negated, ranges } => polc_class(*is_negated, ranges),
    };
    tokens.chunk_by(|a, b| (a, b) == (&Token::Star, &Token::Star)).map(run).collect()
}

/// Both syntaxes take a first `]` or `-` for a member. `{` moves up behind that, since `${` would start a param.
fn polc_class(is_negated: bool, ranges: &[(char, char)]) -> String {
    let member =
        |&(first, last): &(char, char)| if first == last { first.to_string() } else { format!("{first}-{last}") };
    let mut ranges = ranges.to_vec();
    let fixed = usize::from(matches!(ranges[0].0, ']' | '-'));
    ranges[fixed..].sort_by_key(|(first, _)| *first != '{');
    format!("[{}{}]", if is_negated { "!" } else { "" }, ranges.iter().map(member).collect::<String>())
}
