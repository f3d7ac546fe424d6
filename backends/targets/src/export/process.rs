//! The lowering of the `sandbox` block and of the environment, which the exports share.

use std::collections::BTreeSet;

use polc_core::pattern;
use polc_core::policy::{Isolation, SecretSource, Setting, Verb};
use polc_core::region::{Field, Point};

use crate::account::{Account, look_up};
use crate::approximation::UnderApproximation;
use crate::enforcement::{CoverageEntries, Enforcement};
use crate::gap_cause::GapCause;
use crate::job::Job;

/// What `LC_*` is usually granted for.
#[rustfmt::skip]
const LOCALE: [&str; 7] = ["LC_ALL", "LC_COLLATE", "LC_CTYPE", "LC_MESSAGES", "LC_MONETARY", "LC_NUMERIC", "LC_TIME"];

/// Records each setting. `isolation` is compared with `provided`, and `enforcement` is asked about the others.
pub(crate) fn record_settings(
    job: &Job,
    provided: Isolation,
    coverage: &mut CoverageEntries,
    enforcement: impl Fn(&Setting) -> Enforcement,
) {
    for (subject, setting) in job.settings() {
        let enforcement = match setting {
            Setting::Isolation(wanted) if *wanted <= provided => Enforcement::exact(),
            Setting::Isolation(wanted) => Enforcement::gap(
                GapCause::WeakerIsolation { provided, wanted: *wanted },
                None,
                &["build for a target that isolates so much: `docker`, `kubernetes`, `gvisor` or `firecracker`"],
            ),
            setting => enforcement(setting),
        };
        coverage.record(subject, None, enforcement);
    }
}

pub(crate) fn left_to_starter(_: &Setting) -> Enforcement {
    Enforcement::elsewhere("this tool has no such setting, so whatever starts it must hold this")
}

/// The strongest isolation that the scope asks for.
pub fn isolation(job: &Job) -> Isolation {
    let levels =
        job.settings().filter_map(|(_, it)| if let Setting::Isolation(level) = it { Some(*level) } else { None });
    levels.max().unwrap_or(Isolation::Native)
}

pub(crate) fn wants_gvisor(job: &Job) -> bool {
    isolation(job) == Isolation::Gvisor
}

/// The account that `user` names, and the enforcement of that setting.
pub fn account(job: &Job) -> (Option<Account>, Enforcement) {
    let user = job.policy.sandbox_in(job.scope).user;
    match user.map(|user| look_up(&user, job.image.or(job.root))).transpose() {
        Ok(account) => (account, Enforcement::exact()),
        Err(error) => (
            None,
            Enforcement::detailed_gap(GapCause::UnknownUser, error.to_string(), None, &["give the user as numbers"]),
        ),
    }
}

pub(crate) fn is_variable_name(name: &str) -> bool {
    name.starts_with(|c: char| !c.is_ascii_digit()) && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
}

/// The variables to pass on by name. An image has its own values for the variables that `std/base` grants.
pub fn variables(job: &Job, has_image: bool, coverage: &mut CoverageEntries) -> BTreeSet<String> {
    let approximation = UnderApproximation::of(job, Verb::Env);
    let point = |name: &str| Point::default().with_text(Field::Name, name);
    let is_secret =
        |name: &str| job.policy.credentials.iter().any(|it| it.source == (SecretSource::Env, name.to_owned()));
    let mut passed = BTreeSet::new();
    for grant in &approximation.grants {
        if has_image && job.is_from_std_base(grant.subject) {
            coverage.record(grant.subject, Verb::Env, Enforcement::stricter("the image has its own values for these"));
            continue;
        }
        let spelt = grant.selector.patterns.iter().map(|pattern| pattern::alternatives(&pattern.written));
        let names: Vec<String> = spelt.flat_map(|names| names.unwrap_or_else(|| vec![String::new()])).collect();
        let is_passed = |name: &str| is_variable_name(name) && !is_secret(name);
        if !names.iter().all(|name| is_passed(name)) {
            let reason =
                "variables are passed by name: a wildcard passes only the locale's, and no credential is passed";
            coverage.record(grant.subject, Verb::Env, Enforcement::stricter(reason));
        }
        let granted = names.into_iter().chain(LOCALE.map(str::to_owned));
        passed.extend(granted.filter(|name| is_passed(name) && grant.region.contains(&point(name))));
    }
    passed.retain(|name| !approximation.restrictions.iter().any(|rule| rule.region.contains(&point(name))));
    coverage.merge(approximation.coverage);
    passed
}
