//! `polc.toml`: the files that a search passes over, and the severity of each check.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::path::Path;

use ignore::gitignore::{Gitignore, GitignoreBuilder};
use polc_syntax::diagnostic::{Code, Diagnostic, Severity};
use polc_syntax::source::Span;
use polc_syntax::text::Word;
use toml::Spanned;
use toml::de::{DeTable, DeValue};

use super::error::Mistake;

polc_syntax::words! {
    /// What `polc.toml` can make of a check, the mildest first.
    pub enum Level { Off = "off", Warning = "warning", Error = "error" }
}

#[derive(Default)]
pub struct Config {
    /// The patterns of `exclude`. None is negated, so their order means nothing.
    pub excludes: BTreeSet<String>,
    matcher: Option<Gitignore>,
    levels: BTreeMap<Code, Level>,
}

/// Whether a finding of this code can be lowered, or put in a baseline. The other codes say that a file cannot be read
/// as a policy, and so that nothing in it was checked.
pub fn is_adjustable(code: Code) -> bool {
    code > Code::Conflict && code != Code::Gap
}

impl Config {
    pub(super) fn parse(text: &str) -> Result<Self, Mistake> {
        let root = DeTable::parse(text).map_err(|error| {
            Mistake::at(text, error.span().map_or(0, |span| span.start), format!("invalid TOML: {}", error.message()))
        })?;
        let (parser, mut config) = (Parser { text }, Self::default());
        for (key, value) in root.get_ref() {
            match &**key.get_ref() {
                "exclude" => parser.excludes(value, &mut config)?,
                "checks" => parser.levels(value, &mut config)?,
                other => return Err(parser.unknown("key", other, key.span(), ["exclude", "checks"].into_iter())),
            }
        }
        Ok(config)
    }

    pub fn level(&self, code: Code) -> Level {
        self.levels.get(&code).copied().unwrap_or(match code.severity() {
            Severity::Warning => Level::Warning,
            Severity::Error => Level::Error,
        })
    }

    /// `None` if the check is off.
    pub fn severity(&self, code: Code) -> Option<Severity> {
        match self.level(code) {
            Level::Off => None,
            Level::Warning => Some(Severity::Warning),
            Level::Error => Some(Severity::Error),
        }
    }

    /// Whether a search of `start` passes over a file. Whoever names an excluded file or directory means it. Both names
    /// are from the project's root.
    pub fn excludes_within(&self, name: &str, start: &str) -> bool {
        self.matches(name, false) && name != start && !self.matches(start, true)
    }

    fn matches(&self, name: &str, is_directory: bool) -> bool {
        let is_inside = !name.is_empty() && Path::new(name).is_relative() && !Path::new(name).starts_with("..");
        let matches = |matcher: &Gitignore| matcher.matched_path_or_any_parents(name, is_directory).is_ignore();
        is_inside && self.matcher.as_ref().is_some_and(matches)
    }
}

struct Parser<'t> {
    text: &'t str,
}

impl Parser<'_> {
    fn excludes(&self, value: &Spanned<DeValue>, config: &mut Config) -> Result<(), Mistake> {
        let DeValue::Array(items) = value.get_ref() else {
            return Err(self.mistake(value.span(), "expected a list of patterns, such as [\"vendor/\"]"));
        };
        let mut builder = GitignoreBuilder::new(".");
        for item in items.iter() {
            let pattern = self.string(item)?;
            if pattern.trim().is_empty() || pattern.starts_with(['!', '#']) {
                return Err(self.mistake(item.span(), "a pattern cannot be empty, or start with `!` or `#`"));
            }
            // In a `.gitignore`, a slash alone stands for the top.
            let line = pattern.strip_prefix('.').filter(|rest| rest.starts_with('/')).unwrap_or(pattern);
            builder.add_line(None, line).map_err(|error| self.mistake(item.span(), error.to_string()))?;
            config.excludes.insert(pattern.to_owned());
        }
        config.matcher = Some(builder.build().map_err(|error| self.mistake(value.span(), error.to_string()))?);
        Ok(())
    }

    fn levels(&self, value: &Spanned<DeValue>, config: &mut Config) -> Result<(), Mistake> {
        let DeValue::Table(entries) = value.get_ref() else {
            return Err(self.mistake(value.span(), "expected a table, with lines such as `unused = \"off\"`"));
        };
        for (key, value) in entries {
            let (code, level): (Code, Level) = (
                self.word("check", key.get_ref(), key.span())?,
                self.word("severity", self.string(value)?, value.span())?,
            );
            if !is_adjustable(code) && level != Level::Error {
                return Err(self.mistake(key.span(), format!("`{code}` is no check, and is always an error")));
            }
            config.levels.insert(code, level);
        }
        Ok(())
    }

    fn string<'v>(&self, value: &'v Spanned<DeValue>) -> Result<&'v str, Mistake> {
        match value.get_ref() {
            DeValue::String(text) => Ok(text),
            _ => Err(self.mistake(value.span(), "expected a string")),
        }
    }

    fn word<W: Word>(&self, what: &str, word: &str, range: Range<usize>) -> Result<W, Mistake> {
        W::from_word(word).ok_or_else(|| self.unknown(what, word, range, W::words().map(|word| word as &str)))
    }

    fn unknown<'a>(
        &self,
        what: &str,
        name: &str,
        range: Range<usize>,
        known: impl Iterator<Item = &'a str> + Clone,
    ) -> Mistake {
        self.mistake(range, Diagnostic::unknown(what, name, Span::default(), known).one_line())
    }

    fn mistake(&self, range: Range<usize>, message: impl Into<String>) -> Mistake {
        Mistake::at(self.text, range.start, message)
    }
}
