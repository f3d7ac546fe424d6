//! `includes` and `excludes`: the hosts on which Docker applies an entry.

use std::collections::BTreeSet;

use polc_core::linux::{self, Arch};
use polc_syntax::diagnostic::Code;
use polc_syntax::text;

use super::keys::Keys;
use crate::reader::Reader;
use crate::tree::Node;

/// What Docker gives a container unless told otherwise.
#[rustfmt::skip]
const CAPABILITIES: &[&str] = &[
    "CAP_AUDIT_WRITE", "CAP_CHOWN", "CAP_DAC_OVERRIDE", "CAP_FOWNER", "CAP_FSETID", "CAP_KILL", "CAP_MKNOD",
    "CAP_NET_BIND_SERVICE", "CAP_NET_RAW", "CAP_SETFCAP", "CAP_SETGID", "CAP_SETPCAP", "CAP_SETUID", "CAP_SYS_CHROOT",
];
/// The kernel version of polc's table of syscalls.
pub(crate) const KERNEL: (u64, u64) = (6, 17);

/// How `includes` and `excludes` name a machine.
#[rustfmt::skip]
const MACHINES: &[&str] = &[
    "amd64", "arm64", "x86", "x32", "arm", "loong64", "mips", "mips64", "mips64n32", "mipsel", "mipsel64",
    "mipsel64n32", "mips3l64n32", "ppc", "ppc64", "ppc64le", "riscv64", "s390", "s390x",
];

/// An architecture as `includes` names it, as `architectures` does, and the other entry points of its kernel.
pub(crate) fn names_of(arch: Arch) -> (&'static str, &'static str, &'static [&'static str]) {
    match arch {
        Arch::X86_64 => ("amd64", "SCMP_ARCH_X86_64", &["SCMP_ARCH_X32", "SCMP_ARCH_X86"]),
        Arch::Aarch64 => ("arm64", "SCMP_ARCH_AARCH64", &["SCMP_ARCH_ARM"]),
    }
}

pub(crate) struct Requirements<'n> {
    includes: Filter<'n>,
    excludes: Filter<'n>,
}

struct Filter<'n> {
    machines: BTreeSet<&'n str>,
    capabilities: BTreeSet<&'n str>,
    kernel: Option<(u64, u64)>,
}

impl<'n> Requirements<'n> {
    pub fn read(reader: &mut Reader, entry: &Keys<'n>) -> Self {
        let [includes, excludes] = ["includes", "excludes"].map(|key| Filter::read(reader, entry.value(key)));
        Self { includes, excludes }
    }

    pub fn hold(&self, arch: Arch) -> bool {
        let Self { includes, excludes } = self;
        let (machine, is_held) = (names_of(arch).0, |capability: &&str| CAPABILITIES.contains(capability));
        (includes.machines.is_empty() || includes.machines.contains(machine))
            && includes.capabilities.iter().all(is_held)
            && includes.kernel.is_none_or(|min| KERNEL >= min)
            && !excludes.machines.contains(machine)
            && !excludes.capabilities.iter().any(is_held)
            && excludes.kernel.is_none_or(|min| KERNEL < min)
    }

    pub fn is_empty(&self) -> bool {
        [&self.includes, &self.excludes]
            .iter()
            .all(|it| it.machines.is_empty() && it.capabilities.is_empty() && it.kernel.is_none())
    }

    /// The requirements in disjunctive normal form: each alternative is a set of conditions, in words.
    pub fn alternatives(&self) -> Vec<BTreeSet<String>> {
        let Self { includes, excludes } = self;
        let with = |word: &str, names: &BTreeSet<&str>| {
            Vec::from_iter(names.iter().map(|it| format!("{word} {}", text::quote(it))))
        };
        let kernel =
            |word: &str, filter: &Filter| filter.kernel.map(|(major, minor)| format!("{word} Linux {major}.{minor}"));
        let common = [
            with("with", &includes.capabilities),
            with("without", &excludes.capabilities),
            with("not on", &excludes.machines),
        ];
        let common: BTreeSet<String> =
            common.into_iter().flatten().chain(kernel("from", includes)).chain(kernel("before", excludes)).collect();
        if includes.machines.is_empty() {
            return vec![common];
        }
        with("on", &includes.machines)
            .into_iter()
            .map(|machine| common.iter().cloned().chain([machine]).collect())
            .collect()
    }

    /// The requirements in words, with a space before them. Empty if there are none.
    pub fn describe(&self) -> String {
        self.includes.describe("with") + &self.excludes.describe("without")
    }
}

impl<'n> Filter<'n> {
    fn read(reader: &mut Reader, node: Option<&'n Node>) -> Self {
        let keys = Keys::read(reader, node, &["arches", "caps", "minKernel"]);
        let capabilities: Vec<String> = linux::CAPABILITIES.iter().map(|name| format!("CAP_{name}")).collect();
        let mut names = |key: &str, what: &str, known: Vec<&str>| {
            let names = keys.texts(reader, key);
            for (node, _) in names.iter().filter(|(_, name)| !known.contains(name)) {
                reader.ignored_name(what, node, &known, |unknown| format!("the {unknown} matches no container"));
            }
            names.into_iter().map(|(_, name)| name).collect()
        };
        let machines = names("arches", "architecture", MACHINES.to_vec());
        let capabilities = names("caps", "capability", capabilities.iter().map(String::as_str).collect());
        let kernel = keys.value("minKernel").filter(|node| node.as_text() != Some("")).and_then(|node| {
            let parts = reader.text(node)?.split_once('.');
            let version = parts.and_then(|(major, minor)| Some((major.parse().ok()?, minor.parse().ok()?)));
            version.or_else(|| reader.error(Code::InvalidValue, node, "`minKernel` is two numbers, such as \"4.8\""))
        });
        Self { machines, capabilities, kernel }
    }

    fn describe(&self, word: &str) -> String {
        let names = self.capabilities.iter().chain(&self.machines).map(|name| text::visible(name));
        let parts: Vec<_> = names.chain(self.kernel.map(|(major, minor)| format!("Linux {major}.{minor}"))).collect();
        if parts.is_empty() { String::new() } else { format!(" {word} [{}]", parts.join(", ")) }
    }
}
