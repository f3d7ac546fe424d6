//! Holds `seccomp.bpf` and an OCI profile against the policy, for every entry point, number and register.

mod bpf;
mod profile;

use std::collections::BTreeSet;

use polc_core::linux::{self, Arch, ENOSYS, Syscall};
use polc_core::policy::{Denial, Verb};
use polc_core::ranges::Ranges;
use polc_core::region::{Atom, Field, Region, Set};
use polc_core::request::Request;
use polc_targets::ledger::Subject;
use polc_targets::standing::{Part, Standing};

use super::audit::{self, Audit};
use super::diagram::{Bits, Diagram, Input, NO, Node, YES};
use super::{Kind, accounts};
pub use profile::verify as verify_profile;

const PROGRAM: &str = "seccomp.bpf";
const PROFILE: &str = "seccomp.json";

/// The `SECCOMP_RET_*` of `linux/seccomp.h`.
const KILL_PROCESS: u32 = 0x8000_0000;
const KILL_THREAD: u32 = 0;
const TRAP: u32 = 0x0003_0000;
const ERRNO: u32 = 0x0005_0000;
const USER_NOTIFY: u32 = 0x7fc0_0000;
const TRACE: u32 = 0x7ff0_0000;
const LOG: u32 = 0x7ffc_0000;
const ALLOW: u32 = 0x7fff_0000;
const ACTION: u32 = 0xffff_0000;
const LARGEST_ERRNO: u32 = 4095;

/// Where `struct seccomp_data` is among a diagram's variables.
#[derive(Clone, Copy)]
enum Data {
    /// Each argument whole, in this place.
    ByArgument([u16; 6]),
    /// Small for conditions that pair the bits of two arguments.
    ByBit,
}

impl Data {
    const ARCH: Bits = Bits::new(0, 32);
    const NUMBER: Bits = Self::ARCH.then(32);
    const ARGUMENTS: Bits = Self::NUMBER.then(6 * 64);
    const POINTER: Bits = Self::ARGUMENTS.then(64);

    /// An argument that is tested under many masks comes late, so that its flags need not be remembered.
    fn suited_to(standing: &Standing) -> Self {
        let mut masks: [BTreeSet<u64>; 6] = Default::default();
        for atom in standing.grants.iter().chain(&standing.restrictions).flat_map(|part| part.region.atoms()) {
            if let (Field::Argument(index), Set::Masked(mask, _)) = (atom.field, &atom.set) {
                masks[usize::from(index)].insert(*mask);
            }
        }
        let rank = |index: usize| (masks[index].len(), index);
        Self::ByArgument(std::array::from_fn(|own| (0..6).filter(|other| rank(*other) < rank(own)).count() as u16))
    }

    fn argument(self, index: u16) -> Bits {
        match self {
            Self::ByArgument(places) => Bits::new(Self::ARGUMENTS.first + 64 * places[usize::from(index)], 64),
            Self::ByBit => Bits { first: Self::ARGUMENTS.first + index, width: 64, stride: 6 },
        }
    }

    /// Both architectures are little-endian.
    fn word(self, offset: u32) -> Option<Bits> {
        let long = match offset {
            0 => return Some(Self::NUMBER),
            4 => return Some(Self::ARCH),
            8 | 12 => Self::POINTER,
            16..64 if offset.is_multiple_of(4) => self.argument((offset as u16 - 16) / 8),
            _ => return None,
        };
        let skipped = if offset.is_multiple_of(8) { 32 } else { 0 };
        Some(Bits { first: long.first + skipped * long.stride, width: 32, ..long })
    }
}

/// A return value without the bits that the kernel ignores.
fn normal(value: u32) -> u32 {
    match value & ACTION {
        ERRNO => ERRNO | (value & !ACTION).min(LARGEST_ERRNO),
        action @ (KILL_THREAD | TRAP | USER_NOTIFY | TRACE | LOG | ALLOW) => action,
        _ => KILL_PROCESS,
    }
}

fn errno(number: u16) -> u32 {
    normal(ERRNO | u32::from(number))
}

fn answer(action: u32) -> String {
    match action {
        ALLOW => "allow".to_owned(),
        LOG => "allow and log".to_owned(),
        TRACE | USER_NOTIFY => "leave it to another process".to_owned(),
        TRAP => "deny with a signal that can be caught".to_owned(),
        KILL_THREAD => "deny and kill only the thread".to_owned(),
        KILL_PROCESS => audit::denial(Denial::Kill),
        _ => audit::denial(Denial::Errno(action as u16)),
    }
}

