//! The entries of `permissions.allow`, `ask` and `deny`: `Tool` or `Tool(specifier)`.

use std::collections::BTreeSet;

use polc_core::policy::{Effect, EntryKind, Loss, Meaning, Verb};
use polc_syntax::build::select;
use polc_syntax::diagnostic::{Code, Diagnostic};
use polc_syntax::text::{self, Word, escape_glob, quote};

use super::command::{self, Command};
use super::keys::built_in_tools;
use super::source::{Source, managed_only};
use super::tool_rules;
use crate::quoting::quoted;
use crate::srt::as_written;
use crate::srt::paths::{self, Path};
use crate::srt::settings::{Located, Settings};

/// How many of a path's directories are tried in the search for a rule that covers it.
const MAX_DEPTH: usize = 16;

pub struct Rule<'n> {
    pub at: Located<'n>,
    pub effect: Effect,
    pub subject: Subject<'n>,
    /// For a rule on a path, the part of the path that the sandbox enforces for commands on every platform.
    pub for_commands: Option<Path<'n>>,
}

impl Rule<'_> {
    /// Whether the rule allows every use of this tool.
    pub(crate) fn allows_tool(&self, tool: &str) -> bool {
        self.effect == Effect::Allow && matches!(&self.subject, Subject::Tool(name) if name == tool)
    }
}

pub enum Subject<'n> {
    /// Every use of the tools that this pattern names.
    Tool(String),
    /// The calls of a tool in which an argument matches a glob.
    Use {
        tool: &'static str,
        argument: &'static str,
        pattern: String,
    },
    Command(String),
    Read(Path<'n>),
    Edit(Path<'n>),
    /// A pattern on hosts.
    Domain(String),
}

pub fn read<'n>(settings: &mut Settings<'n, '_>) -> Vec<Rule<'n>> {
    let mut rules = Vec::new();
    for effect in Effect::ALL.iter().copied() {
        let list = format!("permissions.{effect}");
        let items = settings.items(&list);
        let listed: BTreeSet<&str> = items.iter().filter_map(|at| at.text()).collect();
        for at in managed_only(settings, "allowManagedPermissionRulesOnly", &list, items) {
            let written = settings.reader(at).text(at.node);
            let has_counterpart = written.is_some_and(|rule| has_counterpart(rule, effect, &listed));
            let subject = written.and_then(|written| Entry { at, effect, written, has_counterpart }.subject(settings));
            let for_commands = subject.as_ref().and_then(|subject| for_commands(settings, at, subject));
            rules.extend(subject.map(|subject| Rule { at, effect, subject, for_commands }));
        }
    }
    warn_if_only_edit_is_restricted(settings, &rules);
    rules
}

/// The path goes into the sandbox's lists as it is written, so there a bare name is only the one in the workspace.
fn for_commands<'n>(settings: &mut Settings, at: Located<'n>, subject: &Subject<'n>) -> Option<Path<'n>> {
    let (Subject::Read(path) | Subject::Edit(path)) = subject else { return None };
    let path = match paths::anchored(at.text()?.split_once('(')?.1.strip_suffix(')')?) {
        (".", rest) => Path::new(settings, at, ".", rest)?,
        _ => path.clone(),
    };
    Some(path).filter(|path| if matches!(subject, Subject::Edit(_)) { path.is_literal() } else { !path.has_no_start() })
}

/// `Edit(path)` governs every tool that writes, so a bare `Edit` seems to as well.
fn warn_if_only_edit_is_restricted(settings: &mut Settings, rules: &[Rule]) {
    let restricts = |rule: &Rule, tool: &str| {
        rule.effect != Effect::Allow && matches!(&rule.subject, Subject::Tool(name) if name == tool)
    };
    if rules.iter().any(|rule| restricts(rule, "Write")) {
        return;
    }
    for rule in rules.iter().filter(|rule| restricts(rule, "Edit")) {
        let message = "without a path this is about the tool `Edit` alone, and `Write` can still replace any file";
        settings.ineffective(rule.at, message, "write `Edit(//**)`");
    }
}

#[derive(Clone, Copy)]
struct Entry<'n> {
    at: Located<'n>,
    effect: Effect,
    written: &'n str,
    /// See [`has_counterpart`].
    has_counterpart: bool,
}

