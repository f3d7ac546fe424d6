//! The files of an export. Each is read back into a design, which must spell that very file again, and is then held
//! against the design that the policy gives.

use std::collections::BTreeSet;

use polc_core::policy::Verb;
use polc_core::region::Region;
use polc_core::request::Request;
use polc_syntax::text::{self, quote};
use polc_targets::export::design::{Design, Place, rights_at};
use polc_targets::export::{Attachment, Export, process};
use polc_targets::files::nearest;
use polc_targets::gvisor;
use polc_targets::ledger::{Ledger, Status};

use super::audit::Audit;
use super::gaps::Gap;
use super::{Kind, accounts, monitor, oci, seccomp};

const UNAVOIDABLE: &str = "the target cannot help letting this through";

pub fn verify(audit: &mut Audit, export: &Export) -> Result<(), String> {
    let (wanted, emitted) = export.emit(audit.job)?;
    let texts: Vec<Option<&str>> = export.documents.iter().map(|name| audit.text(name)).collect();
    // Findings are about the last artifact, and the design is in the first.
    audit.read.rotate_left(1);
    let texts: Option<Vec<&str>> = texts.into_iter().collect();
    if let Some(texts) = texts
        && let Some(found) = audit.understood((export.read)(&texts))
    {
        compare(audit, &found, &wanted);
        for ((name, text), spelt) in export.documents.iter().zip(texts).zip((export.write)(audit.job, &found)) {
            expect_text(audit, name, text, &spelt);
        }
    }
    let directory = format!("{}/", audit.target);
    for name in
        audit.output.files.keys().filter(|name| name.starts_with(&directory) && !emitted.files.contains_key(*name))
    {
        audit.report(Kind::Unproved, format!("{} is beside it, and is no file of this target", quote(name)));
    }
    adopt(audit, &emitted.ledger);
    accounts::check_terms(audit, emitted.assumptions, emitted.baseline);
    for (name, attachment) in export.attachments {
        match attachment {
            Attachment::Filter => seccomp::verify_program(audit, name),
            Attachment::Profile => verify_profile(audit, name),
            Attachment::Monitor => monitor::verify_file(audit, name),
            Attachment::LauncherPolicy if audit.job.options.launcher.is_none() => {}
            Attachment::LauncherPolicy => oci::launch::verify_policy(audit, name, true),
            Attachment::Empty if audit.bytes(name).is_none_or(<[u8]>::is_empty) => {}
            Attachment::Empty => audit.report(Kind::Unproved, "it is not empty"),
        }
    }
    Ok(())
}

fn verify_profile(audit: &mut Audit, name: &'static str) {
    let profile = match process::wants_gvisor(audit.job) {
        false => audit.json(name),
        true => audit.json(name).and_then(|mut profile| {
            gvisor::profile_from_runsc(&mut profile);
            audit.understood(serde_json::from_value(profile).map_err(|error| error.to_string()))
        }),
    };
    profile.into_iter().for_each(|profile| seccomp::verify_profile(audit, &profile));
}

/// Tools differ from polc in how they read what it would not write, so no other spelling is taken for the same.
pub fn expect_text(audit: &mut Audit, artifact: &'static str, found: &str, wanted: &str) {
    let mut pairs = found.split('\n').map(Some).chain([None]).zip(wanted.split('\n').map(Some).chain([None]));
    let Some(place) = pairs.position(|(found, wanted)| found != wanted) else { return };
    let line = found.split('\n').nth(place).unwrap_or_default();
    let message = match line.ends_with('\r') {
        true => "its lines end in CRLF, and polc writes LF".to_owned(),
        false => format!("line {} is not as polc writes it: {}", place + 1, quote(&text::shorten(line.trim(), 120))),
    };
    audit.push(super::Finding { artifact, kind: Kind::Unproved, message, witness: None, rules: Vec::new() });
}

/// Holds `coverage.json` to the account that the target gives with the options in force.
pub fn adopt(audit: &mut Audit, ledger: &Ledger) {
    for (&(subject, verb), verdict) in ledger.entries() {
        if !polc_targets::catalogue::governs(audit.target, verb) {
            continue;
        }
        match verdict.status {
            Status::Elsewhere => _ = audit.delegated.insert((subject, verb)),
            Status::Gap => audit.gaps.extend(verdict.leaks.iter().map(|leak| match verb.zip(leak.requests.clone()) {
                Some((verb, requests)) => Gap::anywhere(subject, verb, UNAVOIDABLE, requests),
                None => Gap::without_request(subject, verb, UNAVOIDABLE),
            })),
            status => audit.derive(subject, verb, status, &verdict.reason),
        }
    }
}

fn compare(audit: &mut Audit, found: &Design, wanted: &Design) {
    let before = audit.findings.len();
    if found == wanted {
        return;
    }
    for path in found.places.keys().chain(wanted.places.keys()).collect::<BTreeSet<_>>() {
        let [has, should] = [found, wanted].map(|design| rights_at(&design.places, path));
        let is_private = |design: &Design| matches!(nearest(&design.places, path), Some(Place::Scratch(_)));
        if let Some(verb) = (has - should).verbs().next() {
            audit.allows(&Request::Path(verb, path.clone()));
        } else if let Some(verb) = (should - has).verbs().next() {
            audit.report(Kind::Narrows, format!("it refuses to {verb} {}, which the policy grants", quote(path)));
        } else if is_private(wanted) && !is_private(found) {
            audit.report(Kind::Widens, format!("it gives the host's {} in place of a private one", quote(path)));
        }
    }
    compare_doors(audit, found, wanted);
    found.variables.difference(&wanted.variables).for_each(|name| audit.allows(&Request::Env(name.clone())));
    for (resource, _) in wanted.limits.iter().filter(|(it, most)| found.limits.get(it).is_none_or(|has| has > most)) {
        audit.report(Kind::Widens, format!("it does not keep the limit on {resource}"));
    }
    if let Some(account) = wanted.account.filter(|_| found.account != wanted.account) {
        audit.report(Kind::Widens, format!("it does not run as {}:{}", account.uid, account.gid));
    }
    if audit.findings.len() == before {
        audit.report(Kind::Unproved, "it is not what the policy gives with the options in force");
    }
}

fn compare_doors(audit: &mut Audit, found: &Design, wanted: &Design) {
    let shut = Region::any(found.denied.iter().map(|door| door.shut()));
    let has_lost_denials = !found.denied.is_superset(&wanted.denied);
    let changed =
        found.doors.iter().filter(|(door, passage)| has_lost_denials || wanted.doors.get(door) != Some(passage));
    for (door, passage) in changed.take(super::audit::MOST_FINDINGS) {
        let beyond = |verb| {
            let point = door.passing(passage, verb).without(&shut).without(&audit.standing(verb).allowed()).find();
            Some(Request::from_point(verb, &point.ok()??))
        };
        [Verb::Connect, Verb::Http].into_iter().find_map(beyond).into_iter().for_each(|it| audit.allows(&it));
    }
    for door in wanted.doors.keys().filter(|door| !found.doors.contains_key(door)) {
        audit.report(Kind::Narrows, format!("it does not open {}, which the policy grants", quote(&door.host)));
    }
}
