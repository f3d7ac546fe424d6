//! A grant of a command that gives more than its name suggests.

use polc_formats::commands::Power;
use polc_solver::Witness;

use crate::rule_pattern::RulePattern;

/// A grant that lets the agent start a shell, an interpreter, a downloader or `sudo` with no approval.
pub(crate) struct Hazard<'a> {
    pub grant: RulePattern<'a>,
    pub power: Power,
    /// The words of a command that shows it.
    pub example: Vec<String>,
    pub witness: Option<Witness>,
    pub is_confined: bool,
}
