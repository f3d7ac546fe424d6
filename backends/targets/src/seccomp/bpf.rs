//! The classic BPF instructions that a filter is made of, and an assembler for them.

use std::collections::HashMap;

use super::graph::{Action, Half, Word};

/// The kernel's `BPF_MAXINSNS`.
pub(crate) const MOST_INSTRUCTIONS: usize = 4_096;

/// A jump is given as the number of instructions that it skips.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Instruction {
    Load(Word),
    And(u32),
    Jump(u32),
    Branch { test: Test, operand: u32, yes: u8, no: u8 },
    Return(Action),
}

polc_syntax::words! {
    pub enum Test { Equal = "jeq", AtLeast = "jge", AnyBit = "jset" }
}

impl Instruction {
    /// As a `struct sock_filter`. Both architectures are little-endian.
    pub fn bytes(self) -> impl Iterator<Item = u8> {
        let (code, yes, no, operand): (u16, u8, u8, u32) = match self {
            Self::Load(Word::Number) => (0x20, 0, 0, 0),
            Self::Load(Word::Arch) => (0x20, 0, 0, 4),
            Self::Load(Word::Argument(index, Half::Low)) => (0x20, 0, 0, 16 + 8 * u32::from(index)),
            Self::Load(Word::Argument(index, Half::High)) => (0x20, 0, 0, 20 + 8 * u32::from(index)),
            Self::And(mask) => (0x54, 0, 0, mask),
            Self::Jump(skipped) => (0x05, 0, 0, skipped),
            Self::Branch { test: Test::Equal, operand, yes, no } => (0x15, yes, no, operand),
            Self::Branch { test: Test::AtLeast, operand, yes, no } => (0x35, yes, no, operand),
            Self::Branch { test: Test::AnyBit, operand, yes, no } => (0x45, yes, no, operand),
            Self::Return(Action::Allow) => (0x06, 0, 0, 0x7fff_0000),
            Self::Return(Action::Errno(errno)) => (0x06, 0, 0, 0x0005_0000 | u32::from(errno)),
            Self::Return(Action::Kill) => (0x06, 0, 0, 0x8000_0000),
        };
        code.to_le_bytes().into_iter().chain([yes, no]).chain(operand.to_le_bytes())
    }
}

/// An instruction's position, counted from the end of the program.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Label(usize);

/// Writes a program from its end. Jumps only go forward, so each one's length is known when it is written.
#[derive(Default)]
pub(crate) struct Assembler {
    reversed: Vec<Instruction>,
    /// For each target that was out of a branch's reach, its latest trampoline: a long jump to it, or a copy of a
    /// return.
    trampolines: HashMap<Label, Label>,
}

impl Assembler {
    pub(crate) fn prepend(&mut self, instruction: Instruction) -> Label {
        self.reversed.push(instruction);
        Label(self.reversed.len() - 1)
    }

    pub fn branch(&mut self, test: Test, operand: u32, yes: Label, no: Label) -> Label {
        loop {
            // A trampoline for one target can put the other out of reach.
            match (self.reach(yes), self.reach(no)) {
                (Some(yes), Some(no)) => return self.prepend(Instruction::Branch { test, operand, yes, no }),
                (None, _) => self.add_trampoline(yes),
                (_, None) => self.add_trampoline(no),
            }
        }
    }

    /// How many instructions precede the label so far. Once the program is complete, this is the label's address.
    pub(crate) fn ahead_of(&self, label: Label) -> usize {
        self.reversed.len() - 1 - label.0
    }

    fn reach(&self, target: Label) -> Option<u8> {
        let within_a_byte = |label: &Label| u8::try_from(self.ahead_of(*label)).ok();
        within_a_byte(&target).or_else(|| self.trampolines.get(&target).and_then(within_a_byte))
    }

    fn add_trampoline(&mut self, target: Label) {
        let trampoline = match self.reversed[target.0] {
            copy @ Instruction::Return(_) => self.prepend(copy),
            _ => self.prepend(Instruction::Jump(self.ahead_of(target) as u32)),
        };
        self.trampolines.insert(target, trampoline);
    }

    pub fn finish(mut self) -> Vec<Instruction> {
        self.reversed.reverse();
        self.reversed
    }
}
