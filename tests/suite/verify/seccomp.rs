use std::cell::Cell;

use polc_core::linux::{self, Arch};
use serde_json::{Value, json};

use super::{Built, list};
use crate::seccomp::interpreter::{ALLOW, ENOSYS, EPERM, KILL_PROCESS, Program, audit_arch};
use crate::seccomp::libseccomp::{self, Layout};
use crate::support::{available, seeded};

const FILE: &str = "seccomp.bpf";
const POLICY: &str = "allow syscall read, execve\nallow syscall socket if arg0 == 2\ndeny syscall ptrace with kill\n";

const LOAD: u16 = 0x20;
const EQUAL: u16 = 0x15;
const AT_LEAST: u16 = 0x35;
const RETURN: u16 = 0x06;

type Instruction = (u16, u8, u8, u32);

fn built() -> Built {
    Built::new(POLICY, "--target seccomp")
}

/// What the policy does with each syscall but `socket`.
fn actions() -> impl Iterator<Item = (u32, u32)> {
    linux::syscalls().iter().filter(|syscall| syscall.name != "socket").filter_map(|syscall| {
        let action = match syscall.name {
            "read" | "execve" => ALLOW,
            "ptrace" => KILL_PROCESS,
            "clone3" => ENOSYS,
            _ => EPERM,
        };
        Some((syscall.number(Arch::X86_64)?, action))
    })
}

/// The policy as one comparison after another, with some instructions put in once the number is loaded.
fn linear(early: &[Instruction]) -> Vec<u8> {
    let when = |number, action| [(EQUAL, 0, 1, number), (RETURN, 0, 0, action)];
    let mut program =
        vec![(LOAD, 0, 0, 4), (EQUAL, 1, 0, audit_arch(Arch::X86_64)), (RETURN, 0, 0, KILL_PROCESS), (LOAD, 0, 0, 0)];
    program.extend(early);
    program.extend(when(u32::MAX, ENOSYS));
    program.extend([(AT_LEAST, 0, 1, 0x4000_0000), (RETURN, 0, 0, KILL_PROCESS)]);
    program.extend(actions().flat_map(|(number, action)| when(number, action)));
    program.extend([(EQUAL, 1, 0, 41), (RETURN, 0, 0, ENOSYS), (LOAD, 0, 0, 16)]);
    program.extend(when(2, ALLOW).into_iter().chain([(RETURN, 0, 0, EPERM)]));
    let bytes = |(code, yes, no, k): Instruction| [&code.to_le_bytes()[..], &[yes, no], &k.to_le_bytes()].concat();
    program.into_iter().flat_map(bytes).collect()
}

#[test]
fn a_linear_program_holds() {
    built().with_bytes(FILE, linear(&[])).holds();
}

#[test]
#[ignore = "needs libseccomp"]
fn a_program_from_libseccomp_holds() {
    if !available(cfg!(target_arch = "x86_64"), "an x86_64 machine") {
        return;
    }
    let rule = |number: u32, action, arguments: Value| {
        let action = match action {
            ALLOW => "SCMP_ACT_ALLOW",
            KILL_PROCESS => "SCMP_ACT_KILL_PROCESS",
            _ => "SCMP_ACT_ERRNO",
        };
        json!({"names": [number], "action": action, "errnoRet": 1, "args": arguments})
    };
    let masked =
        |mask: u64, value: u64| json!([{"index": 0, "op": "SCMP_CMP_MASKED_EQ", "value": mask, "valueTwo": value}]);
    let plain = actions().filter(|(_, action)| *action != ENOSYS);
    let mut rules: Vec<Value> = plain.map(|(number, action)| rule(number, action, json!([]))).collect();
    rules.push(rule(41, ALLOW, masked(0xffff_ffff, 2)));
    rules.extend((0..32).map(|shift| rule(41, EPERM, masked(1 << shift, !2 & 1 << shift))));
    let profile = json!({
        "defaultAction": "SCMP_ACT_ERRNO", "defaultErrnoRet": 38, "badArchAction": "SCMP_ACT_KILL_PROCESS",
        "syscalls": rules,
    });
    built().with_bytes(FILE, libseccomp::export(&profile, Arch::X86_64, Layout::List)).holds();
}

#[test]
fn one_call_more_or_less_is_shown() {
    let built = built();
    let with = |early: &[Instruction]| built.with_bytes(FILE, linear(early));
    let always = |number, action| with(&[(EQUAL, 0, 1, number), (RETURN, 0, 0, action)]);
    let if_word = |number, offset, word, action| {
        with(&[
            (EQUAL, 0, 4, number),
            (LOAD, 0, 0, offset),
            (EQUAL, 0, 1, word),
            (RETURN, 0, 0, action),
            (LOAD, 0, 0, 0),
        ])
    };
    always(1, ALLOW).shows("widens", "syscall write");
    always(0, EPERM).shows("narrows", "syscall read");
    always(101, EPERM).shows("widens", "syscall ptrace");
    always(101, 0).shows("widens", "syscall ptrace");
    always(435, EPERM).shows("narrows", "syscall clone3");
    always(9999, ALLOW).says("widens", "0x270f");
    always(0x4000_0001, ALLOW).says("widens", "0x40000001");
    if_word(41, 16, 0xdead_beef, ALLOW).shows("widens", "syscall socket(0xdeadbeef)");
    if_word(41, 20, 1, ALLOW).says("widens", "0x100000000");
    if_word(1, 8, 0x1234, ALLOW).says("widens", "from the address 0x1234");
    with(&[(0x05, 0, 0, u32::MAX)]).says("unproved", "past the end");
    with(&[(0x04, 0, 0, 1)]).says("unproved", "0x04");
    built.with_bytes(FILE, &linear(&[])[24..]).says("widens", "architecture 0x0");
}

