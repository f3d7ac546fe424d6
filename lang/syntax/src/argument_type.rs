//! The type of a tool's parameter.

use crate::text::quote;
use crate::value::Value;

#[derive(Clone, Debug, PartialEq)]
pub enum ArgumentType {
    String,
    Int,
    Number,
    Bool,
    Json,
    Choice(Vec<String>),
    List(Box<ArgumentType>),
}

impl ArgumentType {
    pub const NAMED: &[(&str, ArgumentType)] = &[
        ("string", Self::String),
        ("int", Self::Int),
        ("number", Self::Number),
        ("bool", Self::Bool),
        ("json", Self::Json),
    ];

    pub fn example(&self) -> Value {
        match self {
            Self::String | Self::Json => Value::text("a"),
            Self::Int | Self::Number => Value::Number(1.into()),
            Self::Bool => Value::Bool(false),
            Self::Choice(choices) => Value::text(choices.first().map_or("", String::as_str)),
            Self::List(_) => Value::List([].into()),
        }
    }

    pub fn admits(&self, value: &Value) -> bool {
        match (self, value) {
            (Self::Json, _)
            | (Self::String, Value::Text(_))
            | (Self::Number, Value::Number(_))
            | (Self::Bool, Value::Bool(_)) => true,
            (Self::Int, Value::Number(number)) => number.is_integer(),
            (Self::Choice(choices), Value::Text(text)) => choices.iter().any(|choice| **choice == **text),
            (Self::List(item_type), Value::List(items)) => items.iter().all(|item| item_type.admits(item)),
            _ => false,
        }
    }
}

impl std::fmt::Display for ArgumentType {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        match self {
            Self::Choice(choices) => {
                write!(f, "{}", choices.iter().map(|choice| quote(choice)).collect::<Vec<_>>().join(" | "))
            }
            Self::List(item_type) => write!(f, "[{item_type}]"),
            _ => Self::NAMED.iter().filter(|(_, named)| named == self).try_for_each(|(name, _)| f.write_str(name)),
        }
    }
}
