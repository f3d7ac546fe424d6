//! Collects the unmodelled parts of a profile.

use std::collections::BTreeMap;

use polc_core::policy::{Loss, Meaning, Unmodelled, Verb};
use polc_syntax::ast::Selector;

use super::action::{Action, ActionName, Response};
use crate::reader::Reader;
use crate::tree::Node;

/// The unmodelled parts by description, so that each is reported once.
#[derive(Default)]
pub(crate) struct Losses<'n>(BTreeMap<String, Lost<'n>>);

pub(crate) struct Lost<'n> {
    node: &'n Node,
    loss: Loss,
    /// For a grant, the calls that it may allow.
    calls: Option<Selector>,
    pub meaning: Option<Meaning>,
    pub parts: Option<Vec<Unmodelled>>,
}

impl<'n> Losses<'n> {
    pub fn add(&mut self, node: &'n Node, loss: Loss, what: String) -> &mut Lost<'n> {
        self.0.entry(what).or_insert(Lost { node, loss, calls: None, meaning: None, parts: None })
    }

    /// `calls` are the calls that the unmodelled part may allow.
    pub(crate) fn add_grant(&mut self, node: &'n Node, what: String, calls: Option<Selector>) -> &mut Lost<'n> {
        self.0.entry(what).or_insert(Lost { node, loss: Loss::Grant, calls, meaning: None, parts: None })
    }

    pub fn report(self, reader: &mut Reader) {
        for (what, Lost { node, loss, calls, meaning, parts }) in self.0 {
            let record = |reader: &mut Reader| match loss {
                Loss::Grant => reader.unmodelled_grant(node, Verb::Syscall, what, calls.as_slice()),
                Loss::Restriction | Loss::Behaviour => reader.unmodelled(node, Verb::Syscall, loss, what),
            };
            reader.with_meaning(meaning, |reader| reader.with_parts(parts, record));
        }
    }

    /// Records an action that the language lacks. `calls` selects the calls that get the action, and `words` describes
    /// them.
    pub(crate) fn of_action(&mut self, node: &'n Node, action: Action, words: &str, calls: Selector) {
        let what = format!("{action} {words}");
        match action.name {
            ActionName::Trace | ActionName::Notify => _ = self.add_grant(node, what, Some(calls)),
            ActionName::Trap => _ = self.add(node, Loss::Behaviour, what),
            ActionName::Errno if action.response() != Response::Errno(action.number) => {
                self.add(node, Loss::Behaviour, what);
            }
            _ => {}
        }
    }
}