fn is_wider(found: u32, wanted: u32) -> bool {
    wanted == KILL_PROCESS || wanted != ALLOW && (found == ERRNO || matches!(found, ALLOW | LOG | TRACE | USER_NOTIFY))
}

/// An input on which a filter has the wrong action.
struct Mismatch {
    syscall: Option<&'static Syscall>,
    input: Input,
    found: u32,
    wanted: u32,
}

/// One attempt at a proof, in one order of the variables.
struct Proof<'s> {
    diagram: Diagram,
    data: Data,
    standing: &'s Standing<'s>,
    mismatches: Vec<Mismatch>,
}

impl Proof<'_> {
    fn arguments_of(&mut self, region: &Region, syscall: &Syscall) -> Node {
        let truth = |holds| if holds { YES } else { NO };
        match region {
            Region::Const(holds) => truth(*holds),
            Region::Atom(Atom { field: Field::Argument(index), set: Set::Masked(mask, numbers) }) => {
                self.diagram.masked(self.data.argument((*index).into()), (*mask).into(), numbers)
            }
            Region::Atom(Atom { set, .. }) => truth(matches!(set, Set::Numbers(all) if all.contains(syscall.index))),
            Region::Not(inner) => {
                let inner = self.arguments_of(inner, syscall);
                self.diagram.not(inner)
            }
            Region::All(parts) => {
                let each = parts.iter().map(|part| Some(self.arguments_of(part, syscall)).filter(|node| *node != NO));
                each.collect::<Option<Vec<_>>>().map_or(NO, |nodes| self.diagram.all(&nodes))
            }
            Region::Any(parts) => {
                let nodes: Vec<_> = parts.iter().map(|part| self.arguments_of(part, syscall)).collect();
                self.diagram.any(&nodes)
            }
        }
    }

    /// The policy's action for each value of a syscall's registers, and the statements that match some.
    fn wanted(&mut self, syscall: &Syscall) -> (Node, Vec<Subject>) {
        let standing = self.standing;
        let mut matching = |parts: &[Part]| -> Vec<_> {
            let each = parts.iter().map(|part| (part.denial, part.subject, self.arguments_of(&part.region, syscall)));
            each.filter(|(.., node)| *node != NO).collect()
        };
        let (grants, mut restrictions) = (matching(&standing.grants), matching(&standing.restrictions));
        restrictions.sort_by_key(|(denial, ..)| *denial);
        let refused = errno(syscall.default_errno());
        let layers = restrictions.chunk_by(|a, b| a.0 == b.0).map(|layer| match layer[0].0 {
            None => (layer, refused),
            Some(Denial::Errno(number)) => (layer, errno(number)),
            Some(Denial::Kill) => (layer, KILL_PROCESS),
        });
        let mut wanted = self.diagram.leaf(refused);
        for (layer, action) in [(&grants[..], ALLOW)].into_iter().chain(layers) {
            let matched = self.diagram.any(&layer.iter().map(|(.., node)| *node).collect::<Vec<_>>());
            let action = self.diagram.leaf(action);
            wanted = self.diagram.choose(matched, action, wanted);
        }
        (wanted, grants.iter().chain(&restrictions).map(|(_, subject, _)| *subject).collect())
    }

    /// Of several mismatches, one that widens is kept.
    fn compare(&mut self, syscall: Option<&'static Syscall>, found: Node, wanted: Node) {
        let counts: [fn(u32, u32) -> bool; 3] = [|found, _| found == ALLOW, is_wider, |_, _| true];
        let input = counts.into_iter().find_map(|counts| {
            let differing = self.diagram.difference(found, wanted, counts);
            self.diagram.example(differing)
        });
        if let Some(input) = input {
            let [found, wanted] = [found, wanted].map(|node| self.diagram.value(node, &input));
            self.mismatches.push(Mismatch { syscall, input, found, wanted });
        }
    }
}

