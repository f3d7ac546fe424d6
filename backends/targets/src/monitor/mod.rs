//! The `monitor` target, which enforces every statement as written, except limits on bytes.

pub mod bundle;

use std::collections::BTreeMap;

use polc_core::policy::{Amount, Verb};
use polc_syntax::text::Word;

pub use self::bundle::{ASSUMPTIONS, Bundle, BundleError, FILE_NAME, bundle, bundle_of};
use crate::emitted::Emitted;
use crate::enforcement::Enforcement;
use crate::job::Job;
use crate::subject::Subject;

pub fn emit(job: &Job) -> Emitted {
    let policy = job.policy;
    let mut emitted = Emitted {
        files: BTreeMap::from([(FILE_NAME.to_owned(), bundle(job).into())]),
        assumptions: ASSUMPTIONS.map(str::to_owned).into(),
        ..Emitted::default()
    };
    for verb in Verb::ALL.iter().copied() {
        emitted.coverage.record(Subject::Default, verb, Enforcement::exact());
    }
    for (index, rule) in policy.rules.iter_enumerated() {
        for verb in &rule.selector.verbs {
            emitted.coverage.record(Subject::Rule(index), *verb, Enforcement::exact());
        }
    }
    for (index, limit) in policy.limits.iter_enumerated() {
        let enforcement = match limit.amount {
            Amount::Requests(_) => Enforcement::exact(),
            Amount::Bytes(_) => Enforcement::elsewhere("only `polc gate` and `polc run` see how large a request is"),
        };
        emitted.coverage.record(Subject::Limit(index), limit.selector.verbs[0], enforcement);
    }
    emitted
}
