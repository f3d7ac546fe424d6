//! What the exports do alike with the `sandbox` block, the environment, and the verbs that they shut altogether.

use std::collections::BTreeSet;

use polc_core::pattern;
use polc_core::policy::{Isolation, SecretSource, Setting, Verb};
use polc_core::region::{Field, Point};

use crate::job::Job;
use crate::ledger::{Ledger, Verdict};
use crate::oci::config::Account;
use crate::oci::root::is_of_std_base;
use crate::oci::settings::look_up;
use crate::standing::Standing;

/// What `LC_*` is usually granted for.
#[rustfmt::skip]
const LOCALE: [&str; 7] = ["LC_ALL", "LC_COLLATE", "LC_CTYPE", "LC_MESSAGES", "LC_MONETARY", "LC_NUMERIC", "LC_TIME"];

/// Nothing of these verbs gets through, whatever is granted.
pub fn shut(job: &Job, verbs: &[Verb], reason: &str, ledger: &mut Ledger) {
    for verb in verbs {
        let standing = Standing::new(job.policy, job.scope, *verb);
        standing.grants.iter().for_each(|grant| ledger.record(grant.subject, *verb, Verdict::stricter(reason)));
        ledger.absorb(standing.ledger);
    }
}

/// `verdict` is asked about all but `isolation`, of which the target provides this much.
pub fn settle(job: &Job, provided: Isolation, ledger: &mut Ledger, verdict: impl Fn(&Setting) -> Verdict) {
    for (subject, setting) in job.settings() {
        let verdict = match setting {
            Setting::Isolation(wanted) if *wanted <= provided => Verdict::exact(),
            Setting::Isolation(wanted) => Verdict::gap(
                format!("its isolation is `{provided}`, which is weaker than `{wanted}`"),
                None,
                &["build for a target that isolates so much: `docker`, `kubernetes`, `gvisor` or `firecracker`"],
            ),
            setting => verdict(setting),
        };
        ledger.record(subject, None, verdict);
    }
}

pub fn left_to_starter(_: &Setting) -> Verdict {
    Verdict::elsewhere("this tool has no such setting, so whatever starts it must hold this")
}

/// The strongest that the scope asks for.
pub fn isolation(job: &Job) -> Isolation {
    let levels =
        job.settings().filter_map(|(_, it)| if let Setting::Isolation(level) = it { Some(*level) } else { None });
    levels.max().unwrap_or(Isolation::Native)
}

pub fn wants_gvisor(job: &Job) -> bool {
    isolation(job) == Isolation::Gvisor
}

/// The account that `user` names, and what to say of that setting.
pub fn account(job: &Job) -> (Option<Account>, Verdict) {
    let user = job.policy.sandbox_in(job.scope).user;
    match user.map(|user| look_up(&user, job.image.or(job.root))).transpose() {
        Ok(account) => (account, Verdict::exact()),
        Err(reason) => (None, Verdict::gap(reason, None, &["give the user as numbers"])),
    }
}

pub fn is_variable_name(name: &str) -> bool {
    name.starts_with(|c: char| !c.is_ascii_digit()) && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
}

/// The variables to pass on by name. An image has its own of those that `std/base` grants.
pub fn variables(job: &Job, has_image: bool, ledger: &mut Ledger) -> BTreeSet<String> {
    let standing = Standing::new(job.policy, job.scope, Verb::Env);
    let point = |name: &str| Point::default().with_text(Field::Name, name);
    let is_secret =
        |name: &str| job.policy.credentials.iter().any(|it| it.source == (SecretSource::Env, name.to_owned()));
    let mut passed = BTreeSet::new();
    for grant in &standing.grants {
        if has_image && is_of_std_base(job, grant.subject) {
            ledger.record(grant.subject, Verb::Env, Verdict::stricter("the image has its own values for these"));
            continue;
        }
        let spelt = grant.selector.patterns.iter().map(|target| pattern::alternatives(&target.written));
        let names: Vec<String> = spelt.flat_map(|names| names.unwrap_or_else(|| vec![String::new()])).collect();
        let is_passed = |name: &str| is_variable_name(name) && !is_secret(name);
        if !names.iter().all(|name| is_passed(name)) {
            let reason =
                "variables are passed by name: a wildcard passes only the locale's, and no credential is passed";
            ledger.record(grant.subject, Verb::Env, Verdict::stricter(reason));
        }
        let granted = names.into_iter().chain(LOCALE.map(str::to_owned));
        passed.extend(granted.filter(|name| is_passed(name) && grant.region.contains(&point(name))));
    }
    passed.retain(|name| !standing.restrictions.iter().any(|part| part.region.contains(&point(name))));
    ledger.absorb(standing.ledger);
    passed
}
