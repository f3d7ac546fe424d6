//! Which of the entries for one syscall decides. The first without a condition beats all others, wherever they stand.

use std::collections::{BTreeMap, BTreeSet};

use polc_core::linux::{self, EPERM, Syscall};
use polc_core::policy::{Loss, Meaning, Verb};
use polc_core::region::Region;
use polc_syntax::build::{self, GeneratedRule, allow};
use polc_syntax::diagnostic::{Code, Diagnostic};
use polc_syntax::text::{self, quote};

use super::action::{Action, Response};
use super::arguments::{self, Calls, Comparison};
use super::losses::Losses;
use super::rule::Rule;
use super::{entries, names};
use crate::reader::Reader;
use crate::selectors::{syscalls, syscalls_except};
use crate::tree::Node;

/// What comparing two conditions counts for, in the reader's bytes of work.
const COMPARISON_COST: usize = 256;

const IF_IT_EXISTS: &str = ", if a kernel has one of that name";

/// One rule as libseccomp gets it.
struct Case<'n> {
    name: &'n Node,
    action: Action,
    comparisons: Vec<Comparison<'n>>,
}

pub fn translate<'n>(
    reader: &mut Reader,
    rules: &[&Rule<'n>],
    (default_node, default): (&'n Node, Action),
    losses: &mut Losses<'n>,
) -> Option<()> {
    let mut by_name: BTreeMap<&str, Vec<Case>> = BTreeMap::new();
    for rule in rules {
        let alternatives = arguments::alternatives(&rule.comparisons);
        for &(name, text) in &rule.names {
            let case = |comparisons: &Vec<_>| Case { name, action: rule.action, comparisons: comparisons.clone() };
            by_name.entry(text).or_default().extend(alternatives.iter().map(case));
        }
    }
    let (mut decided, mut wholly_decided) = (Vec::new(), Vec::new());
    for (name, cases) in &by_name {
        let Some(syscall) = linux::syscall(name) else {
            report_unknown(reader, name, cases, losses)?;
            continue;
        };
        let mut translator = Translator { reader, losses, syscall, default };
        if cases.iter().any(|case| case.action != default) {
            translator.translate(cases, default_node)?;
            decided.push(*name);
        }
        if cases.iter().any(|case| case.action != default && case.comparisons.is_empty()) {
            wholly_decided.push(*name);
        }
    }
    losses.of_action(default_node, default, "by default", syscalls_except(&wholly_decided));
    match default.response() {
        Response::Allow => reader.translate(default_node, allow(syscalls_except(&decided))),
        // EPERM is the language's default denial, except for `clone3`.
        Response::Errno(EPERM) if decided.contains(&"clone3") => {}
        response @ Response::Errno(EPERM) => reader.imply(default_node, response.rule(syscalls(&["clone3"]))),
        response => reader.imply(default_node, response.rule(syscalls_except(&decided))),
    }
    Some(())
}

fn report_unknown<'n>(reader: &mut Reader, name: &str, cases: &[Case<'n>], losses: &mut Losses<'n>) -> Option<()> {
    if names::is_of_other_architectures(name) {
        return Some(());
    }
    reader.spend(16 * COMPARISON_COST, cases[0].name)?;
    let is_typo = |known: &&str| name.len() < 100 && text::is_one_typo(name, known);
    let shown = quote(&text::shorten(name, 80));
    // New syscalls are often an old one's name with a number after it.
    let meant = linux::syscalls().iter().map(|syscall| syscall.name).find(is_typo);
    match meant.filter(|_| !name.ends_with(|c: char| c.is_ascii_digit())) {
        Some(meant) => {
            let message = format!("no syscall is named {shown}, so runtimes skip it");
            reader.misspelt(cases[0].name, message, meant);
            for case in cases {
                let what = format!("the misspelt syscall {}: {}", quote(name), case.describe());
                reader.with_meaning(entries::meaning(name, case.action, IF_IT_EXISTS), |reader| {
                    reader.record_unmodelled(case.name, Verb::Syscall, Loss::Behaviour, what);
                });
            }
        }
        None => {
            for case in cases {
                let what = format!("{}, which is not in its table of syscalls: {}", quote(name), case.describe());
                losses.add(case.name, Loss::Behaviour, what).meaning =
                    Some(entries::meaning(name, case.action, IF_IT_EXISTS));
            }
        }
    }
    Some(())
}

impl Case<'_> {
    fn describe(&self) -> String {
        format!("{}{}", self.action, arguments::describe(&self.comparisons))
    }
}

struct Translator<'a, 's, 'n> {
    reader: &'a mut Reader<'s>,
    losses: &'a mut Losses<'n>,
    syscall: &'static Syscall,
    default: Action,
}

