//! Binds params and lets, and expands their names and `${…}`.

use std::collections::BTreeMap;

use polc_syntax::ast::{Item, ItemKind};
use polc_syntax::diagnostic::{Code, Diagnostic};
use polc_syntax::limits;
use polc_syntax::source::Span;

use super::names::BUILT_IN_PARAMS;
use super::template::{Expanded, Let, Template, placeholders};
use super::{Resolver, every};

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
                Some(default) => {
                    if !settings.contains_key(name) && default.params().any(|it| self.workspace_params.contains(&it)) {
                        self.workspace_params.insert(name.to_owned());
                    }
                    self.params.insert(name.to_owned(), settings.get(name).cloned().unwrap_or_else(|| default.plain()));
                }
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

    /// Sorts the names topologically: each comes after the names that it mentions. Names in a cycle are reported and
    /// left out.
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
            pieces.push((value, is_name.then(|| piece.to_owned())));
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
            self.spend_patterns(self.let_named(item).map_or(0, |named| named.items.len()), item.span)?;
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
    pub(super) fn spend_patterns(&mut self, count: usize, span: Span) -> Option<()> {
        let room = self.room_for_patterns;
        self.room_for_patterns = room.saturating_sub(count);
        match room {
            0 => None,
            _ if count >= room => self.error(
                Code::TooLarge,
                span,
                format!("the policy expands to more than the limit of {} patterns", limits::PATTERNS),
            ),
            _ => Some(()),
        }
    }
}
