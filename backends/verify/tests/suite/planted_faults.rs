//! Faults planted in a lowering must make `verify` fail.
//!
//! A fault is planted by lowering a mutated IR whose statements keep the policy's text and spans. The artifacts and
//! `coverage.json` are then just what a faulty target would give. Only a finding of [`Method::Policy`] counts, since a
//! faulty target would also make the same fresh build.

use std::collections::BTreeMap;

use polc_core::policy::{Policy, Scope, TargetName, TargetName::*};
use polc_syntax::source::Sources;
use polc_targets::job::{Job, Options};
use polc_targets::tree::{Entry, Tree, TreeError};
use polc_verify::{Finding, FindingKind, Method, Output, Report};

/// A policy, and the replacement in it that gives what a faulty lowering takes it to mean.
struct Fault<'f> {
    policy: &'f str,
    written: &'f str,
    lowered_as: &'f str,
    root: Option<&'f dyn Tree>,
}

fn fault<'f>(policy: &'f str, written: &'f str, lowered_as: &'f str) -> Fault<'f> {
    assert!(policy.contains(written));
    Fault { policy, written, lowered_as, root: None }
}

fn load(text: &str) -> (Policy, Sources) {
    let resolution = polc_core::resolve_text("policy.pol", text, &BTreeMap::new()).unwrap();
    (resolution.policy.unwrap_or_else(|| panic!("{text}\n{:?}", resolution.diagnostics)), resolution.sources)
}

impl Fault<'_> {
    /// Lowers `lowered`, and verifies the result against the policy. Every declared gap is accepted.
    fn verify(&self, target: TargetName, lowered: &str) -> Report {
        let ((policy, sources), (mut mutant, _)) = (load(self.policy), load(lowered));
        assert_eq!(mutant.rules.len(), policy.rules.len());
        for (mutated, rule) in mutant.rules.iter_mut().zip(&policy.rules) {
            mutated.origin = rule.origin.clone();
        }
        let options = Options { accept_gaps: true, root: self.root.map(|_| "/".to_owned()), ..Options::default() };
        let job = Job {
            policy: &policy,
            sources: &sources,
            scope: Scope::default(),
            options: &options,
            root: self.root,
            image: None,
        };
        let build = polc_targets::build::build(&Job { policy: &mutant, ..job }, &[target].into()).unwrap();
        polc_verify::verify(&job, Output { files: &build.files, coverage: &build.coverage, path_in_root: None })
            .unwrap()
    }

    /// Each target passes without the fault. With it, the comparison with the policy gives a finding of this kind,
    /// whose witness starts with `request`.
    #[track_caller]
    fn is_caught(&self, targets: &[TargetName], kind: FindingKind, request: &str) {
        for &target in targets {
            let control = self.verify(target, self.policy).findings;
            assert!(control.is_empty(), "{target} fails without the fault: {control:#?}");
            let findings = self.verify(target, &self.policy.replace(self.written, self.lowered_as)).findings;
            let is_shown = |finding: &Finding| {
                (finding.method, finding.kind) == (Method::Policy, kind)
                    && finding.witness.as_ref().is_some_and(|witness| witness.request.starts_with(request))
            };
            assert!(findings.iter().any(is_shown), "{target}: expected {kind} by {request}: {findings:#?}");
        }
    }

    #[track_caller]
    fn widens(&self, targets: &[TargetName], request: &str) {
        self.is_caught(targets, FindingKind::Widens, request);
    }
}

/// Those that can close a path inside a grant.
const NESTING: &[TargetName] = &[Oci, Gvisor, Bwrap, Docker, Kubernetes, Seatbelt, ClaudeCode, Srt, Codex];
const ADDITIVE: &[TargetName] = &[Landlock, OpenShell, Wasi];
const PROXIES: &[TargetName] = &[OpenShell, ClaudeCode, Srt, Codex];
const FILTERS: &[TargetName] = &[Seccomp, Oci, Bwrap, Docker];

