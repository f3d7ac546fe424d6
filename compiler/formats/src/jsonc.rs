//! JSON with comments, as a program in JavaScript reads it.

use std::collections::HashMap;

use crate::reader::Reader;
use crate::tree::{Node, Value};

#[derive(Clone, Copy, PartialEq)]
pub enum TrailingCommas {
    Allowed,
    Refused,
}

/// The text as plain JSON of the same length and lines: comments and allowed trailing commas become spaces. A comment that
/// is not closed is left for the parser to refuse.
pub fn without_comments(text: &str, commas: TrailingCommas) -> String {
    let mut json = text.as_bytes().to_vec();
    let (mut at, mut last_comma) = (0, None);
    while at < json.len() {
        let comment_length = match &json[at..] {
            // Some parsers end a line at these separators too.
            [b'/', b'/', ..] => text[at..].find(['\n', '\u{2028}', '\u{2029}']).unwrap_or(text.len() - at),
            [b'/', b'*', ..] => match text[at + 2..].find("*/") {
                Some(length) => length + 4,
                None => break,
            },
            _ => 0,
        };
        for byte in json[at..at + comment_length].iter_mut().filter(|byte| **byte != b'\n') {
            *byte = b' ';
        }
        match json[at] {
            b' ' | b'\t' | b'\n' => {}
            b',' => last_comma = Some(at),
            b']' | b'}' => {
                if let Some(comma) = last_comma.take().filter(|_| commas == TrailingCommas::Allowed) {
                    json[comma] = b' ';
                }
            }
            b'"' => {
                last_comma = None;
                at += 1;
                while let Some(byte) = json.get(at).filter(|byte| **byte != b'"') {
                    at += if *byte == b'\\' { 2 } else { 1 };
                }
            }
            _ => last_comma = None,
        }
        at += comment_length.max(1);
    }
    String::from_utf8_lossy(&json).into_owned()
}

/// Parses the reader's file, whose text is `source`. Each object has its keys as JavaScript has them.
pub(crate) fn parse(reader: &mut Reader, source: &str, commas: TrailingCommas) -> Option<Node> {
    let json = without_comments(source, commas);
    let mut plain = Reader::new(&json, reader.span(&Node::at(0..0)).file);
    let mut root = plain.parse_json();
    for diagnostic in plain.finish().document.diagnostics {
        reader.report(diagnostic);
    }
    if let Some(root) = &mut root {
        order_keys(reader, root);
    }
    root
}

/// A repeated key has the place of its first use and the value of its last, and keys that are numbers come first.
fn order_keys(reader: &mut Reader, node: &mut Node) {
    match &mut node.value {
        Value::Null | Value::Text(_) => {}
        Value::List(items) => items.iter_mut().for_each(|item| order_keys(reader, item)),
        Value::Map(entries) => {
            let mut places = HashMap::new();
            for (key, mut value) in std::mem::take(entries) {
                order_keys(reader, &mut value);
                let place = *places.entry(key.as_text().unwrap_or_default().to_owned()).or_insert(entries.len());
                let Some(earlier) = entries.get_mut(place) else {
                    entries.push((key, value));
                    continue;
                };
                if reader.canonical(&earlier.1) != reader.canonical(&value) {
                    let message = "this key is repeated further down, and only its last value counts";
                    reader.ineffective(&earlier.0, message, "remove one of the two");
                }
                *earlier = (key, value);
            }
            let number = |name: &str| name.parse::<u32>().ok().filter(|number| number.to_string() == name);
            entries.sort_by_key(|(key, _)| key.as_text().and_then(number).unwrap_or(u32::MAX));
        }
    }
}