/// Whether a list has a rule that does what this one, on the path of another tool, is meant to.
fn has_counterpart(rule: &str, effect: Effect, listed: &BTreeSet<&str>) -> bool {
    let (tools, rest): (&[&str], _) = match rule.split_once('(') {
        Some(("Glob", rest)) => (&["Read"], rest),
        // What may not be read may not be written either.
        Some(("Write" | "MultiEdit" | "NotebookEdit", rest)) if effect == Effect::Deny => (&["Edit", "Read"], rest),
        Some(("Write" | "MultiEdit" | "NotebookEdit", rest)) => (&["Edit"], rest),
        _ => return false,
    };
    // The path itself, and all that each directory above it holds.
    let directories = rest.match_indices('/').map(|(slash, _)| format!("{}**)", &rest[..=slash]));
    let paths: Vec<String> = directories.take(MAX_DEPTH).chain([rest.to_owned()]).collect();
    tools.iter().any(|tool| {
        let (meant, negation) = (format!("{tool}({rest}"), format!("{tool}(!"));
        let has_exception = listed.range(negation.as_str()..).next().is_some_and(|it| it.starts_with(&negation));
        let mut wider = paths.iter().map(|path| format!("{tool}({path}"));
        !has_exception && wider.any(|it| listed.contains(it.as_str()) && tool_rules::covers(&it, &meant, effect))
    })
}

