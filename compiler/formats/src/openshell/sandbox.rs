//! What a full policy fixes when the sandbox starts: files, the user, and all that the format is silent on.

use std::collections::HashMap;

use polc_core::pattern::path;
use polc_core::policy::Verb;
use polc_syntax::ast::{Expr, Item, ItemKind};
use polc_syntax::build::{Generated, GeneratedRule, LineBreak, allow, select};
use polc_syntax::diagnostic::{Code, Diagnostic};
use polc_syntax::keywords::Comparison;
use polc_syntax::text::{escape_glob, quote};

use super::fields::{is_set, refuse, stated, string};
use crate::reader::{Entry, Fields, Reader};
use crate::selectors::{READ_EXEC, READ_WRITE_EXEC, any_request, syscalls, syscalls_except};
use crate::tree::Node;

/// What any network policy adds, so that programs can start behind the proxy.
const BASELINE_READ_ONLY: [&str; 7] = ["/usr", "/lib", "/etc", "/app", "/var/log", "/proc", "/dev/urandom"];
const BASELINE_READ_WRITE: [&str; 2] = ["/tmp", "/dev/null"];
const WORKDIR: &str = "/sandbox";
const DEFAULT_USER: &str = "sandbox";
const MAX_PATHS: usize = 256;

/// What OpenShell's fixed seccomp filter refuses, or lets through only with some arguments. The rule is printed in these
/// lines.
#[rustfmt::skip]
const FILTERED_SYSCALLS: &[&[&str]] = &[
    &["memfd_create", "ptrace", "bpf", "process_vm_readv", "process_vm_writev", "pidfd_open", "pidfd_getfd"],
    &["pidfd_send_signal", "io_uring_setup", "mount", "fsopen", "fsconfig", "fsmount", "fspick", "move_mount",
        "open_tree", "setns", "umount2"],
    &["pivot_root", "userfaultfd", "perf_event_open", "init_module", "finit_module", "delete_module", "kexec_load",
        "kexec_file_load"],
    &["clone3", "socket", "execveat", "unshare", "clone", "seccomp"],
];

/// What OpenShell's fixed seccomp filter lets through.
fn syscall_grants() -> [GeneratedRule; 6] {
    use Comparison::{Equal, NotEqual};
    let (name, zero) = (Expr::name, || Expr::decimal(0));
    let families = ["AF_PACKET", "AF_BLUETOOTH", "AF_VSOCK", "AF_NETLINK"].map(name);
    let lacks = |argument, flag| [name(argument).masked(name(flag)).compare(Equal, zero())];
    [
        allow(syscalls_except(&FILTERED_SYSCALLS.concat())).break_before(LineBreak::after_each(FILTERED_SYSCALLS, 1)),
        allow(syscalls(&["socket"])).when([name("arg0").not_in(families)]),
        allow(syscalls(&["socket"]))
            .when([name("arg0").compare(Equal, name("AF_NETLINK")), name("arg2").compare(Equal, zero())]),
        allow(syscalls(&["execveat"])).when(lacks("arg4", "AT_EMPTY_PATH")),
        allow(syscalls(&["unshare", "clone"])).when(lacks("arg0", "CLONE_NEWUSER")),
        allow(syscalls(&["seccomp"])).when([name("arg0").compare(NotEqual, name("SECCOMP_SET_MODE_FILTER"))]),
    ]
}

/// The proxy answers this host before it consults the policy, and passes these requests to a model provider.
fn inference_grants() -> [GeneratedRule; 2] {
    let posts = [
        "https://inference.local/v1/{chat/completions,completions,embeddings,messages,responses}",
        "https://inference.local/model/*/invoke",
    ];
    [
        allow(select(&[Verb::Http], posts).methods(["POST"])).break_before([LineBreak::Pattern(1)]),
        allow(select(&[Verb::Http], ["https://inference.local/v1/models/**"]).methods(["GET"])),
    ]
}

polc_syntax::words! {
    enum Compatibility { BestEffort = "best_effort", HardRequirement = "hard_requirement" }
}

/// Statements that no entry asks for get the span of `version`.
pub fn read(reader: &mut Reader, top: &Fields, version: &Node, network_policies: &[Entry]) {
    let ungoverned = [Verb::Env, Verb::Listen, Verb::Socket, Verb::Call, Verb::Run].map(any_request).map(allow);
    for grant in ungoverned.into_iter().chain(syscall_grants()).chain(inference_grants()) {
        reader.imply(version, grant);
    }
    let network = top.get("network_policies").filter(|_| !network_policies.is_empty());
    read_files(reader, top.get("filesystem_policy"), version, network.map(|network| network.key));

    // Whether a weaker kernel will do is for polc's own commands to say, so the mode changes no rule.
    let landlock = reader.fields(top.value("landlock"), &["compatibility"]);
    if let Some(mode) = stated(&landlock, "compatibility")
        && reader.word(mode) == Some(Compatibility::HardRequirement)
    {
        reader.compare_as_written("landlock.compatibility", mode.value);
    }

    let process = reader.fields(top.value("process"), &["run_as_user", "run_as_group"]);
    read_user(reader, &process);
}

