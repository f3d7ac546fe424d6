//! The secrets in another tool's settings: values under certain keys, and tokens within any text.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::LazyLock;

use polc_lang::document::Location;
use polc_lang::source::FileId;
use polc_runtime::audit::Redactor;

use super::tree::{Node, Value};
use super::{detection, toml, yaml};

/// A shorter word after an option such as `--key` is hardly a secret.
const SHORTEST_SECRET: usize = 8;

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
    ["authorization", "credential", "key", "token"].iter().any(|ending| name.ends_with(ending))
        || ["passwd", "password", "secret"].iter().any(|word| name.contains(word))
}

/// What stands for a value in a comparison, if it is beneath a key that holds secrets or has a URL with a password.
pub fn digest_if_secret(value: &str, is_beneath_secret_key: bool) -> Option<String> {
    let has_user = |rest: &str| rest.split(['/', ' ']).next().is_some_and(|authority| authority.contains('@'));
    let is_secret = is_beneath_secret_key || value.split("://").skip(1).any(has_user);
    is_secret.then(|| format!("(digest {:.32})", polc_runtime::system::sha256(value)))
}

/// A text without the tokens in it.
pub fn redacted(text: &str) -> String {
    blanked(text, tokens(text))
}

/// A settings file without its secrets. Each line keeps its number.
pub fn redacted_file(name: &str, text: &str) -> String {
    let is_toml = detection::extension(name).is_some_and(|extension| extension == "toml");
    let as_yaml = if is_toml { None } else { yaml::parse(text, FileId::ROOT).ok() };
    let mut secrets = tokens(text);
    find_values(&as_yaml.unwrap_or_else(|| toml::parse_leniently(text)), false, &mut secrets);
    blanked(text, secrets)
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
    // Its policy declares no credential, so it reads no variable and no file.
    static SHAPES: LazyLock<Option<Redactor>> = LazyLock::new(|| {
        let root = Location { name: String::new(), identity: String::new() };
        let mut files = BTreeMap::from([(String::new(), String::new())]);
        Some(Redactor::new(&polc_lang::resolve(&mut files, &root, &BTreeMap::new()).ok()?.policy?))
    });
    let mut found = SHAPES.as_ref().map(|shapes| shapes.find(text)).unwrap_or_default();

    let is_blank_or_quote = |c: char| c.is_whitespace() || "\"'\\".contains(c);
    // A reviewer must still see a command's substitutions and a rule's wildcards.
    let ends_word = |c: char| is_blank_or_quote(c) || ",=:&;|<>()[]{}?`".contains(c);
    let (mut previous, mut follows_scheme, mut end) = (String::new(), false, 0);
    while let Some(gap_length) = text[end..].find(|c| !ends_word(c)) {
        let (gap, start) = (&text[end..end + gap_length], end + gap_length);
        end = text[start..].find(ends_word).map_or(text.len(), |length| start + length);
        let word = &text[start..end];
        let is_option = previous.starts_with("--") && !previous.starts_with("--no-");
        let is_value = match gap.trim_matches(is_blank_or_quote) {
            // The next line of a quoted script.
            _ if gap.ends_with('\\') && word.starts_with('n') => false,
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
            out.extend([&text[done..start], Redactor::MARK]);
        }
        out.extend(text[start.max(done)..end].matches('\n'));
        done = end;
    }
    out + &text[done..]
}
