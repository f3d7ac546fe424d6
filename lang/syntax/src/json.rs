//! JSON with exact numbers and no repeated keys.

use std::collections::BTreeMap;

use pest::Parser as _;
use serde::de::{Deserializer as _, MapAccess, Visitor};
use serde_json::value::RawValue;

use super::grammar::{Grammar, Rule};
use super::scan;
use super::tree::{Cursor, INVALID_STRING, Lowered, Node, Placement};
use crate::number::ParseError;
use crate::source::FileId;
use crate::value::Value;

/// The depth up to which the fast path is used. It reads each level once for each level above it.
const QUICK_DEPTH: usize = 16;

/// Why no [`Value`] can stand for a JSON text.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum JsonError {
    #[error("it is nested deeper than the limit of {}", crate::limits::NESTING)]
    TooDeep,
    /// The key as it is written, with its quotes.
    #[error("the key {0} is repeated")]
    RepeatedKey(String),
    #[error("{}", INVALID_STRING)]
    InvalidString,
    #[error("this number {0}")]
    InvalidNumber(ParseError),
    /// `NaN`, `Infinity` or `-Infinity`.
    #[error("`{0}` is not a number in JSON")]
    NotFinite(String),
}

/// `None` unless the whole text is JSON, or may be. An error says why no value can stand for it.
pub fn parse_json(text: &str) -> Option<Result<Value, JsonError>> {
    let quickly = serde_json::from_str(text).ok().and_then(|json| flawless(json, QUICK_DEPTH));
    quickly.map(Ok).or_else(|| by_grammar(text))
}

/// The fast path, through serde_json. Nearly every event is valid JSON, on which the grammar would spend most of a
/// monitor's time. `None` leaves the text to the grammar, which can name the error.
fn flawless(json: &RawValue, depth: usize) -> Option<Value> {
    let (text, inner) = (json.get(), |json| flawless(json, depth.checked_sub(1)?));
    Some(match text.as_bytes().first()? {
        b'{' => {
            let members = serde_json::Deserializer::from_str(text).deserialize_map(Members).ok()?;
            let count = members.len();
            let fields = members.into_iter().map(|(key, field)| Some((key, inner(field)?)));
            Value::Object(fields.collect::<Option<BTreeMap<_, _>>>().filter(|fields| fields.len() == count)?.into())
        }
        b'[' => Value::List(serde_json::from_str::<Vec<_>>(text).ok()?.into_iter().map(inner).collect::<Option<_>>()?),
        b'"' if !text.contains('\\') => Value::text(&text[1..text.len() - 1]),
        b'"' => Value::text(&serde_json::from_str::<String>(text).ok()?),
        b'n' => Value::Null,
        b't' | b'f' => Value::Bool(text == "true"),
        _ => Value::Number(text.parse().ok()?),
    })
}

/// Reads an object's members, repeated ones included.
struct Members;

impl<'t> Visitor<'t> for Members {
    type Value = Vec<(String, &'t RawValue)>;

    fn expecting(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<M: MapAccess<'t>>(self, mut members: M) -> Result<Self::Value, M::Error> {
        std::iter::from_fn(|| members.next_entry().transpose()).collect()
    }
}

fn by_grammar(text: &str) -> Option<Result<Value, JsonError>> {
    if scan::too_deep(text).is_some() {
        return text.trim_start().starts_with(['[', '{']).then_some(Err(JsonError::TooDeep));
    }
    if matches!(text.trim(), "NaN" | "Infinity" | "-Infinity") {
        return None;
    }
    let pairs = Grammar::parse(Rule::lone_json, text).ok()?;
    let json = Cursor::new(pairs, Placement::At(FileId::ROOT, 0)).required().children().required();
    Some(read(&json).map_err(|(_, error)| error))
}

/// The value of a JSON node within a policy.
pub fn value(json: &Node) -> Lowered<Value> {
    read(json).map_err(|(node, error)| match error {
        JsonError::InvalidString => node.invalid_string(),
        _ => node.error(error.to_string()),
    })
}

/// An error comes with the node that it is about.
fn read<'t>(json: &Node<'t>) -> Result<Value, (Node<'t>, JsonError)> {
    let string = |node: &Node<'t>| node.decoded().ok_or_else(|| (node.clone(), JsonError::InvalidString));
    let node = json.children().required();
    Ok(match (node.rule(), node.as_str()) {
        (Rule::json_object, _) => {
            let mut fields = BTreeMap::new();
            let mut parts = node.children().filter(|part| matches!(part.rule(), Rule::string | Rule::json));
            while let (Some(key), Some(field)) = (parts.next(), parts.next()) {
                // Programs disagree on which of the two counts.
                if fields.insert(string(&key)?, read(&field)?).is_some() {
                    return Err((key.clone(), JsonError::RepeatedKey(key.as_str().to_owned())));
                }
            }
            Value::Object(fields.into())
        }
        (Rule::json_array, _) => Value::List(
            node.children()
                .filter(|part| part.rule() == Rule::json)
                .map(|item| read(&item))
                .collect::<Result<_, _>>()?,
        ),
        (Rule::string, _) => Value::text(&string(&node)?),
        (Rule::json_number, text) => {
            Value::Number(text.parse().map_err(|error| (node.clone(), JsonError::InvalidNumber(error)))?)
        }
        (_, "null") => Value::Null,
        (_, word @ ("true" | "false")) => Value::Bool(word == "true"),
        // Python writes these. As mere text, the object around them would seem to have no fields.
        (_, word) => return Err((node, JsonError::NotFinite(word.to_owned()))),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_quick_reading_is_the_grammars() {
        #[rustfmt::skip]
        let pieces = [
            "null", "true", "false", "0", "-0", "01", "1.50", "-2E-3", "1e99", "1e9999", "0.1234567890123456789012345678901", "1.", "[]", "{ }",
            r#""é""#, r#""\u00e9\n\"""#, r#""\ud800""#, r#""\x""#, "\"\t\"", "\"\u{7f}\u{2028}\"", r#""a""#, r#""\u0061""#, "",
        ];
        let deep = |depth: usize| "[".repeat(depth) + "A" + &"]".repeat(depth);
        let frames =
            ["A", " \r\n\tA\n", "[A, B]", "[A B]", "{A: B}", "{A: 1, B: [{B: A}]}", &deep(QUICK_DEPTH), &deep(99)];
        let mut accepted = 0;
        for frame in frames {
            for (a, b) in pieces.iter().flat_map(|a| pieces.map(|b| (a, b))) {
                let text = frame.replace('A', a).replace('B', b);
                assert_eq!(format!("{:?}", parse_json(&text)), format!("{:?}", by_grammar(&text)), "{text}");
                accepted +=
                    serde_json::from_str(&text).ok().and_then(|json| flawless(json, QUICK_DEPTH)).iter().count();
            }
        }
        assert!(accepted > 1_000, "{accepted}");
    }
}
