//! What Claude Code's tools may do, by the permission rules and the mode.

use polc_core::pattern::Regex;
use polc_core::policy::{Effect, Verb};
use polc_syntax::argument_type::ArgumentType;
use polc_syntax::ast::{Expr, Patterns, Selector, Tool};
use polc_syntax::build::{self, GeneratedRule, LineBreak, allow, deny, select};
use polc_syntax::keywords::TextTest;

use super::mode::{Mode, ModeName};
use super::rules::{Rule, Subject};
use super::sandbox::Sandbox;
use super::unasked;
use crate::selectors::{ANY_URL, READ_WRITE, READ_WRITE_EXEC, any_request, any_udp_port};
use crate::srt::paths::Path;
use crate::srt::settings::Settings;

#[derive(Clone, Copy, PartialEq)]
enum Family {
    Bash,
    Read,
    Edit,
    WebFetch,
}

/// The tools whose calls are decided by their declared effect, each with the argument that the effect is on.
const TOOLS: [(&str, Family, &str); 9] = [
    ("Bash", Family::Bash, "command"),
    ("Read", Family::Read, "file_path"),
    ("Glob", Family::Read, "path"),
    ("Grep", Family::Read, "path"),
    ("Edit", Family::Edit, "file_path"),
    ("Write", Family::Edit, "file_path"),
    ("MultiEdit", Family::Edit, "file_path"),
    ("NotebookEdit", Family::Edit, "notebook_path"),
    ("WebFetch", Family::WebFetch, "url"),
];

/// The restriction on writing configuration files.
fn protected(effect: Effect) -> GeneratedRule {
    let files = select(&[Verb::Write], ["/**/{.git,.claude,.vscode,.idea,.mcp.json,.claude.json}"]);
    build::rule(effect, files.except(["/**/.claude/worktrees"].into_iter().chain(unasked::MEMORY)))
        .because("no rule lets Claude Code edit its own or another program's configuration unasked")
        .break_before([LineBreak::Reason])
}

fn calls<'t>(tools: impl IntoIterator<Item = &'t str>) -> Selector {
    select(&[Verb::Call], tools)
}

impl Family {
    /// The tool whose rules govern the whole family.
    fn led_by(tool: &str) -> Option<Self> {
        let families = [("Bash", Self::Bash), ("Read", Self::Read), ("Edit", Self::Edit), ("WebFetch", Self::WebFetch)];
        families.into_iter().find(|(name, _)| *name == tool).map(|(_, family)| family)
    }

    fn tools(self) -> impl Iterator<Item = &'static str> {
        TOOLS.into_iter().filter(move |(_, family, _)| *family == self).map(|(name, ..)| name)
    }

    /// The verb of the family's declared effect, and its method.
    fn effect(self) -> (Verb, Option<&'static str>) {
        match self {
            Self::Bash => (Verb::Run, None),
            Self::Read => (Verb::Read, None),
            Self::Edit => (Verb::Write, None),
            Self::WebFetch => (Verb::Http, Some("GET")),
        }
    }

    /// Every request that a call in the family can make.
    fn everything(self) -> Selector {
        let patterns: &[&str] = match self {
            Self::Bash => &["**"],
            Self::Read | Self::Edit => &["/"],
            Self::WebFetch => &ANY_URL,
        };
        let (verb, method) = self.effect();
        select(&[verb], patterns).methods(method)
    }
}