/// The ways in which a lowering can take `allow SELECTOR` for granted when the policy does not grant it outright.
fn loosened_grants(selector: &str, targets: &[TargetName], request: &str) {
    let grant = format!("allow {selector}");
    let statements = [
        format!("{grant} if tainted(\"web\")"),
        format!("{grant} with approval"),
        format!("ask {selector}"),
        format!("task deploy {{ {grant} }}"),
    ];
    for statement in statements {
        fault(&format!("allow read, write \"/srv/own\"\n{statement}"), &statement, &grant).widens(targets, request);
    }
}

#[test]
fn a_grant_that_has_a_condition_an_approval_or_another_task_is_lowered_as_a_plain_one() {
    loosened_grants("read, write \"/srv/data\"", &[NESTING, ADDITIVE].concat(), "write \"/srv/data");
    loosened_grants("connect \"a.example\"", PROXIES, "connect \"a.example");
    loosened_grants("connect \"192.0.2.7:22\"", &[Nftables], "connect \"192.0.2.7:22");
    loosened_grants("listen 8080", &[Landlock, Nftables], "listen");
    loosened_grants("syscall ptrace", FILTERS, "syscall ptrace");
    loosened_grants("capability NET_RAW", &[Oci], "capability");
    loosened_grants("env \"TOKEN\"", &[Bwrap, Docker, Wasi, Codex], "env \"TOKEN\"");
}

#[test]
fn a_denial_of_a_path_is_dropped() {
    let policy = "allow read, write \"/srv\"\ndeny read, write \"/srv/keys\"";
    let dropped = fault(policy, "/srv/keys", "/nowhere");
    dropped.widens(NESTING, "read \"/srv/keys");
    dropped.widens(&[OpenShell, Wasi], "read \"/srv/keys");
    // Landlock cannot deny inside a grant, so the fault is that its gap is not declared.
    dropped.is_caught(&[Landlock], FindingKind::Misstates, "read \"/srv/keys");

    let policy = "allow read, write \"/srv/a\", \"/srv/b\"\ndeny read, write \"/srv/b\"";
    fault(policy, "write \"/srv/b", "write \"/nowhere").widens(&[NESTING, ADDITIVE].concat(), "read \"/srv/b");
}

#[test]
fn a_denial_within_the_baseline_is_dropped() {
    fault("deny read \"/etc/shadow\"", "/etc/shadow", "/nowhere").widens(&[Codex], "read \"/etc/shadow\"");
}

#[test]
fn a_wildcard_denial_is_dropped() {
    let policy = "allow read, write \"/srv\"\ndeny read \"/srv/**/*.key\"";
    let dropped = fault(policy, "/srv/**/*.key", "/nowhere");
    dropped.is_caught(&[Landlock, Oci], FindingKind::Misstates, "read \"/srv/");
    dropped.widens(&[Bwrap, Srt, Codex, OpenShell], "read \"/srv/");
    Fault { root: Some(&Host), ..dropped }.widens(&[Landlock, Oci, Bwrap, Srt, Codex], "read \"/srv/a.key\"");
}

#[test]
fn a_denial_of_a_host_or_a_syscall_is_dropped() {
    let policy = "allow connect \"**.a.example\"\ndeny connect \"x.a.example\"";
    fault(policy, "x.a.example", "b.example").widens(PROXIES, "connect \"x.a.example");
    let policy = "allow http \"https://a.example\"\ndeny http POST \"https://a.example/admin\"";
    fault(policy, "a.example/admin", "b.example").widens(&[OpenShell], "http POST");
    let policy = "allow connect \"192.0.2.0/24:22\"\ndeny connect \"192.0.2.7\"";
    fault(policy, "192.0.2.7", "198.51.100.7").widens(&[Nftables], "connect \"192.0.2.7:22");
    let policy = "allow syscall read, ptrace\ndeny syscall ptrace";
    fault(policy, "deny syscall ptrace", "deny syscall bpf").widens(FILTERS, "syscall ptrace");
}

