//! The programs that may use an endpoint.

use polc_syntax::text::quote;

use crate::quoting::quoted;

/// Who may use an endpoint.
pub(crate) enum Programs {
    Any,
    /// Patterns for `from`, sorted. With none, nobody may.
    Only(Vec<String>),
}

impl Programs {
    /// The patterns of the `from` clause, which are none for any program. `None` if no program is listed.
    pub fn clause(&self) -> Option<&[String]> {
        match self {
            Self::Any => Some(&[]),
            Self::Only(patterns) => (!patterns.is_empty()).then_some(patterns),
        }
    }

    pub fn describe(&self) -> String {
        match self {
            Self::Any => "any program".to_owned(),
            Self::Only(programs) if programs.is_empty() => "no program".to_owned(),
            Self::Only(programs) => quoted(programs),
        }
    }

    /// Whether one executable could be among both.
    pub fn may_meet(&self, other: &Self) -> bool {
        let (Self::Only(own), Self::Only(others)) = (self, other) else { return true };
        own.iter().chain(others).any(|pattern| pattern.contains('*'))
            || own.iter().any(|path| others.binary_search(path).is_ok())
    }

    /// Whether these programs include the others. Only the patterns' text is compared, so `false` proves nothing.
    pub fn include(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Any, _) => true,
            (Self::Only(_), Self::Any) => false,
            (Self::Only(own), Self::Only(others)) => others.iter().all(|other| own.binary_search(other).is_ok()),
        }
    }
}

/// What an `except` with one pattern and these `from` clauses counts as against the reader's limit: its length as source.
pub(crate) fn clause_cost(pattern: &str, from_clauses: &[&[String]]) -> usize {
    let from = from_clauses.iter().filter(|from| !from.is_empty()).map(|from| " from ".len() + quoted(*from).len());
    " except ".len() + quote(pattern).len() + from.sum::<usize>()
}

/// Whether a binary's pattern might match a directory. OpenShell admits nothing beneath one, and a `from` does.
pub fn may_be_directory(pattern: &str) -> bool {
    let mut parts = pattern.rsplit('/');
    let (name, parent) = (parts.next().unwrap_or_default(), parts.next().unwrap_or_default());
    let is_among_programs = ["bin", "sbin", ".bin", "git-core"].contains(&parent) && name != "*";
    !is_among_programs && name != "**" && !pattern.ends_with("/**/*")
}
