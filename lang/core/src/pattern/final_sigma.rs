//! Unicode's `Final_Sigma` condition, as an automaton. `Σ` becomes `ς` if a cased letter precedes it and none follows,
//! with case-ignorable characters skipped on both sides.

use std::sync::LazyLock;

use super::language::any_character;
use crate::ranges::Ranges;

#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub(super) struct Context {
    follows_cased: bool,
    /// Whether a cased letter must come next, if the form chosen for the last `Σ` depends on that.
    needs_cased: Option<bool>,
}

impl Context {
    pub fn may_end(self) -> bool {
        self.needs_cased != Some(true)
    }

    /// The characters of a class that may come next, grouped by the context after them. `Σ` is left out.
    pub fn split(self, class: &Ranges) -> impl Iterator<Item = (Ranges, Self)> {
        let groups =
            [(&CASES.ignorable, Some(self)), (&CASES.cased, self.after(true)), (&CASES.uncased, self.after(false))];
        groups.into_iter().filter_map(|(group, next)| next.map(|next| (class.intersection(group), next)))
    }

    /// Each form that a `Σ` may take here, with the context after it.
    pub fn sigmas(self) -> Vec<(char, Self)> {
        let Some(next) = self.after(true) else { return Vec::new() };
        if !self.follows_cased {
            return vec![('σ', next)];
        }
        vec![('σ', Self { needs_cased: Some(true), ..next }), ('ς', Self { needs_cased: Some(false), ..next })]
    }

    fn after(self, is_cased: bool) -> Option<Self> {
        (self.needs_cased != Some(!is_cased)).then_some(Self { follows_cased: is_cased, needs_cased: None })
    }
}

/// A partition of the characters other than `Σ`.
struct Cases {
    ignorable: Ranges,
    cased: Ranges,
    uncased: Ranges,
}

/// The standard library keeps these properties private, and its version of Unicode need not be that of another crate.
/// So they are read off its answers, in the blocks that have such characters.
static CASES: LazyLock<Cases> = LazyLock::new(|| {
    let is_final = |before: &[char]| String::from_iter(before.iter().chain(&['Σ'])).to_lowercase().ends_with('ς');
    let candidates = ('\0'..='\u{1ffff}').chain('\u{e0000}'..='\u{e0fff}').filter(|c| is_final(&['a', *c]));
    let (cased, ignorable): (Vec<char>, Vec<char>) = candidates.partition(|c| is_final(&[*c]));
    let [cased, ignorable] =
        [cased, ignorable].map(|all| Ranges::from_iter(all.into_iter().map(|c| (c.into(), c.into()))));
    let uncased = any_character().without(&cased).without(&ignorable);
    Cases { ignorable, cased: cased.without(&Ranges::one('Σ'.into())), uncased }
});