#[test]
fn the_profile_is_read_too() {
    let built = built();
    let with = |rule: Value| built.with_json("seccomp.json", |it| list(&mut it["syscalls"]).push(rule));
    built.with_json("seccomp.json", |it| list(&mut it["syscalls"]).reverse()).holds();
    with(json!({"names": ["read"], "action": "SCMP_ACT_ALLOW"})).holds();
    with(json!({"names": ["mount"], "action": "SCMP_ACT_ALLOW"})).shows("widens", "syscall mount");
    with(json!({"names": ["read"], "action": "SCMP_ACT_KILL_PROCESS"})).says("unproved", "overlap");
    with(json!({"names": ["socketcall"], "action": "SCMP_ACT_ALLOW"})).says("unproved", "socketcall");
    built.with_text("seccomp.json", "4294967295", "255").shows("widens", "syscall socket(258)");
    built
        .with_text("seccomp.json", "\"SCMP_ARCH_X86_64\"", "\"SCMP_ARCH_X86_64\", \"SCMP_ARCH_AARCH64\"")
        .says("widens", "architectures");
}

/// The syscall and the registers of a finding that has a request.
fn call_of(finding: &Value) -> Option<(u32, [u64; 6])> {
    let mut request = finding["witness"].as_str()?.trim_start_matches("syscall ").trim_end_matches(')').splitn(2, '(');
    let number = linux::syscall(request.next()?)?.number(Arch::X86_64)?;
    let message = finding["message"].as_str().filter(|message| !message.contains("from the address"))?;
    let written = message.split_once("registers ").map(|(_, registers)| registers).or(request.next()).unwrap_or("0");
    let parse =
        |text: &str| text.strip_prefix("0x").map_or_else(|| text.parse(), |hex| u64::from_str_radix(hex, 16)).unwrap();
    let mut registers = written.split(", ").map(parse);
    Some((number, std::array::from_fn(|_| registers.next().unwrap_or(0))))
}

#[test]
fn a_random_flipped_bit_holds_only_if_no_call_changes() {
    let built =
        Built::new(&format!("{POLICY}allow syscall mmap if arg2 & 4 == 0, arg1 < 0x100000000\n"), "--target seccomp");
    let (bytes, own) = (built.bytes(FILE), audit_arch(Arch::X86_64));
    let original = Program::new(&bytes);
    let (held, shown) = (Cell::new(0), Cell::new(0));
    let mutate = |bit: usize| {
        let mut mutant = bytes.clone();
        mutant[bit / 8] ^= 1 << (bit % 8);
        let report = built.with_bytes(FILE, &mutant);
        let Some(mutant) = Program::loaded(&mutant) else {
            assert!(!report.has_no_finding(), "the kernel would refuse it with bit {bit} flipped");
            return Ok(());
        };
        // The kernel ignores the low half of a return value that is no errno, and kills for one that it does not know.
        let meaning = |program: &Program, arch, number, registers| match program.run(arch, number, registers).action {
            action if action >> 16 == EPERM >> 16 => action,
            action if [0, 3, 0x7fc0, 0x7ff0, 0x7ffc, 0x7fff].contains(&(action >> 16)) => action & !0xffff,
            _ => KILL_PROCESS,
        };
        let differs = |arch, number, registers| {
            meaning(&original, arch, number, registers) != meaning(&mutant, arch, number, registers)
        };
        if report.has_no_finding() {
            held.set(held.get() + 1);
            for number in (0..600).chain([0x3fff_ffff, 0x4000_0000, u32::MAX - 1, u32::MAX]) {
                for value in [0, 1, 2, 3, 4, 0xffff_ffff, 1 << 32, 1 << 32 | 2, u64::MAX] {
                    assert!(
                        ![own, 0x4000_0003].into_iter().any(|arch| differs(arch, number, [value; 6])),
                        "{number} {value}"
                    );
                }
            }
        }
        for (number, registers) in report.findings().iter().filter_map(call_of) {
            shown.set(shown.get() + 1);
            assert!(differs(own, number, registers), "{}", report.0);
        }
        Ok(())
    };
    seeded(120).run(&(0..8 * bytes.len()), mutate).unwrap();
    assert!(held.get() > 0 && shown.get() > 0, "{held:?} held, {shown:?} shown");
}
