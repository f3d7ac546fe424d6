//! Exact rational numbers.
//!
//! Every number in JSON is a decimal, so decimals are kept as a mantissa and a power of ten, and need no greatest common
//! divisor. One of up to 18 significant digits, which includes every double, needs no allocation either. Only a division
//! can make a fraction.

use std::cmp::Ordering;
use std::fmt;
use std::hash::{Hash, Hasher};
use std::ops::{Add, Mul, Neg, Sub};
use std::str::FromStr;
use std::sync::Arc;

use num_bigint::BigInt;
use num_rational::BigRational;
use num_traits::{Signed, ToPrimitive, Zero};
use rust_decimal::Decimal;

use crate::limits;

/// Past this many zeros between the digits and the point, a number is shown with an exponent.
const MOST_ZEROS_SHOWN: i64 = 28;

/// An exact rational number. Its arithmetic never rounds and never overflows. The evaluator applies
/// [`Number::within_limit`] to each result.
#[derive(Clone, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize)]
#[serde(into = "String", try_from = "Stored")]
pub struct Number(Repr);

/// Each number has exactly one representation: the first that can hold it. No mantissa ends in 0, and zero has exponent
/// 0.
#[derive(Clone, PartialEq, Eq, Hash)]
enum Repr {
    Small(i64, i32),
    Large(Arc<BigInt>, i32),
    Fraction(Arc<Fraction>),
}

/// In lowest terms. `BigRational` itself compares and hashes by a recursion as deep as its continued fraction is long.
struct Fraction(BigRational);

impl PartialEq for Fraction {
    fn eq(&self, other: &Self) -> bool {
        (self.0.numer(), self.0.denom()) == (other.0.numer(), other.0.denom())
    }
}

impl Eq for Fraction {}

impl Hash for Fraction {
    fn hash<H: Hasher>(&self, state: &mut H) {
        (self.0.numer(), self.0.denom()).hash(state);
    }
}

/// Why text is not a [`Number`]. The message continues a sentence whose subject is the text.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum ParseError {
    #[error("is not a number")]
    Malformed,
    #[error("has more than the limit of {} digits", limits::NUMBER_DIGITS)]
    TooLong,
}

fn power_of_ten(exponent: u32) -> BigInt {
    BigInt::from(10).pow(exponent)
}

fn digit_count(number: &BigInt) -> u64 {
    // 1233 / 4096 is just below the logarithm of 2.
    let mut count = number.bits().saturating_sub(1) * 1233 / 4096 + 1;
    while number.magnitude() >= power_of_ten(count as u32).magnitude() {
        count += 1;
    }
    count
}

/// The digits of a decimal when it is written without an exponent.
fn written_digits(mantissa_digits: u64, exponent: i64) -> u64 {
    let zeros = exponent.unsigned_abs();
    if exponent >= 0 { mantissa_digits.saturating_add(zeros) } else { mantissa_digits.max(zeros) }
}

impl Number {
    pub const ZERO: Self = Self(Repr::Small(0, 0));
    pub const ONE: Self = Self(Repr::Small(1, 0));

    /// `mantissa` times 10 to the power of `exponent`.
    pub fn scaled(mantissa: i128, mut exponent: i32) -> Self {
        match i64::try_from(mantissa) {
            Ok(0) => Self::ZERO,
            Ok(mut small) => {
                while small % 10 == 0 {
                    (small, exponent) = (small / 10, exponent + 1);
                }
                Self(Repr::Small(small, exponent))
            }
            Err(_) => Self::from_decimal(mantissa.into(), exponent),
        }
    }

    fn from_decimal(mut mantissa: BigInt, mut exponent: i32) -> Self {
        for zeros in [18, 1] {
            let factor = 10_u64.pow(zeros);
            while !mantissa.is_zero() && (&mantissa % factor).is_zero() {
                mantissa /= factor;
                exponent += zeros as i32;
            }
        }
        match mantissa.to_i64() {
            Some(small) => Self::scaled(small.into(), exponent),
            None => Self(Repr::Large(mantissa.into(), exponent)),
        }
    }