fn prove(audit: &mut Audit, attempt: impl Fn(&mut Proof, &Audit) -> Result<(), String>) {
    let standing = audit.standing(Verb::Syscall);
    let in_order = |data| {
        let mut proof = Proof { diagram: Diagram::new(), data, standing: &standing, mismatches: Vec::new() };
        let outcome = attempt(&mut proof, audit);
        proof.diagram.checked((data, proof.mismatches, outcome))
    };
    let proved = in_order(Data::suited_to(&standing)).or_else(|_| in_order(Data::ByBit));
    let Some((data, mismatches, outcome)) = audit.understood(proved) else { return };
    for Mismatch { syscall, input, found, wanted } in mismatches {
        let kind = if is_wider(found, wanted) { Kind::Widens } else { Kind::Narrows };
        let registers: [u64; 6] = std::array::from_fn(|index| input.get(data.argument(index as u16)) as u64);
        let pointer = Some(input.get(Data::POINTER)).filter(|pointer| *pointer != 0);
        let pointer = pointer.map_or(String::new(), |pointer| format!(" from the address {pointer:#x}"));
        let shown = format!("the registers {}{pointer}", registers.map(|register| format!("{register:#x}")).join(", "));
        let Some(syscall) = syscall else {
            let (number, arch) = (input.get(Data::NUMBER), input.get(Data::ARCH));
            let (found, wanted) = (answer(found), answer(wanted));
            let call = format!("the number {number:#x} of the architecture {arch:#x}, with {shown}");
            audit.report(kind, format!("for {call}, it says \"{found}\" in place of \"{wanted}\""));
            continue;
        };
        let request = Request::syscall(syscall, registers);
        let is_whole = pointer.is_empty() && matches!(request, Request::Syscall(_, cut) if cut == registers);
        let what = match (found, wanted) {
            (ALLOW, _) => "it allows what the policy does not",
            (_, ALLOW) => "it does not allow what the policy does",
            _ => "it denies in another way than the policy",
        };
        let message = if is_whole { what.to_owned() } else { format!("{what}, with {shown}") };
        audit.differs(kind, &request, &answer(found), message);
    }
    audit.understood(outcome);
}

pub fn verify(audit: &mut Audit) {
    let arch = audit.job.options.arch;
    verify_program(audit, PROGRAM);
    if let Some(profile) = audit.json(PROFILE) {
        verify_profile(audit, &profile);
    }
    let assumptions = polc_targets::seccomp::ASSUMPTIONS.map(str::to_owned).into();
    accounts::check_terms(audit, assumptions, polc_targets::seccomp::baseline(arch));
}

pub fn verify_program(audit: &mut Audit, name: &'static str) {
    let arch = audit.job.options.arch;
    if let Some(bytes) = audit.bytes(name) {
        prove(audit, |proof, _| program(proof, bytes, arch));
    }
}

fn program(proof: &mut Proof, bytes: &[u8], arch: Arch) -> Result<(), String> {
    // `AUDIT_ARCH_*`, and the numbers of x32 but for the -1 with which a tracer skips a call.
    let (audit_arch, foreign) = match arch {
        Arch::X86_64 => (0xc000_003e, Ranges::between(0x4000_0000, 0xffff_fffe)),
        Arch::Aarch64 => (0xc000_00b7, Ranges::default()),
    };
    let found = bpf::run(bytes, proof.data, &mut proof.diagram)?;
    let numbered = || linux::syscalls().iter().filter_map(|it| Some((it, u128::from(it.number(arch)?))));
    for (syscall, number) in numbered() {
        let call = Input::default().with(Data::ARCH, audit_arch).with(Data::NUMBER, number);
        let (found, (wanted, _)) = (proof.diagram.given(found, &call, Data::ARGUMENTS.first), proof.wanted(syscall));
        proof.compare(Some(syscall), found, wanted);
    }

    let diagram = &mut proof.diagram;
    let (is_own, is_foreign) = (diagram.is(Data::ARCH, audit_arch), diagram.among(Data::NUMBER, &foreign));
    let is_known = diagram.among(Data::NUMBER, &numbered().map(|(_, number)| (number, number)).collect());
    let is_native = diagram.without(is_own, is_foreign);
    for (applies, action) in
        [(diagram.without(is_native, is_known), errno(ENOSYS)), (diagram.not(is_native), KILL_PROCESS)]
    {
        let wanted = proof.diagram.leaf(action);
        let found = proof.diagram.choose(applies, found, wanted);
        proof.compare(None, found, wanted);
    }
    Ok(())
}
