//! JSON with exact numbers and no repeated keys.

use std::collections::BTreeMap;

use pest::Parser as _;

use super::grammar::{Grammar, Rule};
use super::scan;
use super::tree::{Cursor, Lowered, Node, Placement};
use crate::source::FileId;
use crate::value::{Decimal, Value};

/// `None` unless the whole text is JSON, or may be. An error says why no value can stand for it.
pub fn parse_json(text: &str) -> Option<Result<Value, String>> {
    if scan::too_deep(text).is_some() {
        let message = format!("it is nested deeper than the limit of {}", crate::limits::NESTING);
        return text.trim_start().starts_with(['[', '{']).then_some(Err(message));
    }
    let pairs = Grammar::parse(Rule::lone_json, text).ok()?;
    let json = Cursor::new(pairs, Placement::At(FileId::ROOT, 0)).required().children().required();
    Some(value(&json).map_err(|error| error.message))
}

pub fn value(json: &Node) -> Lowered<Value> {
    let node = json.children().required();
    Ok(match (node.rule(), node.as_str()) {
        (Rule::json_object, _) => {
            let mut fields = BTreeMap::new();
            let mut parts = node.children().filter(|part| matches!(part.rule(), Rule::string | Rule::json));
            while let (Some(key), Some(field)) = (parts.next(), parts.next()) {
                // Programs disagree on which of the two counts.
                if fields.insert(key.text()?.value, value(&field)?).is_some() {
                    return Err(key.error(format!("the key {} is repeated", key.as_str())));
                }
            }
            Value::Object(fields.into())
        }
        (Rule::json_array, _) => Value::List(
            node.children()
                .filter(|part| part.rule() == Rule::json)
                .map(|item| value(&item))
                .collect::<Lowered<_>>()?,
        ),
        (Rule::string, _) => Value::text(&node.text()?.value),
        (Rule::json_number, text) => {
            Value::Number(number(text).ok_or_else(|| node.error("this number does not fit in 28 digits"))?)
        }
        (_, "null") => Value::Null,
        (_, word) => Value::Bool(word == "true"),
    })
}

fn number(text: &str) -> Option<Decimal> {
    let (digits, exponent) = text.split_once(['e', 'E']).unwrap_or((text, "0"));
    let exponent: i32 = exponent.parse().ok()?;
    let power = match u32::try_from(exponent) {
        Ok(exponent) => Decimal::try_from_i128_with_scale(10_i128.checked_pow(exponent)?, 0),
        Err(_) => Decimal::try_new(1, exponent.unsigned_abs()),
    };
    crate::value::multiply(Decimal::from_str_exact(digits).ok()?, power.ok()?)
}
