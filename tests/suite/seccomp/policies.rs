//! Random syscall policies, and what `polc explain` says that a filter must do with them.

use polc_core::linux::{self, Syscall};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::{select, subsequence};

use super::interpreter::{ALLOW, ENOSYS, EPERM, KILL_PROCESS, errno};
use crate::support::{self, RestrictionCounter, Scratch};

pub type Call = (&'static Syscall, [u64; 6]);

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    Allow,
    Deny,
    Errno,
    Kill,
    Ask,
    AllowWithApproval,
    AllowByRole,
    DenyByRole,
    Limit,
}

#[derive(Clone, Debug)]
pub struct Rule {
    pub kind: Kind,
    pub targets: Vec<&'static str>,
    pub condition: Option<String>,
}

/// No syscall may be given two errnos, so each has its own.
fn errno_of(name: &str) -> (&'static str, u32) {
    [("EACCES", 13), ("EPERM", 1), ("ENOSYS", 38), ("EROFS", 30)][name.len() % 4]
}

impl Rule {
    /// Whether it needs more than a filter can see.
    pub fn is_lossy(&self) -> bool {
        !matches!(self.kind, Kind::Allow | Kind::Deny | Kind::Errno | Kind::Kill)
    }

    fn text(&self, kind: Kind) -> String {
        let selector = format!("syscall {}", self.targets.join(", "));
        let guard = self.condition.as_ref().map_or(String::new(), |condition| format!(" if {condition}"));
        let role = if guard.is_empty() { " if role(\"admin\")" } else { ", role(\"admin\")" };
        match kind {
            Kind::Allow => format!("allow {selector}{guard}\n"),
            Kind::Deny => format!("deny {selector}{guard}\n"),
            Kind::Errno => format!("deny {selector}{guard} with errno {}\n", errno_of(self.targets[0]).0),
            Kind::Kill => format!("deny {selector}{guard} with kill\n"),
            Kind::Ask => format!("ask {selector}{guard}\n"),
            Kind::AllowWithApproval => format!("allow {selector}{guard} with approval\n"),
            Kind::AllowByRole => format!("allow {selector}{guard}{role}\n"),
            Kind::DenyByRole => format!("deny {selector}{guard}{role}\n"),
            Kind::Limit => format!("limit {selector} to 5 per session\n"),
        }
    }

    /// The part of the rule that is left for a target that can neither ask, count nor see a role.
    fn static_part(&self) -> Option<String> {
        match self.kind {
            Kind::Allow | Kind::Deny | Kind::Errno | Kind::Kill => Some(self.text(self.kind)),
            Kind::Ask | Kind::DenyByRole | Kind::Limit => Some(self.text(Kind::Deny)),
            Kind::AllowWithApproval | Kind::AllowByRole => None,
        }
    }
}

#[derive(Clone)]
pub struct Sample {
    /// A line each, and then `base`.
    pub rules: Vec<Rule>,
    pub base: String,
    /// Of the syscalls that the rules name, with arguments at and beside the rules' constants.
    pub calls: Vec<Call>,
}

impl std::fmt::Debug for Sample {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str(&self.text())
    }
}

pub fn request((syscall, arguments): &Call) -> String {
    format!("syscall {}({})", syscall.name, arguments.map(|argument| format!("{argument:#x}")).join(", "))
}

impl Sample {
    pub fn text(&self) -> String {
        self.rules.iter().map(|rule| rule.text(rule.kind)).chain([self.base.clone()]).collect()
    }

    fn buildable(mut self) -> Self {
        let mut lines = support::buildable(&self.text());
        self.base = lines.split_off(self.rules.len()).concat();
        for (rule, line) in self.rules.iter_mut().zip(lines) {
            rule.targets.retain(|name| line.split([' ', ',']).any(|word| word == *name));
        }
        self.rules.retain(|rule| !rule.targets.is_empty());
        self
    }

    pub fn count_in(&self, restrictions: &RestrictionCounter) {
        restrictions.count(&self.text(), &self.calls.iter().take(60).map(request).collect::<Vec<_>>());
    }

