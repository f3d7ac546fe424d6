//! The three functions of a `.rules` file, checked as Codex checks them when it loads one.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use polc_core::pattern::host;
use polc_core::policy::{Loss, Verb};
use polc_syntax::diagnostic::{Code, Diagnostic};
use polc_syntax::text::{self, quote};

use super::settings::Location;
use super::starlark::Call;
use crate::layers::Layer;
use crate::quoting::quoted;
use crate::reader::{Entry, Reader};
use crate::tree::{Node, Value};

polc_syntax::words! {
    /// In order, with the strictest last.
    pub enum Decision { Allow = "allow", Prompt = "prompt", Forbidden = "forbidden" }
}

polc_syntax::words! {
    enum Protocol {
        Http = "http", Https = "https", Connect = "https_connect", HttpConnect = "http-connect",
        Tcp = "socks5_tcp", Udp = "socks5_udp",
    }
}

pub(crate) struct PrefixRule<'n> {
    pub location: Location<'n>,
    /// The alternatives for each word. There is at least one of each.
    pub words: Vec<BTreeSet<&'n str>>,
    pub decision: Decision,
    pub justification: Option<&'n str>,
}

/// What all the layers' files declare.
#[derive(Default)]
pub struct Rules<'n> {
    pub prefixes: Vec<PrefixRule<'n>>,
    /// The only paths that count as a program of this name.
    pub executables: HashMap<&'n str, BTreeSet<&'n str>>,
    /// How often `host_executable` names each program.
    declarations: HashMap<&'n str, usize>,
    /// For each host, whether the last rule allows it.
    pub hosts: BTreeMap<String, (Location<'n>, bool)>,
}

/// A call's arguments by name.
struct Arguments<'n>(HashMap<&'static str, Entry<'n>>);

impl<'n> Arguments<'n> {
    /// Binds the arguments to the parameters. On success, the first `required` parameters are all present.
    fn bind(reader: &mut Reader, call: &'n Call, parameters: &[&'static str], required: usize) -> Option<Self> {
        let (mut bound, mut has_named) = (HashMap::new(), false);
        for (position, (key, value)) in call.arguments.iter().enumerate() {
            has_named |= key.is_some();
            let name = match key.as_ref().and_then(|key| Some((key, key.as_text()?))) {
                Some((key, name)) => parameters.iter().find(|known| **known == name).or_else(|| {
                    reader.report(Diagnostic::unknown("parameter", name, reader.span(key), parameters.iter().copied()));
                    None
                }),
                None => parameters.get(position).filter(|_| !has_named).or_else(|| {
                    reader.error(Code::Misplaced, value, "this argument belongs to no parameter; give it a name")
                }),
            }?;
            if bound.insert(*name, Entry { name, key: key.as_ref().unwrap_or(value), value }).is_some() {
                return reader.error(Code::Duplicate, value, format!("`{name}` is given twice"));
            }
        }
        match parameters[..required].iter().find(|name| !bound.contains_key(*name)) {
            Some(missing) => reader.error(Code::InvalidValue, &call.function, format!("this needs `{missing}`")),
            None => Some(Self(bound)),
        }
    }

    fn value(&self, name: &str) -> Option<&'n Node> {
        self.0.get(name).map(|entry| entry.value)
    }

    fn justification(&self, reader: &mut Reader) -> Option<&'n str> {
        let node = self.value("justification")?;
        let text = reader.text(node)?;
        if text.trim().is_empty() { refuse(reader, node, "an empty justification") } else { Some(text) }
    }
}

fn refuse<T>(reader: &mut Reader, node: &Node, what: &str) -> Option<T> {
    reader.error(Code::InvalidValue, node, format!("Codex refuses {what}"))
}

/// The strings of a list that must not be empty.
fn strings<'n>(reader: &mut Reader, node: &'n Node, items: &'n [Node]) -> Option<Vec<&'n str>> {
    if items.is_empty() {
        refuse(reader, node, "an empty list here")
    } else {
        items.iter().map(|item| reader.text(item)).collect()
    }
}

