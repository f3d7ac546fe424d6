//! Finds credentials in any text by their shape and context, and blanks them.

use std::ops::Range;

use polc_core::secrets::{REDACTED, well_known_tokens};

use crate::secret_keys::names_secret;

/// A shorter word after an option such as `--key` is hardly a secret.
const MIN_SECRET_LENGTH: usize = 8;

/// A text without the tokens in it.
pub fn redacted(text: &str) -> String {
    blanked(text, tokens(text))
}

/// Where a text has a well-known shape of token, the user in a URL, or the value of `--api-key`, `KEY=` and the like.
pub fn tokens(text: &str) -> Vec<Range<usize>> {
    let mut found = well_known_tokens(text);

    let is_blank_or_quote = |c: char| c.is_whitespace() || "\"'\\".contains(c);
    // A reviewer must still see a command's substitutions and a rule's wildcards.
    let ends_word = |c: char| is_blank_or_quote(c) || ",=:&;|<>()[]{}?`".contains(c);
    let (mut previous, mut follows_scheme, mut end) = (String::new(), false, 0);
    // The last program whose options for a password are known, and whether the word before is curl's user.
    let (mut client, mut follows_user) = ("", false);
    while let Some(gap_length) = text[end..].find(|c| !ends_word(c)) {
        let (gap, start) = (&text[end..end + gap_length], end + gap_length);
        end = text[start..].find(ends_word).map_or(text.len(), |length| start + length);
        let word = &text[start..end];
        if ["curl", "mariadb", "mysql", "mysqladmin", "mysqldump"].contains(&word) {
            client = word;
        } else if gap.contains(['\n', ')', ';', '|']) {
            client = "";
        }
        if !["", "curl"].contains(&client) && word.starts_with("-p") && word.len() >= 2 + MIN_SECRET_LENGTH {
            found.push(start + 2..start + word.trim_end_matches('*').len());
        }
        let is_option = previous.starts_with("--") && !previous.starts_with("--no-");
        let is_value = match gap.trim_matches(is_blank_or_quote) {
            // The next line of a quoted script.
            _ if gap.ends_with('\\') && word.starts_with('n') => false,
            ":" if follows_user => true,
            // A name such as `key:generate`, which is no header.
            _ if gap == ":"
                && previous != "authorization"
                && !previous.contains('-')
                && !word.contains(|c: char| c.is_ascii_digit() || c.is_ascii_uppercase()) =>
            {
                false
            }
            "=" | ":" => names_secret(&previous),
            "" | "," => follows_scheme || is_option && names_secret(&previous),
            _ => false,
        };
        if is_value && word.len() >= MIN_SECRET_LENGTH && !word.starts_with(['$', '-', '.', '/', '~', '*']) {
            found.push(start..start + word.trim_end_matches('*').len());
        }
        let user = word.strip_prefix("//").and_then(|rest| rest.split('/').next()?.split_once('@'));
        if let Some((user, _)) = user.filter(|(user, _)| user.len() >= MIN_SECRET_LENGTH) {
            found.push(start + 2..start + 2 + user.len());
        }
        follows_user = client == "curl" && ["-u", "--user"].contains(&&*previous);
        previous = word.to_ascii_lowercase();
        follows_scheme = is_value && ["basic", "bearer", "token"].contains(&&*previous);
    }
    found
}

/// The text with each range replaced by a marker. Line breaks within a range are kept.
pub(crate) fn blanked(text: &str, mut secrets: Vec<Range<usize>>) -> String {
    secrets.sort_by_key(|secret| secret.start);
    let (mut out, mut done) = (String::new(), 0);
    for secret in secrets {
        let (start, end) = (text.floor_char_boundary(secret.start), text.ceil_char_boundary(secret.end).max(done));
        if start >= done {
            out.extend([&text[done..start], REDACTED]);
        }
        out.extend(text[start.max(done)..end].matches('\n'));
        done = end;
    }
    out + &text[done..]
}
