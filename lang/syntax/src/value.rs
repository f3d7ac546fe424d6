//! The values of conditions: JSON with exact numbers, and times, durations and events.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

pub use rust_decimal::Decimal;

pub use crate::number::Number;
use crate::text::quote;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, serde::Serialize, serde::Deserialize)]
pub enum Value {
    Null,
    Bool(bool),
    Number(Number),
    Text(Arc<str>),
    List(Arc<[Value]>),
    Object(Arc<BTreeMap<String, Value>>),
    /// Seconds since 1970 began, in UTC.
    Time(Decimal),
    /// Seconds.
    Duration(Decimal),
    /// An event's number in the order of arrival.
    Event(usize),
}

crate::words! {
    pub enum Kind {
        Null = "null",
        Bool = "a bool",
        Number = "a number",
        Text = "a string",
        List = "a list",
        Object = "an object",
        Time = "a time",
        Duration = "a duration",
        Event = "an event",
    }
}

impl Value {
    pub fn text(text: &str) -> Self {
        Self::Text(text.into())
    }

    pub fn empty_object() -> Self {
        Self::Object(Arc::default())
    }

    pub fn kind(&self) -> Kind {
        match self {
            Self::Null => Kind::Null,
            Self::Bool(_) => Kind::Bool,
            Self::Number(_) => Kind::Number,
            Self::Text(_) => Kind::Text,
            Self::List(_) => Kind::List,
            Self::Object(_) => Kind::Object,
            Self::Time(_) => Kind::Time,
            Self::Duration(_) => Kind::Duration,
            Self::Event(_) => Kind::Event,
        }
    }

    pub fn field(&self, name: &str) -> Option<&Value> {
        if let Self::Object(fields) = self { fields.get(name) } else { None }
    }

    /// The steps that arithmetic on the value may take, beyond those for a small number.
    pub fn arithmetic_cost(&self) -> usize {
        if let Self::Number(number) = self { number.cost() } else { 0 }
    }

    /// How much there is to copy or compare, counting shared parts each time. Stops counting past `most`.
    pub fn size(&self, most: usize) -> usize {
        let mut size = 0;
        let (mut first, mut pending) = (Some(self), Vec::new());
        while let Some(value) = first.take().or_else(|| pending.pop()).filter(|_| size <= most) {
            size += 1;
            match value {
                Self::Text(text) => size += text.len() / 16,
                Self::List(items) => pending.extend(items.iter()),
                Self::Object(fields) => pending.extend(fields.values()),
                _ => {}
            }
        }
        size
    }
}

/// RFC 3339, as seconds since 1970. A bare date or a time without a zone is UTC.
pub fn parse_time(text: &str) -> Option<Decimal> {
    let pieces = jiff::fmt::temporal::Pieces::parse(text).ok()?;
    if pieces.time_zone_annotation().is_some() {
        return None;
    }
    let civil = pieces.date().to_datetime(pieces.time().unwrap_or_default());
    let offset = pieces.to_numeric_offset().unwrap_or(jiff::tz::Offset::UTC);
    Decimal::try_from_i128_with_scale(offset.to_timestamp(civil).ok()?.as_nanosecond(), 9)
        .ok()
        .map(|time| time.normalize())
}

/// `None` if the time is out of range, or finer than a nanosecond.
fn timestamp(seconds: Decimal) -> Option<jiff::Timestamp> {
    let nanoseconds = Number::from(seconds.fract() * Decimal::from(1_000_000_000)).whole()?;
    jiff::Timestamp::new(Number::from(seconds.trunc()).whole()?, nanoseconds).ok()
}

impl fmt::Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Null => write!(f, "null"),
            Self::Bool(value) => write!(f, "{value}"),
            Self::Number(number) => write!(f, "{number}"),
            Self::Text(text) => write!(f, "{}", quote(text)),
            Self::List(items) => write!(f, "[{}]", items.iter().map(Value::to_string).collect::<Vec<_>>().join(", ")),
            Self::Object(fields) => {
                let fields: Vec<_> = fields.iter().map(|(name, value)| format!("{}: {value}", quote(name))).collect();
                write!(f, "{{{}}}", fields.join(", "))
            }
            Self::Time(seconds) => match timestamp(*seconds) {
                Some(time) => write!(f, "{time}"),
                None => write!(f, "{seconds}s after 1970"),
            },
            Self::Duration(seconds) => write!(f, "{}s", seconds.normalize()),
            Self::Event(index) => write!(f, "event {}", index + 1),
        }
    }
}
