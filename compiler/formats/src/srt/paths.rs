//! The sandbox's lists of paths, and which entry wins where two meet.

use polc_core::pattern::PatternText;
use polc_core::pattern::path::{self, Anchors, PathGlob};
use polc_core::policy::{EntryKind, Loss, Meaning, Verb};
use polc_syntax::ast::Selector;
use polc_syntax::build::select;
use polc_syntax::text::{escape_glob, quote};

use super::settings::{Located, Settings};
use crate::selectors::READ_EXEC;

/// An entry as a pattern of the language.
#[derive(Clone)]
pub struct Path<'n> {
    pub at: Located<'n>,
    pub pattern: String,
    glob: PathGlob,
    /// One of the paths that it matches.
    sample: String,
}

impl<'n> Path<'n> {
    /// `rest` is a glob as in `.gitignore` beneath `anchor`, which is `/`, `.` or starts with `~`.
    pub fn new(settings: &mut Settings, at: Located<'n>, anchor: &str, rest: &str) -> Option<Self> {
        Self::from_parts(settings, at, anchor, rest.split('/').map(|part| glob_part(part, Dialect::Gitignore)))
    }

    fn from_parts(
        settings: &mut Settings,
        at: Located<'n>,
        anchor: &str,
        written: impl Iterator<Item = (String, String)>,
    ) -> Option<Self> {
        let anchors = settings.anchors();
        let (mut anchor, mut parts) = (anchor.to_owned(), Vec::new());
        for part in written.filter(|(part, _)| !["", "."].contains(&&**part)) {
            if part.0 != ".." {
                parts.push(part);
            } else if parts.pop().is_none() {
                anchor = anchors.resolve(&format!("{anchor}/..")).ok()?;
            }
        }
        while parts.pop_if(|(part, _)| part == "**").is_some() {}
        let (patterns, samples): (Vec<String>, Vec<String>) = parts.into_iter().unzip();
        let beneath = |anchor: String, parts: Vec<String>| parts.iter().fold(anchor, |at, part| path::child(&at, part));
        let pattern = beneath(escape_glob(&anchor), patterns);
        let parsed = PathGlob::parse(&PatternText::new(&pattern), anchors)
            .and_then(|mut globs| Ok((globs.swap_remove(0), anchors.resolve(&beneath(anchor, samples))?)));
        match parsed {
            Ok((glob, sample)) => Some(Self { at, pattern, glob, sample }),
            Err(error) => settings.invalid(at, error.to_string(), "write a path, with `*`, `?` or `**` if need be"),
        }
    }

    pub fn is_literal(&self) -> bool {
        self.glob.is_literal()
    }

    /// A wildcard with no directory before it, which Linux cannot expand.
    pub(crate) fn has_no_start(&self) -> bool {
        !self.is_literal() && self.glob.base() == "/"
    }

    pub fn covers(&self, other: &Self) -> bool {
        self.glob.covers(&other.sample)
    }

    pub fn contains(&self, path: &str) -> bool {
        self.glob.covers(path)
    }

    /// Whether the two can meet, wherever the workspace may be.
    pub fn may_meet(&self, other: &Self) -> bool {
        let (own, others) = (self.glob.base(), other.glob.base());
        self.is_relative() != other.is_relative() || path::is_within(own, others) || path::is_within(others, own)
    }

    /// A selector for this path except the others. `None` if one of the others is this same pattern.
    pub fn without(&self, verbs: &[Verb], others: &[&Self]) -> Option<Selector> {
        let is_left = others.iter().all(|other| other.pattern != self.pattern);
        is_left.then(|| select(verbs, [self]).except(others))
    }

    fn is_relative(&self) -> bool {
        self.pattern.starts_with('.')
    }

    /// Whether this allowance to read wins over a denial. The more specific does, and of two equal ones the allowance.
    pub(crate) fn reopens(&self, denial: &Self, anchors: &Anchors) -> bool {
        // An imported policy should hold when the workspace is moved to where workspaces usually are.
        let holds_workspaces = denial.contains(&anchors.home) || ["/home", "/Users"].contains(&&*denial.pattern);
        let crosses = !self.is_literal() && self.is_relative() == denial.is_relative() && self.may_meet(denial);
        denial.covers(self) || !self.covers(denial) && (crosses || self.is_relative() && holds_workspaces)
    }
}

impl AsRef<str> for Path<'_> {
    fn as_ref(&self) -> &str {
        &self.pattern
    }
}

/// Both have `*`, `?` and classes, and no braces.
#[derive(Clone, Copy, PartialEq)]
enum Dialect {
    Gitignore,
    /// The sandbox's own globs, which have no escapes and no negated classes.
    Sandbox,
}

