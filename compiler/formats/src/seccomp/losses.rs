//! Collects the unmodelled parts of a profile.

use std::collections::BTreeMap;

use polc_core::policy::{Loss, Verb};
use polc_syntax::ast::Selector;

use super::action::{Action, ActionName, Response};
use crate::reader::Reader;
use crate::tree::Node;

/// The unmodelled parts by description, so that each is reported once. A grant has a selector for the calls that it may
/// allow.
#[derive(Default)]
pub(crate) struct Losses<'n>(BTreeMap<String, (&'n Node, Loss, Option<Selector>)>);

impl<'n> Losses<'n> {
    pub fn add(&mut self, node: &'n Node, loss: Loss, what: String) {
        self.0.entry(what).or_insert((node, loss, None));
    }

    /// `calls` are the calls that the unmodelled part may allow.
    pub(crate) fn add_grant(&mut self, node: &'n Node, what: String, calls: Option<Selector>) {
        self.0.entry(what).or_insert((node, Loss::Grant, calls));
    }

    pub fn report(self, reader: &mut Reader) {
        for (what, (node, loss, calls)) in self.0 {
            if loss == Loss::Grant {
                reader.unmodelled_grant(node, Verb::Syscall, what, calls.as_slice());
            } else {
                reader.unmodelled(node, Verb::Syscall, loss, what);
            }
        }
    }

    /// Records an action that the language lacks. `calls` selects the calls that get the action, and `words` describes
    /// them.
    pub(crate) fn of_action(&mut self, node: &'n Node, action: Action, words: &str, calls: Selector) {
        let what = format!("{action} {words}");
        match action.name {
            ActionName::Trace | ActionName::Notify => self.add_grant(node, what, Some(calls)),
            ActionName::Trap => self.add(node, Loss::Behaviour, what),
            ActionName::Errno if action.response() != Response::Errno(action.number) => {
                self.add(node, Loss::Behaviour, what)
            }
            _ => {}
        }
    }
}
