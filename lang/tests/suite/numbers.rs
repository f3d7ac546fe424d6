//! Numbers, held against `BigRational` and against the standard library's doubles.

use num_rational::BigRational;
use polc_syntax::number::{Number, ParseError};
use proptest::prelude::*;

use crate::seeded;

fn number(text: &str) -> Number {
    text.parse().unwrap()
}

/// What a number displays, read by another implementation.
fn ratio(text: &str) -> BigRational {
    if text.contains('/') {
        return text.parse().unwrap();
    }
    let (mantissa, exponent) = text.split_once('e').unwrap_or((text, "0"));
    let indexes = mantissa.split_once('.').map_or(0, |(_, fraction)| fraction.len() as i32);
    let power = BigRational::from_integer(10.into()).pow(exponent.parse::<i32>().unwrap() - indexes);
    mantissa.replace('.', "").parse::<BigRational>().unwrap() * power
}

#[test]
fn arithmetic_is_that_of_the_rationals() {
    let decimal = || "-?([0-9]|[0-9]{1,3}|922337203685477580[789]|[0-9]{17,45})(\\.[0-9]{1,20})?(e-?[0-9]{1,2})?";
    let operand = || (decimal(), prop::sample::select(vec!["1", "1", "1", "3", "-70", "1024"]));
    let quotient = |(a, b): (String, &str)| (number(&a).checked_div(&number(b)).unwrap(), ratio(&a) / ratio(b));
    let check = |(left, right)| {
        let ((a, x), (b, y)) = (quotient(left), quotient(right));
        let mut results = vec![(&a + &b, &x + &y), (&a - &b, &x - &y), (&a * &b, &x * &y), (a.floor(), x.floor())];
        results.extend(a.checked_div(&b).map(|found| (found, &x / &y)));
        for (found, expected) in results {
            prop_assert_eq!(found.is_integer(), expected.is_integer());
            prop_assert_eq!(ratio(&found.to_string()), expected);
            prop_assert_eq!(serde_json::from_value::<Number>(serde_json::to_value(&found).unwrap()).unwrap(), found);
        }
        prop_assert_eq!(a.cmp(&b), x.cmp(&y));
        prop_assert_eq!(&(&(&a + &b) - &b), &a);
        if a < b {
            let between = a.decimal_before(&b);
            prop_assert!(between.is_decimal() && a < between && between < b);
        }
        Ok(())
    };
    seeded(300).run(&(operand(), operand()), check).unwrap();
}

#[test]
fn every_double_is_read_and_keeps_its_order() {
    let double = || {
        prop::num::f64::NORMAL
            | prop::num::f64::SUBNORMAL
            | prop::num::f64::ZERO
            | prop::num::f64::NEGATIVE
            | prop::num::f64::POSITIVE
    };
    let check = |(a, b): (f64, f64)| {
        let read = |double: f64| number(&format!("{double:e}"));
        prop_assert_eq!(read(a).to_string().parse::<f64>().unwrap(), a);
        prop_assert_eq!(read(a), number(&format!("{a}")));
        prop_assert_eq!(read(a).partial_cmp(&read(b)), a.partial_cmp(&b));
        Ok(())
    };
    seeded(300).run(&(double(), double()), check).unwrap();
}

#[test]
fn the_limit_is_on_the_digits_without_an_exponent() {
    for within in
        ["1e4299", "1e-4300", "0e99999999999999999999", &"9".repeat(4_300), &format!("1.{}", "0".repeat(9_000))]
    {
        assert!(number(within).within_limit().is_some(), "{within}");
    }
    for past in
        ["1e4300", "1e-4301", "1e2147483647", "1e-99999999999999999999", &"9".repeat(4_301), &"7".repeat(1 << 20)]
    {
        assert_eq!(past.parse::<Number>(), Err(ParseError::TooLong));
    }
    assert!((&number(&"9".repeat(4_300)) + &number("2")).within_limit().is_none());
}
