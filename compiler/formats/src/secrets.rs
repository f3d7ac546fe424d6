//! The secrets in another tool's settings: values under certain keys, and tokens within any text.

use std::collections::BTreeMap;
use std::ops::Range;

use polc_core::secrets::{REDACTED, well_known_tokens};
use polc_syntax::diagnostic::Diagnostic;
use polc_syntax::source::{Authorship, FileId, SourceFile, Sources};
use serde::de::IgnoredAny;
use sha2::{Digest, Sha256};

use super::tree::{Node, Value};
use super::{Format, detection, toml, yaml};

/// A shorter word after an option such as `--key` is hardly a secret.
const SHORTEST_SECRET: usize = 8;
/// A shorter value could be a part of any word of a message.
const SHORTEST_QUOTED: usize = 6;

/// Whether the values beneath a key may be secrets.
pub fn holds_secrets(key: &str) -> bool {
    let key = key.trim_matches('"').to_ascii_lowercase();
    let is_secret_word = |word: &str| ["header", "key", "token"].contains(&word.trim_end_matches('s'));
    ["env", "oauth", "pluginconfigs", "query_params", "set"].contains(&&*key)
        || key.ends_with("headers")
        || key.split(['_', '-']).any(is_secret_word)
        || key.ends_with("_credentials")
        || names_secret(&key)
}

/// `name` is in lower case.
fn names_secret(name: &str) -> bool {
    ["authorization", "credential", "key", "token", "_pass", "_pwd"].iter().any(|ending| name.ends_with(ending))
        || ["passwd", "password", "secret"].iter().any(|word| name.contains(word))
}

/// What stands for a value in a comparison, if it is beneath a key that holds secrets or has a URL with a password.
pub fn digest_if_secret(value: &str, is_beneath_secret_key: bool) -> Option<String> {
    let has_user = |rest: &str| rest.split(['/', ' ']).next().is_some_and(|authority| authority.contains('@'));
    let is_secret = is_beneath_secret_key || value.split("://").skip(1).any(has_user);
    is_secret.then(|| format!("(digest {:.32x})", Sha256::digest(value)))
}

/// A text without the tokens in it.
pub fn redacted(text: &str) -> String {
    blanked(text, tokens(text))
}

/// A settings file without its secrets. Each line keeps its number.
pub fn redacted_file(file: &SourceFile) -> String {
    blanked(&file.text, secrets_in(file))
}

/// Whether a file is another tool's settings, or may be. It need not parse.
pub fn is_settings(file: &SourceFile) -> bool {
    let name = format!("/{}", file.name);
    match detection::detect(&name, &file.text) {
        // Only `--from` can make it another format.
        Format::Pol => {
            !file.is_std
                && detection::extension(&name).is_none_or(|extension| extension != "pol")
                && file.statements.iter().all(|statement| statement.authorship != Authorship::Written)
        }
        Format::Native => !detection::is_policy(&name, &file.text),
        format => format.tool().is_some(),
    }
}

/// The secrets in a policy's files. Each report of diagnostics takes them out by this.
pub struct Redaction<'s> {
    sources: &'s Sources,
    /// For each file that is another tool's settings, where its secrets are.
    secrets: BTreeMap<FileId, Vec<Range<usize>>>,
}

impl<'s> Redaction<'s> {
    pub fn of(sources: &'s Sources) -> Self {
        let settings = sources.ids().filter(|id| is_settings(sources.file(*id)));
        Self { sources, secrets: settings.map(|id| (id, secrets_in(sources.file(id)))).collect() }
    }

    /// They may overlap.
    pub fn secrets(&self, file: FileId) -> &[Range<usize>] {
        self.secrets.get(&file).map_or(&[], Vec::as_slice)
    }

    /// Without any token, and without the secret values that it points at.
    pub fn diagnostic(&self, diagnostic: &Diagnostic) -> Diagnostic {
        let mut shown = diagnostic.clone();
        if self.secrets.is_empty() {
            return shown;
        }
        let (source, span) = (&self.sources.file(diagnostic.span.file).text, diagnostic.span.range());
        let overlapping =
            self.secrets(diagnostic.span.file).iter().filter(|it| it.start < span.end && span.start < it.end);
        let values = overlapping.filter_map(|secret| Some(source.get(secret.clone())?.trim_matches(['"', '\''])));
        let values: Vec<&str> = values.filter(|value| value.len() >= SHORTEST_QUOTED).collect();

        let Diagnostic { message, help, related, witness, context: circumstances, .. } = &mut shown;
        let labels = related.iter_mut().map(|(_, label)| label);
        let steps = circumstances.path.iter_mut().chain(&mut circumstances.given);
        for text in std::iter::once(message).chain(help).chain(witness).chain(labels).chain(steps) {
            let mut found = tokens(text);
            for value in &values {
                found.extend(text.match_indices(*value).map(|(at, _)| at..at + value.len()));
            }
            *text = blanked(text, found);
        }
        shown
    }
}

