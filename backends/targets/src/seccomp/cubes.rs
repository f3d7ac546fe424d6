//! Lowers the decision diagram to an OCI profile, by listing its paths as disjoint cubes.

use std::collections::{BTreeMap, HashMap};

use polc_core::linux::{Arch, EPERM};

use super::bits;
use super::calls::{Call, Calls};
use super::graph::{Action, Graph, Half, Id, Node, Word};
use super::profile::{Architecture, Comparison, Operator, Profile, ProfileAction, Rule};

impl Profile {
    /// Allows these syscalls whatever their arguments, in place of the profile's rules for them.
    pub(super) fn allow(&mut self, names: &[&str]) {
        for rule in &mut self.syscalls {
            rule.names.retain(|name| !names.contains(&name.as_str()));
        }
        self.syscalls.retain(|rule| !rule.names.is_empty());
        self.syscalls.push(rule(((Cube::default(), Action::Allow), names.to_vec())));
    }
}

/// libseccomp takes up to six instructions for a comparison, and its program must fit the kernel's 4096 as well.
pub(crate) const MOST_COMPARISONS: usize = 400;

/// The most cubes that may be tried for one syscall. Where masks overlap, many turn out to be empty.
const MOST_STEPS: usize = 50_000;

const DEFAULT: Action = Action::Errno(EPERM);

/// For each argument, a mask and the value that the bits under it must have.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
struct Cube([(u64, u64); 6]);

impl Cube {
    fn narrowed(mut self, argument: u8, mask: u64, value: u64) -> Option<Self> {
        let (own_mask, own_value) = &mut self.0[usize::from(argument)];
        let is_possible = (*own_value ^ value) & *own_mask & mask == 0;
        (*own_mask, *own_value) = (*own_mask | mask, *own_value | value);
        is_possible.then_some(self)
    }

    fn comparisons(self) -> impl Iterator<Item = Comparison> {
        let tested = (0..).zip(self.0).filter(|(_, (mask, _))| *mask != 0);
        tested.map(|(index, (value, value_two))| Comparison { index, value, value_two, op: Operator::MaskedEqual })
    }
}

/// The paths from one node to any action but the default.
#[derive(Default)]
struct Cubes {
    cubes: Vec<(Cube, Action)>,
    comparisons: usize,
}

impl Cubes {
    /// `None` if the cubes are more than a profile can hold.
    fn of(graph: &Graph, root: Id) -> Option<Self> {
        let mut found = Self::default();
        let mut pending = vec![(Cube::default(), root)];
        let mut steps = MOST_STEPS;
        while let Some((cube, id)) = pending.pop() {
            match graph.node(id) {
                Node::Return(DEFAULT) => {}
                Node::Return(action) => {
                    found.cubes.push((cube, *action));
                    found.comparisons += cube.comparisons().count();
                    if found.comparisons > MOST_COMPARISONS {
                        return None;
                    }
                }
                Node::Switch(key, cases) => {
                    let Word::Argument(argument, half) = key.word else {
                        unreachable!("a syscall's own node looks at its arguments only")
                    };
                    let widen = |bits: u32| u64::from(bits) << if half == Half::High { 32 } else { 0 };
                    for case in cases.iter().filter(|case| graph.action(case.next) != Some(DEFAULT)) {
                        for (mask, value) in bits::blocks(case.first, case.last, key.mask) {
                            steps = steps.checked_sub(1)?;
                            let narrowed = cube.narrowed(argument, widen(mask), widen(value));
                            pending.extend(narrowed.map(|cube| (cube, case.next)));
                        }
                    }
                }
            }
        }
        Some(found)
    }
}

/// The profile, and the syscalls that did not fit it and are denied whatever their arguments.
pub fn profile(calls: &Calls) -> (Profile, Vec<&Call>) {
    let mut cubes = HashMap::new();
    for call in &calls.calls {
        cubes.entry(call.merged).or_insert_with(|| Cubes::of(&calls.graph, call.merged));
    }
    // The simplest first, so that one intricate syscall does not crowd out the rest.
    let mut by_cost: Vec<_> = calls.calls.iter().map(|call| (call, cubes[&call.merged].as_ref())).collect();
    by_cost.sort_by_key(|(_, cubes)| cubes.map(|cubes| cubes.comparisons));

    let mut names: BTreeMap<(Cube, Action), Vec<&str>> = BTreeMap::new();
    let mut left_out = Vec::new();
    let mut room = MOST_COMPARISONS;
    for (call, cubes) in by_cost {
        let mut add = |rule| names.entry(rule).or_default().push(call.syscall.name);
        if let Some(fitting) = cubes.filter(|cubes| cubes.comparisons <= room) {
            room -= fitting.comparisons;
            for cube in &fitting.cubes {
                add(*cube);
            }
        } else {
            // An errno in the place of a kill would be weaker than the policy.
            let can_kill = calls.graph.actions(call.merged).contains(&Action::Kill);
            add((Cube::default(), if can_kill { Action::Kill } else { Action::Errno(call.syscall.default_errno()) }));
            left_out.push(call);
        }
    }
    left_out.sort_by_key(|call| call.syscall.name);

    let mut syscalls: Vec<Rule> = names.into_iter().filter(|((_, action), _)| *action != DEFAULT).map(rule).collect();
    syscalls.sort_by(|a, b| (!a.args.is_empty(), &a.names).cmp(&(!b.args.is_empty(), &b.names)));
    let architectures = vec![match calls.arch {
        Arch::X86_64 => Architecture::X86_64,
        Arch::Aarch64 => Architecture::Aarch64,
    }];
    (Profile { default_action: ProfileAction::Errno, default_errno_ret: EPERM, architectures, syscalls }, left_out)
}

fn rule(((cube, action), mut names): ((Cube, Action), Vec<&str>)) -> Rule {
    names.sort_unstable();
    let (action, errno_ret) = match action {
        Action::Allow => (ProfileAction::Allow, None),
        Action::Errno(errno) => (ProfileAction::Errno, Some(errno)),
        Action::Kill => (ProfileAction::Kill, None),
    };
    Rule {
        names: names.into_iter().map(str::to_owned).collect(),
        action,
        errno_ret,
        args: cube.comparisons().collect(),
    }
}
