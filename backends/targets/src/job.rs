//! The input of a target, and the kinds of artifact that it can emit.

use std::collections::BTreeMap;
use std::net::SocketAddr;

use polc_core::linux::Arch;
use polc_core::policy::{Policy, Rule, Scope, Setting};
use polc_syntax::source::{Sources, Span};
use serde::{Deserialize, Serialize};

use crate::container_launcher::Launcher;
use crate::subject::Subject;
use crate::tree::Tree;

#[derive(Clone, Copy)]
pub struct Job<'a> {
    pub policy: &'a Policy,
    pub sources: &'a Sources,
    pub scope: Scope,
    pub options: &'a Options,
    /// The tree that `--root` names.
    pub root: Option<&'a dyn Tree>,
    /// The tree that `--rootfs` names.
    pub image: Option<&'a dyn Tree>,
}

impl<'a> Job<'a> {
    /// The rules of the job's scope.
    pub fn rules(&self) -> impl Iterator<Item = (Subject, &'a Rule)> + use<'a> {
        let (all, scope) = (self.policy.rules.iter_enumerated(), self.scope);
        all.filter(move |(_, rule)| scope.includes(rule.block)).map(|(index, rule)| (Subject::Rule(index), rule))
    }

    /// Whether the subject is a rule of `std/base`.
    pub(crate) fn is_from_std_base(&self, subject: Subject) -> bool {
        let Subject::Rule(index) = subject else { return false };
        let file = self.sources.file(self.policy.rules[index].origin.span.file);
        file.is_std && file.name == "std/base"
    }

    /// `policy.pol:3`, with a file name that is the same on every machine. It is not escaped for printing.
    pub fn location(&self, span: Span) -> String {
        format!("{}:{}", self.sources.portable_name(span.file), self.sources.line(span))
    }

    /// The `sandbox` settings of the job's scope.
    pub fn settings(&self) -> impl Iterator<Item = (Subject, &'a Setting)> + use<'a> {
        let (all, scope) = (self.policy.sandbox.iter().enumerate(), self.scope);
        all.filter(move |(_, it)| scope.includes(it.block)).map(|(index, it)| (Subject::Setting(index), &it.setting))
    }
}

/// Everything but the policy on which a build's output depends. `coverage.json` records it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Options {
    pub task: Option<String>,
    pub tool: Option<String>,
    /// What `--set` gave.
    pub set: BTreeMap<String, String>,
    /// An absolute path.
    pub root: Option<String>,
    pub accept_gaps: bool,
    pub arch: Arch,
    /// Landlock's ABI, from 1 to 6.
    pub abi: u8,
    pub gate: Option<SocketAddr>,
    /// The account whose traffic nftables filters.
    pub uid: Option<u32>,
    pub iface: Option<String>,
    pub hook: Option<Hook>,
    /// For a rootless bundle, the user and the group of the account that runs it.
    pub rootless: Option<(u32, u32)>,
    /// An absolute path.
    pub rootfs: Option<String>,
    pub command: Vec<String>,
    /// What a Compose project or a Pod is called.
    pub name: String,
    /// The agent's container image. `gate_image` is an image that has polc.
    pub image: String,
    pub gate_image: String,
    /// The polc through which a container starts its command.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub launcher: Option<Launcher>,
    /// The real name of the directory that the build is written to, if a sandbox has to be kept from writing it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub output: Option<String>,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            task: None,
            tool: None,
            set: BTreeMap::new(),
            root: None,
            accept_gaps: false,
            arch: Arch::X86_64,
            abi: 6,
            gate: None,
            uid: None,
            iface: None,
            hook: None,
            rootless: None,
            rootfs: None,
            command: vec!["/bin/sh".to_owned()],
            name: "agent".to_owned(),
            image: "localhost/agent".to_owned(),
            gate_image: "localhost/polc".to_owned(),
            launcher: None,
            output: None,
        }
    }
}

polc_syntax::words! {
    /// Where a host filters the traffic of a sandbox's interface.
    pub enum Hook { Forward = "forward", DockerUser = "docker-user" }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Artifact {
    File(Vec<u8>),
    Directory,
    Link(String),
}

impl From<String> for Artifact {
    fn from(text: String) -> Self {
        Self::File(text.into_bytes())
    }
}
