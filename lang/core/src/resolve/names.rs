//! Params, lets and `${…}`.

use std::collections::BTreeMap;

use polc_syntax::ast::{Item, ItemKind};
use polc_syntax::diagnostic::{Code, Diagnostic};
use polc_syntax::limits;
use polc_syntax::source::Span;
use polc_syntax::text::Word;

use super::ResolveError;
use super::{Resolver, every};
use crate::pattern::PatternText;
use crate::pattern::path::{self, Anchors};
use crate::policy::Input;

pub const BUILT_IN_PARAMS: [(&str, &str); 2] = [("workspace", "/workspace"), ("home", "/home/agent")];

/// A string with its params filled in, and marked so that they stay literal text.
#[derive(Clone, Debug)]
pub struct Template(Vec<(String, bool)>);

impl Template {
    pub fn param(value: &str) -> Self {
        Self(vec![(value.to_owned(), true)])
    }

    fn joined(&self, written: fn(&str) -> String, param: fn(&str) -> String) -> String {
        self.0.iter().map(|(text, is_param)| if *is_param { param(text) } else { written(text) }).collect()
    }

    pub fn plain(&self) -> String {
        self.joined(|text| text.replace("[$]", "$"), str::to_owned)
    }

    /// The same as a computed glob, if a param's value has to be escaped there.
    pub fn escaped(&self) -> Option<String> {
        let has_syntax =
            self.0.iter().any(|(text, is_param)| *is_param && text.contains(['*', '?', '[', ']', '{', '}', ',']));
        has_syntax.then(|| self.joined(|text| text.replace("[$]", "$"), crate::pattern::glob::escape))
    }

    /// `.` takes line breaks too, or one would carry any text past `.*secret.*`.
    pub fn regex(&self) -> PatternText {
        PatternText::new(&format!("(?s){}", self.joined(str::to_owned, regex_syntax::escape)))
    }

    pub fn glob(&self) -> PatternText {
        let mut glob = PatternText::default();
        self.0.iter().for_each(|(text, is_param)| glob.push(text, *is_param));
        glob
    }
}

/// An item with its `let` names expanded and its params filled in.
#[derive(Clone, Debug)]
pub struct Expanded {
    pub kind: ItemKind,
    pub text: Template,
    pub span: Span,
}

#[derive(Clone)]
pub struct Let {
    pub items: Vec<Expanded>,
    pub is_list: bool,
}

pub fn anchors(settings: &BTreeMap<String, String>) -> Result<Anchors, ResolveError> {
    let [workspace, home] = BUILT_IN_PARAMS.map(|(name, default)| {
        let value = settings.get(name).map_or(default, String::as_str);
        let is_valid = value.starts_with('/') && !value.contains('\0') && !value.split('/').any(|part| part == "..");
        is_valid
            .then(|| path::join("/", value))
            .ok_or_else(|| ResolveError::InvalidAnchor { name, value: value.to_owned() })
    });
    Ok(Anchors { workspace: workspace?, home: home? })
}

/// Why a param or a let cannot have this name.
pub fn why_unavailable(name: &str) -> Option<String> {
    if BUILT_IN_PARAMS.iter().any(|(built_in, _)| *built_in == name) {
        Some(format!("`{name}` is built in; give it a value with `--set {name}=…`"))
    } else if Input::from_word(name).is_some() || matches!(name, "true" | "false" | "null") {
        Some(format!("`{name}` already has a meaning in conditions"))
    } else {
        (!name.starts_with(char::is_lowercase))
            .then(|| format!("`{name}` would read as a variable or a constant; start it with a small letter"))
    }
}

#[derive(Debug, thiserror::Error)]
#[error("`${{` is never closed; write `[$]` for a literal `$`")]
pub struct UnclosedPlaceholder;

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

