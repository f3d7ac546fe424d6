//! File paths and their patterns. A path here is absolute and has no `.`, `..` or empty part.

use super::PatternError;
use super::glob::{self, PatternText, Token};
use super::language::fold_case;
use super::{Language, Steps};

/// The directories that relative paths and `~` start from.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Anchors {
    pub workspace: String,
    pub home: String,
}

impl Anchors {
    /// An absolute path as an author would write it, before it is escaped.
    pub fn abbreviate(&self, path: &str) -> String {
        let anchors = [("~", &self.home), (".", &self.workspace)];
        let around = anchors.into_iter().filter(|(_, directory)| *directory != "/" && is_within(path, directory));
        match around.max_by_key(|(_, directory)| directory.len()) {
            Some((sign, directory)) => format!("{sign}{}", &path[directory.len()..]),
            None => path.to_owned(),
        }
    }

    /// A literal path, as in a request.
    pub fn resolve(&self, path: &str) -> Result<String, PatternError> {
        if path.is_empty() || path.contains('\0') {
            return Err(PatternError::InvalidLiteralPath);
        }
        match path.strip_prefix('~') {
            Some(rest) if rest.is_empty() || rest.starts_with('/') => Ok(join(&self.home, &format!(".{rest}"))),
            Some(_) => Err(PatternError::OtherHome),
            None => Ok(join(&self.workspace, path)),
        }
    }
}

/// Where `path` leads from `directory`, going by names alone.
pub fn join(directory: &str, path: &str) -> String {
    let start = if path.starts_with('/') { "" } else { directory };
    let mut parts = Vec::new();
    for part in start.split('/').chain(path.split('/')) {
        match part {
            "" | "." => {}
            ".." => drop(parts.pop()),
            name => parts.push(name),
        }
    }
    format!("/{}", parts.join("/"))
}

/// A path as patterns see it: each part led by a slash, so the root is empty.
pub fn subject(path: &str) -> &str {
    if path == "/" { "" } else { path }
}

pub fn child(directory: &str, name: &str) -> String {
    format!("{}/{name}", subject(directory))
}

pub fn parent(path: &str) -> Option<&str> {
    subject(path).rfind('/').map(|slash| &path[..slash.max(1)])
}

/// The path itself, then each directory above it.
pub fn ancestors(path: &str) -> impl Iterator<Item = &str> {
    std::iter::successors(Some(path), |path| parent(path))
}

/// Whether `path` is `directory` or beneath it.
pub fn is_within(path: &str, directory: &str) -> bool {
    path.strip_prefix(subject(directory)).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
}

/// The path as a file system that ignores case compares it.
pub fn case_folded(path: &str) -> String {
    path.chars().map(fold_case).collect()
}

/// One brace-free path pattern, which covers what it matches and everything beneath.
#[derive(Clone, Debug, serde::Serialize, serde::Deserialize)]
pub struct PathGlob {
    base: String,
    /// What follows the base; `None` for a literal path.
    rest: Option<Steps>,
    language: Language,
}

impl PathGlob {
    pub fn parse(text: &PatternText, anchors: &Anchors) -> Result<Vec<Self>, PatternError> {
        let globs: Result<Box<[Self]>, _> =
            glob::expand(text, Some('/'))?.iter().map(|tokens| Self::from_tokens(tokens, anchors)).collect();
        globs.map(Vec::from)
    }

    fn from_tokens(tokens: &[Token], anchors: &Anchors) -> Result<Self, PatternError> {
        let (start, tokens) = match tokens {
            [] => return Err(PatternError::EmptyPath),
            [Token::Char('/'), ..] => ("/", tokens),
            [Token::Char('~')] | [Token::Char('~'), Token::Char('/'), ..] => (&*anchors.home, &tokens[1..]),
            [Token::Char('~'), ..] => return Err(PatternError::OtherHome),
            _ => (&*anchors.workspace, tokens),
        };
        if tokens.contains(&Token::Char('\0')) {
            return Err(PatternError::NulInPath);
        }
        let mut parts: Vec<_> =
            glob::split(tokens, '/').filter(|part| !matches!(part, [] | [Token::Char('.')])).collect();
        if parts.contains(&&[Token::Char('.'), Token::Char('.')][..]) {
            return Err(PatternError::ParentInPath);
        }
        if parts.iter().any(|part| glob::has_inner_double_star(part)) {
            return Err(PatternError::DoubleStarInPart);
        }
        while parts.pop_if(|part| **part == [Token::DoubleStar]).is_some() {}
        let names: Vec<String> = parts.iter().map_while(|part| glob::literal(part)).collect();
        let rest = &parts[names.len()..];
        let rest = (!rest.is_empty()).then(|| rest.iter().map(|part| glob::part_steps(part, '/')).collect());
        Ok(Self::new(join(start, &names.join("/")), rest))
    }

    fn new(base: String, rest: Option<Steps>) -> Self {
        let language =
            Steps::text(subject(&base)).then(rest.clone().unwrap_or_default()).then(Steps::parts('/')).finish();
        Self { base, rest, language }
    }

    /// A literal path and everything beneath it.
    pub fn tree(path: &str) -> Self {
        Self::new(path.to_owned(), None)
    }

    /// The same pattern beneath another directory.
    #[must_use]
    pub fn moved_to(&self, base: &str) -> Self {
        Self::new(base.to_owned(), self.rest.clone())
    }

    /// The path up to the first part with a wildcard.
    pub fn base(&self) -> &str {
        &self.base
    }

    pub fn is_literal(&self) -> bool {
        self.rest.is_none()
    }

    pub fn language(&self) -> &Language {
        &self.language
    }

    pub fn covers(&self, path: &str) -> bool {
        self.language.matches(subject(path))
    }

    /// Whether the pattern singles this path out as a directory above a match: `**/.git/hooks` does so for each `.git`,
    /// and not for the directories that only its `**` matches.
    pub fn leads_through(&self, path: &str) -> bool {
        if !is_within(path, &self.base) {
            return is_within(&self.base, path);
        }
        let inside = |directory: &str| self.language.advance(self.language.start(), &child(directory, ""));
        // No name is a NUL, so only a `**` matches this many of them.
        let anywhere = format!("{}{}", subject(&self.base), "/\0".repeat(self.language.size()));
        !self.is_literal() && !inside(path).is_subset(&inside(&anywhere))
    }

    /// A text that every match contains after the base. Looking for it is quicker than matching.
    pub fn required_text(&self) -> String {
        self.rest.as_ref().map(Steps::required_text).unwrap_or_default()
    }

    /// Covers the [`case_folded`] form of each path that this one covers.
    #[must_use]
    pub fn case_folded(&self) -> Self {
        Self::new(case_folded(&self.base), self.rest.as_ref().map(Steps::case_folded))
    }
}
