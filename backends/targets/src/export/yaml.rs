//! YAML that every parser reads alike: block style, and quotes around whatever is not plainly a word.

use std::fmt::Write;

use polc_syntax::text;
use serde_json::Value;

use super::ReadError;

/// In double quotes, with the escapes that YAML and TOML share.
pub fn quoted(text: &str) -> String {
    let mut out = String::from('"');
    for c in text.chars() {
        match c {
            '"' | '\\' => out.extend(['\\', c]),
            c if text::is_invisible(c) || matches!(c, '\u{fffe}' | '\u{ffff}') => {
                _ = write!(out, "\\U{:08x}", c as u32)
            }
            c => out.push(c),
        }
    }
    out + "\""
}

fn string(text: &str) -> String {
    const NOT_TEXT: [&str; 12] =
        ["y", "n", "yes", "no", "on", "off", "true", "false", "null", "nan", "inf", "infinity"];
    let is_word = text.starts_with(|c: char| c.is_ascii_alphabetic() || c == '/')
        && text.chars().all(|c| c.is_ascii_alphanumeric() || "_./-".contains(c))
        && !NOT_TEXT.iter().any(|word| word.eq_ignore_ascii_case(text));
    if is_word { text.to_owned() } else { quoted(text) }
}

/// The value in flow style. `None` if the value needs lines of its own.
fn inline(value: &Value) -> Option<String> {
    match value {
        Value::String(text) => Some(string(text)),
        Value::Object(entries) => entries.is_empty().then(|| "{}".to_owned()),
        Value::Array(items) => Some(format!("[{}]", items.iter().map(inline).collect::<Option<Vec<_>>>()?.join(", "))),
        other => Some(other.to_string()),
    }
}

/// A key whose value is null is left out.
fn lines(value: &Value) -> Vec<String> {
    let mut out = Vec::new();
    for (key, value) in value.as_object().into_iter().flatten().filter(|(_, value)| !value.is_null()) {
        match inline(value) {
            Some(text) => out.push(format!("{}: {text}", string(key))),
            None => out.extend(
                [format!("{}:", string(key))].into_iter().chain(lines(value).iter().map(|it| format!("  {it}"))),
            ),
        }
    }
    for item in value.as_array().into_iter().flatten() {
        let own = inline(item).map_or_else(|| lines(item), |text| vec![text]);
        out.extend(own.iter().enumerate().map(|(at, line)| format!("{} {line}", if at == 0 { '-' } else { ' ' })));
    }
    out
}

pub fn write(value: &Value) -> String {
    format!("# Written by polc. `polc verify` rejects any edit.\n{}\n", lines(value).join("\n"))
}

pub fn read(text: &str) -> Result<Value, ReadError> {
    // A long policy has more nodes than the parser allows by default. Aliases keep their limits.
    let budget = serde_saphyr::budget! { max_nodes: text.len(), max_events: 2 * text.len() + 16, max_total_scalar_bytes: text.len() };
    let options = serde_saphyr::options! { budget: budget, with_snippet: false };
    serde_saphyr::from_str_with_options(text, options).map_err(|error| ReadError::Yaml(Box::new(error)))
}
