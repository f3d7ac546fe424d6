//! The sentences for each kind of change.

use std::collections::BTreeSet;

use polc_analysis::diff::{ChangeKind, CredentialChange, LostSetting, Privilege, WaiverSubject, key_of};
use polc_core::policy::{Amount, Effect, Meaning, Resource, TRUSTED, User, Verb};
use polc_syntax::text::{self, quote};

use super::phrase::{self, quoted};

const UNMODELLED: &str = "what the tool allows by itself";

/// What a policy is compared with.
#[derive(Clone, Copy, PartialEq)]
pub enum Baseline {
    OtherVersion,
    Ceiling,
}

/// Both sentences read on from "the policy", or from "the agent" for a changed answer or entry. A user's text stands in them only within double quotes.
pub struct Summary {
    /// What the change is listed under.
    pub subject: String,
    /// What to say of the loose side.
    pub looser: String,
    /// What to say of the strict side.
    pub stricter: String,
}

pub fn summary(kind: &ChangeKind, baseline: Baseline) -> Summary {
    let lapses = |verb: &str| match baseline {
        Baseline::OtherVersion => format!("no longer {verb}s"),
        Baseline::Ceiling => format!("does not {verb}"),
    };
    let (subject, [looser, stricter]) = match kind {
        ChangeKind::Answer { action, strict, loose } if baseline == Baseline::OtherVersion => {
            let what = phrase::infinitive(action);
            let [more, some] = if action.is_partial { [", in more cases", ", in some cases"] } else { [""; 2] };
            let sentences = match (strict, loose) {
                (Effect::Ask, _) => {
                    // What a tool runs unasked by itself is no news to the author of a rule.
                    let more = if action.is_translated && action.verbs == [Verb::Run] { "" } else { more };
                    [format!("can now {what} without asking{more}"), format!("must now ask to {what}{some}")]
                }
                (_, Effect::Ask) => [
                    format!("can now {what} if someone approves{more}"),
                    format!("can no longer {what}, even with approval{some}"),
                ],
                _ => [format!("can now {what}{more}"), format!("can no longer {what}{some}")],
            };
            (phrase::subject(action), sentences)
        }
        ChangeKind::Answer { action, strict, loose } => {
            let what = phrase::action(action);
            let sentences = match (strict, loose) {
                (Effect::Ask, _) => [format!("needs no approval for {what}"), format!("needs approval for {what}")],
                (_, Effect::Ask) => {
                    [format!("allows {what}, with approval"), format!("denies {what}, even with approval")]
                }
                _ => [format!("allows {what}"), format!("denies {what}")],
            };
            (phrase::subject(action), sentences)
        }
        ChangeKind::WeakerApproval { action, approval } => {
            let (what, name) =
                (phrase::action(action), approval.as_deref().map_or("whoever started polc".to_owned(), quoted));
            let looser =
                format!("lets {what} pass an approval that is weaker than that of {name}, or that others give");
            (phrase::subject(action), [looser, format!("holds {what} to the approval of {name} as it now stands")])
        }
        ChangeKind::NoKill(action) => {
            let what = phrase::action(action);
            (
                phrase::subject(action),
                [format!("lets the process live after {what}"), format!("kills the process for {what}")],
            )
        }
        ChangeKind::Limit { action, amount, period } => {
            let amount = match amount {
                Amount::Requests(count) => count.to_string(),
                Amount::Bytes(bytes) => format!("{bytes} bytes"),
            };
            let what = format!("{amount} per {period} on {}", phrase::action(action));
            (
                phrase::subject(action),
                [format!("{} to the limit of {what}", lapses("keep")), format!("keeps to a limit of {what}")],
            )
        }
        ChangeKind::Setting(lost) => {
            let what = setting(lost);
            (
                "the sandbox".to_owned(),
                [lapses("hold"), "holds".to_owned()].map(|verb| format!("{verb} the sandbox to {what}")),
            )
        }
        ChangeKind::Privilege(privilege) => {
            let how = match privilege {
                Privilege::Root => "as root",
                Privilege::RootGroup => "in root's group",
            };
            ("the sandbox".to_owned(), [format!("runs {how}"), format!("no longer runs {how}")])
        }
        ChangeKind::Cache(path) => {
            let cache = format!("a cache of its own at {}", quote(path));
            ("the sandbox".to_owned(), [format!("has {cache}"), format!("no longer has {cache}")])
        }
        ChangeKind::Credential { name, patterns, change } => {
            (format!("the credential {}", quoted(name)), credential(&quoted(name), patterns, change))
        }
        ChangeKind::LostAssertion { statement } => (
            "assertions".to_owned(),
            ["no longer proves", "proves"].map(|verb| format!("{verb} {}", quoted(statement))),
        ),
        ChangeKind::NewWaiver { subject, because } => {
            let what = match subject {
                WaiverSubject::Check(check) => format!("the check {check}"),
                WaiverSubject::Gap(target) => format!("a gap in {target}"),
            };
            (
                "waivers".to_owned(),
                [format!("waives {what}, because {}", quoted(because)), format!("waives less of {what}")],
            )
        }
        ChangeKind::LostLabel { action, label } => {
            let what = format!("{} as {}", phrase::action(action), quoted(label));
            (phrase::subject(action), [format!("no longer labels all {what}"), format!("labels {what}")])
        }
        ChangeKind::NewTrust(action) => {
            let what = format!("{} as {}", phrase::action(action), quoted(TRUSTED));
            (phrase::subject(action), [format!("labels {what}"), format!("no longer labels all {what}")])
        }
        ChangeKind::LostEffectRecords { tool, verb } => {
            let tool = quoted(tool);
            let what = format!("calls of {tool} the labels, approvals and limits of what they {verb}");
            (format!("the tool {tool}"), [format!("no longer gives {what}"), format!("gives {what}")])
        }
        ChangeKind::NewEffectRecords { tool, verb } => {
            let tool = quoted(tool);
            let what = format!("labels or approvals for what calls of {tool} {verb}, which a condition may accept");
            (format!("the tool {tool}"), [format!("records {what}"), format!("no longer records {what}")])
        }
        ChangeKind::MoreApprovalRecords { approval } => approval_records(approval, ["more", "fewer"]),
        ChangeKind::FewerApprovalRecords { approval } => approval_records(approval, ["fewer", "more"]),
        ChangeKind::NewCommandLabel { label } => {
            let what = format!("commands the label {}, which a condition may accept", quoted(label));
            (format!("the label {}", quoted(label)), [format!("gives {what}"), format!("no longer gives {what}")])
        }
        ChangeKind::LostCommandLabel { label } => {
            let what = format!("commands the label {}, which holds later requests back", quoted(label));
            (format!("the label {}", quoted(label)), [format!("no longer gives {what}"), format!("gives {what}")])
        }
        ChangeKind::MoreRefusals { tool } => {
            let what = tool.as_ref().map_or("requests".to_owned(), |tool| format!("calls of {}", quoted(tool)));
            ("refused requests".to_owned(), [format!("refuses more {what}"), format!("refuses fewer {what}")])
        }
        ChangeKind::UnmodelledGrant(action) => {
            let what = action.as_ref().map_or("more".to_owned(), phrase::action);
            (
                action.as_ref().map_or(UNMODELLED.to_owned(), phrase::subject),
                [format!("allows {what}"), format!("denies {what}")],
            )
        }
        ChangeKind::Entry(Meaning { subject, action, .. }) => {
            (subject.clone(), ["now", "no longer"].map(|adverb| with_adverb(adverb, action)))
        }
        ChangeKind::EditedEntry(Meaning { subject, action, .. }) => (
            subject.clone(),
            [(); 2].map(|()| match action.contains(subject) {
                true => format!("{}, with other settings than before", with_adverb("now", action)),
                false => format!("{}, as {subject} has changed", with_adverb("now", action)),
            }),
        ),
        ChangeKind::UnmodelledEntry(entry) => unmodelled(entry, ["adds", "removes"]),
        ChangeKind::UnmodelledEdit(entry) => unmodelled(entry, ["changes"; 2]),
    };
    Summary { subject, looser, stricter }
}