impl<'n> Translator<'_, '_, 'n> {
    fn translate(&mut self, cases: &[Case<'n>], default_node: &Node) -> Option<()> {
        let name = self.syscall.name;
        let (skipped, added): (Vec<_>, Vec<_>) = cases.iter().partition(|case| case.action == self.default);
        if let Some(first) = added.iter().find(|case| case.comparisons.is_empty()) {
            // ENOSYS for `clone3` is the language's own denial, and is meant to send libc to `clone`.
            let is_usual = name == "clone3" && first.action.response() == Response::Errno(self.syscall.default_errno());
            let add = if is_usual { Reader::imply } else { Reader::translate };
            add(self.reader, first.name, first.action.response().rule(syscalls(&[name])));
            self.losses.of_action(first.name, first.action, &format!("for `{name}`"), syscalls(&[name]));
            let is_overruled = |case: &&Case| {
                let only_narrows = case.action.response() == Response::Allow && !case.comparisons.is_empty();
                case.action.response() != first.action.response() || only_narrows
            };
            for case in cases.iter().filter(is_overruled) {
                self.ignored(case, first, "the first entry without `args` decides every call; remove one of the two");
            }
            return Some(());
        }

        let mut by_response: BTreeMap<Response, Vec<(&Case, Calls)>> = BTreeMap::new();
        let mut seen = BTreeSet::new();
        let added: Vec<&Case> = added.into_iter().filter(|case| seen.insert(case.describe())).collect();
        if added.len() > 1 && arguments::may_be_merged_wrongly(added.iter().map(|case| &*case.comparisons)) {
            let entries = Vec::from_iter(seen).join("; ");
            let what =
                format!("what libseccomp makes of the entries for `{name}`, which it can merge wrongly: {entries}");
            self.losses.add_grant(added[0].name, what, Some(syscalls(&[name])));
        }
        for case in added {
            self.record_losses(case);
            let calls = Calls::passing(&case.comparisons, self.syscall);
            by_response.entry(case.action.response()).or_default().extend(calls.map(|calls| (case, calls)));
        }
        let mut stricter: Vec<&(&Case, Calls)> = Vec::new();
        for (response, group) in &by_response {
            for (case, calls) in group {
                let competitors = self.overlapping(case, calls, &stricter)?;
                for (competitor, _) in &competitors {
                    let both = format!("{}, or {}", competitor.describe(), case.describe());
                    let what = format!("which libseccomp prefers for a `{name}` that fits both: {both}");
                    let may_allow = case.action.may_allow() || competitor.action.may_allow();
                    self.losses.add_grant(case.name, what, may_allow.then(|| syscalls(&[name])));
                }
                if let Some(rule) = self.remainder(*response, calls, &competitors) {
                    self.reader.translate(case.name, rule);
                }
            }
            stricter.extend(group);
        }

        let (response, mut others) = (self.default.response(), stricter);
        let every_call = Calls { condition: Vec::new(), region: Region::TRUE };
        let is_default_denial = response == Response::Errno(EPERM) && self.syscall.default_errno() == EPERM;
        if !is_default_denial && let Some(rule) = self.remainder(response, &every_call, &others) {
            self.reader.imply(default_node, rule);
        }
        others.retain(|(case, _)| case.action.response() != response);
        for case in skipped {
            let Some(calls) = Calls::passing(&case.comparisons, self.syscall) else { continue };
            if let Some((competitor, _)) = self.overlapping(case, &calls, &others)?.first() {
                self.ignored(
                    case,
                    competitor,
                    "runc skips an entry with the default action; narrow the other one instead",
                );
            }
        }
        Some(())
    }

    fn overlapping<'c>(
        &mut self,
        case: &Case,
        calls: &Calls,
        others: &[&'c (&'c Case<'n>, Calls)],
    ) -> Option<Vec<&'c (&'c Case<'n>, Calls)>> {
        self.reader.spend(others.len() * COMPARISON_COST, case.name)?;
        Some(others.iter().copied().filter(|(_, other)| calls.region.and(&other.region).find() != Ok(None)).collect())
    }

    /// The rule that gives `response` to those of `calls` that none of `others` matches, if there are any.
    fn remainder(&self, response: Response, calls: &Calls, others: &[&(&Case, Calls)]) -> Option<GeneratedRule> {
        let taken = Region::any(others.iter().map(|(_, other)| other.region.clone()));
        if calls.region.without(&taken).find() == Ok(None) {
            return None;
        }
        let excluded = others.iter().filter_map(|(_, other)| build::all(other.condition.clone()));
        Some(response.rule(syscalls(&[self.syscall.name])).when(calls.condition.clone()).unless(excluded))
    }

    fn record_losses(&mut self, case: &Case<'n>) {
        let (name, condition) = (self.syscall.name, arguments::describe(&case.comparisons));
        self.losses.of_action(case.name, case.action, &format!("for `{name}`{condition}"), syscalls(&[name]));
        let is_grant = case.action.response() == Response::Allow;
        if is_grant == (self.default.response() == Response::Allow) {
            return;
        }
        for comparison in case.comparisons.iter().filter(|test| test.can_be_forced(is_grant, self.syscall)) {
            let what = format!(
                "that high bits, which the kernel ignores, let `{name}` {} `{comparison}` in {}",
                if is_grant { "pass" } else { "escape" },
                case.describe()
            );
            let how =
                format!(" past the test {}, by setting bits that the kernel ignores", quote(&comparison.to_string()));
            let granted = if is_grant { case.action } else { self.default };
            let meaning = Meaning {
                conditions: Some([how.trim_start().to_owned()].into()),
                ..entries::meaning(name, granted, &how)
            };
            self.losses.add_grant(comparison.node, what, Some(syscalls(&[name]))).meaning = Some(meaning);
        }
    }

    fn ignored(&mut self, case: &Case, competitor: &Case, help: &str) {
        let message = format!("this entry for `{}` has no effect: {}", self.syscall.name, case.describe());
        let warning = Diagnostic::new(Code::Ineffective, self.reader.span(case.name), message).help(help);
        self.reader.report(warning.related(self.reader.span(competitor.name), "this one decides"));
        // Runtimes and versions of libseccomp differ in which of the two they keep.
        let what = format!("the overruled entry for `{}`: {}", self.syscall.name, case.describe());
        self.reader.record_unmodelled(case.name, Verb::Syscall, Loss::Behaviour, what);
    }
}
