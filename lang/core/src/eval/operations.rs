//! What operators and functions compute. An error is a plain sentence.

use std::cmp::Ordering;

use polc_syntax::limits;
use polc_syntax::text::{self, quote};
use polc_syntax::value::{self, Decimal, Kind, Number, Value};

use crate::policy::{Arithmetic, Comparison, Conversion, Expr, Function};

pub const ORDERED: &[Kind] = &[Kind::Number, Kind::Text, Kind::Time, Kind::Duration, Kind::Event];

/// The kinds that an operator takes, and the kind that it then gives.
pub fn signatures(operator: Arithmetic) -> &'static [(Kind, Kind, Kind)] {
    use Kind::{Duration, Number, Text, Time};
    match operator {
        Arithmetic::Add => &[
            (Number, Number, Number),
            (Text, Text, Text),
            (Time, Duration, Time),
            (Duration, Time, Time),
            (Duration, Duration, Duration),
        ],
        Arithmetic::Subtract => {
            &[(Number, Number, Number), (Time, Time, Duration), (Time, Duration, Time), (Duration, Duration, Duration)]
        }
        Arithmetic::Multiply => &[(Number, Number, Number), (Duration, Number, Duration), (Number, Duration, Duration)],
        Arithmetic::Divide => &[(Number, Number, Number), (Duration, Number, Duration), (Duration, Duration, Number)],
        Arithmetic::And => &[(Number, Number, Number)],
    }
}

/// The value of an expression that has operands, given theirs.
pub fn apply(expr: &Expr, operands: Vec<Value>) -> Result<Value, String> {
    match (expr, &operands[..]) {
        (Expr::Index(..), [base, key]) => index(base, key),
        (Expr::Negate(_), [Value::Number(number)]) => Ok(Value::Number(-number)),
        (Expr::Negate(_), [Value::Duration(seconds)]) => Ok(Value::Duration(-*seconds)),
        (Expr::Negate(_), [other]) => Err(format!("`-` does not work on {}", other.kind())),
        (Expr::Binary(_, operator, _), [left, right]) => binary(left, *operator, right),
        (Expr::Call(function, _), _) => call(*function, &operands),
        (Expr::Convert(conversion, _), [value]) => convert(*conversion, value),
        _ => bounded(Value::List(operands.into())),
    }
}

pub fn convert(conversion: Conversion, value: &Value) -> Result<Value, String> {
    match (conversion, value) {
        (Conversion::Escaped, _) => Ok(escaped(value)),
        (Conversion::Numbered, Value::List(items)) => {
            let pair =
                |(position, item): (usize, &Value)| Value::List([item.clone(), Value::Number(position.into())].into());
            Ok(Value::List(items.iter().enumerate().map(pair).collect()))
        }
        (Conversion::Numbered, other) => Err(format!("`in` needs a list, but this is {}", other.kind())),
    }
}

fn escaped(value: &Value) -> Value {
    match value {
        Value::Text(text) => Value::text(&crate::pattern::glob::escape(text)),
        Value::List(items) => Value::List(items.iter().map(escaped).collect()),
        Value::Object(fields) => Value::Object(std::sync::Arc::new(
            fields.iter().map(|(name, field)| (name.clone(), escaped(field))).collect(),
        )),
        other => other.clone(),
    }
}

/// Lists and joined strings can double at each step of a condition.
fn bounded(value: Value) -> Result<Value, String> {
    if value.size(limits::VALUE_PARTS) > limits::VALUE_PARTS {
        Err("a computed value is too large".into())
    } else {
        Ok(value)
    }
}

pub fn index(base: &Value, key: &Value) -> Result<Value, String> {
    match (base, key) {
        (Value::Object(fields), Value::Text(name)) => {
            fields.get(&**name).cloned().ok_or_else(|| format!("there is no field {}", quote(&text::shorten(name, 60))))
        }
        (Value::List(items), Value::Number(number)) => {
            let from_start = |at: isize| if at < 0 { items.len().checked_add_signed(at) } else { Some(at as usize) };
            let item = number.whole().and_then(from_start).and_then(|at| items.get(at));
            item.cloned().ok_or_else(|| format!("a list of {} has no item {key}", items.len()))
        }
        (_, Value::Text(name)) => Err(format!("{} has no field {}", base.kind(), quote(&text::shorten(name, 60)))),
        _ => Err(format!("{} cannot be indexed by {}", base.kind(), key.kind())),
    }
}

fn magnitude(value: &Value) -> Option<Number> {
    match value {
        Value::Number(number) => Some(number.clone()),
        Value::Time(seconds) | Value::Duration(seconds) => Some((*seconds).into()),
        _ => None,
    }
}

