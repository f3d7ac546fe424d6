//! Resolves selectors: compiles each verb's patterns into the requests that they match.

use std::collections::BTreeSet;

use polc_syntax::ast::{self, Item, ItemKind, Text};
use polc_syntax::diagnostic::{Code, Diagnostic};
use polc_syntax::source::{Authorship, Origin};
use polc_syntax::text::{self, Word};

use super::template::Expanded;
use super::{Resolver, every};
use crate::linux::{self, SyscallGroup};
use crate::pattern::PatternError;
use crate::pattern::host::{self, Hosts};
use crate::pattern::path::PathGlob;
use crate::pattern::url::UrlPattern;
use crate::pattern::{self, PatternText, address, command, direct};
use crate::policy::{Endpoint, Interpretation, Pattern, PatternKind, Selector, Verb};
use crate::ranges::Ranges;
use crate::region::Field;

/// What a list of patterns has in common.
struct Shared {
    verb: Verb,
    interpretation: Interpretation,
    methods: Option<Vec<String>>,
    at: Option<Ranges>,
    programs: Option<Vec<PathGlob>>,
}

/// How many characters of a compiled pattern count as one more pattern.
const STEPS_PER_TARGET: usize = 64;

impl Resolver<'_> {
    pub(super) fn selector(
        &mut self,
        syntax: &ast::Selector,
        interpretation: Interpretation,
        origin: &Origin,
    ) -> Option<Selector> {
        let mut verbs = self.verbs(&syntax.verbs)?;
        if verbs.contains(&Verb::Write) && !verbs.contains(&Verb::Delete) {
            verbs.push(Verb::Delete);
        }
        let details = self.check_details(syntax, verbs[0], interpretation, origin.authorship);
        let mut params = BTreeSet::new();
        let patterns = self.patterns(&syntax.patterns, verbs[0], interpretation, &mut params);
        let except = every(
            syntax.except.iter().map(|except| self.patterns(except, verbs[0], interpretation.of_except(), &mut params)),
        );
        let mut selector = Selector::new(verbs, interpretation, patterns?, except?.into_iter().flatten().collect());
        selector.params = params;
        details.map(|()| selector)
    }

    pub(super) fn verbs(&mut self, words: &[Text]) -> Option<Vec<Verb>> {
        let mut verbs = every(words.iter().map(|word| self.word::<Verb>("verb", word)))?;
        if let Some(index) = verbs.iter().position(|verb| !verb.is_file()).filter(|_| verbs.len() > 1) {
            let message = format!(
                "`{}` needs a statement of its own; only read, write, delete and exec can be listed together",
                verbs[index]
            );
            return self.error(Code::Misplaced, words[index].span, message);
        }
        verbs.sort();
        verbs.dedup();
        Some(verbs)
    }

    /// Checks that `at`, `from` and methods are only used where they mean something.
    fn check_details(
        &mut self,
        syntax: &ast::Selector,
        verb: Verb,
        interpretation: Interpretation,
        wording: Authorship,
    ) -> Option<()> {
        let detail = |patterns: &ast::Patterns| patterns.at.first().or(patterns.from.first()).map(|item| item.span);
        // Elsewhere an `at` after `except` is likely meant for the grant, but `except "**"` alone would leave nothing.
        let names_addresses = |except: &&ast::Patterns| {
            except.from.is_empty()
                && matches!(&except.items[..], [item] if item.text == "**")
                && interpretation == Interpretation::Grant
        };
        let (on_patterns, on_except) = (detail(&syntax.patterns), syntax.except.iter().find_map(detail));
        let misplaced = syntax.except.iter().filter(|except| !names_addresses(except)).find_map(detail);
        let method = syntax.except.iter().find_map(|except| except.methods.first()).filter(|_| verb != Verb::Http);
        let (span, message) = match (on_patterns, on_except, method) {
            (.., Some(method)) => (method.span, format!("methods are for `http`, not for `{verb}`")),
            (Some(span), ..) | (_, Some(span), _) if !matches!(verb, Verb::Connect | Verb::Http) => {
                (span, format!("`at` and `from` are for `connect` and `http`, not for `{verb}`"))
            }
            _ if wording == Authorship::Translated => return Some(()),
            (Some(span), ..) if interpretation != Interpretation::Grant => {
                (span, "`at` and `from` are for grants only".to_owned())
            }
            _ if let Some(span) = misplaced => (span, "`at` and `from` come before `except`".to_owned()),
            _ => return Some(()),
        };
        self.error(Code::Misplaced, span, message)
    }

    fn patterns(
        &mut self,
        syntax: &ast::Patterns,
        verb: Verb,
        interpretation: Interpretation,
        params: &mut BTreeSet<String>,
    ) -> Option<Vec<Pattern>> {
        let at = self.list(&syntax.at, params, |resolver, item| {
            let text = resolver.quoted(item, "an address range")?.to_string();
            let range = address::parse_range(&text).ok_or(PatternError::InvalidAtRange(text));
            resolver.check(Code::InvalidPattern, item.span, range)
        });
        let programs = self.list(&syntax.from, params, Self::paths);
        let shared = Shared {
            verb,
            interpretation,
            methods: (!syntax.methods.is_empty())
                .then(|| syntax.methods.iter().map(|method| method.value.clone()).collect()),
            at: at.clone().filter(|_| !syntax.at.is_empty()).map(Ranges::from_iter),
            programs: programs.clone().filter(|_| !syntax.from.is_empty()).map(|programs| programs.concat()),
        };
        let unambiguous = every(syntax.items.iter().map(|item| self.check_unambiguous(item, verb)));
        let patterns = self.list(&syntax.items, params, |resolver, item| {
            let marked = direct::strip_marker(&item.text.glob()).filter(|_| verb == Verb::Run);
            let kind = match &marked {
                Some(text) => resolver.direct_command(text, item, interpretation)?,
                None => resolver.pattern_kind(item, &shared)?,
            };
            resolver.spend_patterns(weight(&kind), item.span)?;
            let is_direct = marked.is_some();
            let written = marked.unwrap_or_else(|| item.text.glob()).to_string();
            let mut pattern = Pattern::new(item.span, written, kind);
            pattern.is_direct = is_direct;
            Some(pattern)
        });
        at.and(programs).and(unambiguous).and(patterns)
    }

    /// Expands and resolves the items, and adds the params that they name to `params`.
    fn list<T>(
        &mut self,
        items: &[Item],
        params: &mut BTreeSet<String>,
        resolve: impl Fn(&mut Self, &Expanded) -> Option<T>,
    ) -> Option<Vec<T>> {
        if self.room_for_patterns == 0 {
            return None;
        }
        let resolve_one = |item: &Item| {
            let expanded = self.expand(std::slice::from_ref(item))?;
            params.extend(expanded.iter().flat_map(|item| item.text.params()));
            every(expanded.iter().map(|item| resolve(self, item)))
        };
        let mut all: Vec<T> = every(items.iter().map(resolve_one))?.into_iter().flatten().collect();
        all.shrink_to_fit();
        Some(all)
    }

    fn check_unambiguous(&mut self, item: &Item, verb: Verb) -> Option<()> {
        let other = match verb {
            _ if self.let_named(item).is_none() => return Some(()),
            Verb::Call if self.tools.iter().any(|tool| tool.written == item.text) => "tool",
            Verb::Syscall if linux::syscall(&item.text).is_some() => "syscall",
            _ => return Some(()),
        };
        let error =
            Diagnostic::new(Code::Conflict, item.span, format!("`{}` is both a `let` and a {other}", item.text));
        self.report(error.help(format!("rename the `let`, or write \"{}\" for the {other}", item.text)))
    }

    /// The text of an item that has to be a string.
    fn quoted(&mut self, item: &Expanded, what: &str) -> Option<PatternText> {
        let name = item.text.plain();
        match item.kind {
            ItemKind::String => Some(item.text.glob()),
            ItemKind::Number => {
                self.error(Code::InvalidPattern, item.span, format!("expected {what} in double quotes"))
            }
            ItemKind::Word if self.params.contains_key(&name) => self.error(
                Code::InvalidPattern,
                item.span,
                format!("`{name}` is a param, which is written \"${{{name}}}\""),
            ),
            ItemKind::Word => {
                let unknown =
                    Diagnostic::new(Code::UnknownName, item.span, format!("there is no `let` named `{name}`"));
                let unknown = unknown.suggest_word(text::nearest(&name, self.lets.keys().copied()));
                self.unknown(&name, unknown.or_help(format!("{what} is written in double quotes: \"{name}\"")))
            }
        }
    }

    fn paths(&mut self, item: &Expanded) -> Option<Vec<PathGlob>> {
        let globs = PathGlob::parse(&self.quoted(item, "a path")?, &self.anchors);
        self.check(Code::InvalidPattern, item.span, globs)
    }

    fn pattern_kind(&mut self, item: &Expanded, shared: &Shared) -> Option<PatternKind> {
        let kind = match shared.verb {
            Verb::Read | Verb::Write | Verb::Delete | Verb::Exec | Verb::Socket => {
                return self.paths(item).map(PatternKind::Paths);
            }
            Verb::Connect | Verb::Udp => endpoint(&self.quoted(item, "a host")?, shared),
            Verb::Http => url(&self.quoted(item, "a URL")?, shared),
            Verb::Listen if item.kind == ItemKind::Word => return self.quoted(item, "a list of ports").and(None),
            Verb::Listen => host::parse_ports(&item.text.plain()).map(|ports| PatternKind::Numbers(Field::Port, ports)),
            Verb::Syscall => return self.syscalls(item).map(|members| PatternKind::Numbers(Field::Syscall, members)),
            Verb::Capability => {
                let name = item.text.plain();
                let name = name
                    .strip_prefix("CAP_")
                    .filter(|_| item.kind == ItemKind::Word || linux::capability(&name).is_some());
                let members = self.members(item, "capability", name, linux::CAPABILITIES.iter().copied())?;
                Ok(PatternKind::Numbers(Field::Capability, members))
            }
            Verb::Env => names(&self.quoted(item, "a variable's name")?),
            Verb::Call if item.kind == ItemKind::Word && !item.text.plain().starts_with('@') => {
                names(&item.text.glob())
            }
            Verb::Call => names(&self.quoted(item, "a tool's name")?),
            Verb::Run => {
                let read =
                    if shared.interpretation == Interpretation::Wide { command::with_aliases } else { command::exact };
                read(&self.quoted(item, "a command")?, &self.anchors.home)
                    .map(|commands| PatternKind::Texts(Field::Command, commands))
            }
        };
        self.check(Code::InvalidPattern, item.span, kind)
    }

    /// `text` is what follows the `^` of a command's pattern.
    fn direct_command(
        &mut self,
        text: &PatternText,
        item: &Expanded,
        interpretation: Interpretation,
    ) -> Option<PatternKind> {
        let commands = match interpretation {
            Interpretation::Wide => direct::restricted(text, &self.anchors.home),
            Interpretation::Grant | Interpretation::Narrow => Err(PatternError::CaretOutsideRestriction),
        };
        self.check(
            Code::InvalidPattern,
            item.span,
            commands.map(|commands| PatternKind::Texts(Field::Command, commands)),
        )
    }

    fn syscalls(&mut self, item: &Expanded) -> Option<Ranges> {
        let name = item.text.plain();
        if name.starts_with('@') {
            return self.word("group", &Text { value: name, span: item.span }).map(SyscallGroup::members);
        }
        self.members(item, "syscall", None, linux::syscalls().iter().map(|syscall| syscall.name))
    }

    /// The indexes in `known` of the names that an item matches. `short_name` stands in for the item if it is given.
    fn members<'n>(
        &mut self,
        item: &Expanded,
        what: &str,
        short_name: Option<&str>,
        known: impl Iterator<Item = &'n str> + Clone,
    ) -> Option<Ranges> {
        let text = short_name.map_or_else(|| item.text.glob(), PatternText::literal);
        let pattern = self.check(Code::InvalidPattern, item.span, pattern::names(&text))?;
        let members: Ranges = (0..)
            .zip(known.clone())
            .filter(|(_, name)| pattern.matches(name))
            .map(|(index, _)| (index, index))
            .collect();
        if members.is_empty() {
            let name = text.to_string();
            let lets: Vec<&str> = self.lets.keys().copied().collect();
            let candidates = known
                .map(|name| name as &str)
                .chain(lets)
                .chain(SyscallGroup::words().filter(|_| what == "syscall").map(|word| word as &str));
            let unknown = Diagnostic::unknown(what, &name, item.span, candidates.collect::<Vec<_>>().into_iter());
            return self.unknown(&name, unknown);
        }
        Some(members)
    }
}