    /// The filter's return value for each call.
    pub fn expected(&self, calls: &[Call]) -> Vec<u32> {
        let requests: Vec<String> = calls.iter().map(request).collect();
        let allowed_by = |policy: String| -> Vec<bool> {
            let decisions = Scratch::with_policy(&policy).decisions(&["policy.pol"], &requests);
            decisions.iter().map(|decision| decision == "allow").collect()
        };
        let spared_by = |kind| {
            let rules: String =
                self.rules.iter().filter(|rule| rule.kind == kind).map(|rule| rule.text(kind)).collect();
            if rules.is_empty() { vec![true; calls.len()] } else { allowed_by(rules + "allow syscall @all") }
        };
        let static_part =
            allowed_by(self.rules.iter().filter_map(Rule::static_part).chain([self.base.clone()]).collect());
        if self.rules.iter().any(Rule::is_lossy) {
            assert!(
                static_part.iter().zip(allowed_by(self.text())).all(|(static_part, written)| written || !static_part)
            );
        }
        let (not_killed, no_errno) = (spared_by(Kind::Kill), spared_by(Kind::Errno));
        let action = |(at, (syscall, _)): (usize, &Call)| match (static_part[at], not_killed[at], no_errno[at]) {
            (true, ..) => ALLOW,
            (_, false, _) => KILL_PROCESS,
            (_, _, false) => errno(errno_of(syscall.name).1),
            _ if syscall.name == "clone3" => ENOSYS,
            _ => EPERM,
        };
        calls.iter().enumerate().map(action).collect()
    }
}

fn constant() -> impl Strategy<Value = u64> {
    let edges = vec![0xffff, 0x1_0000, 0x7fff_ffff, 0xffff_ffff, 1 << 32, (1 << 32) + 2, 1 << 63, u64::MAX];
    prop_oneof![6 => 0..20_u64, 2 => select(edges), 1 => any::<u32>().prop_map(u64::from), 1 => any::<u64>()]
}

fn condition(arguments: Vec<usize>, constants: Vec<u64>) -> impl Strategy<Value = String> {
    let masks = [constants.clone(), vec![1, 0xf, 0b1010, 0xff00, 0x1_0000_0001, 0xffff_ffff_0000_0000]].concat();
    let mask = prop_oneof![Just(u64::MAX), select(masks), 1..16_u64];
    let operator = select(vec!["==", "==", "!=", "<", "<=", ">", ">=", "in", "not in"]);
    let values = vec((select(constants), prop::bool::weighted(0.8)), 1..6);
    let test = (select(arguments), mask, operator, values).prop_map(|(argument, mask, operator, values)| {
        let subject = if mask == u64::MAX { format!("arg{argument}") } else { format!("arg{argument} & {mask:#x}") };
        let shown = |(value, is_cut): &(u64, bool)| format!("{:#x}", if *is_cut { value & mask } else { *value });
        let values: Vec<String> = values.iter().map(shown).collect();
        let operand = if operator.ends_with("in") { format!("[{}]", values.join(", ")) } else { values[0].clone() };
        // The language takes `< 0` for a mistake.
        let operator = if (operator, operand.as_str()) == ("<", "0x0") { "<=" } else { operator };
        format!("{subject} {operator} {operand}")
    });
    test.prop_recursive(2, 4, 2, |inner| {
        (inner.clone(), inner, 0..4).prop_map(|(left, right, form)| match form {
            0 => format!("(({left}) or ({right}))"),
            1 => format!("not ({left}, {right})"),
            _ => format!("{left}, {right}"),
        })
    })
}

fn rule(names: Vec<&'static str>, condition: impl Strategy<Value = String>) -> impl Strategy<Value = Rule> {
    let lossy = vec![Kind::Ask, Kind::AllowWithApproval, Kind::AllowByRole, Kind::DenyByRole, Kind::Limit];
    let kind =
        prop_oneof![4 => Just(Kind::Allow), 4 => select(vec![Kind::Deny, Kind::Errno, Kind::Kill]), 1 => select(lossy)];
    (kind, subsequence(names, 1..=2), prop::option::weighted(0.9, condition)).prop_map(
        |(kind, mut targets, condition)| {
            if kind == Kind::Errno {
                targets.truncate(1);
            }
            Rule { kind, targets, condition: condition.filter(|_| kind != Kind::Limit) }
        },
    )
}

/// Rules about three of the `pool`'s syscalls, over a `base`, with this many calls to try.
pub fn sample(
    pool: &[&'static str],
    base: impl Strategy<Value = String>,
    calls: usize,
) -> impl Strategy<Value = Sample> {
    let material = (subsequence(pool.to_vec(), 3), subsequence(vec![0, 1, 2, 3, 4, 5], 1..=3), vec(constant(), 4));
    let rules_and_calls = material.prop_flat_map(move |(names, arguments, constants)| {
        let beside = |n: &u64| [*n, *n, n.wrapping_sub(1), n.wrapping_add(1), n ^ 1 << 16, n ^ 1 << 32, !n];
        let values: Vec<u64> = constants.iter().flat_map(beside).chain(0..16).chain([u64::MAX]).collect();
        let syscalls: Vec<_> = names.iter().map(|name| linux::syscall(name).unwrap()).collect();
        let call = (select(syscalls), prop::array::uniform6(select(values)));
        (vec(rule(names, condition(arguments, constants)), 1..9), vec(call, calls).no_shrink())
    });
    (rules_and_calls, base).prop_map(|((rules, calls), base)| Sample { rules, base, calls }.buildable())
}
