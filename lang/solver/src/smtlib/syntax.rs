//! The spelling of SMT-LIB's literals and applications.

use polc_syntax::value::Number;

/// SMT-LIB's strings have only the first three planes of Unicode.
pub(super) const LAST_CHARACTER: u32 = 0x2_ffff;

pub(super) fn call(function: &str, operands: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    let operands: String = operands.into_iter().map(|operand| format!(" {}", operand.as_ref())).collect();
    if operands.is_empty() { function.to_owned() } else { format!("({function}{operands})") }
}

/// An associative operator on any number of operands.
pub(super) fn joined(operator: &str, neutral: &str, operands: impl IntoIterator<Item = String>) -> String {
    let mut operands = Vec::from_iter(operands);
    if operands.len() > 1 { call(operator, operands) } else { operands.pop().unwrap_or_else(|| neutral.to_owned()) }
}

pub(super) fn parameters(parameters: &[(String, &str)]) -> String {
    format!("({})", Vec::from_iter(parameters.iter().map(|(name, sort)| format!("({name} {sort})"))).join(" "))
}

/// Everything is escaped but printable ASCII, so a literal stays on its line.
pub(super) fn string(characters: impl IntoIterator<Item = u32>) -> String {
    let spelt = |code| match char::from_u32(code) {
        Some(c @ ' '..='~') if !matches!(c, '"' | '\\') => c.to_string(),
        _ => format!("\\u{{{code:x}}}"),
    };
    format!("\"{}\"", String::from_iter(characters.into_iter().map(spelt)))
}

/// A number as a `Real`, or as an `Int` if it is whole and `is_integer`.
pub(super) fn number(number: &Number, is_integer: bool) -> String {
    let shown = number.to_string();
    if shown.starts_with('-') {
        return call("-", [self::number(&-number, is_integer)]);
    }
    let point = if is_integer { "" } else { ".0" };
    if let Some((numerator, denominator)) = shown.split_once('/') {
        return format!("(/ {numerator}.0 {denominator}.0)");
    }
    let (mantissa, exponent) = shown.split_once('e').unwrap_or((&shown, "0"));
    let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
    let places = fraction.len() as isize - exponent.parse().unwrap_or(0);
    if places <= 0 {
        return format!("{whole}{fraction}{}{point}", "0".repeat(places.unsigned_abs()));
    }
    let zeros = "0".repeat((places.unsigned_abs() + 1).saturating_sub(whole.len() + fraction.len()));
    let mut digits = format!("{zeros}{whole}{fraction}");
    digits.insert(digits.len() - places.unsigned_abs(), '.');
    digits
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_are_exact_and_have_no_exponent() {
        let real = |text: &str| number(&text.parse().unwrap(), false);
        assert_eq!(["0", "12", "-0.05", "1.5"].map(real), ["0.0", "12.0", "(- 0.05)", "1.5"]);
        assert_eq!(real("1.5e60"), format!("15{}.0", "0".repeat(59)));
        assert_eq!(real("1.5e-60"), format!("0.{}15", "0".repeat(59)));
        assert_eq!(number(&Number::from(-2).checked_div(&3.into()).unwrap(), false), "(- (/ 2.0 3.0))");
        assert_eq!(number(&Number::from(-20), true), "(- 20)");
    }

    #[test]
    fn a_string_cannot_end_its_literal_or_start_an_escape() {
        assert_eq!(string("a\")\n\\u{41}é".chars().map(u32::from)), r#""a\u{22})\u{a}\u{5c}u{41}\u{e9}""#);
    }
}
