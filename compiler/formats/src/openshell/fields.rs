//! Reads the fields of a map as OpenShell does.

use polc_syntax::diagnostic::Code;

use crate::reader::{Entry, Fields, Reader};
use crate::tree::Node;

/// A field that OpenShell takes for absent when it is the empty string.
pub fn stated<'n>(fields: &Fields<'n>, key: &str) -> Option<Entry<'n>> {
    fields.get(key).filter(|entry| entry.value.as_text() != Some(""))
}

pub fn string<'n>(reader: &mut Reader, fields: &Fields<'n>, key: &str) -> Option<(&'n Node, &'n str)> {
    let node = stated(fields, key)?.value;
    Some((node, reader.text(node)?))
}

pub(crate) fn is_set(reader: &mut Reader, fields: &Fields, key: &str) -> bool {
    fields.value(key).and_then(|node| reader.flag(node)).unwrap_or(false)
}

/// Reports what OpenShell would refuse the file for.
pub fn refuse<T>(reader: &mut Reader, node: &Node, message: impl Into<String>) -> Option<T> {
    reader.error(Code::InvalidValue, node, message)
}
