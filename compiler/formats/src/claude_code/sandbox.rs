//! What a command may do in Claude Code's sandbox: its own lists, with the file and domain rules merged in.

use polc_core::pattern::path::Anchors;
use polc_core::policy::{Effect, Verb};
use polc_syntax::ast::Patterns;
use polc_syntax::build::{allow, select};

use super::mode::{Mode, ModeName};
use super::rules::{Rule, Subject};
use super::source::{Source, is_locked, managed_only, on_despite_project};
use crate::selectors::{READ_EXEC, READ_WRITE_EXEC, any_request, outside_sandbox};
use crate::srt::paths::{self, Lists, Path};
use crate::srt::settings::{Located, Settings};
use crate::srt::{as_written, network};

const OWN_SETTINGS: [&str; 2] = ["./.claude/{settings,settings.local}.json", "~/.claude/settings.json"];
const ALLOWED_DOMAINS: &str = "sandbox.network.allowedDomains";
const DENIED_DOMAINS: &str = "sandbox.network.deniedDomains";
const MANAGED_DOMAINS: &str = "sandbox.network.allowManagedDomainsOnly";

pub struct Sandbox<'n> {
    /// Whether a command runs without a prompt.
    pub approves: bool,
    /// Whether some command may run outside the sandbox.
    pub has_bypass: bool,
    confines_files: bool,
    lists: Lists<'n>,
    anchors: Anchors,
    /// Whether settings that outrank the project keep the project from loosening the sandbox.
    is_required: bool,
}

impl<'n> Sandbox<'n> {
    /// Reads and translates the sandbox. `None` if it is off.
    pub fn read(settings: &mut Settings<'n, '_>, rules: &[Rule<'n>], mode: &Mode<'n>) -> Option<Self> {
        let source = |at: &Located| Source::of(settings.file(*at));
        let escapes = settings.values("sandbox.allowUnsandboxedCommands");
        let above_project = escapes.iter().rfind(|at| !source(at).is_in_project());
        let is_closed = above_project.into_iter().chain(escapes.last()).any(|at| !at.is_true());
        let is_required = is_locked(settings, MANAGED_DOMAINS)
            || above_project.is_some_and(|at| !at.is_true() && source(at) >= Source::Other);
        let counts = |at: &&Located| at.is_true() || !is_required || !source(at).is_in_project();
        let enabled = settings.values("sandbox.enabled").iter().rfind(counts).copied().filter(|at| at.is_true());
        settings.compare_unless_in_use("sandbox", enabled.is_some());
        let Some(at) = enabled else {
            warn_that_it_is_off(settings);
            return None;
        };
        // A diff then shows turning the sandbox on only by the answers that change.
        settings.reader(at).record_modelled("sandbox.enabled: false".to_owned());
        let mut bypasses = Vec::new();
        if !is_closed {
            let what = "sandbox.allowUnsandboxedCommands: true, the default, by which a command can leave the sandbox";
            bypasses.push((escapes.last().copied().unwrap_or(at), what.to_owned()));
        }
        for at in settings.items("sandbox.excludedCommands") {
            bypasses.push((at, as_written::described(settings.reader(at), "sandbox.excludedCommands", at.node)));
        }
        for at in settings.values("sandbox.enabledPlatforms") {
            bypasses.push((at, as_written::described(settings.reader(at), "sandbox.enabledPlatforms", at.node)));
        }
        let has_bypass = !bypasses.is_empty();
        for (at, what) in bypasses {
            settings.reader(at).unmodelled_grant(at.key, Verb::Run, what, &outside_sandbox());
        }
        let approval = settings.last("sandbox.autoAllowBashIfSandboxed");
        let approves = approval.is_none_or(Located::is_true) && mode.name != ModeName::Auto;
        if approves {
            settings.imply(approval.unwrap_or(at), allow(any_request(Verb::Run)));
        }
        let (lists, anchors) = (Lists::default(), settings.anchors().clone());
        let disabled = on_despite_project(settings, "sandbox.filesystem.disabled");
        let mut sandbox =
            Self { approves, has_bypass, confines_files: disabled.is_none(), lists, anchors, is_required };
        network::translate_process(settings, at, "sandbox.network");
        sandbox.translate_domains(settings, at, rules, mode);
        sandbox.read_lists(settings);
        match disabled {
            Some(disabled) => {
                settings.translate(disabled, allow(select(READ_WRITE_EXEC, ["/"])));
                paths::record_writable(settings, disabled, ["/"]);
                // Newer releases ignore this key in a project's file, and then the lists apply.
                settings.compare_unless_in_use("sandbox.filesystem", false);
            }
            None => sandbox.translate_files(settings, at, rules, mode),
        }
        Some(sandbox)
    }

    /// The part of a rule's path that the sandbox enforces for commands.
    pub(crate) fn enforced_path<'r, 'p>(&self, rule: &'r Rule<'p>) -> Option<&'r Path<'p>> {
        rule.for_commands.as_ref().filter(|_| self.confines_files)
    }

    /// The paths within a denied path that commands can still read.
    pub(crate) fn reopening(&self, denial: &Path) -> Vec<&Path<'n>> {
        self.lists.reopening(denial, &self.anchors)
    }