    /// `ratio` is in lowest terms.
    fn from_ratio(ratio: BigRational) -> Self {
        // A denominator made of twos and fives divides a power of ten with at least as many of each.
        let twos = ratio.denom().trailing_zeros().unwrap_or(0);
        let indexes = twos.max((ratio.denom().bits() - twos) / 2) as u32;
        let power = power_of_ten(indexes);
        if (&power % ratio.denom()).is_zero() {
            Self::from_decimal(ratio.numer() * (power / ratio.denom()), -(indexes as i32))
        } else {
            Self(Repr::Fraction(Fraction(ratio).into()))
        }
    }

    fn as_decimal(&self) -> Option<(BigInt, i32)> {
        match &self.0 {
            Repr::Small(mantissa, exponent) => Some(((*mantissa).into(), *exponent)),
            Repr::Large(mantissa, exponent) => Some((BigInt::clone(mantissa), *exponent)),
            Repr::Fraction(_) => None,
        }
    }

    /// The denominator is positive, but the terms may not be the lowest.
    fn as_ratio(&self) -> BigRational {
        let (mantissa, exponent) = match &self.0 {
            Repr::Small(mantissa, exponent) => (BigInt::from(*mantissa), *exponent),
            Repr::Large(mantissa, exponent) => (BigInt::clone(mantissa), *exponent),
            Repr::Fraction(fraction) => return fraction.0.clone(),
        };
        let power = power_of_ten(exponent.unsigned_abs());
        if exponent >= 0 { BigRational::from_integer(mantissa * power) } else { BigRational::new_raw(mantissa, power) }
    }

    /// Two small mantissas at their common exponent, if that is near both.
    fn aligned(&self, other: &Self) -> Option<(i128, i128, i32)> {
        let (Repr::Small(a, a_exponent), Repr::Small(b, b_exponent)) = (&self.0, &other.0) else { return None };
        let exponent = *a_exponent.min(b_exponent);
        let shifted = |mantissa: i64, own: i32| {
            Some(i128::from(mantissa) * i128::from(10_i64.checked_pow(own.abs_diff(exponent))?))
        };
        Some((shifted(*a, *a_exponent)?, shifted(*b, *b_exponent)?, exponent))
    }

    pub fn is_zero(&self) -> bool {
        *self == Self::ZERO
    }

    pub fn is_integer(&self) -> bool {
        matches!(self.0, Repr::Small(_, 0..) | Repr::Large(_, 0..))
    }

    /// Whether JSON can write the number.
    pub fn is_decimal(&self) -> bool {
        !matches!(self.0, Repr::Fraction(_))
    }

    /// How many digits the number has without an exponent. For a fraction, those of its longer term.
    pub fn digits(&self) -> u64 {
        match &self.0 {
            Repr::Small(mantissa, exponent) => {
                let length = mantissa.unsigned_abs().checked_ilog10().unwrap_or(0) + 1;
                written_digits(length.into(), (*exponent).into())
            }
            Repr::Large(mantissa, exponent) => written_digits(digit_count(mantissa), (*exponent).into()),
            Repr::Fraction(fraction) => digit_count(fraction.0.numer()).max(digit_count(fraction.0.denom())),
        }
    }

    pub fn within_limit(self) -> Option<Self> {
        (self.digits() <= limits::NUMBER_DIGITS).then_some(self)
    }

    /// The steps that arithmetic on it may take, beyond those for a small number. It is quadratic in the machine words.
    pub fn cost(&self) -> usize {
        let words = (self.digits() / 19) as usize;
        if self.is_decimal() { words * words / 64 } else { 16 + words * words }
    }

    /// The number, if it is whole and fits.
    pub fn whole<N: TryFrom<i128>>(&self) -> Option<N> {
        let (mantissa, exponent) = match &self.0 {
            Repr::Small(mantissa, exponent) => (i128::from(*mantissa), *exponent),
            Repr::Large(mantissa, exponent) => (mantissa.to_i128()?, *exponent),
            Repr::Fraction(_) => return None,
        };
        mantissa.checked_mul(10_i128.checked_pow(exponent.try_into().ok()?)?)?.try_into().ok()
    }

    /// The same number as the seconds of a time or a duration, if it fits without rounding.
    pub fn to_decimal(&self) -> Option<Decimal> {
        let (mantissa, scale) = match &self.0 {
            Repr::Small(mantissa, exponent @ ..0) => (i128::from(*mantissa), exponent.unsigned_abs()),
            Repr::Large(mantissa, exponent @ ..0) => (mantissa.to_i128()?, exponent.unsigned_abs()),
            _ => (self.whole()?, 0),
        };
        Decimal::try_from_i128_with_scale(mantissa, scale).ok()
    }

