//! The static types of values in conditions.

use polc_syntax::value::{Kind, Value};

use crate::policy::{ArgumentType, Expr, ToolId};

#[derive(Clone, Debug, PartialEq)]
pub enum Type {
    Any,
    Is(Kind),
    Choice(Vec<String>),
    List(Box<Type>),
    /// The arguments of a call to one of these declared tools.
    Arguments(Vec<ToolId>),
}

impl Type {
    pub fn of(value: &Value) -> Self {
        match value {
            Value::Null => Self::Any,
            Value::List(items) => Self::List(Box::new(Self::common(items.iter().map(Self::of)))),
            _ => Self::Is(value.kind()),
        }
    }

    pub(crate) fn of_constant(expr: &Expr) -> Self {
        if let Expr::Constant(value) = expr { Self::of(value) } else { Self::Any }
    }

    pub fn declared(argument: &ArgumentType) -> Self {
        match argument {
            ArgumentType::String => Self::Is(Kind::Text),
            ArgumentType::Int | ArgumentType::Number => Self::Is(Kind::Number),
            ArgumentType::Bool => Self::Is(Kind::Bool),
            ArgumentType::Json => Self::Any,
            ArgumentType::Choice(choices) => Self::Choice(choices.clone()),
            ArgumentType::List(item) => Self::List(Box::new(Self::declared(item))),
        }
    }

    pub fn kind(&self) -> Option<Kind> {
        match self {
            Self::Any => None,
            Self::Is(kind) => Some(*kind),
            Self::Choice(_) => Some(Kind::Text),
            Self::List(_) => Some(Kind::List),
            Self::Arguments(_) => Some(Kind::Object),
        }
    }

    /// The type of a list's items, or the type itself if it is no list.
    pub fn item(&self) -> Type {
        match self {
            Self::List(item) => (**item).clone(),
            Self::Is(Kind::List) => Self::Any,
            other => other.clone(),
        }
    }

    /// The join of two types: the type of a value that may have either.
    pub fn either(&self, other: &Type) -> Type {
        match self.kind() {
            _ if self == other => self.clone(),
            Some(kind) if other.kind() == Some(kind) => Self::Is(kind),
            _ => Self::Any,
        }
    }

    pub fn common(types: impl Iterator<Item = Type>) -> Type {
        types.reduce(|a, b| a.either(&b)).unwrap_or(Self::Any)
    }

    /// The two kinds, if both are known and they differ.
    pub(crate) fn clash(&self, other: &Type) -> Option<(Kind, Kind)> {
        self.kind().zip(other.kind()).filter(|(a, b)| a != b)
    }
}
