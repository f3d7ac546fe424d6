//! No text panics, and every diagnostic points into its file.

use proptest::prelude::*;
use proptest::sample::{Index, select};

use crate::{files_in, resolve, seeded};

const INSERTS: &[&str] = &[
    "\"", "{", "}", "(", ")", "[", "]", ",", "\\", "${", "$(", "**", "-", "é", "\u{202e}", "\0", "\n", " not ", " or ",
    " if ", "_", "X", "0x", "1e999", ".", "/", "`", "<<", "'",
];

#[test]
fn damaged_policies_are_diagnosed() {
    let texts: Vec<String> = ["meaning", "mistakes"].into_iter().flat_map(files_in).map(|(_, text)| text).collect();
    let edit = (any::<Index>(), 0..12_usize, prop::option::of(select(INSERTS)));
    seeded(400)
        .run(&(select(texts), prop::collection::vec(edit, 1..4)), |(text, edits)| {
            let mut characters: Vec<char> = text.chars().collect();
            for (at, removed, inserted) in edits {
                let at = at.index(characters.len());
                characters.splice(at..characters.len().min(at + removed), inserted.unwrap_or_default().chars());
            }
            let resolution = resolve(&String::from_iter(characters));
            let failures = resolution.policy.iter().flat_map(polc_core::eval::run_tests);
            prop_assert_eq!(resolution.policy.is_none(), resolution.diagnostics.iter().any(|found| found.is_error()));
            for found in failures.chain(resolution.diagnostics.iter().cloned()) {
                prop_assert!(
                    resolution.sources.file(found.span.file).text.get(found.span.range()).is_some(),
                    "{found:?}"
                );
            }
            Ok(())
        })
        .unwrap();
}