/// Translates `filesystem_policy`. Every grant includes `exec`, since OpenShell's Landlock read rights include running
/// a file.
fn read_files(reader: &mut Reader, section: Option<Entry>, version: &Node, network: Option<&Node>) {
    let errors = reader.errors();
    let fields = reader.fields(section.map(|section| section.value), &["include_workdir", "read_only", "read_write"]);
    let [read_only, read_write] = ["read_only", "read_write"].map(|key| paths(reader, fields.value(key)));
    let workdir = match section {
        None => Some(version),
        Some(_) if is_set(reader, &fields, "include_workdir") => fields.get("include_workdir").map(|entry| entry.key),
        Some(_) => None,
    };

    // Each writable directory, with the entry that makes it so and the words for that.
    let mut writable = HashMap::new();
    if let Some(node) = workdir {
        reader.imply(node, allow(select(READ_WRITE_EXEC, [WORKDIR])));
        writable.insert(WORKDIR, (node, "this makes the working directory, /sandbox, writable"));
    }
    if let Some(node) = network {
        let is_unlisted = |wanted: &&str| !read_only.iter().chain(&read_write).any(|(_, path)| path == wanted);
        let readable: Vec<&str> = BASELINE_READ_ONLY.into_iter().filter(is_unlisted).collect();
        if !readable.is_empty() {
            reader.imply(node, allow(select(READ_EXEC, readable)));
        }
        for path in BASELINE_READ_WRITE.into_iter().filter(is_unlisted) {
            reader.imply(node, allow(select(READ_WRITE_EXEC, [path])));
            writable.insert(path, (node, "any network policy makes /tmp writable"));
        }
    }
    for (node, path) in &read_write {
        if path == "/" {
            refuse::<()>(reader, node, "OpenShell does not let `/` be writable");
            continue;
        }
        reader.translate(node, allow(select(READ_WRITE_EXEC, [escape_glob(path)])));
        writable.insert(path, (node, "this makes it writable"));
    }
    for (node, path) in &read_only {
        reader.translate(node, allow(select(READ_EXEC, [escape_glob(path)])));
        if let Some((cause, words)) = path::ancestors(path).find_map(|directory| writable.get(directory)) {
            let message = format!("{} stays writable, since grants add up", quote(path));
            let warning = Diagnostic::new(Code::Ineffective, reader.span(node), message)
                .help("make only the paths beside it writable");
            reader.report(warning.related(reader.span(cause), *words));
        }
    }

    if let Some((node, _)) = read_only.iter().chain(&read_write).nth(MAX_PATHS) {
        let message = format!("OpenShell refuses a policy with more than {MAX_PATHS} paths");
        reader.ineffective(node, message, "polc reads them all; for OpenShell, list their directories instead");
    }
    let has_no_paths = read_only.is_empty() && writable.is_empty() && network.is_none() && reader.errors() == errors;
    if let Some(section) = section.filter(|_| has_no_paths) {
        reader.imply(section.key, allow(select(READ_WRITE_EXEC, ["/"])));
        let message = "with no paths at all, OpenShell applies no Landlock ruleset and every file is open";
        reader.ineffective(section.key, message, "list the paths that the sandbox needs");
    }
}

fn paths<'n>(reader: &mut Reader, list: Option<&'n Node>) -> Vec<(&'n Node, String)> {
    const MAX_BYTES: usize = 4_096;
    let items = reader.list(list);
    let texts = reader.texts(items);
    let checked = |(node, written): (&'n Node, &str)| {
        if !written.starts_with('/') || written.split('/').any(|part| part == "..") || written.len() > MAX_BYTES {
            let message = format!("OpenShell takes an absolute path without `..`, of at most {MAX_BYTES} bytes");
            return refuse(reader, node, message);
        }
        if written.contains('*') {
            let message = "OpenShell has no wildcards in file paths, so this `*` is part of a file's name";
            reader.ineffective(node, message, "name the directory, which covers all that is beneath it");
        }
        Some((node, path::join("/", written)))
    };
    texts.into_iter().filter_map(checked).collect()
}

fn read_user(reader: &mut Reader, process: &Fields) {
    let [user, group] = ["run_as_user", "run_as_group"].map(|key| {
        let (node, written) = string(reader, process, key)?;
        match written.parse::<u32>() {
            Ok(id) if id != 0 && id != u32::MAX => Some((node, id.to_string())),
            _ if written == DEFAULT_USER => Some((node, written.to_owned())),
            _ => refuse(reader, node, format!("`{key}` is `{DEFAULT_USER}` or a number from 1 to {}", u32::MAX - 1)),
        }
    });
    let Some((node, _)) = user.as_ref().or(group.as_ref()) else { return };
    let name = user.as_ref().map_or(DEFAULT_USER, |(_, name)| name);
    let mut account = vec![name];
    account.extend(group.as_ref().map(|(_, group)| &**group).filter(|group| *group != name));
    let values = match account.contains(&DEFAULT_USER) {
        true => vec![Item::new(ItemKind::String, account.join(":"))],
        false => account.into_iter().map(|id| Item::new(ItemKind::Number, id)).collect(),
    };
    reader.translate(node, Generated::sandbox("user", values));
}