    /// `None` for a division by zero.
    pub fn checked_div(&self, divisor: &Self) -> Option<Self> {
        if divisor.is_zero() {
            return None;
        }
        if let (Repr::Small(a, a_exponent), Repr::Small(b, b_exponent)) = (&self.0, &divisor.0) {
            let (dividend, divisor) = (i128::from(*a) * 1_000_000, i128::from(*b));
            if dividend % divisor == 0 {
                return Some(Self::scaled(dividend / divisor, a_exponent - b_exponent - 6));
            }
        }
        Some(Self::from_ratio(self.as_ratio() / divisor.as_ratio()))
    }

    #[must_use]
    pub fn floor(&self) -> Self {
        if self.is_integer() { self.clone() } else { Self::from_decimal(self.as_ratio().floor().to_integer(), 0) }
    }

    #[must_use]
    pub fn ceil(&self) -> Self {
        -&(-self).floor()
    }

    /// A decimal strictly between this number and a greater one: their mean, cut short if that is a fraction.
    #[must_use]
    pub fn decimal_before(&self, greater: &Self) -> Self {
        let mean = &(self + greater) * &Self::scaled(5, -1);
        let (mut candidate, mut indexes) = (mean.clone(), 1);
        while self < greater && !(candidate.is_decimal() && candidate > *self) {
            candidate = &(&mean * &Self::scaled(1, indexes)).floor() * &Self::scaled(1, -indexes);
            indexes *= 2;
        }
        candidate
    }
}

impl Add for &Number {
    type Output = Number;

    fn add(self, other: Self) -> Number {
        if let Some((a, b, exponent)) = self.aligned(other) {
            return Number::scaled(a + b, exponent);
        }
        match self.as_decimal().zip(other.as_decimal()) {
            Some(((a, a_exponent), (b, b_exponent))) => {
                let exponent = a_exponent.min(b_exponent);
                let shifted = |mantissa: BigInt, own: i32| mantissa * power_of_ten(own.abs_diff(exponent));
                Number::from_decimal(shifted(a, a_exponent) + shifted(b, b_exponent), exponent)
            }
            None => Number::from_ratio(self.as_ratio() + other.as_ratio()),
        }
    }
}

impl Sub for &Number {
    type Output = Number;

    fn sub(self, other: Self) -> Number {
        self.add(&other.neg())
    }
}

impl Mul for &Number {
    type Output = Number;

    fn mul(self, other: Self) -> Number {
        if let (Repr::Small(a, a_exponent), Repr::Small(b, b_exponent)) = (&self.0, &other.0) {
            return Number::scaled(i128::from(*a) * i128::from(*b), a_exponent + b_exponent);
        }
        match self.as_decimal().zip(other.as_decimal()) {
            Some(((a, a_exponent), (b, b_exponent))) => Number::from_decimal(a * b, a_exponent + b_exponent),
            None => Number::from_ratio(self.as_ratio() * other.as_ratio()),
        }
    }
}

impl Neg for &Number {
    type Output = Number;

    fn neg(self) -> Number {
        match &self.0 {
            Repr::Small(mantissa, exponent) => Number::scaled(-i128::from(*mantissa), *exponent),
            Repr::Large(mantissa, exponent) => Number::from_decimal(-&**mantissa, *exponent),
            Repr::Fraction(fraction) => Number(Repr::Fraction(Fraction(-&fraction.0).into())),
        }
    }
}

impl Ord for Number {
    fn cmp(&self, other: &Self) -> Ordering {
        match (self.aligned(other), &self.0, &other.0) {
            (Some((a, b, _)), ..) => a.cmp(&b),
            // The exponents are so far apart that the greater one decides, unless its mantissa is zero.
            (None, Repr::Small(a, a_exponent), Repr::Small(b, b_exponent)) => {
                if *b == 0 || *a != 0 && a_exponent > b_exponent { a.cmp(&0) } else { 0.cmp(b) }
            }
            _ => {
                let (a, b) = (self.as_ratio(), other.as_ratio());
                (a.numer() * b.denom()).cmp(&(b.numer() * a.denom()))
            }
        }
    }
}