impl<'n> Entry<'n> {
    /// `None` if the entry has no translation, which has been reported.
    fn subject(self, settings: &mut Settings) -> Option<Subject<'n>> {
        if self.written.trim() != self.written {
            return self.malformed(settings, "this rule has a blank before or after it");
        }
        let (tool, specifier) = match self.written.split_once('(') {
            Some((tool, rest)) if let Some(specifier) = rest.strip_suffix(')') => (tool, Some(specifier)),
            Some(_) => return self.malformed(settings, "this rule does not end with `)`"),
            None => (self.written, None),
        };
        if specifier.is_some_and(has_unclear_parentheses) {
            return self.malformed(settings, "this rule has an escaped parenthesis, and others that do not pair up");
        }
        if tool.is_empty() || !tool.chars().all(|c| c.is_ascii_alphanumeric() || "_-.:*".contains(c)) {
            return self.malformed(settings, "this rule does not start with a tool's name");
        }
        let tool = if tool == "Task" { "Agent" } else { tool };
        let Some(specifier) = specifier.filter(|specifier| *specifier != "*") else { return self.tool(settings, tool) };
        let parameter = specifier.split_once(':').map(|(name, _)| name).filter(|_| !specifier.ends_with(":*"));
        match (tool, parameter) {
            _ if specifier.trim().is_empty() => self.malformed(settings, "this rule has nothing in its parentheses"),
            ("Bash", Some("command")) | ("Read" | "Edit", Some("file_path")) | ("WebFetch", Some("url")) => {
                self.ignored(settings, "a rule cannot match this argument by its name", "leave out the argument's name")
            }
            ("Bash", Some("run_in_background" | "dangerouslyDisableSandbox" | "timeout" | "description")) => {
                self.unmodelled(settings, Verb::Call)
            }
            ("Bash", _) => self.command(settings, specifier),
            ("Read" | "Edit", _) if specifier.contains(":*") => {
                self.ignored(settings, "`:*` is for commands only", "end a path with `*` or `/**`")
            }
            ("Read", _) => self.path(settings, specifier, Verb::Read).map(Subject::Read),
            ("Edit", _) => self.path(settings, specifier, Verb::Write).map(Subject::Edit),
            ("Write" | "MultiEdit" | "NotebookEdit" | "Glob", _) => {
                let instead = if tool == "Glob" { "Read" } else { "Edit" };
                let help = format!("write {}", quote(&format!("{instead}({})", text::shorten(specifier, 120))));
                // Earlier releases needed both rules.
                if self.effect == Effect::Allow || self.has_counterpart {
                    return self.compared(settings);
                }
                self.ignored(settings, &format!("paths are only held against `{instead}` rules"), &help)
            }
            ("WebFetch", _) => self.domain(settings, specifier),
            ("Agent", None) if specifier == "model:*" => self.unmodelled(settings, Verb::Call),
            ("Skill", Some("skill" | "args")) => self.unmodelled(settings, Verb::Call),
            ("Agent", None) => Some(named_use("Agent", "subagent_type", specifier)),
            ("Skill", _) => Some(named_use("Skill", "skill", specifier)),
            _ => self.tool(settings, tool).and_then(|_| self.unmodelled(settings, Verb::Call)),
        }
    }

    fn tool(self, settings: &mut Settings, name: &str) -> Option<Subject<'n>> {
        let server = name.strip_prefix("mcp__").map(|rest| rest.split_once("__").map_or(rest, |(server, _)| server));
        if self.effect == Effect::Allow && server.unwrap_or(name).contains('*') {
            let why = "an allow rule takes a wildcard only after `mcp__SERVER__`";
            return self.ignored(settings, why, "name the server, or the tool");
        }
        if server.is_none() && !name.contains('*') && !built_in_tools().any(|tool| tool == name) {
            let message = format!("Claude Code has no tool `{}`, as far as polc knows", text::shorten(name, 80));
            let help = "a server's tool is `mcp__SERVER__TOOL`, and a command is `Bash(COMMAND)`";
            match text::nearest(name, built_in_tools()) {
                Some(meant) => settings.reader(self.at).misspelt(self.at.key, message, meant),
                // Earlier releases had other tools, and to allow one that is gone does no harm.
                None if self.effect == Effect::Allow => {}
                None => settings.ineffective(self.at, message, help),
            }
        }
        if server.is_some_and(|server| server.contains(['.', ':'])) {
            settings.ineffective(self.at, "no call has such a sign in its server's name", "write `_` for it");
        }
        let is_server = name.strip_prefix("mcp__").is_some_and(|rest| !rest.contains("__") && !rest.contains('*'));
        Some(Subject::Tool(if is_server { format!("{name}__*") } else { name.to_owned() }))
    }

    fn command(self, settings: &mut Settings, specifier: &str) -> Option<Subject<'n>> {
        if specifier.contains(":* ") {
            let message = "`:*` is special only at the end, so here the command must have a `:`";
            settings.ineffective(self.at, message, "write a space before the `*`");
        }
        let upper_bound =
            || Vec::from_iter(command::beyond_pattern(specifier).iter().map(|it| select(&[Verb::Run], [it])));
        let reader = settings.reader(self.at);
        match command::translate(specifier) {
            Command::Pattern(pattern) if self.effect == Effect::Allow => {
                let upper_bound = upper_bound();
                if !upper_bound.is_empty() {
                    let what = format!("all the text that matches {}", self.described());
                    reader.with_needed_words(specifier, |reader| {
                        reader.built_in_grant(self.at.node, &what, &upper_bound)
                    });
                }
                return Some(Subject::Command(pattern));
            }
            // A restriction with quotes is not modelled, since the same words in other quotes get past it.
            Command::Pattern(pattern) if !specifier.contains(['"', '\'']) => return Some(Subject::Command(pattern)),
            Command::Pattern(_) | Command::Unrepresented => {
                reader.warn_of_unmodelled(self.at.node, self.loss(), &self.described());
            }
            // Such a grant still matches its own text, and anything else asks.
            Command::Padded | Command::Compound if self.effect == Effect::Allow => {}
            // To git, `:branch` deletes a branch, so this space is meant.
            Command::Padded
                if specifier.starts_with("git push ") && specifier.ends_with(" :*") && specifier != "git push :*" =>
            {
                let message = "Claude Code takes the final `:*` for a wildcard, so `:branch` does not match";
                let help = format!("write {}", quote(&format!("Bash({}*)", text::shorten(specifier, 120))));
                reader.ineffective(self.at.node, message, &help);
            }
            Command::Padded => {
                let message =
                    "Claude Code takes the extra space in this rule for text, so the usual command does not match";
                reader.ineffective(self.at.node, message, "remove the space, as in `Bash(rm:*)` or `Bash(rm *)`");
            }
            Command::Compound => {
                let message = "Claude Code holds each command of a line against the rules, and this has several";
                reader.ineffective(self.at.node, message, "write a rule for each command");
            }
        }
        // An allow rule also matches a whole command line with exactly the rule's text.
        let flaw = matches!(command::translate(specifier), Command::Padded)
            .then_some("misses the usual command for its stray space");
        reader.with_meaning(self.meaning(flaw), |reader| match self.effect {
            Effect::Allow => reader.with_needed_words(specifier, |reader| {
                reader.record_grant_under_denials(self.at.node, Verb::Run, self.described(), &upper_bound());
            }),
            Effect::Ask | Effect::Deny => {
                reader.record_unmodelled(self.at.node, Verb::Run, Loss::Restriction, self.described())
            }
        });
        None
    }

    /// The specifier is a line of a `.gitignore`, with anchors of Claude Code's own.
    fn path(self, settings: &mut Settings, specifier: &str, verb: Verb) -> Option<Path<'n>> {
        const SYSTEM: [&str; 14] = [
            "Users", "home", "root", "etc", "tmp", "usr", "var", "opt", "private", "mnt", "dev", "proc", "sys",
            "Volumes",
        ];
        if specifier.starts_with('!') {
            // A negation takes paths out of the earlier rules of its list, and a later rule can put them back.
            let items = settings.items(&format!("permissions.{}", self.effect));
            let later = items
                .iter()
                .skip_while(|at| (at.layer, &at.node.range) != (self.at.layer, &self.at.node.range))
                .skip(1);
            let tool = if verb == Verb::Read { "Read(" } else { "Edit(" };
            let later: BTreeSet<&str> = later.filter_map(|at| at.text()).filter(|it| it.starts_with(tool)).collect();
            let mut what = self.described();
            if !later.is_empty() {
                what += &format!(", before {}", quoted(later));
            }
            let loss = if self.effect == Effect::Allow { Loss::Restriction } else { Loss::Grant };
            settings.unmodelled(self.at, verb, loss, what);
            return None;
        }
        if specifier.contains("[!") || specifier.contains("[^") {
            let message = "to Claude Code, `!` and `^` do not turn a class round";
            settings.ineffective(self.at, message, "list the characters that are meant");
            return self.unmodelled(settings, verb);
        }
        let beneath =
            ["./", "~/", "/"].into_iter().find_map(|anchor| specifier.strip_prefix(anchor)).unwrap_or(specifier);
        if beneath.split('/').any(|part| part == "." || part == "..") {
            let help = "write the path without them, from `./`, `~/` or `//`; the whole workspace is `./**`";
            return self.ignored(settings, "`.` and `..` are not resolved, so it matches no file", help);
        }
        if ["", "/"].contains(&beneath) || specifier == "~" {
            return self.ignored(settings, "it only says where a path starts", "end it with `/**`");
        }
        if specifier.starts_with('$') {
            let help = "write `~/` for the home and `./` for the workspace";
            settings.ineffective(self.at, "Claude Code does not fill in variables in a rule", help);
        }
        let is_one_name = |name: &str| !name.contains('/') && ![".", "**"].contains(&name);
        match paths::anchored(specifier) {
            ("/", rest) if !rest.starts_with("//") => {
                let directory = Source::of(settings.file(self.at)).directory();
                if rest.split('/').nth(1).is_some_and(|first| SYSTEM.contains(&first)) {
                    let start = if directory == "." { "the workspace" } else { directory };
                    let message = format!("one `/` starts this path at {start}, not at the root");
                    settings.ineffective(self.at, message, "an absolute path starts with `//`");
                }
                Path::new(settings, self.at, directory, rest)
            }
            (".", rest)
                if is_one_name(rest.trim_end_matches('/'))
                    || self.effect != Effect::Allow && rest.strip_suffix("/**").is_some_and(is_one_name) =>
            {
                Path::new(settings, self.at, ".", &format!("**/{rest}"))
            }
            (anchor, rest) => Path::new(settings, self.at, anchor, rest),
        }
    }

    fn domain(self, settings: &mut Settings, specifier: &str) -> Option<Subject<'n>> {
        let help = "write `WebFetch(domain:a.example)`, with no scheme, port or path";
        let Some(host) = specifier.strip_prefix("domain:") else {
            return self.ignored(settings, "a `WebFetch` rule starts with `domain:`", help);
        };
        let host = host.trim_end_matches('.').to_ascii_lowercase();
        let is_label = |label: &str| {
            !label.is_empty()
                && !label.contains("**")
                && label.chars().all(|c| c.is_ascii_alphanumeric() || "-_*".contains(c))
        };
        if !host.split('.').all(is_label) {
            return self.ignored(settings, "no host has this name", help);
        }
        Some(Subject::Domain(if host == "*" || host.starts_with("*.") { format!("*{host}") } else { host }))
    }

    fn malformed<T>(self, settings: &mut Settings, message: &str) -> Option<T> {
        let reader = settings.reader(self.at);
        let error = Diagnostic::new(Code::InvalidPattern, reader.span(self.at.node), message);
        reader.report(error.help("write `Tool` or `Tool(specifier)`, as in `Bash(npm test)`"));
        None
    }

    fn ignored<T>(self, settings: &mut Settings, why: &str, help: &str) -> Option<T> {
        settings.ineffective(self.at, format!("Claude Code ignores this rule: {why}"), help);
        self.compared(settings)
    }

    /// Leaves an entry that Claude Code ignores to a diff.
    fn compared<T>(self, settings: &mut Settings) -> Option<T> {
        let list = format!("permissions.{}", self.effect);
        settings.reader(self.at).with_meaning(self.meaning(Some("Claude Code ignores")), |reader| {
            as_written::compare(reader, &list, self.at.node)
        });
        None
    }

    fn unmodelled<T>(self, settings: &mut Settings, verb: Verb) -> Option<T> {
        settings.reader(self.at).with_meaning(self.meaning(None), |reader| {
            if self.effect == Effect::Allow && verb == Verb::Call {
                let upper_bound = [select(&[Verb::Call], self.written.split('(').next())];
                reader.unmodelled_grant_under_denials(self.at.node, verb, self.described(), &upper_bound);
            } else {
                reader.unmodelled(self.at.key, verb, self.loss(), self.described());
            }
        });
        None
    }

    /// A new `ask` may take the place of a denial by the mode. A leading `!` makes an exception to the list's other rules.
    fn meaning(self, flaw: Option<&str>) -> Option<Meaning> {
        let rule = quote(self.written);
        let (kind, action) = match self.effect {
            _ if self.written.contains("(!") => return None,
            Effect::Allow => (EntryKind::Grant, format!("is allowed whatever matches {rule}")),
            Effect::Ask => return None,
            Effect::Deny => (EntryKind::Restriction, format!("is denied whatever matches {rule}")),
        };
        let action = flaw.map_or(action, |flaw| format!("has the {} rule {rule}, which {flaw}", self.effect));
        Some(Meaning::new(kind, rule, action))
    }

    fn loss(self) -> Loss {
        if self.effect == Effect::Allow { Loss::Grant } else { Loss::Restriction }
    }

    fn described(self) -> String {
        format!("permissions.{}: {}", self.effect, quote(self.written))
    }
}

/// Claude Code skips a rule whose last parenthesis is escaped, or that has an escaped one beside unpaired ones.
fn has_unclear_parentheses(specifier: &str) -> bool {
    let text = specifier.replace(r"\\", "");
    let plain = text.replace(r"\(", "").replace(r"\)", "");
    text.ends_with('\\') || plain != text && plain.matches('(').count() != plain.matches(')').count()
}

/// The calls in which an argument is this name. What follows the name stands for a skill's own arguments.
fn named_use<'n>(tool: &'static str, argument: &'static str, specifier: &str) -> Subject<'n> {
    let name = specifier.strip_suffix(" *").unwrap_or(specifier);
    let name = name.strip_suffix(":*").map_or_else(|| name.to_owned(), |prefix| format!("{prefix}*"));
    let pattern = name.split('*').map(escape_glob).collect::<Vec<_>>().join("*");
    Subject::Use { tool, argument, pattern }
}
