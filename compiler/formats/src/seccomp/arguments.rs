//! Comparisons of arguments. libseccomp compares all 64 bits of a register, and the language those that the kernel reads.

use std::collections::BTreeSet;
use std::fmt;

use polc_core::linux::Syscall;
use polc_core::ranges::Ranges;
use polc_core::region::Region;
use polc_syntax::ast::{Expr, Literal};
use polc_syntax::keywords;

use super::keys::Keys;
use crate::reader::Reader;
use crate::tree::Node;

polc_syntax::words! {
    enum Operator {
        Equal = "SCMP_CMP_EQ", NotEqual = "SCMP_CMP_NE", Less = "SCMP_CMP_LT", AtMost = "SCMP_CMP_LE",
        Greater = "SCMP_CMP_GT", AtLeast = "SCMP_CMP_GE", MaskedEqual = "SCMP_CMP_MASKED_EQ",
    }
}

#[derive(Clone, Copy)]
pub struct Comparison<'n> {
    pub node: &'n Node,
    index: u8,
    operator: Operator,
    mask: u64,
    value: u64,
}

impl<'n> Comparison<'n> {
    pub fn read(reader: &mut Reader, owner: &'n Node) -> Option<Self> {
        let keys = Keys::read(reader, Some(owner), &["index", "value", "valueTwo", "op"]);
        let [index, first, second] =
            [("index", 5), ("value", u64::MAX), ("valueTwo", u64::MAX)].map(|(key, max)| keys.number(reader, key, max));
        let stated = keys.required(reader, "op", owner)?;
        let (operator, index, first, second) = (reader.word(stated)?, index? as u8, first?, second?);
        let is_masked = operator == Operator::MaskedEqual;
        let ignored = if is_masked { second & !first } else { second };
        if let Some(node) = keys.value("valueTwo").filter(|_| ignored != 0) {
            let message = match is_masked {
                true => format!("the bits {ignored:#x} are outside the mask, so libseccomp ignores them"),
                false => format!("`{operator}` ignores `valueTwo`"),
            };
            reader.ineffective(node, message, "`SCMP_CMP_MASKED_EQ` holds if `argument & value == valueTwo`");
        }
        let (mask, value) = if is_masked { (first, second & first) } else { (u64::MAX, first) };
        Some(Self { node: stated.value, index, operator, mask, value })
    }

    fn numbers(self) -> Ranges {
        let (value, last) = (u128::from(self.value), u128::from(u64::MAX));
        let others = |numbers| Ranges::between(0, last).without(&numbers);
        match self.operator {
            Operator::Equal | Operator::MaskedEqual => Ranges::one(value),
            Operator::NotEqual => others(Ranges::one(value)),
            Operator::Less => others(Ranges::between(value, last)),
            Operator::AtMost => Ranges::between(0, value),
            Operator::Greater => others(Ranges::between(0, value)),
            Operator::AtLeast => Ranges::between(value, last),
        }
    }

    /// Whether the comparison holds, if that is the same for every value that the kernel can read.
    fn constant(self, syscall: &Syscall) -> Option<bool> {
        self.numbers().covers(0, (self.mask & syscall.argument_mask(self.index.into())).into())
    }

    /// The comparison as a literal of the language. `is_signed` says that the language would order the argument as signed.
    fn literal(self, is_signed: bool) -> Literal {
        let argument = Expr::name(format!("arg{}", self.index));
        let comparison = match self.operator {
            Operator::MaskedEqual => {
                return argument
                    .masked(Expr::hex(self.mask))
                    .compare(keywords::Comparison::Equal, Expr::hex(self.value));
            }
            Operator::Equal => keywords::Comparison::Equal,
            Operator::NotEqual => keywords::Comparison::NotEqual,
            Operator::Less => keywords::Comparison::Less,
            Operator::AtMost => keywords::Comparison::AtMost,
            Operator::Greater => keywords::Comparison::Greater,
            Operator::AtLeast => keywords::Comparison::AtLeast,
        };
        // libseccomp orders every argument as unsigned. The language does so for a masked one.
        let needs_mask = is_signed && !comparison.is_equality();
        let argument = if needs_mask { argument.masked(Expr::hex(u32::MAX.into())) } else { argument };
        argument
            .compare(comparison, if self.value > 0xffff { Expr::hex(self.value) } else { Expr::decimal(self.value) })
    }

