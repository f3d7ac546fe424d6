//! The checks. Each has one file, with the text of its page in the manual and two examples that the tests run.

mod approval_bypass;
mod assertion_failed;
mod checker;
mod dangerous_privilege;
mod dead_allow;
mod dead_ask;
mod exec_without_read;
mod flows;
mod ineffective;
mod internal_network;
mod interpreter;
mod narrow_deny;
mod near_miss;
mod possible_grants;
mod protected;
mod readable_secret;
mod redundant;
mod repeated_item;
mod test_failed;
mod trifecta;
mod unbounded_rule;
mod unguarded_irreversible;
mod unguarded_lookup;
mod unproved;
mod unreachable_tool;
mod unsatisfiable;
mod unused;
mod waivers;
mod writable_config;
mod writable_program;

use polc_core::policy::Policy;
use polc_solver::{Model, Vocabulary};
use polc_syntax::diagnostic::{Code, Diagnostic, Severity};
use polc_syntax::source::Sources;

pub use self::checker::{Checker, Item};
pub use self::interpreter::escapes;
use self::waivers::Waivers;

pub struct Check {
    pub code: Code,
    /// What it finds, as a phrase.
    pub finds: &'static str,
    /// Why that matters and what to do, in Markdown.
    pub about: &'static str,
    /// A policy with this finding, and the same without any.
    pub examples: [&'static str; 2],
    run: fn(&Checker),
}

/// `unused` comes last, since it reports the waivers that no other check needed.
pub const CATALOGUE: &[Check] = &[
    dead_allow::CHECK,
    dead_ask::CHECK,
    unsatisfiable::CHECK,
    unreachable_tool::CHECK,
    approval_bypass::CHECK,
    assertion_failed::CHECK,
    unproved::CHECK,
    test_failed::CHECK,
    redundant::CHECK,
    trifecta::CHECK,
    unguarded_irreversible::CHECK,
    readable_secret::CHECK,
    writable_config::CHECK,
    writable_program::CHECK,
    internal_network::CHECK,
    interpreter::CHECK,
    narrow_deny::CHECK,
    unguarded_lookup::CHECK,
    dangerous_privilege::CHECK,
    exec_without_read::CHECK,
    near_miss::CHECK,
    repeated_item::CHECK,
    ineffective::CHECK,
    unbounded_rule::CHECK,
    unused::CHECK,
];

/// The assertions that fail or are unproved.
pub fn assertions(policy: &Policy, sources: &Sources) -> Vec<Diagnostic> {
    let vocabulary = Vocabulary::default();
    let model = Model::new(policy, &vocabulary);
    Checker::new(&model, &vocabulary, sources).only(&[Code::AssertionFailed])
}

/// Every finding of this severity or a graver one, in the order of their places. `read` are the warnings that reading the
/// policy gave, which waivers also apply to.
pub fn run(policy: &Policy, sources: &Sources, read: Vec<Diagnostic>, least: Severity) -> Vec<Diagnostic> {
    let vocabulary = Vocabulary::default();
    let model = Model::new(policy, &vocabulary);
    let checker = Checker::new(&model, &vocabulary, sources);
    checker.run(read, least);
    checker.finish()
}

impl Checker<'_> {
    pub fn run(&self, read: Vec<Diagnostic>, least: Severity) {
        for warning in read.into_iter().filter(|warning| warning.code.severity() >= least) {
            self.report(warning, &[]);
        }
        CATALOGUE.iter().filter(|check| check.code.severity() >= least).for_each(|check| (check.run)(self));
    }

    /// The findings of these checks alone, so that what is unproved is known to be theirs.
    pub fn only(self, codes: &[Code]) -> Vec<Diagnostic> {
        CATALOGUE.iter().filter(|check| codes.contains(&check.code)).for_each(|check| (check.run)(&self));
        self.finish()
    }

    #[must_use]
    pub fn ignoring_waivers(mut self) -> Self {
        self.waivers = Waivers::none(self.model);
        self
    }
}
