//! The entries of a profile's `syscalls` list.

use polc_syntax::diagnostic::Code;

use super::action::{Action, ActionName};
use super::arguments::Comparison;
use super::keys::Keys;
use super::requirements::Requirements;
use crate::reader::Reader;
use crate::tree::Node;

const ENTRY_KEYS: &[&str] = &["names", "name", "action", "errnoRet", "errno", "args", "includes", "excludes"];

/// One item of `syscalls`.
pub struct Rule<'n> {
    pub node: &'n Node,
    pub names: Vec<(&'n Node, &'n str)>,
    pub action: Action,
    pub comparisons: Vec<Comparison<'n>>,
    pub requirements: Requirements<'n>,
}

impl<'n> Rule<'n> {
    pub fn read(reader: &mut Reader, node: &'n Node) -> Option<Self> {
        let keys = Keys::read(reader, Some(node), ENTRY_KEYS);
        let mut names = keys.texts(reader, "names");
        if let Some(name) = keys.value("name").filter(|name| name.as_text() != Some("")) {
            if !names.is_empty() {
                reader.error::<()>(Code::Conflict, name, "Docker refuses an entry with both `name` and `names`");
            }
            names.extend(reader.text(name).map(|text| (name, text)));
        }
        let written = reader.list(keys.value("args"));
        let comparisons: Vec<_> = written.iter().filter_map(|node| Comparison::read(reader, node)).collect();
        let requirements = Requirements::read(reader, &keys);
        let stated = keys.required(reader, "action", node)?;
        let action = Action::read(reader, stated, &keys, ["errnoRet", "errno"])?;
        for (node, _) in names.iter().filter(|(_, name)| *name == "write" && action.name == ActionName::Notify) {
            reader.error::<()>(Code::InvalidValue, node, "runc refuses `SCMP_ACT_NOTIFY` for `write`");
        }
        if names.is_empty() {
            reader.ineffective(stated.value, "this entry names no syscall", "add `names`, or remove it");
        }
        // runc adds one rule for each of these to every name.
        reader.spend(names.len().saturating_mul(64 * (written.len() + 1)), node)?;
        (comparisons.len() == written.len()).then_some(Self {
            node: stated.value,
            names,
            action,
            comparisons,
            requirements,
        })
    }
}