fn secrets_in(SourceFile { name, text, .. }: &SourceFile) -> Vec<Range<usize>> {
    let is_toml = detection::extension(name).is_some_and(|extension| extension == "toml");
    let as_yaml =
        || yaml::parse(text, FileId::ROOT).ok().filter(|root| !is_toml && matches!(root.value, Value::Map(_)));
    let mut secrets = tokens(text);
    // YAML takes some broken JSON, and gives it other keys than were meant.
    let is_broken_json = text.trim_start().starts_with('{') && serde_json::from_str::<IgnoredAny>(text).is_err();
    match toml::parse_quietly(text).or_else(as_yaml).filter(|_| !is_broken_json) {
        Some(root) => find_values(&root, false, &mut secrets),
        None => find_values_leniently(text, &mut secrets),
    }
    secrets
}

/// For JSON or TOML that does not parse: each string or word that follows a key which holds secrets, or is in its value.
fn find_values_leniently(text: &str, found: &mut Vec<Range<usize>>) {
    let ends_word = |c: char| c.is_whitespace() || "\"'{}[],:=".contains(c);
    let is_line_start =
        |before: &str| before.trim_end_matches([' ', '\t']).chars().next_back().is_none_or(|c| c == '\n');
    // Whether each open bracket holds secrets, and whether the table and the key before the position do.
    let (mut open, mut in_table, mut after_key) = (Vec::new(), false, false);
    let (mut at, mut has_value) = (0, false);
    while let Some(c) = text[at..].chars().next() {
        let rest = &text[at..];
        let line_length = || rest.find('\n').unwrap_or(rest.len());
        let is_secret = in_table || after_key || open.last() == Some(&true);
        let mut length = c.len_utf8();
        match c {
            '[' if open.is_empty() && is_line_start(&text[..at]) => {
                length = line_length();
                (in_table, after_key) = (rest[..length].split(['[', '.', ']']).any(holds_secrets), false);
            }
            '{' | '[' => {
                open.push(is_secret);
                after_key = false;
            }
            '}' | ']' => {
                open.pop();
                after_key = false;
            }
            ',' => after_key = false,
            '\n' if has_value => after_key = false,
            _ if c == '"' || c == '\'' || !ends_word(c) => {
                length = if ends_word(c) { string_length(rest, c) } else { rest.find(ends_word).unwrap_or(rest.len()) };
                let next = rest[length..].trim_start_matches([' ', '\t']);
                let is_key = next.starts_with([':', '=']) && (ends_word(c) || !is_secret || next[1..].starts_with(' '));
                has_value = is_secret && !is_key;
                if has_value {
                    found.push(at..at + length);
                }
                let may_be_key = !next.starts_with([',', ']', '}', '\n']);
                let key = rest[..length].trim_matches(|c: char| !c.is_alphanumeric());
                // A misplaced bracket may have put a variable outside its `env`.
                let is_variable = is_key && key.contains(char::is_uppercase) && !key.contains(char::is_lowercase);
                after_key |= is_variable || may_be_key && key.split('.').any(holds_secrets);
            }
            _ => {}
        }
        at += length;
    }
}

/// The length of the string that `text` starts with. One that is not closed ends with its line.
fn string_length(text: &str, quote: char) -> usize {
    let mut is_escaped = false;
    for (at, c) in text.char_indices().skip(1) {
        if c == '\n' {
            return at;
        }
        if c == quote && !is_escaped {
            return at + 1;
        }
        is_escaped = c == '\\' && !is_escaped;
    }
    text.len()
}

fn find_values(node: &Node, is_secret: bool, found: &mut Vec<Range<usize>>) {
    match &node.value {
        Value::Text(_) if is_secret => found.push(node.range.clone()),
        Value::Null | Value::Text(_) => {}
        Value::List(items) => {
            for item in items {
                find_values(item, is_secret, found);
            }
        }
        Value::Map(entries) => {
            for (key, value) in entries {
                find_values(value, is_secret || key.as_text().is_some_and(holds_secrets), found);
            }
        }
    }
}

/// Where a text has a well-known shape of token, the user in a URL, or the value of `--api-key`, `KEY=` and the like.
fn tokens(text: &str) -> Vec<Range<usize>> {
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
        if !["", "curl"].contains(&client) && word.starts_with("-p") && word.len() >= 2 + SHORTEST_SECRET {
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
        if is_value && word.len() >= SHORTEST_SECRET && !word.starts_with(['$', '-', '.', '/', '~', '*']) {
            found.push(start..start + word.trim_end_matches('*').len());
        }
        let user = word.strip_prefix("//").and_then(|rest| rest.split('/').next()?.split_once('@'));
        if let Some((user, _)) = user.filter(|(user, _)| user.len() >= SHORTEST_SECRET) {
            found.push(start + 2..start + 2 + user.len());
        }
        follows_user = client == "curl" && ["-u", "--user"].contains(&&*previous);
        previous = word.to_ascii_lowercase();
        follows_scheme = is_value && ["basic", "bearer", "token"].contains(&&*previous);
    }
    found
}

fn blanked(text: &str, mut secrets: Vec<Range<usize>>) -> String {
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
