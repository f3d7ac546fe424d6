//! How constants read as globs, where a param's value in them has to stay literal text.

use polc_syntax::value::Value;

/// The escaped twins of the strings in which a param's value would read as glob syntax.
///
/// The tree has the shape of the expression or value that it stands beside. A string is thus found by its position and
/// not by its text, since the author may have written an equal string as a pattern.
#[derive(Clone, Debug, Default)]
pub enum Escapes {
    /// Every string reads as it is.
    #[default]
    None,
    /// A string with its params' values escaped.
    Text(std::sync::Arc<str>),
    /// One entry for each operand, list item or column. At least one is not `None`.
    Parts(Box<[Escapes]>),
}

impl Escapes {
    pub fn of_text(plain: &str, glob: &str) -> Self {
        if plain == glob { Self::None } else { Self::Text(glob.into()) }
    }

    pub(crate) fn of_parts(parts: impl IntoIterator<Item = Self>) -> Self {
        let parts: Box<[Self]> = parts.into_iter().collect();
        if parts.iter().all(Self::is_none) { Self::None } else { Self::Parts(parts) }
    }

    pub fn is_none(&self) -> bool {
        matches!(self, Self::None)
    }

    pub fn part(&self, index: usize) -> &Self {
        match self {
            Self::Parts(parts) if index < parts.len() => &parts[index],
            _ => &Self::None,
        }
    }

    /// The constant that these escapes stand beside, as a glob.
    pub fn apply(&self, value: &Value) -> Value {
        match (self, value) {
            (Self::Text(glob), _) => Value::Text(glob.clone()),
            (Self::Parts(_), Value::List(items)) => {
                Value::List(items.iter().enumerate().map(|(index, item)| self.part(index).apply(item)).collect())
            }
            _ => value.clone(),
        }
    }
}
