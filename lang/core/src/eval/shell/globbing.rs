//! Pathname expansion. Syntax that shells read differently, or that polc's globs lack, is taken to match more.

use super::ShellError;
use super::invocations::Expander;
use super::substitution::text_of;
use super::words::Piece;
use crate::pattern::{self, Language, PatternText};

/// One part of a pattern, between two slashes.
enum Component {
    Literal(String),
    Wildcard {
        names: Language,
        matches_hidden: bool,
    },
    /// `**`, which is any number of directories to zsh, and to bash with `globstar`.
    Recursive,
}

impl Expander<'_> {
    /// The paths that a word matches, or the word itself if there are none.
    pub(crate) fn pathnames(&mut self, word: &[Piece]) -> Result<Vec<String>, ShellError> {
        let mut components: Vec<Component> =
            word.split(|piece| matches!(piece, Piece::Bare('/') | Piece::Quoted('/'))).map(component).collect();
        if components.iter().all(|component| matches!(component, Component::Literal(_))) || word.contains(&Piece::Text)
        {
            return Ok(vec![text_of(word)]);
        }
        // Braces may have brought a tilde to the start.
        if word.starts_with(&[Piece::Bare('~'), Piece::Bare('/')]) {
            components[0] = Component::Literal(self.anchors.home.clone());
        }
        // Each of these ends with a slash, or is empty.
        let mut prefixes = vec![String::new()];
        for (index, component) in components.iter().enumerate() {
            let mut next = Vec::new();
            for prefix in prefixes {
                self.spend(1)?;
                match component {
                    Component::Literal(name) => next.push(format!("{prefix}{name}/")),
                    Component::Wildcard { names, matches_hidden } => {
                        let entries = self.entries(&prefix, *matches_hidden)?.into_iter();
                        let matching = entries.filter(|(name, _)| names.matches(name));
                        next.extend(matching.map(|(name, _)| format!("{prefix}{name}/")));
                    }
                    Component::Recursive => {
                        next.extend((index + 1 < components.len()).then(|| prefix.clone()));
                        self.descendants(prefix, &mut next)?;
                    }
                }
            }
            prefixes = next;
        }
        let paths = prefixes.iter().map(|prefix| prefix.strip_suffix('/').unwrap_or(prefix));
        let mut found: Vec<String> =
            paths.filter(|path| self.environment.exists(&self.absolute(path))).map(str::to_owned).collect();
        found.sort();
        Ok(if found.is_empty() { vec![text_of(word)] } else { found })
    }

    fn absolute(&self, path: &str) -> String {
        if path.starts_with('/') { path.to_owned() } else { format!("{}/{path}", self.directory) }
    }

    fn entries(&mut self, prefix: &str, with_hidden: bool) -> Result<Vec<(String, bool)>, ShellError> {
        let mut entries = self.environment.entries(&self.absolute(prefix));
        self.spend(entries.len())?;
        entries.retain(|(name, _)| with_hidden || self.matches_hidden || !name.starts_with('.'));
        Ok(entries)
    }

    fn descendants(&mut self, prefix: String, found: &mut Vec<String>) -> Result<(), ShellError> {
        let mut pending = vec![prefix];
        while let Some(prefix) = pending.pop() {
            for (name, is_directory) in self.entries(&prefix, false)? {
                let path = format!("{prefix}{name}/");
                pending.extend(is_directory.then(|| path.clone()));
                found.push(path);
            }
        }
        Ok(())
    }
}

fn component(pieces: &[Piece]) -> Component {
    if pieces == [Piece::Bare('*'); 2] {
        return Component::Recursive;
    }
    let between = |open, close| {
        let start = pieces.iter().position(|piece| *piece == Piece::Bare(open))?;
        Some((start, pieces.iter().rposition(|piece| *piece == Piece::Bare(close)).filter(|end| *end > start)?))
    };
    let star_for = |(start, end): (usize, usize)| {
        compile(&[&pieces[..start], &[Piece::Bare('*')], &pieces[end + 1..]].concat(), false)
    };
    // An extended glob, such as `@(a|b)`, starts one character before its parenthesis.
    let extended = between('(', ')').map(|(start, end)| (start.saturating_sub(1), end));
    let text = text_of(pieces);
    let names = match (extended, between('[', ']')) {
        (Some(group), _) => star_for(group),
        (_, Some(class)) => compile(pieces, true).filter(|_| !text.contains("[:")).or_else(|| star_for(class)),
        _ if pieces.iter().any(|piece| matches!(piece, Piece::Bare('*' | '?'))) => compile(pieces, false),
        _ => None,
    };
    let matches_hidden = text.starts_with('.') || extended.is_some();
    names.map_or(Component::Literal(text), |names| Component::Wildcard { names, matches_hidden })
}

fn compile(pieces: &[Piece], has_classes: bool) -> Option<Language> {
    let mut glob = PatternText::default();
    for (at, piece) in pieces.iter().enumerate() {
        let follows = |c| at > 0 && pieces[at - 1] == Piece::Bare(c);
        match piece {
            Piece::Bare('*') if follows('*') => {}
            Piece::Bare('^') if has_classes && follows('[') => glob.push("!", false),
            Piece::Bare('*' | '?') => glob.push(&text_of(&[*piece]), false),
            Piece::Bare('[' | ']' | '!' | '-') => glob.push(&text_of(&[*piece]), !has_classes),
            _ => glob.push(&text_of(&[*piece]), true),
        }
    }
    pattern::names(&glob).ok()
}