fn with_adverb(adverb: &str, action: &str) -> String {
    match action.split_once(' ') {
        Some((verb @ ("is" | "can"), rest)) => format!("{verb} {adverb} {rest}"),
        _ => format!("{adverb} {action}"),
    }
}

fn unmodelled(entry: &str, verbs: [&str; 2]) -> (String, [String; 2]) {
    let subject = quoted(key_of(entry).unwrap_or(entry));
    let sentences = verbs.map(|verb| format!("{verb} {subject}, whose effect polc cannot tell"));
    (subject, sentences)
}

fn setting(setting: &LostSetting) -> String {
    match setting {
        LostSetting::User(User::Ids { uid, gid }) => format!("the account {uid}:{gid}"),
        LostSetting::User(User::Named(name)) => format!("the account {}", quote(name)),
        LostSetting::Limit(resource, amount) => match resource {
            Resource::Memory => format!("a limit of {amount} bytes of memory"),
            Resource::Cpus => format!("a limit of {} processors", *amount as f64 / 1_000.0),
            Resource::Timeout => format!("a limit of {amount} seconds"),
            Resource::Processes | Resource::Files => format!("a limit of {amount} {resource}"),
        },
        LostSetting::Isolation(isolation) => format!("{isolation} isolation"),
        LostSetting::Scratch { path, bytes: None } => format!("a private {}", quote(path)),
        LostSetting::Scratch { path, bytes: Some(bytes) } => {
            format!("a private {} of at most {bytes} bytes", quote(path))
        }
    }
}

fn credential(name: &str, patterns: &[String], change: &CredentialChange) -> [String; 2] {
    let destinations: BTreeSet<String> = patterns.iter().map(|pattern| quoted(pattern)).collect();
    let destinations = text::some_of(destinations, "target").unwrap_or_default();
    match change {
        CredentialChange::NewSource(kind, source) => {
            let source = format!("{kind} {}", quoted(source));
            [
                format!("sends a secret from a new source, {source}, to {destinations}"),
                format!("no longer sends the secret from {source}"),
            ]
        }
        CredentialChange::Injection => [
            format!("sends the credential {name} in another way, or for longer"),
            format!("no longer sends the credential {name} in the same way, or for as long"),
        ],
        CredentialChange::MoreDestinations => [
            format!("sends the credential {name} further, to {destinations}"),
            format!("sends the credential {name} to less than {destinations}"),
        ],
    }
}

fn approval_records(approval: &str, amounts: [&str; 2]) -> (String, [String; 2]) {
    let name = quoted(approval);
    let sentences = amounts.map(|amount| format!("records {amount} approvals by {name}, which a condition reads"));
    (format!("the approval {name}"), sentences)
}
