//! The regular expressions of `matches`, which always span the whole string.

use std::sync::Arc;

use regex_syntax::hir::{Class, Hir, HirKind, Look, LookSet};

use super::{Language, PatternError, Step, Steps, look_around};

/// Counted repetition is spelt out, so a short expression can have a huge automaton.
const MOST_STEPS: usize = 4_096;

#[derive(Clone, Debug)]
pub struct Regex {
    source: String,
    parsed: Hir,
    compiled: regex_automata::meta::Regex,
}

impl Regex {
    pub fn new(source: &str) -> Result<Self, PatternError> {
        let parsed = regex_syntax::parse(source).map_err(|error| PatternError::InvalidRegex(Box::new(error)))?;
        let compiled = regex_automata::meta::Regex::builder()
            .build_from_hir(&whole(&parsed))
            .map_err(|_| PatternError::RegexTooLarge)?;
        Ok(Self { source: source.to_owned(), parsed, compiled })
    }

    pub fn is_match(&self, text: &str) -> bool {
        self.compiled.is_match(text)
    }

    pub fn source(&self) -> &str {
        &self.source
    }

    /// The same with its anchors, in the syntax of the regex crate.
    pub fn whole_source(&self) -> String {
        whole(&self.parsed).to_string()
    }

    /// The same strings as a pattern that a search can walk, unless it is too large.
    pub fn language(&self) -> Option<Language> {
        let mut parts = match self.parsed.kind() {
            HirKind::Concat(parts) => &parts[..],
            _ => std::slice::from_ref(&self.parsed),
        };
        parts = parts.strip_prefix(&[Hir::look(Look::Start)]).unwrap_or(parts);
        parts = parts.strip_suffix(&[Hir::look(Look::End)]).unwrap_or(parts);
        let mut room = MOST_STEPS;
        let language = parts.iter().map(|part| steps(part, &mut room)).collect::<Option<Steps>>()?.finish();
        let looks = parts.iter().map(|part| part.properties().look_set()).fold(LookSet::empty(), LookSet::union);
        Some(if looks.is_empty() { language } else { look_around::eliminate(&language, looks) })
    }
}

fn whole(expression: &Hir) -> Hir {
    Hir::concat(vec![Hir::look(Look::Start), expression.clone(), Hir::look(Look::End)])
}

fn steps(expression: &Hir, room: &mut usize) -> Option<Steps> {
    *room = room.checked_sub(1)?;
    let class = |ranges| Steps::of(Step::Class(Arc::new(ranges)));
    Some(match expression.kind() {
        HirKind::Empty => Steps::default(),
        HirKind::Literal(literal) => {
            *room = room.checked_sub(literal.0.len())?;
            Steps::text(str::from_utf8(&literal.0).ok()?)
        }
        HirKind::Class(Class::Unicode(set)) => {
            class(set.iter().map(|range| (u128::from(range.start()), u128::from(range.end()))).collect())
        }
        HirKind::Class(Class::Bytes(set)) => {
            class(set.iter().map(|range| (u128::from(range.start()), u128::from(range.end()))).collect())
        }
        HirKind::Look(look) => Steps::of(look_around::symbol(*look)),
        HirKind::Capture(capture) => steps(&capture.sub, room)?,
        HirKind::Concat(parts) => parts.iter().map(|part| steps(part, room)).collect::<Option<_>>()?,
        HirKind::Alternation(parts) => {
            Steps::either(parts.iter().map(|part| steps(part, room)).collect::<Option<Vec<_>>>()?)
        }
        HirKind::Repetition(repetition) => {
            let mut once = || steps(&repetition.sub, room);
            let needed: Steps = (0..repetition.min).map(|_| once()).collect::<Option<_>>()?;
            needed.then(match repetition.max {
                None => once()?.repeated(),
                Some(most) => (repetition.min..most).map(|_| Some(once()?.optional())).collect::<Option<_>>()?,
            })
        }
    })
}