/// A `sum` over no durations is 0, so beside a time or a duration 0 is a duration.
fn beside<'v>(value: &'v Value, other: &Value) -> &'v Value {
    static NO_TIME: Value = Value::Duration(Decimal::ZERO);
    let is_zero = matches!(value, Value::Number(number) if number.is_zero());
    if is_zero && matches!(other.kind(), Kind::Duration | Kind::Time) { &NO_TIME } else { value }
}

pub fn binary(left: &Value, operator: Arithmetic, right: &Value) -> Result<Value, String> {
    let is_additive = matches!(operator, Arithmetic::Add | Arithmetic::Subtract);
    let (left, right) = if is_additive { (beside(left, right), beside(right, left)) } else { (left, right) };
    let signature = signatures(operator).iter().find(|(a, b, _)| (*a, *b) == (left.kind(), right.kind()));
    let (.., kind) =
        signature.ok_or_else(|| format!("`{operator}` does not work on {} and {}", left.kind(), right.kind()))?;
    if let (Value::Text(left), Value::Text(right)) = (left, right) {
        return bounded(Value::text(&format!("{left}{right}")));
    }
    let result = magnitude(left).zip(magnitude(right)).and_then(|(a, b)| match operator {
        Arithmetic::Add => Some(&a + &b),
        Arithmetic::Subtract => Some(&a - &b),
        Arithmetic::Multiply => Some(&a * &b),
        Arithmetic::Divide => a.checked_div(&b),
        Arithmetic::And => Some(Number::from(a.whole::<u64>()? & b.whole::<u64>()?)),
    });
    let result = result.ok_or(match operator {
        Arithmetic::And => "`&` needs whole numbers from 0 to 2^64 - 1",
        _ => "division by zero",
    })?;
    let inexact = || format!("the result of `{operator}` is {kind} that does not fit in 28 decimal digits");
    let too_long = || format!("the result of `{operator}` has more than the limit of {} digits", limits::NUMBER_DIGITS);
    match kind {
        Kind::Time => result.to_decimal().map(Value::Time).ok_or_else(inexact),
        Kind::Duration => result.to_decimal().map(Value::Duration).ok_or_else(inexact),
        _ => result.within_limit().map(Value::Number).ok_or_else(too_long),
    }
}

pub fn call(function: Function, arguments: &[Value]) -> Result<Value, String> {
    match (function, arguments) {
        (Function::Len, [Value::Text(text)]) => Ok(Value::Number(text.chars().count().into())),
        (Function::Len, [Value::List(items)]) => Ok(Value::Number(items.len().into())),
        (Function::Len, [Value::Object(fields)]) => Ok(Value::Number(fields.len().into())),
        (Function::Keys, [Value::Object(fields)]) => {
            Ok(Value::List(fields.keys().map(|key| Value::text(key)).collect()))
        }
        (Function::Lower, [Value::Text(text)]) => Ok(Value::text(&text.to_lowercase())),
        (Function::Time, [Value::Text(text)]) => value::parse_time(text)
            .map(Value::Time)
            .ok_or_else(|| format!("{} is not a time", quote(&text::shorten(text, 60)))),
        (Function::Min | Function::Max, [Value::List(items)]) => extreme(function, items),
        (Function::Min | Function::Max, [_, _, ..]) => extreme(function, arguments),
        _ => Err(format!("`{function}` does not work on {}", text::list(arguments.iter().map(Value::kind), "and"))),
    }
}

fn extreme(function: Function, values: &[Value]) -> Result<Value, String> {
    let wanted = if function == Function::Min { Ordering::Less } else { Ordering::Greater };
    let first = values.first().ok_or_else(|| format!("`{function}` of an empty list"))?;
    values.iter().try_fold(first, |best, next| Ok(if order(next, best)? == wanted { next } else { best })).cloned()
}

fn mixed(left: &Value, right: &Value) -> String {
    format!("{} cannot be compared with {}", left.kind(), right.kind())
}

pub fn order(left: &Value, right: &Value) -> Result<Ordering, String> {
    let (left, right) = (beside(left, right), beside(right, left));
    if left.kind() != right.kind() {
        return Err(mixed(left, right));
    }
    if ORDERED.contains(&left.kind()) { Ok(left.cmp(right)) } else { Err(format!("{} has no order", left.kind())) }
}

/// Values of two kinds are neither equal nor unequal, or `"5"` would slip past `== 5`.
pub fn equal(left: &Value, right: &Value) -> Result<bool, String> {
    let (left, right) = (beside(left, right), beside(right, left));
    if left.kind() == right.kind() { Ok(left == right) } else { Err(mixed(left, right)) }
}

pub fn compare(left: &Value, comparison: Comparison, right: &Value) -> Result<bool, String> {
    match comparison {
        Comparison::Equal => equal(left, right),
        Comparison::NotEqual => equal(left, right).map(|is_equal| !is_equal),
        _ => order(left, right).map(|order| comparison.holds(order)),
    }
}
