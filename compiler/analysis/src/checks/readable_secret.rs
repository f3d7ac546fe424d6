//! `readable-secret`: a well-known store of credentials that can be read.

use polc_core::policy::{SecretSource, Verb};
use polc_syntax::diagnostic::Code;

use super::checker::Checker;
use super::facts::ReadableSecret;

pub fn run(checker: &Checker) {
    let mut stores = checker.protected_paths(Verb::Read, |_| true);
    stores.retain(|store| !checker.is_closed_by_its_mode(store));
    checker.report_paths(Code::ReadableSecret, Verb::Read, &stores, ReadableSecret::WellKnown);

    let files = checker.policy.credentials.iter().filter(|credential| credential.source.0 == SecretSource::File);
    let files: Vec<_> = files.filter_map(|credential| checker.literal_path(&credential.source.1)).collect();
    checker.report_paths(Code::ReadableSecret, Verb::Read, &files, ReadableSecret::CredentialSources);
}
