//! Numbers as policies write them: decimal, hex, or with a unit.

use rust_decimal::Decimal;

use crate::number::ParseError;
use crate::text::shorten;
use crate::value::{Number, Value};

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

#[derive(Clone, Debug)]
pub enum Quantity {
    Number(Number),
    Seconds(Decimal),
    Bytes(Decimal),
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum QuantityError {
    #[error("`{0}` is out of range")]
    OutOfRange(String),
    #[error("`{0}` is not a 64-bit hex number")]
    InvalidHex(String),
    #[error("`{0}` starts with 0, but there are no octal numbers; write it in decimal or hex")]
    Octal(String),
    #[error("`{}` {source}", shorten(.text, 60))]
    InvalidNumber { text: String, source: ParseError },
    #[error("unknown unit `{0}`; durations take s, m, h or d, and sizes kB, MB, GB, KiB, MiB or GiB")]
    UnknownUnit(String),
}

impl Quantity {
    pub fn parse(text: &str) -> Result<Self, QuantityError> {
        let too_large = || QuantityError::OutOfRange(text.to_owned());
        let (is_negative, unsigned) = text.strip_prefix('-').map_or((false, text), |rest| (true, rest));
        let signed = |number: Number| if is_negative { -&number } else { number };
        if let Some(hex) = unsigned.strip_prefix("0x") {
            let number = u64::from_str_radix(hex, 16).map_err(|_| QuantityError::InvalidHex(text.to_owned()))?;
            return Ok(Self::Number(signed(number.into())));
        }
        let digits = unsigned.trim_end_matches(|c: char| c.is_ascii_alphabetic());
        let unit = &unsigned[digits.len()..];
        // A file mode written 0755 would be read as decimal, and a rule on it would never match.
        if digits.starts_with('0') && digits[1..].starts_with(|c: char| c.is_ascii_digit()) {
            return Err(QuantityError::Octal(text.to_owned()));
        }
        let parsed = digits.replace('_', "").parse();
        let number = signed(parsed.map_err(|source| QuantityError::InvalidNumber { text: text.to_owned(), source })?);
        let scaled = |units: &[(&str, u64)]| {
            let (_, factor) = units.iter().find(|(name, _)| *name == unit)?;
            Some((&number * &Number::from(*factor)).to_decimal().ok_or_else(too_large))
        };
        match (unit, scaled(DURATIONS), scaled(SIZES)) {
            ("", ..) => Ok(Self::Number(number)),
            (_, Some(seconds), _) => seconds.map(Self::Seconds),
            (_, _, Some(bytes)) => bytes.map(Self::Bytes),
            _ => Err(QuantityError::UnknownUnit(unit.to_owned())),
        }
    }

    pub fn value(self) -> Value {
        match self {
            Self::Number(number) => Value::Number(number),
            Self::Bytes(bytes) => Value::Number(bytes.into()),
            Self::Seconds(seconds) => Value::Duration(seconds),
        }
    }
}

/// The number, if it is whole and fits.
pub fn whole<N: TryFrom<i128>>(number: Decimal) -> Option<N> {
    Number::from(number).whole()
}