/// One part of a path as a pattern of the language, with a name that matches it.
fn glob_part(written: &str, dialect: Dialect) -> (String, String) {
    if written == "**" {
        return (written.to_owned(), ".".to_owned());
    }
    let (mut pattern, mut sample) = (String::new(), String::new());
    let mut rest = written;
    while let Some(c) = rest.chars().next() {
        rest = &rest[c.len_utf8()..];
        match c {
            '*' if pattern.ends_with('*') => {}
            '*' | '?' => {
                pattern.push(c);
                sample.push('_');
            }
            '[' if let Some((class, after)) = rest.split_once(']').filter(|(class, _)| !class.is_empty()) => {
                let (spelt, member) = match class.strip_prefix(['!', '^']) {
                    None => (class.to_owned(), class),
                    Some(excluded) if dialect == Dialect::Gitignore => (format!("!{excluded}"), "_"),
                    // In first place, the language would not take the sign for a member.
                    Some(others) => (others.replace(['!', '^', '-'], "") + class, class),
                };
                pattern += &if class == "!" { class.to_owned() } else { format!("[{spelt}]") };
                sample.extend(member.chars().next());
                rest = after;
            }
            _ => {
                let is_escape = c == '\\' && dialect == Dialect::Gitignore;
                let c =
                    rest.chars().next().filter(|_| is_escape).inspect(|c| rest = &rest[c.len_utf8()..]).unwrap_or(c);
                pattern += &escape_glob(&c.to_string());
                sample.push(c);
            }
        }
    }
    (pattern, sample)
}

/// Where a path starts, as a shell would have it, and the rest.
pub(crate) fn anchored(written: &str) -> (&str, &str) {
    match written.strip_prefix('~').filter(|rest| rest.is_empty() || rest.starts_with('/')) {
        Some(rest) => ("~", rest),
        None => (if written.starts_with('/') { "/" } else { "." }, written),
    }
}

/// An entry of one of the sandbox's lists. A relative one starts at `directory`.
pub fn entry<'n>(settings: &mut Settings, at: Located<'n>, directory: &str) -> Option<Path<'n>> {
    let literal = at.get("path").filter(|_| at.get("literal").is_some_and(Located::is_true));
    let written = literal.unwrap_or(at).text()?;
    if written.is_empty() {
        settings.compare(at, "a list of paths");
        return None;
    }
    if written.starts_with('$') {
        let message =
            format!("{} does not fill in variables, so this is a name in the workspace", settings.schema.tool);
        settings.ineffective(at, message, "write `~` for the home and `.` for the workspace");
    }
    let (anchor, rest) = anchored(written);
    let anchor = if anchor == "." { directory } else { anchor };
    if literal.is_some() {
        return Path::from_parts(settings, at, anchor, rest.split('/').map(|name| (escape_glob(name), name.into())));
    }
    // Here `**` crosses directories even within a name. At the end it adds nothing, since a path covers what is beneath it.
    let split =
        |name: &'n str| if name.starts_with("**") && name != "**" { vec!["**", &name[1..]] } else { vec![name] };
    let names: Vec<&str> = rest.split('/').flat_map(split).collect();
    let is_unclear = |(at, name): (usize, &&str)| {
        let stem = if at + 1 == names.len() { name.trim_end_matches('*') } else { name };
        stem.trim_start_matches('*').contains("**")
    };
    if names.iter().enumerate().any(is_unclear) {
        return settings.invalid(
            at,
            "polc cannot read `**` after the start of a name",
            "write `a*/**/*b`, and `a*b` beside it",
        );
    }
    if ["[!", "[^"].iter().flat_map(|start| rest.split(start).skip(1)).any(|class| class.starts_with(['!', '^', '-'])) {
        return settings.invalid(at, "polc cannot read a class that starts with two signs", "put another member first");
    }
    Path::from_parts(settings, at, anchor, names.into_iter().map(|name| glob_part(name, Dialect::Sandbox)))
}

#[derive(Default)]
pub(crate) struct Lists<'n> {
    pub deny_read: Vec<Path<'n>>,
    pub allow_read: Vec<Path<'n>>,
    pub allow_write: Vec<Path<'n>>,
    pub deny_write: Vec<Path<'n>>,
}

impl<'n> Lists<'n> {
    /// Linux mounts paths, and skips the patterns that it cannot expand. Where Linux and macOS differ, the
    /// interpretation that allows more is kept.
    pub(crate) fn for_any_platform(mut self, settings: &mut Settings) -> Self {
        let mut is_skipped = |path: &Path, key: &str, verb, is_skipped: bool| {
            if is_skipped {
                let message = format!("on Linux the sandbox skips this pattern in `{key}`; only macOS applies it");
                let help = match verb {
                    Verb::Read => "start the pattern with a directory's name",
                    _ => "list the paths themselves; a directory covers all that is beneath it",
                };
                settings.ineffective(path.at, message, help);
                if key.starts_with("deny") {
                    let what = format!("on macOS, {key}: {}", quote(&path.pattern));
                    let action = format!("is forbidden to {verb} {} on macOS", quote(&path.pattern));
                    let meaning = Meaning::new(EntryKind::Restriction, quote(&path.pattern), action);
                    settings.reader(path.at).with_meaning(meaning, |reader| {
                        reader.record_unmodelled(path.at.key, verb, Loss::Restriction, what);
                    });
                }
            }
            is_skipped
        };
        for path in &self.allow_write {
            is_skipped(path, "allowWrite", Verb::Write, !path.is_literal());
        }
        for path in &self.allow_read {
            is_skipped(path, "allowRead", Verb::Read, path.has_no_start());
        }
        self.deny_write.retain(|path| !is_skipped(path, "denyWrite", Verb::Write, !path.is_literal()));
        self.deny_read.retain(|path| !is_skipped(path, "denyRead", Verb::Read, path.has_no_start()));
        self
    }

