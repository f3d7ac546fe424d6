//! Writes and reads `compose.yaml` and `docker-user.rules`.

use std::collections::BTreeMap;

use polc_core::policy::{Isolation, Resource};
use serde_json::{Value, json};

use crate::account::{Account, NOBODY};
use crate::export::config::{PathAccess, SandboxConfig, account_of};
use crate::export::{ReadError, container, process, yaml};
use crate::job::Job;
use crate::json::{items, text_of};
use crate::oci::config::{CPU_PERIOD_MICROSECONDS, QUOTA_PER_THOUSANDTH};
use crate::oci::kernel::PAGE;
use crate::oci::launcher_policy;
use crate::oci::mount_table::FileKind;
use crate::{container_launcher, gate};

const EMPTY: &str = "./empty";

pub(super) fn own_variables(job: &Job) -> BTreeMap<String, String> {
    gate::client_variables(job, "gate")
}

/// Empty values for the proxy variables. Compose would otherwise fill them in from the client's own configuration,
/// where a proxy's URL may hold a password.
fn unused_proxies(config: &SandboxConfig) -> BTreeMap<String, String> {
    let names =
        gate::PROXIES.into_iter().chain(["FTP_PROXY", "NO_PROXY"]).flat_map(|it| [it.to_owned(), it.to_lowercase()]);
    names.filter(|name| !config.variables.contains(name)).map(|name| (name, String::new())).collect()
}

/// The name of the bridge. Linux keeps 15 characters of an interface's name.
pub(super) fn bridge(job: &Job) -> String {
    job.options.iface.clone().unwrap_or_else(|| format!("polc-{:.10}", job.options.name))
}

/// Docker refuses a recursively read-only bind unless the runtime says that it supports one, as runc does.
fn bind(source: &str, target: &str, is_writable: bool, runtime: Option<&str>) -> Value {
    let recursive = (!is_writable && runtime.is_none()).then_some("readonly");
    let bind = json!({"create_host_path": false, "propagation": "rprivate", "recursive": recursive});
    json!({"type": "bind", "source": source, "target": target, "read_only": !is_writable, "bind": bind})
}

fn volume(path: &str, access: PathAccess, runtime: Option<&str>) -> Value {
    let tmpfs = |size| json!({"type": "tmpfs", "target": path, "read_only": !access.is_writable(), "tmpfs": {"size": size, "mode": 0o1777}});
    match access {
        PathAccess::Host(_) => bind(path, path, access.is_writable(), runtime),
        PathAccess::Mask(FileKind::File) => bind(EMPTY, path, false, runtime),
        PathAccess::Mask(FileKind::Directory) => tmpfs(Some(PAGE)),
        PathAccess::Scratch(bytes) => tmpfs(bytes),
    }
}

/// `environment` in its list form, in which a name without a value passes the variable on.
fn environment<'a>(passed: impl Iterator<Item = &'a str>, set: BTreeMap<String, String>) -> Vec<String> {
    passed.map(str::to_owned).chain(set.into_iter().map(|(name, value)| format!("{name}={value}"))).collect()
}

fn agent(job: &Job, config: &SandboxConfig) -> Value {
    let (has_gate, limit) = (gate::is_needed(job), |resource| config.limits.get(&resource));
    let trust = json!({"type": "volume", "source": "trust", "target": gate::TRUST_DIRECTORY, "read_only": true});
    let runtime = match process::isolation(job) {
        Isolation::Native | Isolation::Container => None,
        Isolation::Gvisor => Some("runsc"),
        Isolation::Microvm => Some("io.containerd.kata.v2"),
    };
    let mut variables = unused_proxies(config);
    variables.extend(own_variables(job));
    let mut volumes: Vec<Value> = config.paths.iter().map(|(path, access)| volume(path, *access, runtime)).collect();
    if has_gate {
        volumes.push(trust);
    }
    if let Some(launcher) = &job.options.launcher {
        let binds = launcher.binds().into_iter().chain([(launcher_policy::policy_path(), "./launcher.json")]);
        volumes.extend(binds.map(|(path, source)| bind(source, &path, false, runtime)));
    }
    let (entry_point, command) = container::entry_point_and_command(job);
    json!({
        "image": job.options.image,
        "entrypoint": entry_point,
        "command": command,
        "working_dir": config.directory,
        "user": config.account.map(|Account { uid, gid }| format!("{uid}:{gid}")),
        "runtime": runtime,
        "read_only": true,
        "cap_drop": ["ALL"],
        "security_opt": ["no-new-privileges:true", "seccomp=./seccomp.json"],
        "ipc": "private",
        "cgroup": "private",
        "mem_limit": limit(Resource::Memory),
        "memswap_limit": limit(Resource::Memory),
        "cpu_period": limit(Resource::Cpus).map(|_| CPU_PERIOD_MICROSECONDS),
        "cpu_quota": limit(Resource::Cpus).map(|thousandths| thousandths.saturating_mul(QUOTA_PER_THOUSANDTH)),
        "pids_limit": limit(Resource::Processes),
        "ulimits": limit(Resource::Files).map(|most| json!({"nofile": {"soft": most, "hard": most}})),
        "environment": environment(config.variables.iter().map(String::as_str), variables),
        "volumes": volumes,
        "network_mode": (!has_gate).then_some("none"),
        "networks": has_gate.then_some(["inside"]),
        "depends_on": has_gate.then(|| json!({"gate": {"condition": "service_healthy", "restart": true}})),
    })
}