    /// Drops a project's entries with a warning, if `excludes_project` is set.
    fn unless_from_project(
        settings: &mut Settings,
        excludes_project: bool,
        list: &str,
        mut items: Vec<Located<'n>>,
    ) -> Vec<Located<'n>> {
        items.retain(|at| {
            let is_ignored = excludes_project && Source::of(settings.file(*at)).is_in_project();
            if is_ignored {
                let message = "the sandbox ignores this entry, since other settings keep a project from widening it";
                settings.ignored(*at, list, message, "move it to the user's or the managed settings");
            }
            !is_ignored
        });
        items
    }

    fn translate_domains(&self, settings: &mut Settings<'n, '_>, enabled: Located, rules: &[Rule<'n>], mode: &Mode) {
        let mut is_strict = false;
        for at in settings.values("sandbox.network.strictAllowlist") {
            if !Source::of(settings.file(at)).is_in_project() {
                is_strict = at.is_true();
            } else if at.is_true() {
                let message =
                    "Claude Code ignores `strictAllowlist` in a project's settings, and asks about other hosts";
                let help = "move it to the user's or the managed settings";
                settings.ignored(at, "sandbox.network.strictAllowlist", message, help);
            }
        }
        let pattern = |settings: &mut Settings, list: &str, at: Located| {
            let pattern = network::domain(at.text()?);
            if pattern.is_none() {
                settings.ignored(at, list, "no host has this name", network::DOMAIN_HELP);
            }
            pattern
        };
        let denied = settings.items(DENIED_DOMAINS);
        let denied = Patterns::strings(denied.into_iter().filter_map(|at| pattern(settings, DENIED_DOMAINS, at)));
        let connections = |pattern: &str| select(&[Verb::Connect], [pattern]).except_each([denied.clone()]);

        let excludes_project = is_strict || self.is_required;
        let listed = settings.items(ALLOWED_DOMAINS);
        let listed = managed_only(settings, MANAGED_DOMAINS, ALLOWED_DOMAINS, listed);
        let mut allowed = Vec::new();
        for at in Self::unless_from_project(settings, excludes_project, ALLOWED_DOMAINS, listed) {
            if let Some(pattern) = pattern(settings, ALLOWED_DOMAINS, at) {
                if !settings.reader(at).is_over_budget() {
                    settings.translate(at, allow(connections(&pattern)));
                }
                allowed.push(pattern);
            }
        }
        let is_managed_only = is_locked(settings, MANAGED_DOMAINS);
        for rule in rules.iter().filter(|rule| rule.effect == Effect::Allow) {
            let source = Source::of(settings.file(rule.at));
            if let Subject::Domain(host) = &rule.subject
                && !(excludes_project && source.is_in_project() || is_managed_only && source < Source::Other)
            {
                // The rule also governs `WebFetch`, so it is not redundant beside an entry of `allowedDomains`.
                if !settings.reader(rule.at).is_over_budget() {
                    settings.imply(rule.at, allow(connections(&format!("{host}:*"))));
                }
                allowed.push(format!("{host}:*"));
            }
        }
        network::record_addresses(
            settings,
            settings.last(ALLOWED_DOMAINS).unwrap_or(enabled),
            &allowed,
            denied.clone(),
        );
        if !is_strict && !is_managed_only {
            let at = settings.last(DENIED_DOMAINS).unwrap_or(enabled);
            settings.imply_all(at, mode.fallback(connections("**:*")));
        }
    }

    fn read_lists(&mut self, settings: &mut Settings<'n, '_>) {
        let directory = |settings: &Settings, at: Located| Source::of(settings.file(at)).directory();
        let mut list = |key: &str| -> Vec<Path> {
            let list = format!("sandbox.filesystem.{key}");
            let items = settings.items(&list);
            let items = match key {
                "allowRead" => managed_only(settings, "sandbox.filesystem.allowManagedReadPathsOnly", &list, items),
                "allowWrite" => Self::unless_from_project(settings, self.is_required, &list, items),
                _ => items,
            };
            items.into_iter().filter_map(|at| paths::entry(settings, at, directory(settings, at))).collect()
        };
        let [deny_read, allow_read, allow_write, deny_write] =
            ["denyRead", "allowRead", "allowWrite", "denyWrite"].map(&mut list);
        let mut lists = Lists { deny_read, allow_read, allow_write, deny_write };
        lists.deny_read.extend(network::translate_credentials(settings, "sandbox.credentials", directory));
        self.lists = lists.for_any_platform(settings);
    }

    fn translate_files(&self, settings: &mut Settings<'n, '_>, enabled: Located, rules: &[Rule<'n>], mode: &Mode<'n>) {
        let Lists { deny_read, allow_read, allow_write, deny_write } = &self.lists;
        let at = settings.last("sandbox.filesystem.denyRead").unwrap_or(enabled);
        settings.imply(at, allow(select(READ_EXEC, ["/"]).except(deny_read)));

        let edited = rules.iter().filter_map(|rule| match (&rule.subject, rule.effect) {
            (Subject::Edit(path), Effect::Allow) => Some(path),
            _ => None,
        });
        let merged: Vec<&Path> = edited.chain(&mode.directories).collect();
        let reopens = |path: &Path, denial: &Path| path.reopens(denial, &self.anchors);
        let reopened = |path: &Path| {
            let still_denied = deny_read.iter().filter(|denial| path.may_meet(denial) && !reopens(path, denial));
            allow(select(READ_EXEC, [path]).except(still_denied))
        };
        for path in allow_read.iter().filter(|path| deny_read.iter().any(|denial| reopens(path, denial))) {
            let grant = reopened(path);
            // A grant that no denial covers matters only once the workspace is elsewhere, and must not be reported as
            // redundant.
            match deny_read.iter().any(|denial| denial.covers(path)) {
                true => settings.translate(path.at, grant),
                false => settings.imply(path.at, grant),
            }
        }
        // Linux mounts a writable path back over a denial to read.
        for path in allow_write.iter().chain(merged.iter().copied()).filter(|path| path.is_literal()) {
            let is_listed = allow_read.iter().any(|listed| listed.covers(path));
            if !is_listed && deny_read.iter().any(|denial| denial.covers(path) && !path.covers(denial)) {
                settings.imply(path.at, reopened(path));
            }
        }

        let mut read_only: Vec<String> = deny_write.iter().map(|path| path.pattern.clone()).collect();
        read_only.extend(paths::protected(paths::DEFAULT_SEARCH_DEPTH, false));
        read_only.extend(OWN_SETTINGS.map(str::to_owned));
        let writes = |paths: &[&str]| allow(select(&[Verb::Write], paths).except(&read_only));
        let mut writable: Vec<&str> = paths::always_writable(&self.lists, &self.anchors);
        writable.insert(0, ".");
        let always = writes(&writable);
        writable.extend(merged.iter().filter(|path| path.is_literal()).map(|path| &*path.pattern));
        self.lists.record_linux_gaps(settings, enabled, &writable, paths::DEFAULT_SEARCH_DEPTH);
        let at = settings.last("sandbox.filesystem.denyWrite").unwrap_or(enabled);
        settings.imply(at, always);
        for path in allow_write {
            if !settings.reader(path.at).is_over_budget() {
                settings.translate(path.at, writes(&[&path.pattern]));
            }
        }
        for path in merged {
            if !settings.reader(path.at).is_over_budget() {
                settings.imply(path.at, writes(&[&path.pattern]));
            }
        }
    }
}

fn warn_that_it_is_off(settings: &mut Settings) {
    if !settings.values("sandbox.enabled").is_empty() {
        return;
    }
    let lists = ["sandbox.network", "sandbox.filesystem", "sandbox.credentials"];
    if let Some(at) = lists.into_iter().find_map(|key| settings.last(key)) {
        let help = "set `sandbox.enabled`, or name the file that does with --layer";
        settings.ineffective(at, "the sandbox is off, so its lists do nothing", help);
    }
}
