//! The result of a verification, for people and as JSON.

use polc_syntax::source::{Sources, Span};
use polc_syntax::text::{self, visible};
use polc_targets::job::Options;
use polc_verify::{Excuse, Finding, FindingKind, Method, Report};
use serde_json::{Value, json};

pub struct Verification<'a> {
    pub report: &'a Report,
    pub options: &'a Options,
    pub sources: &'a Sources,
}

/// Text as a word that a shell reads back unchanged.
pub(super) fn word(text: &str) -> String {
    let is_plain = !text.is_empty() && text.chars().all(|c| c.is_ascii_alphanumeric() || "/._-=:,+".contains(c));
    if is_plain { text.to_owned() } else { format!("'{}'", text.replace('\'', "'\\''")) }
}

/// The options as flags that a shell reads back unchanged.
pub fn flags(options: &Options) -> Vec<String> {
    let usual = Options::default();
    let unusual = |value: &String, usual: &String| (value != usual).then(|| value.clone());
    let valued = [
        ("task", options.task.clone()),
        ("tool", options.tool.clone()),
        ("root", options.root.clone()),
        ("rootfs", options.rootfs.clone()),
        ("gate", options.gate.map(|gate| gate.to_string())),
        ("name", unusual(&options.name, &usual.name)),
        ("image", unusual(&options.image, &usual.image)),
        ("gate-image", unusual(&options.gate_image, &usual.gate_image)),
        ("arch", Some(options.arch.to_string())),
        ("abi", Some(options.abi.to_string())),
        ("iface", options.iface.clone()),
        ("hook", options.hook.map(|hook| hook.to_string())),
        ("uid", options.uid.or(options.rootless.map(|(uid, _)| uid)).map(|uid| uid.to_string())),
        ("gid", options.rootless.map(|(_, gid)| gid.to_string())),
    ];
    let set = options.set.iter().map(|(name, value)| ("set", Some(format!("{name}={value}"))));
    // As a word of its own, a value that starts with a dash would be taken for a flag.
    let flag = |(flag, value): (&str, Option<String>)| {
        value.map(|value| format!("--{flag}{}{}", if value.starts_with('-') { '=' } else { ' ' }, word(&value)))
    };
    let mut flags: Vec<String> = set.chain(valued).filter_map(flag).collect();
    if options.rootless.is_some() {
        flags.push("--rootless".to_owned());
    }
    if let Some(launcher) = &options.launcher {
        flags.push(format!("--launcher={}", word(&launcher.program)));
    }
    if options.accept_gaps {
        flags.push("--accept-gaps".to_owned());
    }
    if options.command != usual.command {
        flags.push(options.command.iter().fold("--".to_owned(), |line, it| format!("{line} {}", word(it))));
    }
    flags
}

fn verdict<'f>(findings: impl Iterator<Item = &'f Finding>) -> &'static str {
    match findings.map(|finding| finding.kind).min() {
        None => "holds",
        Some(FindingKind::Unproved) => "unproved",
        Some(_) => "differs",
    }
}

fn excuse(excuse: Excuse) -> String {
    match excuse {
        Excuse::Waived => "waived".to_owned(),
        Excuse::ClosedBy(target) => format!("closed by {target}"),
        Excuse::Accepted => "accepted".to_owned(),
    }
}

impl Verification<'_> {
    fn findings_on(&self, name: &str) -> impl Iterator<Item = &Finding> {
        self.report.findings.iter().filter(move |finding| finding.artifact == name)
    }

    /// Each artifact with how it was compared, and the number of its target's gaps for each excuse.
    fn artifacts(&self) -> impl Iterator<Item = (&'static str, Method, Vec<(Excuse, usize)>)> {
        let artifacts = self.report.artifacts.iter().map(|artifact| {
            // Landlock's policy file is the policy itself, so the target's gaps are not its own.
            let has_gaps = artifact.name != polc_targets::landlock::POLICY_FILE;
            let gaps = self.report.gaps.iter().filter(|((target, _), _)| has_gaps && *target == artifact.target);
            (artifact.name, artifact.method, gaps.map(|((_, how), count)| (*how, *count)).collect())
        });
        // Whatever an artifact owes to a fresh build, its coverage entries do too.
        let is_independent = self.report.artifacts.iter().all(|artifact| artifact.method == Method::Policy);
        let method = if is_independent { Method::Policy } else { Method::Mixed };
        artifacts.chain([(polc_targets::coverage::FILE_NAME, method, Vec::new())])
    }

    pub fn human(&self) -> String {
        let mut lines = vec![format!("Options in force: {}", flags(self.options).join(" "))];
        for (name, method, gaps) in self.artifacts() {
            let gaps =
                gaps.into_iter().map(|(how, count)| format!(", with {} {}", text::count(count, "gap"), excuse(how)));
            lines.push(format!("{name}: {}{}", verdict(self.findings_on(name)), gaps.collect::<String>()));
            match method {
                Method::Policy => {}
                Method::Mixed => lines.push("  note      in part compared only with a fresh build".to_owned()),
                Method::FreshBuild => lines.push("  note      compared only with a fresh build".to_owned()),
            }
            for Finding { kind, message, witness, rules, .. } in self.findings_on(name) {
                let locations = rules.iter().map(|span| self.sources.location(*span)).collect::<Vec<_>>().join(", ");
                let locations = if locations.is_empty() { locations } else { format!(" ({locations})") };
                match witness {
                    None => lines.push(format!("  {kind:9} {message}{locations}")),
                    Some(witness) => lines.extend([
                        format!("  {kind:9} {message}"),
                        format!("            {}", witness.request),
                        format!("            policy: {}{locations}; artifact: {}", witness.policy, witness.artifact),
                    ]),
                }
            }
        }
        lines.iter().map(|line| visible(line) + "\n").collect()
    }

    pub fn json(&self) -> Value {
        let rule = |span: &Span| json!({"file": self.sources.file(span.file).name, "line": self.sources.line(*span)});
        let finding = |Finding { artifact, kind, message, witness, rules, method }: &Finding| {
            json!({
                "artifact": artifact,
                "kind": kind,
                "message": message,
                "witness": witness.as_ref().map(|witness| &witness.request),
                "policy": witness.as_ref().map(|witness| &witness.policy),
                "enforced": witness.as_ref().map(|witness| &witness.artifact),
                "rules": rules.iter().map(rule).collect::<Vec<_>>(),
                "method": method,
            })
        };
        let artifact = |(name, method, gaps): (&str, Method, Vec<(Excuse, usize)>)| {
            let gaps: Vec<_> =
                gaps.into_iter().map(|(how, count)| json!({"excuse": excuse(how), "count": count})).collect();
            json!({"name": name, "verdict": verdict(self.findings_on(name)), "gaps": gaps, "method": method})
        };
        json!({
            "verdict": verdict(self.report.findings.iter()),
            "options": self.options,
            "artifacts": self.artifacts().map(artifact).collect::<Vec<_>>(),
            "findings": self.report.findings.iter().map(finding).collect::<Vec<_>>(),
        })
    }
}
