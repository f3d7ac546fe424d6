//! Numbers as policies write them: decimal, hex, or with a unit.

use rust_decimal::Decimal;

use crate::value::{self, Value};

const DURATIONS: &[(&str, u64)] = &[("s", 1), ("m", 60), ("h", 3_600), ("d", 86_400)];
const SIZES: &[(&str, u64)] = &[
    ("B", 1),
    ("kB", 1_000),
    ("KB", 1_000),
    ("MB", 1_000_000),
    ("GB", 1_000_000_000),
    ("TB", 1_000_000_000_000),
    ("KiB", 1 << 10),
    ("MiB", 1 << 20),
    ("GiB", 1 << 30),
    ("TiB", 1 << 40),
];

#[derive(Clone, Copy, Debug)]
pub enum Quantity {
    Number(Decimal),
    Seconds(Decimal),
    Bytes(Decimal),
}

impl Quantity {
    pub fn parse(text: &str) -> Result<Self, String> {
        let too_large = || format!("`{text}` is out of range");
        let (sign, unsigned) =
            text.strip_prefix('-').map_or((Decimal::ONE, text), |rest| (Decimal::NEGATIVE_ONE, rest));
        if let Some(hex) = unsigned.strip_prefix("0x") {
            let number = u64::from_str_radix(hex, 16).map_err(|_| format!("`{text}` is not a 64-bit hex number"))?;
            return Ok(Self::Number(sign * Decimal::from(number)));
        }
        let (digits, unit) =
            unsigned.split_at(unsigned.find(|c: char| c.is_ascii_alphabetic()).unwrap_or(unsigned.len()));
        // A file mode written 0755 would be read as decimal, and a rule on it would never match.
        if digits.starts_with('0') && digits[1..].starts_with(|c: char| c.is_ascii_digit()) {
            return Err(format!("`{text}` starts with 0, but there are no octal numbers; write it in decimal or hex"));
        }
        let number = sign
            * Decimal::from_str_exact(digits).map_err(|_| format!("`{text}` is not a number of at most 28 digits"))?;
        let scaled = |units: &[(&str, u64)]| {
            let (_, factor) = units.iter().find(|(name, _)| *name == unit)?;
            Some(value::multiply(number, Decimal::from(*factor)).ok_or_else(too_large))
        };
        match (unit, scaled(DURATIONS), scaled(SIZES)) {
            ("", ..) => Ok(Self::Number(number)),
            (_, Some(seconds), _) => seconds.map(Self::Seconds),
            (_, _, Some(bytes)) => bytes.map(Self::Bytes),
            _ => Err(format!(
                "unknown unit `{unit}`; durations take s, m, h or d, and sizes kB, MB, GB, KiB, MiB or GiB"
            )),
        }
    }

    pub fn value(self) -> Value {
        match self {
            Self::Number(number) | Self::Bytes(number) => Value::Number(number),
            Self::Seconds(seconds) => Value::Duration(seconds),
        }
    }
}

/// The number, if it is whole and fits.
pub fn whole<N: TryFrom<i128>>(number: Decimal) -> Option<N> {
    let number = number.normalize();
    (number.scale() == 0).then(|| N::try_from(number.mantissa()).ok()).flatten()
}
