//! Which keys of another tool's settings hold secrets.

use polc_syntax::text;
use sha2::{Digest, Sha256};

/// Keys that hold secrets.
const KEYS: [&str; 8] = ["auth", "env", "environment", "oauth", "pass", "pluginconfigs", "query_params", "set"];
/// A key also holds secrets if it has one of these words between `_` or `-`, in the singular or the plural.
const WORDS: [&str; 3] = ["header", "key", "token"];
/// A key with one of these endings also holds secrets.
const MAP_ENDINGS: [&str; 2] = ["headers", "_credentials"];
/// The endings and the parts that [`names_secret`] looks for.
const NAME_ENDINGS: [&str; 6] = ["authorization", "credential", "key", "token", "_pass", "_pwd"];
const NAME_PARTS: [&str; 3] = ["passwd", "password", "secret"];

/// Whether the values beneath a key may be secrets. Two swapped letters make no other word, so that typo counts anywhere;
/// any other typo counts only in a key that a reader knows to be wrong (see [`resembles_secret_key`]).
pub fn holds_secrets(key: &str) -> bool {
    let key = key.trim_matches('"').to_ascii_lowercase();
    let is_swapped = |word: &str| {
        let mut meant = KEYS.iter().chain(&WORDS).chain(&MAP_ENDINGS).chain(&NAME_PARTS);
        meant.any(|meant| is_transposition(word, meant))
    };
    KEYS.contains(&&*key)
        || key.split(['_', '-']).any(is_swapped)
        || key.split(['_', '-']).any(|word| WORDS.contains(&word.trim_end_matches('s')))
        || MAP_ENDINGS.iter().any(|ending| key.ends_with(ending))
        || names_secret(&key)
}

fn is_transposition(one: &str, other: &str) -> bool {
    let (one, other) = (one.as_bytes(), other.as_bytes());
    let Some(at) = one.iter().zip(other).position(|(a, b)| a != b) else { return false };
    one.len() == other.len()
        && at + 1 < one.len()
        && (one[at], one[at + 1], &one[at + 2..]) == (other[at + 1], other[at], &other[at + 2..])
}

/// Whether the name of a key, an option or a variable names a secret. `name` is in lower case.
pub(crate) fn names_secret(name: &str) -> bool {
    NAME_ENDINGS.iter().any(|ending| name.ends_with(ending)) || NAME_PARTS.iter().any(|part| name.contains(part))
}

/// Whether the key, one of its words or its ending is one typo from what makes a key hold secrets.
pub(crate) fn resembles_secret_key(key: &str) -> bool {
    let is_typo = |text: &str, meant: &str| text.len().abs_diff(meant.len()) <= 1 && text::is_one_typo(text, meant);
    let is_typo_of_word = |word: &str| {
        let mut meant = WORDS.iter().chain(&NAME_PARTS);
        meant.any(|meant| is_typo(word, meant) || is_typo(word.trim_end_matches('s'), meant))
    };
    let ends_in_typo = |ending: &&str| {
        let lengths = ending.len() - 1..=ending.len() + 1;
        lengths.filter_map(|length| key.get(key.len().checked_sub(length)?..)).any(|end| is_typo(end, ending))
    };
    KEYS.iter().any(|meant| is_typo(key, meant))
        || key.split(['_', '-']).any(is_typo_of_word)
        || MAP_ENDINGS.iter().chain(&NAME_ENDINGS).chain(&NAME_PARTS).any(ends_in_typo)
}

/// The digest that replaces a value in a diff, if the value is beneath a key that holds secrets or has a URL with a
/// user.
pub(crate) fn digest_if_secret(value: &str, is_beneath_secret_key: bool) -> Option<String> {
    let has_user = |rest: &str| rest.split(['/', ' ']).next().is_some_and(|authority| authority.contains('@'));
    let is_secret = is_beneath_secret_key || value.split("://").skip(1).any(has_user);
    is_secret.then(|| format!("(digest {:.32x})", Sha256::digest(value)))
}
