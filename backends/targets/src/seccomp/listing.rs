//! `seccomp.txt`: what the filter does with each syscall, and then its instructions.

use std::collections::BTreeMap;

use polc_core::linux::{self, Arch};
use polc_syntax::text;

use super::bpf::Instruction;
use super::calls::Calls;
use super::filter::{Filter, SKIPPED, X32};
use super::graph::{Action, Half, Word};

const WIDTH: usize = 100;

pub fn write(policy: &str, calls: &Calls, filter: &Filter) -> String {
    let mut by_action: BTreeMap<Action, Vec<&str>> = BTreeMap::new();
    let mut by_address: BTreeMap<usize, Vec<&str>> = BTreeMap::new();
    for call in &calls.calls {
        match calls.graph.action(call.shortest) {
            Some(action) => by_action.entry(action).or_default().push(call.syscall.name),
            None => by_address.entry(filter.addresses[&call.shortest]).or_default().push(call.syscall.name),
        }
    }
    for names in by_action.values_mut().chain(by_address.values_mut()) {
        names.sort_unstable();
    }

    let (length, policy) = (text::count(filter.instructions.len(), "instruction"), text::quote(policy));
    let mut lines = vec![
        format!("# seccomp.bpf for {}, compiled by polc from {policy}: {length}.", calls.arch),
        "# Other entry points are killed. A number that is not named here gives ENOSYS.".to_owned(),
    ];
    let decided = by_action.iter().map(|(action, names)| (describe(*action), names));
    let checked = by_address.iter().map(|(address, names)| (format!("by its arguments, at {address:04}"), names));
    for (heading, names) in decided.chain(checked) {
        lines.extend([String::new(), format!("{heading} ({}):", text::count(names.len(), "syscall"))]);
        lines.extend(wrapped("   ", names));
    }

    lines.extend([String::new(), "# A comparison goes to its first address if it holds, else to its second.".into()]);
    let mut loaded = Word::Arch;
    for (address, instruction) in filter.instructions.iter().enumerate() {
        if let Some(names) = by_address.get(&address) {
            lines.extend(wrapped("#", names));
        }
        let after = |skipped: u32| address + 1 + skipped as usize;
        let shown = match *instruction {
            Instruction::Load(word) => {
                loaded = word;
                format!("ld    {}", name(word))
            }
            Instruction::And(mask) => format!("and   {mask:#x}"),
            Instruction::Jump(skipped) => format!("ja    {:04}", after(skipped)),
            Instruction::Branch { test, operand, yes, no } => {
                let operand = operand_of(loaded, operand, calls);
                format!("{test:<5} {operand:<32} {:04}  {:04}", after(yes.into()), after(no.into()))
            }
            Instruction::Return(action) => format!("ret   {}", describe(action)),
        };
        lines.push(format!("{address:04}  {shown}"));
    }
    lines.join("\n") + "\n"
}

fn describe(action: Action) -> String {
    match action {
        Action::Allow => "allow".to_owned(),
        Action::Errno(errno) => format!("errno {}", linux::errno_name(errno)),
        Action::Kill => "kill".to_owned(),
    }
}

fn name(word: Word) -> String {
    match word {
        Word::Arch => "arch".to_owned(),
        Word::Number => "nr".to_owned(),
        Word::Argument(index, Half::High) => format!("arg{index}.high"),
        Word::Argument(index, Half::Low) => format!("arg{index}.low"),
    }
}

fn operand_of(word: Word, operand: u32, calls: &Calls) -> String {
    match (word, operand, calls.arch) {
        (Word::Arch, ..) => format!("{operand:#x} ({})", calls.arch),
        (Word::Number, X32, Arch::X86_64) => format!("{operand:#x} (x32)"),
        (Word::Number, SKIPPED, _) => format!("{operand:#x} (skipped by a tracer)"),
        (Word::Number, ..) => match calls.calls.binary_search_by_key(&operand, |call| call.number) {
            Ok(index) => format!("{operand} ({})", calls.calls[index].syscall.name),
            Err(_) => operand.to_string(),
        },
        (Word::Argument(..), ..) => format!("{operand:#x}"),
    }
}

fn wrapped(margin: &str, names: &[&str]) -> Vec<String> {
    let mut lines: Vec<String> = Vec::new();
    for name in names {
        match lines.last_mut() {
            Some(line) if line.len() + 1 + name.len() <= WIDTH => line.extend([" ", name]),
            _ => lines.push(format!("{margin} {name}")),
        }
    }
    lines
}
