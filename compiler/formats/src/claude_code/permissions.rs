//! What Claude Code's tools may do, by the permission rules and the mode.

use std::collections::BTreeSet;

use polc_core::pattern::Regex;
use polc_core::policy::Effect;
use polc_syntax::text::quote;

use super::mode::{Mode, Name};
use super::rules::{Rule, Subject};
use super::sandbox::Sandbox;
use super::unasked;
use crate::spelling::{except, quoted};
use crate::srt::paths::Path;
use crate::srt::settings::Settings;

#[derive(Clone, Copy, PartialEq)]
enum Family {
    Bash,
    Read,
    Edit,
    WebFetch,
}

/// The tools whose calls are decided by what they do.
const TOOLS: [(&str, Family, &str); 9] = [
    ("Bash", Family::Bash, "(command: string, ..) does run args.command"),
    ("Read", Family::Read, "(file_path: string, ..) does read args.file_path"),
    ("Glob", Family::Read, "(path: string, ..) does read args.path"),
    ("Grep", Family::Read, "(path: string, ..) does read args.path"),
    ("Edit", Family::Edit, "(file_path: string, ..) does write args.file_path"),
    ("Write", Family::Edit, "(file_path: string, ..) does write args.file_path"),
    ("MultiEdit", Family::Edit, "(file_path: string, ..) does write args.file_path"),
    ("NotebookEdit", Family::Edit, "(notebook_path: string, ..) does write args.notebook_path"),
    ("WebFetch", Family::WebFetch, "(url: string, ..) does http GET args.url"),
];

fn protected() -> String {
    format!(
        "write \"/**/{{.git,.claude,.vscode,.idea,.mcp.json,.claude.json}}\"{}\n    \
         because \"no rule lets Claude Code edit its own or another program's configuration unasked\"",
        except(["/**/.claude/worktrees"].into_iter().chain(unasked::MEMORY))
    )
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

    fn everything(self) -> &'static str {
        match self {
            Self::Bash => r#"run "**""#,
            Self::Read => r#"read "/""#,
            Self::Edit => r#"write "/""#,
            Self::WebFetch => r#"http GET "https://**:*", "http://**:*""#,
        }
    }
}