/// The memory that a compiled pattern takes, in units of the limit on patterns.
fn weight(kind: &PatternKind) -> usize {
    let of = |language: &pattern::Language| language.size() / STEPS_PER_TARGET;
    let of_globs = |globs: &[PathGlob]| globs.iter().map(|glob| 1 + of(glob.language())).sum::<usize>();
    match kind {
        PatternKind::Paths(globs) => of_globs(globs),
        PatternKind::Endpoint(endpoint) => {
            let names = if let Hosts::Names(names) = &endpoint.hosts { of(names) } else { 0 };
            1 + names + endpoint.paths.as_ref().map_or(0, of) + endpoint.programs.as_ref().map_or(0, Vec::len)
        }
        PatternKind::Numbers(..) => 1,
        PatternKind::Texts(_, texts) => 1 + of(texts),
    }
}

fn names(text: &PatternText) -> Result<PatternKind, PatternError> {
    if text.to_string().is_empty() {
        Err(PatternError::EmptyName)
    } else {
        Ok(PatternKind::Texts(Field::Name, pattern::names(text)?))
    }
}

impl Shared {
    fn endpoint(&self, hosts: Hosts, ports: Option<Ranges>, usual_port: u16) -> Endpoint {
        let is_wide = self.interpretation == Interpretation::Wide;
        Endpoint {
            interpretation: self.interpretation,
            hosts,
            ports: ports.unwrap_or_else(|| if is_wide { host::all_ports() } else { Ranges::one(usual_port.into()) }),
            at: self.at.clone(),
            programs: self.programs.clone(),
            scheme: None,
            methods: self.methods.clone(),
            paths: None,
            separators: None,
        }
    }
}

fn endpoint(text: &PatternText, shared: &Shared) -> Result<PatternKind, PatternError> {
    let (hosts, ports) = host::parse_endpoint(text)?;
    if shared.verb == Verb::Udp && matches!(hosts, Hosts::Names(_)) {
        return Err(PatternError::NameForUdp);
    }
    Ok(PatternKind::Endpoint(Box::new(shared.endpoint(hosts, ports, 443))))
}

fn url(text: &PatternText, shared: &Shared) -> Result<PatternKind, PatternError> {
    let parse =
        if shared.interpretation == Interpretation::Wide { UrlPattern::parse_widely } else { UrlPattern::parse };
    let UrlPattern { scheme, hosts, ports, paths, separators } = parse(text)?;
    let endpoint = shared.endpoint(hosts, ports, scheme.default_port());
    Ok(PatternKind::Endpoint(Box::new(Endpoint {
        scheme: (shared.interpretation != Interpretation::Wide).then_some(scheme),
        paths,
        separators,
        ..endpoint
    })))
}
