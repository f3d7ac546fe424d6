//! `--launcher`: a container that starts its command through `polc run --artifacts`. That decides files, sockets and
//! variables by name, so the mounts need only show what is granted.

use std::collections::BTreeMap;

use polc_core::pattern::path;
use polc_core::policy::{Effect, Pattern, Verb};
use polc_syntax::source::Authorship;
use polc_syntax::text::{self, quote};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::process::Syscalls;
use crate::export::gate;
use crate::files::{self, Layout};
use crate::job::{Emitted, Job};
use crate::ledger::{Ledger, Status, Subject, Verdict};
use crate::standing::Standing;
use crate::{landlock, monitor};

/// Where the container has polc and the policy.
pub const DIRECTORY: &str = "/.polc";
const PROGRAM: &str = "polc";
const LOADER: &str = "ld.so";

pub const ASSUMPTIONS: [&str; 2] = [
    "the kernel has Landlock, and the file rules hold on the assumptions of `polc run --artifacts`",
    "what is mounted in /.polc is polc and its libraries",
];

const VERBS: [Verb; 5] = [Verb::Read, Verb::Write, Verb::Delete, Verb::Exec, Verb::Socket];
const WAY_OUT: &str = "build with `--launcher`, to have polc decide each file by its name inside the container";

/// A polc on the host, by absolute paths. It brings its own C library, so the image may have another or none.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Launcher {
    pub program: String,
    /// `None` if it is linked statically.
    pub loader: Option<String>,
    /// By the name under which the loader looks for each.
    pub libraries: BTreeMap<String, String>,
}

pub fn inside(name: &str) -> String {
    format!("{DIRECTORY}/{name}")
}

pub fn is_inside(name: &str) -> bool {
    path::parent(name) == Some(DIRECTORY)
}

impl Launcher {
    /// Each path in the container, with the host's file that is bound there.
    pub fn binds(&self) -> BTreeMap<String, &str> {
        let libraries = self.libraries.iter().map(|(name, source)| (&**name, source));
        let all = libraries.chain([(PROGRAM, &self.program)]).chain(self.loader.iter().map(|it| (LOADER, it)));
        all.map(|(name, source)| (inside(name), &**source)).collect()
    }

    /// The words that come before the command.
    pub fn command(&self) -> Vec<String> {
        let loader = self.loader.as_ref().map(|_| [inside(LOADER), "--library-path".into(), DIRECTORY.into()]);
        let run = ["run", "--artifacts", DIRECTORY, "--"].map(str::to_owned);
        loader.into_iter().flatten().chain([inside(PROGRAM)]).chain(run).collect()
    }

    /// Refuses a policy that the launcher would not hold.
    pub fn check(&self, job: &Job, layout: &Layout) -> Result<(), String> {
        // The launcher takes a policy without `execve` for one that leaves syscalls alone.
        if !Syscalls::of(job).may_allow("execve") {
            return Err(
                "`execve` is not granted, so the command cannot start; `import \"std/base\"` grants it".to_owned()
            );
        }
        // The command could put a program of its own in the place of its next launcher.
        for source in self.binds().into_values() {
            let real = job.root.map(|tree| files::real(tree, source)).transpose()?.flatten();
            if layout.rights_at(real.as_ref().map_or(source, |(real, _)| real)).has(Verb::Write) {
                return Err(format!(
                    "the policy lets the launcher's {} be written; deny that, or name another polc with --launcher=POLC",
                    quote(source)
                ));
            }
        }
        Ok(())
    }
}

/// What the launcher's policy has beyond the job's: it closes the build to the command, and opens a gate's certificates.
fn added_statements(job: &Job, has_gate: bool) -> Vec<Value> {
    let mut statements = Vec::new();
    if let Some(output) = &job.options.output {
        let pattern = output.replace(['*', '[', ']', '{', '}', '$', '\\'], "?");
        statements.push(format!("deny write {} because \"the next start reads this build\"", quote(&pattern)));
    }
    if has_gate && gate::is_needed(job) {
        statements.push(format!("allow read {}", quote(gate::TRUST_DIRECTORY)));
    }
    statements.into_iter().map(|text| json!({"line": 1, "text": text, "wording": Authorship::Implied})).collect()
}

fn root_statements(bundle: &mut Value) -> Result<&mut Vec<Value>, String> {
    let statements = bundle.pointer_mut("/files/0/statements").and_then(Value::as_array_mut);
    statements.ok_or_else(|| "it holds no policy".to_owned())
}

/// The text of `launcher.json`. `has_gate` is for a target that comes with one.
pub fn policy(job: &Job, has_gate: bool) -> Result<String, String> {
    let mut bundle: Value = serde_json::from_str(&monitor::bundle(job)).map_err(|error| error.to_string())?;
    root_statements(&mut bundle)?.extend(added_statements(job, has_gate));
    Ok(text::json(&bundle, true))
}

/// The text without what [`policy`] adds.
pub fn without_additions(job: &Job, has_gate: bool, text: &str) -> Result<String, String> {
    // Read strictly first, since a `Value` keeps only the last of a repeated key.
    monitor::Bundle::parse(text).transpose()?;
    let mut bundle: Value = serde_json::from_str(text).map_err(|error| error.to_string())?;
    let (statements, added) = (root_statements(&mut bundle)?, added_statements(job, has_gate));
    if !statements.ends_with(&added) {
        return Err("its first file does not end with the statements that polc adds".to_owned());
    }
    statements.truncate(statements.len() - added.len());
    Ok(bundle.to_string())
}

pub fn policy_path() -> String {
    inside(landlock::POLICY_FILE)
}

/// With a launcher, only the grants lose anything to the mounts. Without one, it is a way out of each gap in them.
pub fn settle(job: &Job, out: &mut Emitted) {
    let has_launcher = job.options.launcher.is_some();
    let mut ledger = Ledger::default();
    for (&(subject, verb), verdict) in out.ledger.entries() {
        let mut verdict = verdict.clone();
        if verb.is_some_and(|verb| VERBS.contains(&verb)) {
            let is_grant = matches!(subject, Subject::Rule(index) if job.policy.rules[index].effect == Effect::Allow);
            if has_launcher && (!is_grant || verdict.status == Status::Gap) {
                continue;
            }
            for leak in &mut verdict.leaks {
                leak.ways_out.insert(0, WAY_OUT.to_owned());
            }
        }
        ledger.record(subject, verb, verdict);
    }
    if has_launcher {
        for verb in VERBS {
            let standing = Standing::new(job.policy, job.scope, verb);
            for grant in &standing.grants {
                let has_wildcard = grant.selector.patterns.iter().flat_map(Pattern::paths).any(|it| !it.is_literal());
                if has_wildcard && ledger.get(grant.subject, verb).is_none() {
                    ledger.record(grant.subject, verb, Verdict::stricter("only real paths are mounted"));
                }
            }
            ledger.absorb(standing.ledger);
        }
        out.assumptions.extend(ASSUMPTIONS.map(str::to_owned));
    }
    out.ledger = ledger;
}
