//! Compares `seccomp.bpf` and OCI profiles with the policy, for every entry point, number and register.

mod action;
mod bpf;
mod error;
mod layout;
mod profile;
mod proof;

use polc_core::linux::{self, Arch, ENOSYS};
use polc_core::ranges::Ranges;

use self::action::{KILL_PROCESS, errno};
use self::error::FilterError;
use self::layout::Data;
pub use self::profile::{verify as verify_profile, verify_file as verify_profile_file};
use self::proof::{Proof, prove};
use crate::bdd::Assignment;
use crate::checker::Checker;
use crate::coverage_check::check_assumptions;

const PROGRAM: &str = "seccomp.bpf";
const PROFILE: &str = "seccomp.json";

pub fn verify(checker: &mut Checker) {
    let arch = checker.job.options.arch;
    verify_program(checker, PROGRAM);
    verify_profile_file(checker, PROFILE);
    let assumptions = polc_targets::seccomp::ASSUMPTIONS.map(str::to_owned).into();
    check_assumptions(checker, assumptions, polc_targets::seccomp::baseline(arch));
}

pub(crate) fn verify_program(checker: &mut Checker, name: &'static str) {
    let arch = checker.job.options.arch;
    if let Some(bytes) = checker.bytes(name) {
        prove(checker, |proof, _| compare_program(proof, bytes, arch));
    }
}

fn compare_program(proof: &mut Proof, bytes: &[u8], arch: Arch) -> Result<(), FilterError> {
    // `AUDIT_ARCH_*`, and the numbers of x32 but for the -1 with which a tracer skips a call.
    let (audit_arch, foreign) = match arch {
        Arch::X86_64 => (0xc000_003e, Ranges::between(0x4000_0000, 0xffff_fffe)),
        Arch::Aarch64 => (0xc000_00b7, Ranges::default()),
    };
    let actual = bpf::run(bytes, proof.data, &mut proof.bdd)?;
    let numbered = || linux::syscalls().iter().filter_map(|it| Some((it, u128::from(it.number(arch)?))));
    for (syscall, number) in numbered() {
        let call = Assignment::default().with(Data::ARCH, audit_arch).with(Data::NUMBER, number);
        let (actual, (expected, _)) =
            (proof.bdd.restrict(actual, &call, Data::ARGUMENTS.first), proof.expected(syscall));
        proof.compare(Some(syscall), actual, expected);
    }

    let bdd = &mut proof.bdd;
    let (is_own, is_foreign) = (bdd.is(Data::ARCH, audit_arch), bdd.among(Data::NUMBER, &foreign));
    let is_known = bdd.among(Data::NUMBER, &numbered().map(|(_, number)| (number, number)).collect());
    let is_native = bdd.without(is_own, is_foreign);
    for (applies, action) in [(bdd.without(is_native, is_known), errno(ENOSYS)), (bdd.not(is_native), KILL_PROCESS)] {
        let expected = proof.bdd.leaf(action);
        let actual = proof.bdd.ite(applies, actual, expected);
        proof.compare(None, actual, expected);
    }
    Ok(())
}
