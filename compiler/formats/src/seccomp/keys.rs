//! The keys of a profile's objects, read as Go's JSON decoder reads them.

use polc_syntax::diagnostic::Code;
use polc_syntax::text;

use crate::reader::{Entry, Reader};
use crate::tree::{Node, Value};

#[rustfmt::skip]
pub(crate) const KEYS: &[&str] = &[
    "defaultAction", "defaultErrnoRet", "defaultErrno", "architectures", "archMap", "flags", "listenerPath",
    "listenerMetadata", "syscalls",
];

/// The keys of an object as Go reads them: in any case, and without complaint about the rest.
pub struct Keys<'n>(Vec<Entry<'n>>);

impl<'n> Keys<'n> {
    pub fn read(reader: &mut Reader, node: Option<&'n Node>, known: &[&'static str]) -> Self {
        let mut keys = Self(Vec::new());
        let mut unknown_keys = Vec::new();
        for entry in reader.entries(node) {
            // Unicode folds these two into ASCII.
            let folded = entry.name.replace('\u{17f}', "s").replace('\u{212a}', "k");
            match known.iter().find(|name| name.eq_ignore_ascii_case(&folded)) {
                Some(name) if keys.0.iter().any(|earlier| earlier.name == *name) => {
                    reader.error::<()>(Code::Duplicate, entry.key, format!("the key `{name}` is repeated"));
                }
                Some(name) => keys.0.push(Entry { name, ..entry }),
                None if is_cosmetic(entry.name) => {}
                None => {
                    if !entry.name.to_lowercase().contains("comment") {
                        reader
                            .ignored_name("key", entry.key, known, |unknown| format!("runtimes ignore the {unknown}"));
                    }
                    unknown_keys.push(entry);
                }
            }
        }
        // Another runtime may read the unknown keys, so a diff compares them. Below the top level it compares the whole
        // object.
        if known == KEYS {
            for unknown in unknown_keys {
                reader.compare_as_written(&text::quote(unknown.name), unknown.value);
            }
        } else if let Some(object) = node.filter(|_| !unknown_keys.is_empty()) {
            reader.compare_as_written("an object with an unknown key", object);
        }
        keys
    }

    pub fn get(&self, name: &str) -> Option<Entry<'n>> {
        self.0.iter().copied().find(|entry| entry.name == name && !matches!(entry.value.value, Value::Null))
    }

    pub fn value(&self, name: &str) -> Option<&'n Node> {
        self.get(name).map(|entry| entry.value)
    }

    pub fn required(&self, reader: &mut Reader, name: &str, owner: &Node) -> Option<Entry<'n>> {
        self.get(name).or_else(|| reader.error(Code::InvalidValue, owner, format!("this needs `{name}`")))
    }

    pub fn texts(&self, reader: &mut Reader, name: &str) -> Vec<(&'n Node, &'n str)> {
        let items = reader.list(self.value(name));
        reader.texts(items)
    }

    /// The value of a numeric key, or 0 if the key is absent.
    pub fn number(&self, reader: &mut Reader, name: &str, max: u64) -> Option<u64> {
        let Some(node) = self.value(name) else { return Some(0) };
        let number = reader.source_text(node).parse().ok().filter(|number| *number <= max);
        let message = || format!("`{name}` is a decimal number from 0 to {max}, without quotes");
        number.or_else(|| reader.error(Code::InvalidValue, node, message()))
    }
}

fn is_cosmetic(key: &str) -> bool {
    ["comment", "comments", "schema"].contains(&key.to_lowercase().trim_matches(['_', '$', '#']))
}