/// Selectors for the calls that a hook's matcher may select, and for what they do.
pub fn requests_matching(matcher: &str) -> Vec<String> {
    let has_only = |signs: &str| matcher.chars().all(|c| c.is_ascii_alphanumeric() || signs.contains(c));
    // Any other matcher than a list of names is a regular expression. With these signs, JavaScript reads it as polc does.
    let is_list = has_only("_|") && !matcher.split('|').any(str::is_empty);
    let expression = if is_list { matcher.to_owned() } else { format!(".*({matcher}).*") };
    let expression = Regex::new(&expression).ok().filter(|_| has_only("_|-.*+^$()"));
    let mut selectors = BTreeSet::new();
    for (name, family, _) in TOOLS {
        if expression.as_ref().is_none_or(|expression| expression.is_match(name)) {
            selectors.insert(family.everything());
            selectors.extend((family == Family::Bash).then_some(r#"read, write "/""#));
        }
    }
    let calls = if is_list { matcher } else { "*" }.split('|').map(|tool| format!("call {}", quote(tool)));
    selectors.into_iter().map(str::to_owned).chain(calls).collect()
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
        statements(rule, mode, sandbox).into_iter().for_each(|statement| settings.translate(rule.at, statement));
    }
    let top = settings.top();
    let limits = |family| limits(settings, family, mode);
    let limits = [Family::Read, Family::Edit].map(|family| (family, limits(family)));
    for (tool, family, declaration) in TOOLS {
        let is_allowed = |tool: &str| rules.iter().any(|rule| rule.allows_tool(tool));
        let is_free = is_allowed(tool) || family == Family::Read && is_allowed("Read");
        let mut block = Vec::new();
        if let Some(sandbox) = sandbox.filter(|_| family != Family::Bash) {
            block = own_answers(family, rules, mode, is_free);
            block.extend(outside_sandbox(family, rules, mode, sandbox));
            block.extend(limits.iter().filter(|(of, _)| *of == family).flat_map(|(_, limits)| limits.clone()));
        } else if !is_free && family == Family::Edit && is_allowed("Edit") {
            // The top level has every write for the tool `Edit`, which is not this one.
            block = own_answers(family, rules, mode, is_free);
        } else if is_free && Family::led_by(tool).is_none() {
            block.push(format!("allow {}", family.everything()));
        } else if is_free && family == Family::Bash && sandbox.is_none() {
            // A rule for every command also passes its redirections.
            block.push(r#"allow read, write "/""#.to_owned());
        }
        let block = if block.is_empty() { String::new() } else { format!(" {{\n  {}\n}}", block.join("\n  ")) };
        settings.imply(top, format!("tool {tool}{declaration}{block}"));
    }
    for (tool, argument) in [("Agent", "subagent_type"), ("Skill", "skill")] {
        settings.imply(top, format!("tool {tool}({argument}?: string, ..)"));
    }
    if sandbox.is_none() {
        limits.into_iter().flat_map(|(_, limits)| limits).for_each(|limit| settings.imply(mode.at, limit));
    }
}

fn translate_defaults(settings: &mut Settings, mode: &Mode, sandbox: Option<&Sandbox>) {
    let top = settings.top();
    let tools: Vec<&str> = TOOLS.iter().map(|(name, ..)| *name).chain(unasked::TOOLS.iter().copied()).collect();
    settings.imply(top, format!("allow call {}{}", quoted(tools), unasked::COMMANDS));
    let mut unnamed = vec![r#"call "*""#, Family::Bash.everything()];
    if mode.name == Name::AcceptEdits {
        settings.imply(mode.at, unasked::editing_commands());
    }
    if sandbox.is_none() {
        // Whatever a command does comes with the answer to that command.
        unnamed.push(r#"read, write, exec "/""#);
        unnamed.push(r#"connect "**:*""#);
        let verbs = if mode.accepts_edits() { "read, write" } else { "read" };
        settings.imply(if mode.accepts_edits() { mode.at } else { top }, format!("allow {verbs} \".\""));
        settings.imply(top, format!("allow read, write {}", quoted(unasked::MEMORY)));
        for directory in &mode.directories {
            settings.translate(directory.at, format!("allow {verbs} {}", quote(&directory.pattern)));
        }
        let process =
            ["env \"*\"", "listen \"*\"", "socket \"/\"", "udp \"0.0.0.0/0:*\", \"[::/0]:*\"", "syscall @all"];
        settings.imply(top, process.map(|selector| format!("allow {selector}")).join("\n"));
    }
    for grant in unnamed.into_iter().filter_map(|selector| mode.fallback(selector)) {
        match mode.name {
            Name::Bypass => settings.translate(mode.at, grant),
            _ => settings.imply(mode.at, grant),
        }
    }
}

/// What a rule means at the top level.
fn statements(rule: &Rule, mode: &Mode, sandbox: Option<&Sandbox>) -> Vec<String> {
    let effect = mode.effect(rule.effect);
    let selectors = match (&rule.subject, rule.effect, sandbox) {
        (Subject::Tool(tool), written, _) => match (Family::led_by(tool), written) {
            // Only a rule that names a command stops the sandbox from approving it.
            (Some(Family::Bash), Effect::Ask) if sandbox.is_some_and(|sandbox| sandbox.approves) => Vec::new(),
            // Without a path, a restriction is on that tool alone. Only a denial of `Read` also stops the edits.
            (Some(Family::Read), Effect::Deny) => {
                vec![format!("call {}", quoted(["Read"].into_iter().chain(Family::Edit.tools())))]
            }
            (Some(Family::Read | Family::Edit), Effect::Ask | Effect::Deny) => vec![format!("call {}", quote(tool))],
            (Some(family), _) if sandbox.is_none() || family == Family::Bash => {
                let calls = (written != Effect::Allow).then(|| format!("call {}", quoted(family.tools())));
                [family.everything().to_owned()].into_iter().chain(calls).collect()
            }
            (_, Effect::Allow) if TOOLS.iter().any(|(name, ..)| name == tool) => Vec::new(),
            (Some(family), _) => vec![format!("call {}", quoted(family.tools()))],
            (None, Effect::Ask | Effect::Deny) if tool == "*" && sandbox.is_none() => {
                let families = [Family::Bash, Family::Read, Family::Edit, Family::WebFetch];
                families.map(Family::everything).into_iter().chain([r#"call "*""#]).map(str::to_owned).collect()
            }
            (None, _) => vec![format!("call {}", quote(tool))],
        },
        (Subject::Use(tool, condition), ..) => vec![format!("call {tool} if {condition}")],
        (Subject::Command(pattern), Effect::Allow, _) => vec![format!("run {}", quote(pattern))],
        (Subject::Command(pattern), ..) => vec![format!("run {}", quote(&format!("^{pattern}")))],
        (Subject::Read(_), Effect::Deny, Some(sandbox)) => {
            let left = sandbox.held(rule).and_then(|path| path.without(&sandbox.reopening(path)));
            left.map(|left| format!("read, write, exec {left}")).into_iter().collect()
        }
        (Subject::Edit(_), Effect::Deny, Some(sandbox)) => {
            sandbox.held(rule).iter().map(|path| format!("write {}", quote(&path.pattern))).collect()
        }
        (Subject::Read(path), Effect::Deny, None) => vec![format!("read, write {}", quote(&path.pattern))],
        // The sandbox has the grants among its own, or has no use for them. It asks a command nothing.
        (Subject::Read(_) | Subject::Edit(_) | Subject::Domain(_), Effect::Allow | Effect::Ask, Some(_)) => Vec::new(),
        (Subject::Read(path), ..) => vec![format!("read {}", quote(&path.pattern))],
        (Subject::Edit(path), Effect::Allow, None) => vec![format!("read, write {}", quote(&path.pattern))],
        (Subject::Edit(path), ..) => vec![format!("write {}", quote(&path.pattern))],
        (Subject::Domain(host), Effect::Allow, None) => vec![format!("http GET {}", quoted(urls(host)))],
        (Subject::Domain(host), ..) => vec![format!("connect {}", quote(host))],
    };
    selectors.into_iter().map(|selector| format!("{effect} {selector}")).collect()
}

/// The restrictions on a family of tools that no rule lifts.
fn limits(settings: &Settings, family: Family, mode: &Mode) -> Vec<String> {
    let key = if family == Family::Read { "blockReads" } else { "blockWrites" };
    let is_confined =
        settings.values(&format!("permissions.{key}OutsideWorkingDirectories")).iter().any(|at| at.is_true());
    let edits = family == Family::Edit;
    let limits = [
        is_confined.then(|| format!("deny {}{}", family.everything(), except(mode.working_directories()))),
        (edits && mode.name != Name::Bypass).then(|| format!("{} {}", mode.prompt, protected())),
        (edits && mode.name == Name::Plan)
            .then(|| format!("{} write \"/\" because \"a plan must be approved first\"", mode.prompt)),
    ];
    limits.into_iter().flatten().collect()
}

/// The start of a tool's block, after which no grant of the top level adds anything.
fn own_answers(family: Family, rules: &[Rule], mode: &Mode, is_free: bool) -> Vec<String> {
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
    let mut block = vec![format!("allow {}", family.everything())];
    if !is_free && mode.name != Name::Bypass {
        block.push(format!("{} {}{}", mode.prompt, family.everything(), except(free)));
    }
    block
}

/// The restrictions that hold a tool outside the sandbox, and do not hold a command inside it.
fn outside_sandbox(family: Family, rules: &[Rule], mode: &Mode, sandbox: &Sandbox) -> Vec<String> {
    let restriction = |rule: &Rule| {
        let is_wider = |path: &Path| sandbox.held(rule).is_none_or(|held| held.pattern != path.pattern);
        let (verbs, target) = match (&rule.subject, rule.effect, family) {
            (Subject::Read(path), Effect::Deny, Family::Read | Family::Edit)
                if is_wider(path) || !sandbox.reopening(path).is_empty() =>
            {
                ("read, write", &path.pattern)
            }
            (Subject::Edit(path), Effect::Deny, Family::Edit) if is_wider(path) => ("write", &path.pattern),
            (Subject::Read(path), Effect::Ask, Family::Read) => ("read", &path.pattern),
            (Subject::Edit(path), Effect::Ask, Family::Edit) => ("write", &path.pattern),
            (Subject::Domain(host), Effect::Ask, Family::WebFetch) => ("connect", host),
            _ => return None,
        };
        Some(format!("{} {verbs} {}", mode.effect(rule.effect), quote(target)))
    };
    rules.iter().filter_map(restriction).collect()
}
