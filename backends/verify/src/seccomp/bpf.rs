//! Runs a classic BPF program on every input at once.

use std::collections::HashMap;

use polc_core::ranges::Ranges;

use super::{Data, normal};
use crate::diagram::{Bits, Diagram, Node};

/// The kernel's `BPF_MAXINSNS`.
const MOST_INSTRUCTIONS: usize = 4096;
/// Pairs of an instruction and a value of the accumulator.
const MOST_STATES: usize = 500_000;

#[derive(Clone, Copy)]
enum Test {
    Equal,
    Greater,
    AtLeast,
    SharesBits,
}

/// Jumps hold the places that they lead to.
#[derive(Clone, Copy)]
enum Instruction {
    Load(Bits),
    And(u32),
    Jump(usize),
    Branch(Test, u32, usize, usize),
    Return(u32),
}

/// A word of `struct seccomp_data` under a mask.
type Accumulator = (Bits, u32);

/// The action for each input.
pub fn run(bytes: &[u8], data: Data, diagram: &mut Diagram) -> Result<Node, String> {
    let program = decode(bytes, data)?;
    Machine { program, diagram, known: HashMap::new() }.from(0, (Data::NUMBER, 0))
}

/// Refuses whatever the kernel would, reachable or not. Jumps only go forward, so no program loops.
fn decode(bytes: &[u8], data: Data) -> Result<Vec<Instruction>, String> {
    let (chunks, rest) = bytes.as_chunks::<8>();
    if !rest.is_empty() || !(1..=MOST_INSTRUCTIONS).contains(&chunks.len()) {
        return Err(format!("its {} bytes are not 1 to {MOST_INSTRUCTIONS} instructions of 8", bytes.len()));
    }
    let decode = |(at, &[c0, c1, yes, no, k0, k1, k2, k3]): (usize, &[u8; 8])| {
        let (code, k) = (u16::from_le_bytes([c0, c1]), u32::from_le_bytes([k0, k1, k2, k3]));
        let ahead = |skipped: u32| {
            let place = (at + 1).saturating_add(skipped as usize);
            if place < chunks.len() { Ok(place) } else { Err(format!("instruction {at} leads past the end")) }
        };
        let branch = |test| Ok(Instruction::Branch(test, k, ahead(yes.into())?, ahead(no.into())?));
        match code {
            0x20 => {
                let word = data.word(k).ok_or_else(|| format!("instruction {at} loads from the offset {k}"))?;
                ahead(0).map(|_| Instruction::Load(word))
            }
            0x54 => ahead(0).map(|_| Instruction::And(k)),
            0x05 => ahead(k).map(Instruction::Jump),
            0x15 => branch(Test::Equal),
            0x25 => branch(Test::Greater),
            0x35 => branch(Test::AtLeast),
            0x45 => branch(Test::SharesBits),
            0x06 => Ok(Instruction::Return(k)),
            _ => Err(format!("instruction {at} has the code {code:#04x}, which polc does not read")),
        }
    };
    chunks.iter().enumerate().map(decode).collect()
}

struct Machine<'d> {
    program: Vec<Instruction>,
    diagram: &'d mut Diagram,
    known: HashMap<(usize, Accumulator), Node>,
}

impl Machine<'_> {
    fn from(&mut self, at: usize, accumulator: Accumulator) -> Result<Node, String> {
        if let Some(known) = self.known.get(&(at, accumulator)) {
            return Ok(*known);
        } else if self.known.len() > MOST_STATES {
            return Err(format!("it has more than the limit of {MOST_STATES} states"));
        }
        let (word, mask) = accumulator;
        let action = match self.program[at] {
            Instruction::Load(word) => self.from(at + 1, (word, u32::MAX))?,
            Instruction::And(bits) => self.from(at + 1, (word, mask & bits))?,
            Instruction::Jump(to) => self.from(to, accumulator)?,
            Instruction::Return(action) => self.diagram.leaf(normal(action)),
            Instruction::Branch(test, k, yes, no) => {
                let from = |first: u128| Ranges::between(first, u128::MAX);
                let (mask, numbers) = match test {
                    Test::Equal => (mask, Ranges::one(k.into())),
                    Test::Greater => (mask, from(u128::from(k) + 1)),
                    Test::AtLeast => (mask, from(k.into())),
                    Test::SharesBits => (mask & k, from(1)),
                };
                let holds = self.diagram.masked(word, mask.into(), &numbers);
                let (yes, no) = (self.from(yes, accumulator)?, self.from(no, accumulator)?);
                self.diagram.choose(holds, yes, no)
            }
        };
        self.known.insert((at, accumulator), action);
        Ok(action)
    }
}
