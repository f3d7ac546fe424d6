//! The `docker` target: a Compose file with the agent and its gate, and the host's rules for their bridge.

use std::collections::BTreeMap;

use polc_core::policy::{Isolation, Resource, Setting, Verb};
use serde_json::{Value, json};

use super::design::{Design, Place, account_of, items, text_of};
use super::{Attachment, Export, container, gate, process, yaml};
use crate::job::{Emitted, Job};
use crate::ledger::Verdict;
use crate::oci::config::Account;
use crate::oci::plan::Shape;
use crate::oci::scratch::PAGE;
use crate::oci::settings::{CPU_PERIOD_MICROSECONDS, MOST_PROCESSES, NOBODY, QUOTA_PER_THOUSANDTH};
use crate::oci::{self, launch};

pub const EXPORT: Export = Export {
    documents: &["docker/compose.yaml", "docker/docker-user.rules"],
    attachments: &[
        ("docker/seccomp.json", Attachment::Profile),
        ("docker/monitor.json", Attachment::Monitor),
        ("docker/launcher.json", Attachment::LauncherPolicy),
        ("docker/empty", Attachment::Empty),
    ],
    verbs: container::VERBS,
    monitored: &gate::VERBS,
    has_settings: true,
    assumptions: &[
        "Docker Engine is 27 or later, so that an internal network forwards no DNS query, on Linux 5.12 or later",
        "Docker uses iptables, whose chain DOCKER-USER the rules go into",
        "docker-user.rules is loaded on the host; without it the agent reaches the host's own ports through the bridge",
        "nothing but the agent connects to the gate, which the host can also reach",
        "the image declares no VOLUME, and no other Compose file is merged with this one",
        "the sandbox cannot write these files, and nothing outside replaces a mount point while it runs",
        oci::NO_MOVES_ACROSS,
        oci::OPEN_SOCKETS,
        "a runtime that `isolation` names is installed, and applies the seccomp profile inside its guest",
        "the syscall filter holds on the assumptions that the `seccomp` target lists for seccomp.json",
    ],
    baseline: &[
        "reading the image, a fresh /proc and /sys, and the /etc/hosts, /etc/hostname and /etc/resolv.conf that Docker makes",
        "reading and writing the standard devices and /dev/mqueue, and reading a mask, which is empty",
        "writing to its own processes in /proc, and as root to the container's own /dev",
        "the image's own variables, HOME and HOSTNAME, and the variables and the file that tell programs of the gate",
        "the container's own loopback, and Docker's resolver on it",
    ],
    design,
    write,
    read,
};

const EMPTY: &str = "./empty";

fn design(job: &Job, out: &mut Emitted) -> Result<Design, String> {
    container::check_names(job)?;
    crate::nftables::form::interface_name(&bridge(job))?;
    let mut design = container::mounts_on_image(job, false, out)?;
    let (account, user) = process::account(job);
    process::settle(job, Isolation::Microvm, &mut out.ledger, |setting| match setting {
        Setting::User(_) => user.clone(),
        Setting::Limit(Resource::Timeout, _) => process::left_to_starter(setting),
        Setting::Limit(..) | Setting::Scratch { .. } | Setting::Isolation(_) => Verdict::exact(),
    });
    design.account = account.or(Some(NOBODY));
    design.limits = container::limits(job, &[Resource::Memory, Resource::Cpus, Resource::Processes, Resource::Files]);
    design.limits.entry(Resource::Processes).and_modify(|most| *most = MOST_PROCESSES.min(*most));
    design.variables = process::variables(job, true, &mut out.ledger);
    let own = own_variables(job);
    design.variables.retain(|name| !own.contains_key(name));
    if process::isolation(job) == Isolation::Microvm {
        out.assumptions
            .push("nothing is mounted inside a read-only bind, since this runtime may not reach it".to_owned());
    }
    if process::wants_gvisor(job) && gate::is_needed(job) {
        let warning = "the agent finds `gate` only if runsc has `--network=host` among its `runtimeArgs`; otherwise it \
                       cannot reach Docker's resolver";
        out.warnings.push(warning.to_owned());
    }
    gate::account_apart(job, &mut out.ledger);
    process::shut(job, &[Verb::Udp], "the gate carries no UDP", &mut out.ledger);
    process::shut(job, &[Verb::Capability], "all capabilities are dropped", &mut out.ledger);
    Ok(design)
}

fn own_variables(job: &Job) -> BTreeMap<String, String> {
    gate::client_variables(job, "gate")
}

/// Compose would fill these in from the client's own configuration, where a proxy's URL may hold a password.
fn unused_proxies(design: &Design) -> BTreeMap<String, String> {
    let names =
        gate::PROXIES.into_iter().chain(["FTP_PROXY", "NO_PROXY"]).flat_map(|it| [it.to_owned(), it.to_lowercase()]);
    names.filter(|name| !design.variables.contains(name)).map(|name| (name, String::new())).collect()
}

/// Linux keeps 15 characters of an interface's name.
fn bridge(job: &Job) -> String {
    job.options.iface.clone().unwrap_or_else(|| format!("polc-{:.10}", job.options.name))
}

