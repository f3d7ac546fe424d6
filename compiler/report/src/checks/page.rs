//! A check's page in the manual.

use polc_syntax::diagnostic::Code;

pub struct Page {
    pub code: Code,
    /// What the check finds, as a phrase.
    pub finds: &'static str,
    /// Why that matters and what to do, in Markdown.
    pub about: &'static str,
    /// A policy with this finding, and the same without any. The tests run both.
    pub examples: [&'static str; 2],
}