#[test]
fn a_denial_of_a_socket_is_dropped() {
    let policy = "allow read \"/srv\"\nallow socket \"/srv\"\nallow syscall connect\ndeny socket \"/srv/agent\"";
    let dropped = fault(policy, "/srv/agent", "/nowhere");
    dropped.is_caught(&[Oci], FindingKind::Misstates, "socket \"/srv/agent");
    Fault { root: Some(&Host), ..dropped }.widens(&[Oci], "socket \"/srv/agent\"");
}

#[test]
fn an_except_is_ignored() {
    let except = " except \"/srv/keys\"";
    let policy = format!("allow read, write \"/srv\"{except}");
    fault(&policy, except, "").widens(NESTING, "read \"/srv/keys");
    fault(&policy, except, "").is_caught(&[Landlock], FindingKind::Misstates, "read \"/srv/keys");
    let except = " except \"x.a.example\"";
    fault(&format!("allow connect \"**.a.example\"{except}"), except, "").widens(PROXIES, "connect \"x.a.example");
    let except = " except \"192.0.2.7\"";
    fault(&format!("allow connect \"192.0.2.0/24:22\"{except}"), except, "").widens(&[Nftables], "connect \"192.0.2.7");
    fault("allow syscall @all except ptrace", " except ptrace", "").widens(FILTERS, "syscall ptrace");
}

#[test]
fn a_range_is_off_by_one() {
    let listen = "allow listen \"8000-8010\"";
    fault(listen, "8010", "8011").widens(&[Landlock, Nftables], "listen 8011");
    fault(listen, "8010", "8009").is_caught(&[Landlock, Nftables], FindingKind::Narrows, "listen 8010");
    fault("allow connect \"192.0.2.7:80-82\"", "82", "83").widens(&[Nftables], "connect \"192.0.2.7:83");
    fault("allow connect \"a.example:80-82\"", "82", "83").widens(&[OpenShell, Srt], "connect \"a.example:83");
    fault("allow syscall socket if arg0 < 3", "<", "<=").widens(FILTERS, "syscall socket");
}

#[test]
fn the_report_says_what_is_compared_only_with_a_fresh_build() {
    let policy = fault("allow read, write \".\"\nallow call ping", "", "");
    for (target, name, method) in [
        (Landlock, "landlock.json", Method::Policy),
        (Oci, "config.json", Method::Policy),
        (Gvisor, "gvisor/run.sh", Method::FreshBuild),
        (Ascent, "policy.rs", Method::FreshBuild),
        (Codex, "codex/config.toml", Method::Mixed),
        (Codex, "codex/hooks.json", Method::FreshBuild),
        (Codex, "codex/monitor.json", Method::Policy),
        (Prompt, "prompt/note.md", Method::FreshBuild),
    ] {
        let report = policy.verify(target, policy.policy);
        assert_eq!(report.artifacts.iter().find(|it| it.name == name).unwrap().method, method, "{name}");
    }
}

/// A host that has only /srv, with two files and a socket.
struct Host;

impl Tree for Host {
    fn entry(&self, path: &str) -> Result<Option<Entry>, TreeError> {
        Ok(match path {
            "/" | "/srv" => Some(Entry::Directory),
            "/srv/a.key" | "/srv/notes" => Some(Entry::File),
            "/srv/agent" => Some(Entry::Special),
            _ => None,
        })
    }

    fn list(&self, directory: &str) -> Result<Vec<(String, Entry)>, TreeError> {
        let entries: &[_] = match directory {
            "/" => &[("srv", Entry::Directory)],
            "/srv" => &[("a.key", Entry::File), ("agent", Entry::Special), ("notes", Entry::File)],
            _ => &[],
        };
        Ok(entries.iter().map(|(name, entry)| ((*name).to_owned(), entry.clone())).collect())
    }

    fn text(&self, _: &str) -> Result<String, TreeError> {
        Ok(String::new())
    }
}