impl<'a> Resolver<'a> {
    pub(super) fn bind_params(&mut self, settings: &BTreeMap<String, String>) {
        self.params.insert("workspace".into(), self.anchors.workspace.clone());
        self.params.insert("home".into(), self.anchors.home.clone());
        let params = &self.outline.params;
        let mentions = |default: &'a str| {
            placeholders(default).unwrap_or_default().into_iter().filter(|(_, is_name)| *is_name).map(|(name, _)| name)
        };
        let definitions =
            params.iter().map(|(name, (_, default))| (*name, default.span, mentions(&default.value).collect()));
        for name in self.in_dependency_order(definitions.collect()) {
            let default = params[name].1;
            match self.template(&default.value, default.span) {
                Some(default) => drop(
                    self.params.insert(name.to_owned(), settings.get(name).cloned().unwrap_or_else(|| default.plain())),
                ),
                None => drop(self.unresolved.insert(name)),
            }
        }
    }

    pub(super) fn bind_lets(&mut self) {
        let lets = &self.outline.lets;
        let mentions = |items: &'a [Item]| {
            items.iter().filter(|item| item.kind == ItemKind::Word).map(|item| &*item.text).collect()
        };
        let definitions = lets.iter().map(|(name, (items, _))| {
            (*name, items.first().map(|item| item.span).unwrap_or_default(), mentions(items))
        });
        for name in self.in_dependency_order(definitions.collect()) {
            let (items, is_list) = lets[name];
            let is_list = is_list || items.iter().any(|item| self.let_named(item).is_some_and(|named| named.is_list));
            match self.expand(items) {
                Some(items) => drop(self.lets.insert(name, Let { items, is_list })),
                None => drop(self.unresolved.insert(name)),
            }
        }
    }

    /// The names, each after those that it mentions. Names in a cycle are reported and left out.
    fn in_dependency_order(&mut self, definitions: Vec<(&'a str, Span, Vec<&'a str>)>) -> Vec<&'a str> {
        let spans: BTreeMap<&str, Span> = definitions.iter().map(|(name, span, _)| (*name, *span)).collect();
        let mut graph = petgraph::graphmap::DiGraphMap::<&str, ()>::new();
        for (name, _, mentions) in &definitions {
            graph.add_node(name);
            graph.extend(
                mentions.iter().filter(|mention| spans.contains_key(*mention)).map(|mention| (*name, *mention)),
            );
        }
        let mut order = Vec::new();
        for members in petgraph::algo::kosaraju_scc(&graph) {
            if members.len() > 1 || graph.contains_edge(members[0], members[0]) {
                self.error::<()>(
                    Code::Recursion,
                    spans[members[0]],
                    format!("`{}` is defined through itself", members[0]),
                );
                self.unresolved.extend(members);
            } else {
                order.extend(members);
            }
        }
        order
    }

    pub(super) fn template(&mut self, text: &str, span: Span) -> Option<Template> {
        let mut pieces = Vec::new();
        let mut filled = 0;
        for (piece, is_name) in self.check(Code::InvalidValue, span, placeholders(text))? {
            let value = if is_name { self.param(piece, span)? } else { piece.to_owned() };
            filled += if is_name { value.len() } else { 0 };
            if filled > limits::PATTERN_CHARACTERS {
                return self.error(
                    Code::TooLarge,
                    span,
                    format!(
                        "its params make this string longer than the limit of {} characters",
                        limits::PATTERN_CHARACTERS
                    ),
                );
            }
            pieces.push((value, is_name));
        }
        Some(Template(pieces))
    }

    pub(super) fn param(&mut self, name: &str, span: Span) -> Option<String> {
        self.mention(name);
        self.params.get(name).cloned().or_else(|| {
            let declared = self.outline.params.keys().copied().chain(BUILT_IN_PARAMS.map(|(name, _)| name));
            let unknown = Diagnostic::unknown("param", name, span, declared);
            let is_let = self.outline.lets.contains_key(name);
            self.unknown(
                name,
                if is_let {
                    unknown.help(format!("`{name}` is a `let`; write it without quotes, or make it a `param`"))
                } else {
                    unknown
                },
            )
        })
    }

    pub(super) fn let_named(&self, item: &Item) -> Option<&Let> {
        self.lets.get(&*item.text).filter(|_| item.kind == ItemKind::Word)
    }

    pub(super) fn expand(&mut self, items: &[Item]) -> Option<Vec<Expanded>> {
        let expand_one = |item: &Item| {
            if self.let_named(item).is_some() {
                self.mention(&item.text);
            }
            self.spend_targets(self.let_named(item).map_or(0, |named| named.items.len()), item.span)?;
            match self.let_named(item) {
                Some(named) => Some(named.items.clone()),
                None if item.kind == ItemKind::Word && self.unresolved.contains(&*item.text) => None,
                None => Some(vec![Expanded {
                    kind: item.kind,
                    text: self.template(&item.text, item.span)?,
                    span: item.span,
                }]),
            }
        };
        Some(every(items.iter().map(expand_one))?.concat())
    }

    /// Counts against the limit on what lets and braces may expand to. Only the first excess is reported.
    pub(super) fn spend_targets(&mut self, count: usize, span: Span) -> Option<()> {
        let room = self.room_for_targets;
        self.room_for_targets = room.saturating_sub(count);
        match room {
            0 => None,
            _ if count >= room => self.error(
                Code::TooLarge,
                span,
                format!("the policy expands to more than the limit of {} targets", limits::PATTERNS),
            ),
            _ => Some(()),
        }
    }
}