pub fn file_name(program: &str) -> &str {
    program.rsplit('/').next().unwrap_or(program)
}

/// Codex compares each word with one argument, letter for letter. An option's value may well hold a space or a `*`.
fn warn_of_literal_words(reader: &mut Reader, rule: &PrefixRule) {
    let mut follows_option = false;
    for (position, alternatives) in rule.words.iter().enumerate() {
        for word in alternatives {
            let parts: Vec<&str> = word.split_whitespace().collect();
            let is_value = follows_option && !word.starts_with('-') || parts.first().is_some_and(|it| it.contains('='));
            let is_path = word.starts_with('/') || word.contains('\\');
            let is_program_with_space =
                position == 0 && is_path && !word.contains(" -") && !file_name(word).contains(' ');
            let shown = quote(&text::shorten(word, 80));
            if parts.len() > 1 && !is_value && !is_program_with_space {
                let message = format!("Codex takes {shown} for one argument, spaces included");
                let help = format!("give each word a string of its own: [{}]", text::shorten(&quoted(&parts), 200));
                reader.ineffective(rule.location.node, message, &help);
            } else if word.contains('*') && (!is_value || rule.decision != Decision::Allow && parts.len() == 1) {
                let message = format!("Codex has no wildcards, so the `*` in {shown} matches only a `*`");
                let help = "a pattern matches any further words already; list other alternatives in brackets";
                reader.ineffective(rule.location.node, message, help);
            }
        }
        follows_option = alternatives.iter().any(|word| word.starts_with('-'));
    }
}

impl<'n> Rules<'n> {
    pub fn add(&mut self, layers: &mut [Layer], layer: usize, calls: &'n [Call]) {
        let reader = &mut layers[layer].reader;
        let mut examples = Vec::new();
        for call in calls {
            match call.function.as_text().unwrap_or_default() {
                "prefix_rule" => {
                    let index = self.prefixes.len();
                    examples.extend(self.prefix_rule(reader, layer, call).map(|arguments| (index, arguments)));
                }
                "host_executable" => _ = self.host_executable(reader, call),
                "network_rule" => _ = self.network_rule(reader, layer, call),
                name => {
                    let known = ["prefix_rule", "host_executable", "network_rule"].into_iter();
                    reader.report(Diagnostic::unknown("function", name, reader.span(&call.function), known));
                }
            }
        }
        for (index, arguments) in examples {
            for (key, should_match) in [("match", true), ("not_match", false)] {
                for example in reader.list(arguments.value(key)) {
                    self.check_example(reader, &self.prefixes[index], example, should_match);
                }
            }
        }
    }

    fn prefix_rule(&mut self, reader: &mut Reader, layer: usize, call: &'n Call) -> Option<Arguments<'n>> {
        let parameters = ["pattern", "decision", "match", "not_match", "justification"];
        let arguments = Arguments::bind(reader, call, &parameters, 1)?;
        let decision = arguments.0.get("decision").map_or(Some(Decision::Allow), |entry| reader.word(*entry));
        let (justification, pattern, errors) =
            (arguments.justification(reader), arguments.value("pattern")?, reader.errors());
        let items = reader.list(Some(pattern));
        let word = |item: &'n Node| match &item.value {
            Value::List(alternatives) => strings(reader, item, alternatives).map(BTreeSet::from_iter),
            _ => reader.text(item).map(|word| BTreeSet::from([word])),
        };
        let words: Vec<_> = items.iter().map(word).collect::<Option<_>>()?;
        if words.is_empty() {
            return if reader.errors() == errors { refuse(reader, pattern, "an empty pattern") } else { None };
        }
        let rule =
            PrefixRule { location: Location { layer, node: pattern }, words, decision: decision?, justification };
        warn_of_literal_words(reader, &rule);
        self.prefixes.push(rule);
        Some(arguments)
    }

