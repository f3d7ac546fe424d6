//! Strings with their params filled in, and the values of lets.

use polc_syntax::ast::ItemKind;
use polc_syntax::source::Span;

use crate::pattern::PatternText;

/// A string with its params filled in, and marked so that they stay literal text: each piece has its text and,
/// if the text is a param's value, the param's name.
#[derive(Clone, Debug)]
pub struct Template(pub Vec<(String, Option<String>)>);

impl Template {
    pub fn param(name: &str, value: &str) -> Self {
        Self(vec![(value.to_owned(), Some(name.to_owned()))])
    }

    /// The names of the params that were filled in.
    pub fn params(&self) -> impl Iterator<Item = String> {
        self.0.iter().filter_map(|(_, name)| name.clone())
    }

    fn joined(&self, written: fn(&str) -> String, param: fn(&str) -> String) -> String {
        self.0.iter().map(|(text, name)| if name.is_some() { param(text) } else { written(text) }).collect()
    }

    pub fn plain(&self) -> String {
        self.joined(|text| text.replace("[$]", "$"), str::to_owned)
    }

    /// The string as a computed glob, if a param's value has to be escaped there.
    pub fn escaped(&self) -> Option<String> {
        let has_syntax =
            self.0.iter().any(|(text, name)| name.is_some() && text.contains(['*', '?', '[', ']', '{', '}', ',']));
        has_syntax.then(|| self.joined(|text| text.replace("[$]", "$"), crate::pattern::glob::escape))
    }

    /// The string as a regular expression. `.` matches line breaks too; otherwise a line break would get any text past
    /// `.*secret.*`.
    pub fn regex(&self) -> PatternText {
        PatternText::new(&format!("(?s){}", self.joined(str::to_owned, regex_syntax::escape)))
    }

    pub fn glob(&self) -> PatternText {
        let mut glob = PatternText::default();
        for (text, name) in &self.0 {
            glob.push(text, name.is_some());
        }
        glob
    }
}

/// An item with its `let` names expanded and its params filled in.
#[derive(Clone, Debug)]
pub(crate) struct Expanded {
    pub kind: ItemKind,
    pub text: Template,
    pub span: Span,
}

#[derive(Clone)]
pub struct Let {
    pub items: Vec<Expanded>,
    pub is_list: bool,
}

#[derive(Debug, thiserror::Error)]
#[error("`${{` is never closed; write `[$]` for a literal `$`")]
pub(crate) struct UnclosedPlaceholder;

/// Splits a string into its text and the names in its `${…}`, which are marked.
pub fn placeholders(mut text: &str) -> Result<Vec<(&str, bool)>, UnclosedPlaceholder> {
    let mut pieces = Vec::new();
    while let Some((before, after)) = text.split_once("${") {
        let (name, rest) = after.split_once('}').ok_or(UnclosedPlaceholder)?;
        pieces.extend([(before, false), (name, true)]);
        text = rest;
    }
    pieces.push((text, false));
    Ok(pieces)
}