fn gate_service(job: &Job) -> Value {
    let authorities = format!("{}/{}", gate::TRUST_DIRECTORY, gate::AUTHORITIES);
    let own = |source, target| json!({"type": "volume", "source": source, "target": target});
    let policy = bind("./monitor.json", &format!("{}/monitor.json", gate::POLICY_DIRECTORY), false, None);
    json!({
        "image": job.options.gate_image,
        "entrypoint": gate::command(job, ["--ca", &authorities]),
        "user": format!("{}:{}", NOBODY.uid, NOBODY.gid),
        "read_only": true,
        "cap_drop": ["ALL"],
        "security_opt": ["no-new-privileges:true"],
        // The gate's container is in both networks, and could otherwise route packets past the gate.
        "sysctls": {"net.ipv4.ip_forward": 0},
        "environment": environment(gate::secrets(job).into_iter(), BTreeMap::new()),
        "volumes": [policy, own("trust", gate::TRUST_DIRECTORY), own("state", gate::STATE_DIRECTORY)],
        "networks": ["inside", "outside"],
        "healthcheck": {"test": ["CMD", "test", "-s", authorities], "interval": "1s", "retries": 30},
    })
}

/// Escapes or unescapes `$` in every string, since Compose interpolates variables in all of them.
fn with_dollars(value: Value, from: &str, to: &str) -> Value {
    match value {
        Value::String(text) => text.replace(from, to).into(),
        Value::Array(items) => items.into_iter().map(|item| with_dollars(item, from, to)).collect(),
        Value::Object(entries) => entries.into_iter().map(|(key, it)| (key, with_dollars(it, from, to))).collect(),
        other => other,
    }
}

pub(super) fn write(job: &Job, config: &SandboxConfig) -> Vec<String> {
    let mut compose = json!({"name": job.options.name, "services": {"agent": agent(job, config)}});
    let bridge = bridge(job);
    if gate::is_needed(job) {
        let options = format!("uid={},gid={},mode=755,size=8m", NOBODY.uid, NOBODY.gid);
        let inside =
            json!({"internal": true, "enable_ipv6": false, "driver_opts": {"com.docker.network.bridge.name": bridge}});
        compose["services"]["gate"] = gate_service(job);
        compose["networks"] = json!({"inside": inside, "outside": {}});
        compose["volumes"] =
            json!({"state": {}, "trust": {"driver_opts": {"type": "tmpfs", "device": "tmpfs", "o": options}}});
    }
    let rules = format!(
        "# Written by polc. Load it with `iptables-restore --noflush`, and again with `ip6tables-restore --noflush`.\n\
         *filter\n\
         -I DOCKER-USER -i {bridge} ! -o {bridge} -j REJECT\n\
         -I DOCKER-USER -o {bridge} ! -i {bridge} -j REJECT\n\
         -I INPUT -i {bridge} -j REJECT\n\
         COMMIT\n"
    );
    vec![yaml::write(&with_dollars(compose, "$", "$$")), rules]
}

pub(super) fn read(documents: &[&str]) -> Result<SandboxConfig, ReadError> {
    let compose = with_dollars(yaml::read(documents[0])?, "$$", "$");
    let agent = &compose["services"]["agent"];
    let access = |volume: &Value| {
        let is_writable = volume["read_only"] != true;
        let access = match text_of(&volume["type"]) {
            _ if container_launcher::is_inside(text_of(&volume["target"])) => return None,
            "bind" if volume["source"] == EMPTY => PathAccess::Mask(FileKind::File),
            "bind" => PathAccess::host(is_writable),
            "tmpfs" if is_writable => PathAccess::Scratch(volume["tmpfs"]["size"].as_u64()),
            "tmpfs" => PathAccess::Mask(FileKind::Directory),
            _ => return None,
        };
        Some((text_of(&volume["target"]).to_owned(), access))
    };
    let limits = [
        (Resource::Memory, agent["mem_limit"].as_u64()),
        (Resource::Cpus, agent["cpu_quota"].as_u64().map(|quota| quota / QUOTA_PER_THOUSANDTH)),
        (Resource::Processes, agent["pids_limit"].as_u64()),
        (Resource::Files, agent["ulimits"]["nofile"]["hard"].as_u64()),
    ];
    Ok(SandboxConfig {
        paths: items(&agent["volumes"]).filter_map(access).collect(),
        variables: items(&agent["environment"])
            .map(text_of)
            .filter(|it| !it.contains('='))
            .map(str::to_owned)
            .collect(),
        limits: limits.into_iter().filter_map(|(resource, most)| Some((resource, most?))).collect(),
        account: account_of(text_of(&agent["user"])),
        directory: text_of(&agent["working_dir"]).to_owned(),
        ..SandboxConfig::default()
    })
}