/// Selectors for the calls that a hook's matcher may select, and for what they do.
pub(crate) fn requests_matching(matcher: &str) -> Vec<Selector> {
    let has_only = |signs: &str| matcher.chars().all(|c| c.is_ascii_alphanumeric() || signs.contains(c));
    // Any other matcher than a list of names is a regular expression. With these signs, JavaScript reads it as polc does.
    let is_list = has_only("_|") && !matcher.split('|').any(str::is_empty);
    let expression = if is_list { matcher.to_owned() } else { format!(".*({matcher}).*") };
    let expression = Regex::new(&expression).ok().filter(|_| has_only("_|-.*+^$()"));
    let is_selected = |tool| expression.as_ref().is_none_or(|expression| expression.is_match(tool));
    let mut selectors = Vec::new();
    for family in [Family::WebFetch, Family::Read, Family::Bash, Family::Edit] {
        if family.tools().any(is_selected) {
            if family == Family::Bash {
                selectors.push(select(READ_WRITE, ["/"]));
            }
            selectors.push(family.everything());
        }
    }
    selectors.extend(if is_list { matcher } else { "*" }.split('|').map(|tool| calls([tool])));
    selectors
}

pub fn urls(host: &str) -> [String; 2] {
    ["https", "http"].map(|scheme| format!("{scheme}://{host}:*"))
}

pub fn translate(settings: &mut Settings, rules: &[Rule], mode: &Mode, sandbox: Option<&Sandbox>) {
    translate_defaults(settings, mode, sandbox);
    for rule in rules {
        let is_path = matches!(rule.subject, Subject::Read(_) | Subject::Edit(_));
        if sandbox.is_some() && rule.effect == Effect::Deny && is_path && rule.for_commands.is_none() {
            let message = "on Linux the sandbox skips this pattern, so it stops Claude Code's tools and no command";
            settings.ineffective(rule.at, message, "name the paths themselves, or start a `Read` with a directory");
        }
        for statement in statements(rule, mode, sandbox) {
            settings.translate(rule.at, statement);
        }
    }
    let top = settings.top();
    let limits = |family| limits(settings, family, mode);
    let limits = [Family::Read, Family::Edit].map(|family| (family, limits(family)));
    for (tool, family, argument) in TOOLS {
        let is_allowed = |tool: &str| rules.iter().any(|rule| rule.allows_tool(tool));
        let is_free = is_allowed(tool) || family == Family::Read && is_allowed("Read");
        let mut block = Vec::new();
        if let Some(sandbox) = sandbox.filter(|_| family != Family::Bash) {
            block = own_answers(family, rules, mode, is_free);
            block.extend(tool_restrictions(family, rules, mode, sandbox));
            block.extend(limits.iter().filter(|(of, _)| *of == family).flat_map(|(_, limits)| limits.clone()));
        } else if !is_free && family == Family::Edit && is_allowed("Edit") {
            // The top level grants every write for the sake of the tool `Edit`, and this tool must not inherit that.
            block = own_answers(family, rules, mode, is_free);
        } else if is_free && Family::led_by(tool).is_none() {
            block.push(allow(family.everything()));
        } else if is_free && family == Family::Bash && sandbox.is_none() {
            // A rule that allows every command also allows its redirections.
            block.push(allow(select(READ_WRITE, ["/"])));
        }
        let (verb, method) = family.effect();
        let tool = Tool::open(tool).required(argument, ArgumentType::String);
        settings.imply(top, tool.does(verb, method, Expr::name("args").field(argument)).with_rules(block));
    }
    for (tool, argument) in [("Agent", "subagent_type"), ("Skill", "skill")] {
        settings.imply(top, Tool::open(tool).optional(argument, ArgumentType::String).with_rules(Vec::new()));
    }
    if sandbox.is_none() {
        settings.imply_all(mode.at, limits.into_iter().flat_map(|(_, limits)| limits));
    }
}