/// Docker refuses to make a bind read-only all the way down unless the runtime says that it can, as runc does.
fn bind(source: &str, target: &str, is_writable: bool, runtime: Option<&str>) -> Value {
    let recursive = (!is_writable && runtime.is_none()).then_some("readonly");
    let bind = json!({"create_host_path": false, "propagation": "rprivate", "recursive": recursive});
    json!({"type": "bind", "source": source, "target": target, "read_only": !is_writable, "bind": bind})
}

fn volume(path: &str, place: Place, runtime: Option<&str>) -> Value {
    let tmpfs = |size| json!({"type": "tmpfs", "target": path, "read_only": !place.is_writable(), "tmpfs": {"size": size, "mode": 0o1777}});
    match place {
        Place::Host(_) => bind(path, path, place.is_writable(), runtime),
        Place::Mask(Shape::File) => bind(EMPTY, path, false, runtime),
        Place::Mask(Shape::Directory) => tmpfs(Some(PAGE)),
        Place::Scratch(bytes) => tmpfs(bytes),
    }
}

/// A list, since there a name alone passes the variable on.
fn environment<'a>(passed: impl Iterator<Item = &'a str>, set: BTreeMap<String, String>) -> Vec<String> {
    passed.map(str::to_owned).chain(set.into_iter().map(|(name, value)| format!("{name}={value}"))).collect()
}

fn agent(job: &Job, design: &Design) -> Value {
    let (has_gate, limit) = (gate::is_needed(job), |resource| design.limits.get(&resource));
    let trust = json!({"type": "volume", "source": "trust", "target": gate::TRUST_DIRECTORY, "read_only": true});
    let runtime = match process::isolation(job) {
        Isolation::Native | Isolation::Container => None,
        Isolation::Gvisor => Some("runsc"),
        Isolation::Microvm => Some("io.containerd.kata.v2"),
    };
    let mut variables = unused_proxies(design);
    variables.extend(own_variables(job));
    let mut volumes: Vec<Value> = design.places.iter().map(|(path, place)| volume(path, *place, runtime)).collect();
    volumes.extend(has_gate.then_some(trust));
    if let Some(launcher) = &job.options.launcher {
        let binds = launcher.binds().into_iter().chain([(launch::policy_path(), "./launcher.json")]);
        volumes.extend(binds.map(|(path, source)| bind(source, &path, false, runtime)));
    }
    let (entry_point, command) = container::entry_point_and_command(job);
    json!({
        "image": job.options.image,
        "entrypoint": entry_point,
        "command": command,
        "working_dir": design.directory,
        "user": design.account.map(|Account { uid, gid }| format!("{uid}:{gid}")),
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
        "environment": environment(design.variables.iter().map(String::as_str), variables),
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
        // With a leg in each network, it could otherwise route around itself.
        "sysctls": {"net.ipv4.ip_forward": 0},
        "environment": environment(gate::secrets(job).into_iter(), BTreeMap::new()),
        "volumes": [policy, own("trust", gate::TRUST_DIRECTORY), own("state", gate::STATE_DIRECTORY)],
        "networks": ["inside", "outside"],
        "healthcheck": {"test": ["CMD", "test", "-s", authorities], "interval": "1s", "retries": 30},
    })
}

/// Compose fills in variables in every string.
fn with_dollars(value: Value, from: &str, to: &str) -> Value {
    match value {
        Value::String(text) => text.replace(from, to).into(),
        Value::Array(items) => items.into_iter().map(|item| with_dollars(item, from, to)).collect(),
        Value::Object(entries) => entries.into_iter().map(|(key, it)| (key, with_dollars(it, from, to))).collect(),
        other => other,
    }
}

fn write(job: &Job, design: &Design) -> Vec<String> {
    let mut compose = json!({"name": job.options.name, "services": {"agent": agent(job, design)}});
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

fn read(documents: &[&str]) -> Result<Design, String> {
    let compose = with_dollars(yaml::read(documents[0])?, "$$", "$");
    let agent = &compose["services"]["agent"];
    let place = |volume: &Value| {
        let is_writable = volume["read_only"] != true;
        let place = match text_of(&volume["type"]) {
            _ if launch::is_inside(text_of(&volume["target"])) => return None,
            "bind" if volume["source"] == EMPTY => Place::Mask(Shape::File),
            "bind" => Place::host(is_writable),
            "tmpfs" if is_writable => Place::Scratch(volume["tmpfs"]["size"].as_u64()),
            "tmpfs" => Place::Mask(Shape::Directory),
            _ => return None,
        };
        Some((text_of(&volume["target"]).to_owned(), place))
    };
    let limits = [
        (Resource::Memory, agent["mem_limit"].as_u64()),
        (Resource::Cpus, agent["cpu_quota"].as_u64().map(|quota| quota / QUOTA_PER_THOUSANDTH)),
        (Resource::Processes, agent["pids_limit"].as_u64()),
        (Resource::Files, agent["ulimits"]["nofile"]["hard"].as_u64()),
    ];
    Ok(Design {
        places: items(&agent["volumes"]).filter_map(place).collect(),
        variables: items(&agent["environment"])
            .map(text_of)
            .filter(|it| !it.contains('='))
            .map(str::to_owned)
            .collect(),
        limits: limits.into_iter().filter_map(|(resource, most)| Some((resource, most?))).collect(),
        account: account_of(text_of(&agent["user"])),
        directory: text_of(&agent["working_dir"]).to_owned(),
        ..Design::default()
    })
}
