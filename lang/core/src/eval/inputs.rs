//! The values of the request that a condition can read.

use std::sync::Arc;

use polc_syntax::text::Word;
use polc_syntax::value::Value;

use crate::policy::Input;

/// The values of the request being decided.
#[derive(Clone, Default)]
pub struct Inputs {
    values: [Option<Value>; Input::ALL.len()],
    /// Where the request's relative paths start, if not at the workspace.
    pub(super) directory: Option<Arc<str>>,
}

impl Inputs {
    pub fn insert(&mut self, input: Input, value: Value) {
        self.values[input as usize] = Some(value);
    }

    pub fn get(&self, input: Input) -> Option<&Value> {
        self.values[input as usize].as_ref()
    }

    #[must_use]
    pub fn with(mut self, input: Input, value: Value) -> Self {
        self.insert(input, value);
        self
    }
}