    /// Records what gets through because Linux mounts only the paths that exist when a command starts. `writable` are
    /// the paths that are writable without being listed.
    pub(crate) fn record_linux_gaps(&self, settings: &mut Settings, at: Located, writable: &[&str], depth: usize) {
        let listed = self.allow_write.iter().filter(|path| path.is_literal()).map(Path::as_ref);
        record_writable(settings, at, listed.chain(writable.iter().copied()));

        let (literal, expanded): (Vec<&Path>, _) = self.deny_read.iter().partition(|path| path.is_literal());
        for path in expanded {
            let what =
                format!("that on Linux {} hides only the files that exist as a command starts", quote(&path.pattern));
            let upper_bound = select(READ_EXEC, [path]).except(&literal);
            settings.reader(path.at).possible_grant(path.at.node, what, &[upper_bound], false);
        }

        let workspace = &settings.anchors().workspace;
        let is_within =
            |path: &Path| path.is_relative() || path.contains(workspace) || path.sample.starts_with(workspace);
        if depth > 1 && (writable.contains(&".") || self.allow_write.iter().any(is_within)) {
            let kept = self.deny_write.iter().map(|path| path.pattern.clone()).chain(protected(1, false));
            let upper_bound = select(&[Verb::Write], protected(depth, false)).except(kept);
            let what = "that on Linux a command can create a protected name in a subdirectory".to_owned();
            settings.reader(at).possible_grant(at.key, what, &[upper_bound], false);
        }
    }

    /// The paths that are mounted back over a denial to read: those of `allowRead`, and writable paths too.
    pub(crate) fn reopening(&self, denial: &Path, anchors: &Anchors) -> Vec<&Path<'n>> {
        let writable = self.allow_write.iter().filter(|path| path.is_literal() && !path.covers(denial));
        self.allow_read.iter().chain(writable).filter(|path| path.reopens(denial, anchors)).collect()
    }
}

/// Records the paths that are writable on Linux. The translation also grants the wildcards in `allowWrite`, as macOS
/// does, so a new path beneath one looks redundant though it widens the sandbox on Linux.
pub(crate) fn record_writable<'p>(settings: &mut Settings, at: Located, paths: impl IntoIterator<Item = &'p str>) {
    let upper_bound = [select(&[Verb::Write], paths)];
    settings.reader(at).subsumed_grant(
        at.key,
        "that on Linux only a path without a wildcard is writable",
        &upper_bound,
    );
}

/// What stays read-only in the workspace, to the depth that Linux looks for it.
pub fn protected(depth: usize, allows_git_config: bool) -> Vec<String> {
    const FILES: &str = "{.bashrc,.bash_profile,.zshrc,.zprofile,.profile,.gitconfig,.gitmodules,.ripgreprc,.mcp.json}";
    let config = if allows_git_config { "" } else { ",.git/config" };
    let directories = format!("{{.vscode,.idea,.claude/commands,.claude/agents,.git/hooks{config}}}");
    let down_to = |depth: usize, names: &str| match depth {
        0 | 1 => format!("./{names}"),
        _ => format!("./{{{}}}{names}", (0..depth).map(|level| "*/".repeat(level)).collect::<Vec<_>>().join(",")),
    };
    vec![down_to(depth, FILES), down_to(depth.saturating_sub(1), &directories)]
}

pub(crate) const DEFAULT_SEARCH_DEPTH: usize = 3;

/// What is writable without being listed.
pub(crate) fn always_writable(lists: &Lists, anchors: &Anchors) -> Vec<&'static str> {
    let is_readable = |path: &&str| {
        let path = anchors.resolve(path).unwrap_or_default();
        let is_reopened = |denial| lists.reopening(denial, anchors).iter().any(|open| open.contains(&path));
        lists.deny_read.iter().all(|denial| !denial.contains(&path) || is_reopened(denial))
    };
    let own = ["/dev/null", "/dev/stdout", "/dev/stderr", "/dev/tty", "/tmp/claude"];
    own.into_iter().chain(["~/.npm/_logs", "~/.claude/debug"].into_iter().filter(is_readable)).collect()
}
