//! Numbers as policies write them: decimal, hex, or with a unit.

use rust_decimal::Decimal;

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

impl Quantity {
    pub fn parse(text: &str) -> Result<Self, String> {
        let too_large = || format!("`{text}` is out of range");
        let (is_negative, unsigned) = text.strip_prefix('-').map_or((false, text), |rest| (true, rest));
        let signed = |number: Number| if is_negative { -&number } else { number };
        if let Some(hex) = unsigned.strip_prefix("0x") {
            let number = u64::from_str_radix(hex, 16).map_err(|_| format!("`{text}` is not a 64-bit hex number"))?;
            return Ok(Self::Number(signed(number.into())));
        }
        let digits = unsigned.trim_end_matches(|c: char| c.is_ascii_alphabetic());
        let unit = &unsigned[digits.len()..];
        // A file mode written 0755 would be read as decimal, and a rule on it would never match.
        if digits.starts_with('0') && digits[1..].starts_with(|c: char| c.is_ascii_digit()) {
            return Err(format!("`{text}` starts with 0, but there are no octal numbers; write it in decimal or hex"));
        }
        let parsed = digits.replace('_', "").parse();
        let number = signed(parsed.map_err(|why| format!("`{}` {why}", crate::text::shorten(text, 60)))?);
        let scaled = |units: &[(&str, u64)]| {
            let (_, factor) = units.iter().find(|(name, _)| *name == unit)?;
            Some((&number * &Number::from(*factor)).to_decimal().ok_or_else(too_large))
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