    fn check_example(&self, reader: &mut Reader, rule: &PrefixRule, example: &Node, should_match: bool) -> Option<()> {
        let words = match &example.value {
            Value::List(items) => strings(reader, example, items)?.into_iter().map(str::to_owned).collect(),
            _ => shlex::split(reader.text(example)?).unwrap_or_default(),
        };
        let Some((program, rest)) = words.split_first() else {
            return refuse(reader, example, "an example that is empty or has an open quote");
        };
        let name = file_name(program);
        let is_that_program = self.executables.get(name).is_none_or(|paths| paths.contains(&**program));
        let matches = (rule.words[0].contains(&**program) || rule.words[0].contains(name) && is_that_program)
            && words.len() >= rule.words.len()
            && rule.words[1..].iter().zip(rest).all(|(alternatives, word)| alternatives.contains(&**word));
        if matches != should_match {
            let (shown, verb) =
                (quote(&text::shorten(&words.join(" "), 120)), if matches { "matches" } else { "does not match" });
            let failed = Diagnostic::new(Code::TestFailed, reader.span(example), format!("the rule {verb} {shown}"));
            let failed = failed.help("Codex refuses a file with an example that fails");
            reader.report(failed.related(reader.span(rule.location.node), "its pattern"));
        }
        Some(())
    }

    fn host_executable(&mut self, reader: &mut Reader, call: &'n Call) -> Option<()> {
        let arguments = Arguments::bind(reader, call, &["name", "paths"], 2)?;
        let node = arguments.value("name")?;
        let name = reader.text(node)?;
        if name.is_empty() || name.contains('/') {
            return refuse(reader, node, "a `name` that is not a bare program's");
        }
        let items = reader.list(arguments.value("paths"));
        let paths = reader.texts(items);
        if let Some((node, _)) = paths.iter().find(|(_, path)| !path.starts_with('/') || file_name(path) != name) {
            return refuse(reader, node, "a path that is not absolute, or does not end in `name`");
        }
        let paths: BTreeSet<&str> = paths.into_iter().map(|(_, path)| path).collect();
        // The declaration also affects the rules of files that are not loaded, so a diff compares it. A later
        // declaration for this name replaces it.
        let earlier = self.declarations.entry(name).or_default();
        let what = format!("`host_executable` {} for {}: [{}]", *earlier + 1, quote(name), quoted(&paths));
        *earlier += 1;
        reader.record_unmodelled(node, Verb::Run, Loss::Behaviour, what);
        self.executables.insert(name, paths);
        Some(())
    }

    /// The protocol is checked, and then the rule holds for the whole host.
    fn network_rule(&mut self, reader: &mut Reader, layer: usize, call: &'n Call) -> Option<()> {
        let arguments = Arguments::bind(reader, call, &["host", "protocol", "decision", "justification"], 3)?;
        arguments.justification(reader);
        reader.word::<Protocol>(arguments.0["protocol"])?;
        let (node, stated) = (arguments.value("host")?, arguments.0["decision"]);
        let decision =
            if stated.value.as_text() == Some("deny") { Decision::Forbidden } else { reader.word(stated)? };
        let written = reader.text(node)?;
        let host = normal_host(written);
        if host.is_empty() || written.trim().contains(['*', '/', '?', '#', ' ']) {
            return refuse(reader, node, "a `host` that is not one name or address");
        }
        match decision {
            Decision::Prompt => {
                reader.ineffective(stated.value, "Codex ignores a `network_rule` that prompts", "remove it");
                let what = format!("the `network_rule` that prompts for {}", quote(&host));
                reader.record_unmodelled(node, Verb::Connect, Loss::Behaviour, what);
            }
            _ => _ = self.hosts.insert(host, (Location { layer, node }, decision == Decision::Allow)),
        }
        Some(())
    }
}

/// A host in lower case, and without a port, brackets or a final dot.
pub(crate) fn normal_host(written: &str) -> String {
    host::split_port(written.trim()).0.trim_matches(['[', ']']).trim_end_matches('.').to_ascii_lowercase()
}
