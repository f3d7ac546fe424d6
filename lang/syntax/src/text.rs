//! Quoting, shortening and comparing text, so that what a user wrote is safe to show.

use std::fmt::Write;

/// Whether a character could hide or rearrange what a reviewer sees.
pub fn is_invisible(c: char) -> bool {
    c.is_control()
        || matches!(c, '\u{ad}' | '\u{61c}' | '\u{180e}' | '\u{200b}'..='\u{200f}' | '\u{2028}'..='\u{202e}')
        || matches!(c, '\u{2060}'..='\u{206f}' | '\u{feff}' | '\u{fff9}'..='\u{fffb}' | '\u{e0000}'..='\u{e01ef}')
        // Fillers, joiners and variation selectors, which have no shape of their own.
        || matches!(c, '\u{34f}' | '\u{115f}' | '\u{1160}' | '\u{3164}' | '\u{fe00}'..='\u{fe0f}' | '\u{ffa0}')
}

fn push_visible(out: &mut String, c: char) {
    match c {
        ' '..='~' => out.push(c),
        '\n' => out.push_str("\\n"),
        '\t' => out.push_str("\\t"),
        c if is_invisible(c) => {
            for unit in c.encode_utf16(&mut [0; 2]) {
                let _ = write!(out, "\\u{unit:04x}");
            }
        }
        c => out.push(c),
    }
}

/// The text with its control and direction-changing characters spelt as JSON escapes.
pub fn visible(text: &str) -> String {
    let mut out = String::with_capacity(text.len());
    for c in text.chars() {
        push_visible(&mut out, c);
    }
    out
}

/// The text as a string of the policy language, which is also a JSON string.
pub fn quote(text: &str) -> String {
    let mut out = String::from('"');
    for c in text.chars() {
        if matches!(c, '"' | '\\') {
            out.push('\\');
        }
        push_visible(&mut out, c);
    }
    out + "\""
}

/// JSON as polc writes it: strings keep their value, but nothing invisible stands in them unescaped.
pub fn json(value: &impl serde::Serialize, pretty: bool) -> String {
    let written = if pretty { serde_json::to_string_pretty(value) } else { serde_json::to_string(value) };
    let written = written.expect("polc's own types have only string keys");
    if written.bytes().all(|byte| matches!(byte, b' '..=b'~' | b'\n')) {
        return written + "\n";
    }
    written.lines().map(|line| visible(line) + "\n").collect()
}

/// A pattern that matches exactly this text.
pub fn escape_glob(text: &str) -> String {
    let mut out = String::with_capacity(text.len());
    for c in text.chars() {
        if matches!(c, '*' | '?' | '[' | '{' | '}' | '$') {
            out.extend(['[', c, ']']);
        } else {
            out.push(c);
        }
    }
    out
}

/// The known name of which `word` is most likely a misspelling.
pub fn nearest<'a>(word: &str, known: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    const MOST_CANDIDATES: usize = 2_000;
    if word.len() > 100 {
        return None;
    }
    let lowered = word.to_lowercase();
    let tolerance = (word.len() / 3).max(1);
    known
        .into_iter()
        .filter(|name| *name != word && name.len().abs_diff(word.len()) <= tolerance)
        .take(MOST_CANDIDATES)
        .map(|name| (strsim::osa_distance(&lowered, &name.to_lowercase()), name))
        .filter(|(distance, _)| *distance <= tolerance)
        .min()
        .map(|(_, name)| name)
}

/// Whether two texts differ in case alone, or by one character or one swap of neighbours.
pub fn is_one_typo(a: &str, b: &str) -> bool {
    a != b && strsim::osa_distance(&a.to_lowercase(), &b.to_lowercase()) <= 1
}

/// From 0 for nothing in common to 1 for the same text. Only the start of a long text counts.
pub fn similarity(a: &str, b: &str) -> f64 {
    strsim::normalized_levenshtein(&shorten(a, 200), &shorten(b, 200))
}

/// "a, b or c", with the given last word.
pub fn list(items: impl IntoIterator<Item = impl ToString>, conjunction: &str) -> String {
    let items: Vec<String> = items.into_iter().map(|item| item.to_string()).collect();
    match items.split_last() {
        None => String::new(),
        Some((last, [])) => last.clone(),
        Some((last, rest)) => format!("{} {conjunction} {last}", rest.join(", ")),
    }
}

/// "a, b, c and 2 other paths". `None` if there are no items.
pub fn some_of(items: impl IntoIterator<Item = String>, noun: &str) -> Option<String> {
    const MOST_NAMED: usize = 3;
    let mut items = items.into_iter();
    let mut shown: Vec<String> = items.by_ref().take(MOST_NAMED).collect();
    let others = items.count();
    shown.extend((others > 0).then(|| count(others, &format!("other {noun}"))));
    (!shown.is_empty()).then(|| list(shown, "and"))
}

/// "1 rule", "2 rules".
pub fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// The start of a text that may be too long for a message.
pub fn shorten(text: &str, characters: usize) -> String {
    match text.char_indices().nth(characters) {
        Some((end, _)) => format!("{}…", &text[..end]),
        None => text.to_owned(),
    }
}

/// Declares an enum whose values are words of the language, with one table for reading and writing them.
#[macro_export]
macro_rules! words {
    ($(#[$meta:meta])* $vis:vis enum $name:ident { $($(#[$doc:meta])* $variant:ident = $word:literal),+ $(,)? }) => {
        $(#[$meta])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, serde::Serialize, serde::Deserialize)]
        $vis enum $name { $($(#[$doc])* #[serde(rename = $word)] $variant),+ }

        impl $crate::text::Word for $name {
            const ALL: &[Self] = &[$(Self::$variant),+];

            fn word(self) -> &'static str {
                match self { $(Self::$variant => $word),+ }
            }
        }

        impl std::fmt::Display for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
                f.pad($crate::text::Word::word(*self))
            }
        }
    };
}

/// An enum declared with [`words!`].
pub trait Word: Copy + 'static {
    const ALL: &[Self];

    fn word(self) -> &'static str;

    fn from_word(word: &str) -> Option<Self> {
        Self::ALL.iter().copied().find(|value| value.word() == word)
    }

    fn words() -> impl Iterator<Item = &'static str> + Clone {
        Self::ALL.iter().map(|value| value.word())
    }
}