fn translate_defaults(settings: &mut Settings, mode: &Mode, sandbox: Option<&Sandbox>) {
    let top = settings.top();
    settings.imply(top, allow(calls(TOOLS.iter().map(|(name, ..)| *name).chain(unasked::TOOLS.iter().copied()))));
    settings.imply_all(top, unasked::read_only_commands());
    let mut unnamed = vec![calls(["*"]), Family::Bash.everything()];
    if mode.name == ModeName::AcceptEdits {
        settings.imply_all(mode.at, unasked::editing_commands());
    }
    if sandbox.is_none() {
        // Whatever a command does comes with the answer to that command.
        unnamed.extend([select(READ_WRITE_EXEC, ["/"]), select(&[Verb::Connect], ["**:*"])]);
        let verbs = if mode.accepts_edits() { READ_WRITE } else { &[Verb::Read] };
        settings.imply(if mode.accepts_edits() { mode.at } else { top }, allow(select(verbs, ["."])));
        settings.imply(top, allow(select(READ_WRITE, unasked::MEMORY)));
        for directory in &mode.directories {
            settings.translate(directory.at, allow(select(verbs, [directory])));
        }
        settings.imply_all(top, [Verb::Env, Verb::Listen, Verb::Socket].map(any_request).map(allow));
        settings.imply_all(top, [any_udp_port(), any_request(Verb::Syscall)].map(allow));
    }
    for grant in unnamed.into_iter().filter_map(|selector| mode.fallback(selector)) {
        match mode.name {
            ModeName::Bypass => settings.translate(mode.at, grant),
            _ => settings.imply(mode.at, grant),
        }
    }
}

/// What a rule means at the top level.
fn statements(rule: &Rule, mode: &Mode, sandbox: Option<&Sandbox>) -> Vec<GeneratedRule> {
    let effect = mode.effect(rule.effect);
    let selectors = match (&rule.subject, rule.effect, sandbox) {
        (Subject::Tool(tool), written, _) => match (Family::led_by(tool), written) {
            // Only a rule that names a command stops the sandbox from approving it.
            (Some(Family::Bash), Effect::Ask) if sandbox.is_some_and(|sandbox| sandbox.approves) => Vec::new(),
            // Without a path, a restriction is on that tool alone. Only a denial of `Read` also stops the edits.
            (Some(Family::Read), Effect::Deny) => vec![calls(["Read"].into_iter().chain(Family::Edit.tools()))],
            (Some(Family::Read | Family::Edit), Effect::Ask | Effect::Deny) => vec![calls([&**tool])],
            (Some(family), _) if sandbox.is_none() || family == Family::Bash => {
                let calls = (written != Effect::Allow).then(|| calls(family.tools()));
                [family.everything()].into_iter().chain(calls).collect()
            }
            (_, Effect::Allow) if TOOLS.iter().any(|(name, ..)| name == tool) => Vec::new(),
            (Some(family), _) => vec![calls(family.tools())],
            (None, Effect::Ask | Effect::Deny) if tool == "*" && sandbox.is_none() => {
                let families = [Family::Bash, Family::Read, Family::Edit, Family::WebFetch];
                families.map(Family::everything).into_iter().chain([calls(["*"])]).collect()
            }
            (None, _) => vec![calls([&**tool])],
        },
        (Subject::Use { tool, argument, pattern }, ..) => {
            let condition = Expr::name("args").field(argument).present_and(TextTest::Like, pattern.clone());
            return vec![build::rule(effect, Selector::new(&[Verb::Call], Patterns::names([tool]))).when(condition)];
        }
        (Subject::Command(pattern), Effect::Allow, _) => vec![select(&[Verb::Run], [pattern])],
        (Subject::Command(pattern), ..) => vec![select(&[Verb::Run], [format!("^{pattern}")])],
        (Subject::Read(_), Effect::Deny, Some(sandbox)) => Vec::from_iter(
            sandbox.enforced_path(rule).and_then(|path| path.without(READ_WRITE_EXEC, &sandbox.reopening(path))),
        ),
        (Subject::Edit(_), Effect::Deny, Some(sandbox)) => {
            Vec::from_iter(sandbox.enforced_path(rule).map(|path| select(&[Verb::Write], [path])))
        }
        (Subject::Read(path), Effect::Deny, None) => vec![select(READ_WRITE, [path])],
        // The sandbox module translates the grants that apply to commands, and the sandbox never asks.
        (Subject::Read(_) | Subject::Edit(_) | Subject::Domain(_), Effect::Allow | Effect::Ask, Some(_)) => Vec::new(),
        (Subject::Read(path), ..) => vec![select(&[Verb::Read], [path])],
        (Subject::Edit(path), Effect::Allow, None) => vec![select(READ_WRITE, [path])],
        (Subject::Edit(path), ..) => vec![select(&[Verb::Write], [path])],
        (Subject::Domain(host), Effect::Allow, None) => vec![select(&[Verb::Http], urls(host)).methods(["GET"])],
        (Subject::Domain(host), ..) => vec![select(&[Verb::Connect], [host])],
    };
    selectors.into_iter().map(|selector| build::rule(effect, selector)).collect()
}