    /// Whether setting the bits that the kernel ignores can make the answer `wanted` where it is not otherwise.
    pub(crate) fn can_be_forced(self, wanted: bool, syscall: &Syscall) -> bool {
        let width = syscall.argument_mask(self.index.into());
        let (high, low) = (self.mask & !width, self.mask & width);
        let is_reached = match (self.operator, wanted) {
            _ if high == 0 => false,
            (Operator::MaskedEqual, true) => self.value & high != 0,
            (Operator::MaskedEqual, false) => true,
            _ => self.numbers().covers(u128::from(low) + 1, u64::MAX.into()) != Some(!wanted),
        };
        is_reached && self.constant(syscall) != Some(wanted)
    }
}

impl fmt::Display for Comparison<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.literal(false).fmt(f)
    }
}

/// The rules that runc makes of an entry's comparisons. If an argument occurs twice, any one comparison suffices.
pub fn alternatives<'n>(comparisons: &[Comparison<'n>]) -> Vec<Vec<Comparison<'n>>> {
    let arguments: BTreeSet<u8> = comparisons.iter().map(|comparison| comparison.index).collect();
    let mut alternatives: Vec<Vec<_>> = match arguments.len() < comparisons.len() {
        true => comparisons.iter().map(|comparison| vec![*comparison]).collect(),
        false => vec![comparisons.to_vec()],
    };
    for all in &mut alternatives {
        // libseccomp drops such a comparison, which can leave a rule without a condition.
        all.retain(|comparison| comparison.mask != 0);
        all.sort_by_key(|comparison| comparison.index);
    }
    alternatives
}

/// libseccomp 2.5.4 miscompiles some sets of rules that mix an inequality with a second argument or a high half.
pub(crate) fn may_be_merged_wrongly<'c, 'n: 'c>(rules: impl Iterator<Item = &'c [Comparison<'n>]> + Clone) -> bool {
    let is_inequality = |test: &Comparison| !matches!(test.operator, Operator::Equal | Operator::MaskedEqual);
    let is_complex = |all: &[Comparison]| all.len() > 1 || all.iter().any(|test| test.value > u32::MAX.into());
    rules.clone().flatten().any(is_inequality) && rules.into_iter().any(is_complex)
}

/// Describes the comparisons as written, independently of the arguments' widths and of the comparisons' order.
pub fn describe(comparisons: &[Comparison]) -> String {
    let alternatives: BTreeSet<String> = alternatives(comparisons).iter().map(|all| conjunction(all)).collect();
    if alternatives.contains("") { String::new() } else { format!(" if {}", Vec::from_iter(alternatives).join(" or ")) }
}

fn conjunction(comparisons: &[Comparison]) -> String {
    comparisons.iter().map(Comparison::to_string).collect::<Vec<_>>().join(", ")
}

/// Some calls of one syscall.
pub struct Calls {
    /// A conjunction, which is empty for all calls.
    pub condition: Vec<Literal>,
    pub region: Region,
}

impl Calls {
    /// The calls that pass all the comparisons when the bits that the kernel ignores are zero, if there are any.
    pub fn passing(comparisons: &[Comparison], syscall: &Syscall) -> Option<Self> {
        let mut narrowed = Vec::new();
        for comparison in comparisons {
            match comparison.constant(syscall) {
                Some(false) => return None,
                Some(true) => {}
                None => {
                    let mask = comparison.mask & syscall.argument_mask(comparison.index.into());
                    narrowed.push(Comparison { mask, ..*comparison });
                }
            }
        }
        let region = Region::all(narrowed.iter().map(|test| Region::argument(test.index, test.mask, test.numbers())));
        let condition = narrowed.iter().map(|test| test.literal(syscall.is_signed(test.index.into()))).collect();
        Some(Self { condition, region })
    }
}
