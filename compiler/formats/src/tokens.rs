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
    found.extend(header_values(text));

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

/// The value in each `--header "Name: value"`, without a scheme such as `Bearer`. It ends where a shell's syntax starts.
fn header_values(text: &str) -> impl Iterator<Item = Range<usize>> {
    let is_gap = |c: char| c.is_whitespace() || "\"'\\,=".contains(c);
    let value_after = move |(at, option): (usize, &str)| {
        let rest = &text[at + option.len()..];
        let header = rest.trim_start_matches(is_gap);
        let gap = &rest[..rest.len() - header.len()];
        let after_name = header.trim_start_matches(|c: char| c.is_ascii_alphanumeric() || "-_".contains(c));
        let name = header[..header.len() - after_name.len()].to_ascii_lowercase();
        let is_option = !gap.is_empty() && text[..at].chars().next_back().is_none_or(is_gap);
        if !is_option || ["", "accept", "content-type", "user-agent"].contains(&&*name) {
            return None;
        }
        let is_quoted = gap.ends_with(['"', '\'']);
        let value = after_name.strip_prefix(':')?.trim_start_matches(|c: char| is_quoted && c == ' ');
        let is_scheme = |word: &str| ["basic", "bearer", "token"].iter().any(|it| word.eq_ignore_ascii_case(it));
        let end =
            value.find(|c: char| "\"'\\\n$`*;|&<>(){}[]".contains(c) || c == ' ' && !is_quoted).unwrap_or(value.len());
        let scheme = value[..end].split(' ').next().filter(|word| is_scheme(word)).map_or(0, |word| word.len() + 1);
        let start = text.len() - value.len();
        (scheme < end).then_some(start + scheme..start + end)
    };
    ["--header", "--headers", "-H"]
        .into_iter()
        .flat_map(move |option| text.match_indices(option))
        .filter_map(value_after)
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