/// The restrictions on a family of tools that no rule lifts.
fn limits(settings: &Settings, family: Family, mode: &Mode) -> Vec<GeneratedRule> {
    let key = if family == Family::Read { "blockReads" } else { "blockWrites" };
    let is_confined =
        settings.values(&format!("permissions.{key}OutsideWorkingDirectories")).iter().any(|at| at.is_true());
    let edits = family == Family::Edit;
    let limits = [
        is_confined.then(|| deny(family.everything().except(mode.working_directories()))),
        (edits && mode.name != ModeName::Bypass).then(|| protected(mode.prompt)),
        (edits && mode.name == ModeName::Plan)
            .then(|| build::rule(mode.prompt, family.everything()).because("a plan must be approved first")),
    ];
    limits.into_iter().flatten().collect()
}

/// The first rules of a tool's block. They grant all that the tool can do, so that the top level's grants add nothing,
/// and then restrict it to what needs no prompt.
fn own_answers(family: Family, rules: &[Rule], mode: &Mode, is_free: bool) -> Vec<GeneratedRule> {
    let mut free: Vec<String> = Vec::new();
    if family == Family::Read || family == Family::Edit && mode.accepts_edits() {
        free.extend(mode.working_directories().map(str::to_owned));
    }
    if family != Family::WebFetch {
        free.extend(unasked::MEMORY.map(str::to_owned));
    }
    for rule in rules.iter().filter(|rule| rule.effect == Effect::Allow) {
        match (&rule.subject, family) {
            (Subject::Read(path), Family::Read) | (Subject::Edit(path), Family::Read | Family::Edit) => {
                free.push(path.pattern.clone());
            }
            (Subject::Domain(host), Family::WebFetch) => free.extend(urls(host)),
            _ => {}
        }
    }
    let mut block = vec![allow(family.everything())];
    if !is_free && mode.name != ModeName::Bypass {
        block.push(build::rule(mode.prompt, family.everything().except(free)));
    }
    block
}

/// The restrictions that apply to a tool outside the sandbox, and not to a command inside it.
fn tool_restrictions(family: Family, rules: &[Rule], mode: &Mode, sandbox: &Sandbox) -> Vec<GeneratedRule> {
    let restriction = |rule: &Rule| {
        let is_wider =
            |path: &Path| sandbox.enforced_path(rule).is_none_or(|enforced_path| enforced_path.pattern != path.pattern);
        let selector = match (&rule.subject, rule.effect, family) {
            (Subject::Read(path), Effect::Deny, Family::Read | Family::Edit)
                if is_wider(path) || !sandbox.reopening(path).is_empty() =>
            {
                select(READ_WRITE, [path])
            }
            (Subject::Edit(path), Effect::Deny, Family::Edit) if is_wider(path) => select(&[Verb::Write], [path]),
            (Subject::Read(path), Effect::Ask, Family::Read) => select(&[Verb::Read], [path]),
            (Subject::Edit(path), Effect::Ask, Family::Edit) => select(&[Verb::Write], [path]),
            (Subject::Domain(host), Effect::Ask, Family::WebFetch) => select(&[Verb::Connect], [host]),
            _ => return None,
        };
        Some(build::rule(mode.effect(rule.effect), selector))
    };
    rules.iter().filter_map(restriction).collect()
}
