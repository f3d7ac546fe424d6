//! The texts whose length is within bounds.

use super::language::{Language, Step, Steps, any_character};

impl Language {
    /// The texts of `least` to `most` characters. Its size is linear in the greater bound.
    pub fn of_length(least: usize, most: Option<usize>) -> Self {
        let any = Step::Class(any_character().into());
        let optional = match most.map(|most| most.checked_sub(least)) {
            None => vec![Step::Run(None)],
            Some(None) => return Steps::either([]).finish(),
            // Each fork skips to the very end, so that a set of states has at most two members.
            Some(Some(count)) => {
                (1..=count).rev().flat_map(|left| [Step::Fork(2 * left as isize), any.clone()]).collect()
            }
        };
        Steps::listed(vec![any; least]).then(Steps::listed(optional)).finish()
    }
}
