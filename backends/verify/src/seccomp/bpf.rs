//! Symbolic execution of a classic BPF program, which gives its action for every input as a BDD.

use std::collections::HashMap;

use polc_core::ranges::Ranges;

use super::action::normalize;
use super::error::{FilterError, MAX_INSTRUCTIONS, MAX_STATES};
use super::layout::Data;
use crate::bdd::{Bdd, BitVector, Node};

#[derive(Clone, Copy)]
enum Test {
    Equal,
    Greater,
    AtLeast,
    SharesBits,
}

/// Jumps hold the indices that they lead to.
#[derive(Clone, Copy)]
enum Instruction {
    Load(BitVector),
    And(u32),
    Jump(usize),
    Branch(Test, u32, usize, usize),
    Return(u32),
}

/// A word of `struct seccomp_data` under a mask.
type Accumulator = (BitVector, u32);

/// The action for each input.
pub fn run(bytes: &[u8], data: Data, bdd: &mut Bdd) -> Result<Node, FilterError> {
    let program = decode(bytes, data)?;
    Machine { program, bdd, known: HashMap::new() }.run_from(0, (Data::NUMBER, 0))
}

/// Refuses whatever the kernel would, reachable or not. Jumps only go forward, so no program loops.
fn decode(bytes: &[u8], data: Data) -> Result<Vec<Instruction>, FilterError> {
    let (chunks, rest) = bytes.as_chunks::<8>();
    if !rest.is_empty() || !(1..=MAX_INSTRUCTIONS).contains(&chunks.len()) {
        return Err(FilterError::Length { bytes: bytes.len() });
    }
    let decode = |(at, &[c0, c1, yes, no, k0, k1, k2, k3]): (usize, &[u8; 8])| {
        let (code, k) = (u16::from_le_bytes([c0, c1]), u32::from_le_bytes([k0, k1, k2, k3]));
        let ahead = |skipped: u32| {
            let index = (at + 1).saturating_add(skipped as usize);
            if index < chunks.len() { Ok(index) } else { Err(FilterError::PastEnd { at }) }
        };
        let branch = |test| Ok(Instruction::Branch(test, k, ahead(yes.into())?, ahead(no.into())?));
        match code {
            0x20 => {
                let word = data.word(k).ok_or(FilterError::BadLoad { at, offset: k })?;
                ahead(0).map(|_| Instruction::Load(word))
            }
            0x54 => ahead(0).map(|_| Instruction::And(k)),
            0x05 => ahead(k).map(Instruction::Jump),
            0x15 => branch(Test::Equal),
            0x25 => branch(Test::Greater),
            0x35 => branch(Test::AtLeast),
            0x45 => branch(Test::SharesBits),
            0x06 => Ok(Instruction::Return(k)),
            _ => Err(FilterError::UnknownCode { at, code }),
        }
    };
    chunks.iter().enumerate().map(decode).collect()
}

struct Machine<'d> {
    program: Vec<Instruction>,
    bdd: &'d mut Bdd,
    known: HashMap<(usize, Accumulator), Node>,
}

impl Machine<'_> {
    fn run_from(&mut self, at: usize, accumulator: Accumulator) -> Result<Node, FilterError> {
        if let Some(known) = self.known.get(&(at, accumulator)) {
            return Ok(*known);
        } else if self.known.len() > MAX_STATES {
            return Err(FilterError::TooManyStates);
        }
        let (word, mask) = accumulator;
        let action = match self.program[at] {
            Instruction::Load(word) => self.run_from(at + 1, (word, u32::MAX))?,
            Instruction::And(bits) => self.run_from(at + 1, (word, mask & bits))?,
            Instruction::Jump(to) => self.run_from(to, accumulator)?,
            Instruction::Return(action) => self.bdd.leaf(normalize(action)),
            Instruction::Branch(test, k, yes, no) => {
                let from = |first: u128| Ranges::between(first, u128::MAX);
                let (mask, numbers) = match test {
                    Test::Equal => (mask, Ranges::one(k.into())),
                    Test::Greater => (mask, from(u128::from(k) + 1)),
                    Test::AtLeast => (mask, from(k.into())),
                    Test::SharesBits => (mask & k, from(1)),
                };
                let holds = self.bdd.masked(word, mask.into(), &numbers);
                let (yes, no) = (self.run_from(yes, accumulator)?, self.run_from(no, accumulator)?);
                self.bdd.ite(holds, yes, no)
            }
        };
        self.known.insert((at, accumulator), action);
        Ok(action)
    }
}