impl PartialOrd for Number {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

macro_rules! from_integers {
    ($($integer:ty),*) => {$(
        impl From<$integer> for Number {
            fn from(integer: $integer) -> Self {
                Self::scaled(integer as i128, 0)
            }
        }
    )*};
}

from_integers!(i32, i64, u32, u64, usize);

impl From<Decimal> for Number {
    fn from(decimal: Decimal) -> Self {
        Self::scaled(decimal.mantissa(), -(decimal.scale() as i32))
    }
}

impl FromStr for Number {
    type Err = ParseError;

    /// A decimal with an optional exponent, as in JSON. One past the limit is refused before any arithmetic.
    fn from_str(text: &str) -> Result<Self, ParseError> {
        let unsigned = text.strip_prefix('-').unwrap_or(text);
        let (mantissa, exponent) = unsigned.split_once(['e', 'E']).unwrap_or((unsigned, "0"));
        let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, "0"));
        let is_digits = |part: &str| !part.is_empty() && part.bytes().all(|byte| byte.is_ascii_digit());
        if ![whole, fraction, exponent.strip_prefix(['+', '-']).unwrap_or(exponent)].into_iter().all(is_digits) {
            return Err(ParseError::Malformed);
        }
        let digits = || whole.bytes().chain(fraction.bytes()).map(|byte| byte - b'0');
        let Some(leading_zeros) = digits().position(|digit| digit != 0) else { return Ok(Self::ZERO) };
        let trailing_zeros = digits().rev().take_while(|digit| *digit == 0).count();
        let length = whole.len() + fraction.len() - leading_zeros - trailing_zeros;
        let exponent = i64::from(exponent.parse::<i32>().map_err(|_| ParseError::TooLong)?);
        let exponent = exponent + trailing_zeros as i64 - fraction.len() as i64;
        if written_digits(length as u64, exponent) > limits::NUMBER_DIGITS {
            return Err(ParseError::TooLong);
        }
        let significant = digits().skip(leading_zeros).take(length);
        let number = if length <= 38 {
            Self::scaled(significant.fold(0, |sum, digit| sum * 10 + i128::from(digit)), exponent as i32)
        } else {
            let mantissa = BigInt::from_radix_be(num_bigint::Sign::Plus, &significant.collect::<Vec<_>>(), 10);
            Self::from_decimal(mantissa.ok_or(ParseError::Malformed)?, exponent as i32)
        };
        Ok(if text.starts_with('-') { -&number } else { number })
    }
}

/// A decimal as JSON writes it, and a fraction as `1/3`.
impl fmt::Display for Number {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let (is_negative, digits, exponent) = match &self.0 {
            Repr::Small(mantissa, exponent) => (*mantissa < 0, mantissa.unsigned_abs().to_string(), *exponent),
            Repr::Large(mantissa, exponent) => (mantissa.is_negative(), mantissa.magnitude().to_string(), *exponent),
            Repr::Fraction(fraction) => return write!(f, "{}", fraction.0),
        };
        let (sign, exponent) = (if is_negative { "-" } else { "" }, i64::from(exponent));
        let before_point = digits.len() as i64 + exponent;
        if exponent > MOST_ZEROS_SHOWN || -before_point > MOST_ZEROS_SHOWN {
            let (first, rest) = digits.split_at(1);
            write!(f, "{sign}{first}{}{rest}e{}", if rest.is_empty() { "" } else { "." }, before_point - 1)
        } else if exponent >= 0 {
            write!(f, "{sign}{digits}{}", "0".repeat(exponent as usize))
        } else if before_point > 0 {
            let (whole, fraction) = digits.split_at(before_point as usize);
            write!(f, "{sign}{whole}.{fraction}")
        } else {
            write!(f, "{sign}0.{}{digits}", "0".repeat(-before_point as usize))
        }
    }
}

impl fmt::Debug for Number {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl From<Number> for String {
    fn from(number: Number) -> Self {
        number.to_string()
    }
}

/// A number as it is displayed.
#[derive(serde::Deserialize)]
#[serde(transparent)]
struct Stored(String);

impl TryFrom<Stored> for Number {
    type Error = ParseError;

    fn try_from(Stored(text): Stored) -> Result<Self, ParseError> {
        match text.split_once('/') {
            Some((numerator, denominator)) => {
                numerator.parse::<Self>()?.checked_div(&denominator.parse()?).ok_or(ParseError::Malformed)
            }
            None => text.parse(),
        }
    }
}
