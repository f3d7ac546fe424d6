//! The `kubernetes` target: the agent's Pod, and the objects that must be there before it.

use std::collections::BTreeMap;

use polc_core::policy::{Isolation, Resource, Setting, Verb};
use polc_syntax::text::quote;
use serde_json::{Value, json};

use super::design::{Design, Place, items, text_of};
use super::{Attachment, Export, container, gate, process, yaml};
use crate::files::beneath;
use crate::job::{Emitted, Job, Options};
use crate::landlock;
use crate::ledger::Verdict;
use crate::oci::config::Account;
use crate::oci::plan::Shape;
use crate::oci::settings::NOBODY;
use crate::oci::{self, launch};

pub const EXPORT: Export = Export {
    documents: &["kubernetes/pod.yaml", "kubernetes/cluster.yaml"],
    attachments: &[
        ("kubernetes/seccomp.json", Attachment::Profile),
        ("kubernetes/monitor.json", Attachment::Monitor),
        ("kubernetes/launcher.json", Attachment::LauncherPolicy),
    ],
    verbs: container::VERBS,
    monitored: &gate::VERBS,
    has_settings: true,
    assumptions: &[
        "cluster.yaml is applied first, and the network plugin enforces NetworkPolicy from the Pod's start",
        "no other NetworkPolicy selects these Pods, no other Pod has their labels, and no webhook changes them",
        "the agent cannot reach its own node, which a NetworkPolicy does not close in every network plugin",
        "the agent opens only TCP, UDP and Unix sockets, as under std/base, since a NetworkPolicy need not stop ICMP",
        "the kubelet ends the agent within seconds of its `timeout`",
        "the claim holds the granted paths under their own names, and nothing else replaces a mount point in it",
        "nothing is mounted inside the claim on the node, since `readOnly` does not reach such a mount",
        "seccomp.json is on every node, and a RuntimeClass that `isolation` names applies it inside its guest",
        "the image declares no VOLUME, and the node gives the Pod no swap",
        "history, limits and the audit log end with the gate's Pod, so the agent's is deleted with it",
        oci::NO_MOVES_ACROSS,
        oci::OPEN_SOCKETS,
        "the syscall filter holds on the assumptions that the `seccomp` target lists for seccomp.json",
    ],
    baseline: &[
        "reading the image, a fresh /proc and /sys, and the /etc/hosts, /etc/hostname and /etc/resolv.conf of the Pod",
        "reading and writing the standard devices, /dev/mqueue and /dev/termination-log, and reading a mask",
        "writing to its own processes in /proc",
        "the image's own variables, HOME and HOSTNAME, the addresses of Services, and what tells programs of the gate",
        "the Pod's own loopback",
    ],
    design,
    write,
    read,
};

const KEY_DIRECTORY: &str = "/etc/polc-key";
const LIMITS: [(Resource, &str, &str); 2] = [(Resource::Memory, "memory", ""), (Resource::Cpus, "cpu", "m")];
const LONGEST_DEADLINE: u64 = i32::MAX as u64;

fn design(job: &Job, out: &mut Emitted) -> Result<Design, String> {
    container::check_names(job)?;
    // A Pod's files are those of its claim, and the build is not among them.
    let options = Options { output: None, ..job.options.clone() };
    let mut design = container::mounts_on_image(&Job { options: &options, ..*job }, true, out)?;
    let masks = design.places.iter().filter(|(_, place)| **place == Place::Mask(Shape::Directory));
    if let Some((inner, _)) = masks.flat_map(|(path, _)| beneath(&design.places, path)).next() {
        return Err(format!(
            "a Pod cannot open {} inside a hidden directory; hide its neighbours instead",
            quote(inner)
        ));
    }
    if let Some(path) = design.places.keys().find(|path| path.contains(':')) {
        return Err(format!("a Pod cannot mount on {}, which has a colon", quote(path)));
    }
    oci::kernel::account_for_open(job, &[Verb::Read, Verb::Write], &["/dev/termination-log"], &mut out.ledger);
    let (account, user) = process::account(job);
    let is_root = account.is_some_and(|account| account.uid == 0);
    process::settle(job, Isolation::Microvm, &mut out.ledger, |setting| match setting {
        Setting::User(_) if is_root => Verdict::stricter("the restricted standard forbids root, so it runs as 65534"),
        Setting::User(_) => user.clone(),
        Setting::Limit(Resource::Processes, _) => {
            Verdict::gap("a Pod cannot set this limit", None, &["set the kubelet's `podPidsLimit`, and waive the gap"])
        }
        Setting::Limit(Resource::Files, _) => {
            Verdict::gap("a Pod cannot set this limit", None, &["set it in the nodes' runtime, and waive the gap"])
        }
        Setting::Limit(..) | Setting::Scratch { .. } | Setting::Isolation(_) => Verdict::exact(),
    });
    design.account = account.filter(|_| !is_root).or(Some(NOBODY));
    design.limits = container::limits(job, &[Resource::Memory, Resource::Cpus, Resource::Timeout]);
    design.limits.entry(Resource::Timeout).and_modify(|most| *most = LONGEST_DEADLINE.min(*most));
    gate::account_apart(job, &mut out.ledger);
    process::shut(job, &[Verb::Env], "a Pod inherits no variables", &mut out.ledger);
    process::shut(job, &[Verb::Udp], "the gate carries no UDP", &mut out.ledger);
    process::shut(job, &[Verb::Capability], "all capabilities are dropped", &mut out.ledger);
    Ok(design)
}

fn labels(job: &Job, component: &str) -> Value {
    json!({"app.kubernetes.io/instance": job.options.name, "app.kubernetes.io/component": component})
}

fn named(job: &Job, suffix: &str) -> String {
    format!("{}-{suffix}", job.options.name)
}

fn object(version: &str, kind: &str, name: String, spec: Value) -> Value {
    json!({"apiVersion": version, "kind": kind, "metadata": {"name": name}, "spec": spec})
}

/// A Pod of one container, with all that the restricted standard asks for.
fn restricted(mut container: Value, account: Option<Account>, profile: Value, volumes: Vec<Value>) -> Value {
    container["securityContext"] =
        json!({"allowPrivilegeEscalation": false, "readOnlyRootFilesystem": true, "capabilities": {"drop": ["ALL"]}});
    json!({
        "automountServiceAccountToken": false,
        "securityContext": {
            "runAsNonRoot": true,
            "runAsUser": account.map(|account| account.uid),
            "runAsGroup": account.map(|account| account.gid),
            "seccompProfile": profile,
        },
        "containers": [container],
        "volumes": volumes,
    })
}

fn mount(name: &str, path: &str, is_writable: bool) -> Value {
    json!({"name": name, "mountPath": path, "readOnly": !is_writable})
}

/// The mounts of the agent's container, and their volumes.
fn storage(job: &Job, design: &Design) -> (Vec<Value>, Vec<Value>) {
    let (mut mounts, mut volumes) = (Vec::new(), BTreeMap::new());
    let claim = json!({"persistentVolumeClaim": {"claimName": named(job, "files")}});
    for (number, (path, place)) in design.places.iter().enumerate() {
        let (name, within, source) = match place {
            Place::Host(_) => ("files".to_owned(), Some(path.trim_start_matches('/')), claim.clone()),
            Place::Mask(Shape::File) => {
                ("empty".to_owned(), Some("empty"), json!({"configMap": {"name": named(job, "empty")}}))
            }
            Place::Mask(Shape::Directory) => (format!("mask-{number}"), None, json!({"emptyDir": {}})),
            Place::Scratch(bytes) => {
                let size = bytes.map(|bytes| bytes.to_string());
                (format!("scratch-{number}"), None, json!({"emptyDir": {"medium": "Memory", "sizeLimit": size}}))
            }
        };
        let mut mount = mount(&name, path, place.is_writable());
        mount["subPath"] = within.into();
        mounts.push(mount);
        volumes.insert(name, source);
    }
    if gate::is_needed(job) {
        mounts.push(mount("trust", gate::TRUST_DIRECTORY, false));
        volumes.insert("trust".to_owned(), json!({"configMap": {"name": named(job, "trust")}}));
    }
    if let Some(launcher) = &job.options.launcher {
        let programs = launcher.binds().into_iter().map(|(path, source)| ("files", path, source));
        for (name, path, source) in programs.chain([("launcher", launch::policy_path(), landlock::POLICY_FILE)]) {
            let mut mount = mount(name, &path, false);
            mount["subPath"] = source.trim_start_matches('/').into();
            mounts.push(mount);
        }
        volumes.insert("files".to_owned(), claim);
        volumes.insert("launcher".to_owned(), json!({"configMap": {"name": named(job, "launcher")}}));
    }
    let with_name = |(name, mut volume): (String, Value)| {
        volume["name"] = name.into();
        volume
    };
    (mounts, volumes.into_iter().map(with_name).collect())
}

fn pod(job: &Job, design: &Design) -> Value {
    let (has_gate, (mounts, volumes)) = (gate::is_needed(job), storage(job, design));
    // DNS is closed, since a query can carry data out. The kubelet fills this in.
    let host = format!("$({}_SERVICE_HOST)", named(job, "gate").to_uppercase().replace('-', "_"));
    let variables = gate::client_variables(job, &host).into_iter();
    let limit = |(resource, key, unit): (Resource, &str, &str)| {
        design.limits.get(&resource).map(|most| (key.to_owned(), format!("{most}{unit}").into()))
    };
    let (entry_point, command) = container::entry_point_and_command(job);
    let escaped = |words: &[String]| words.iter().map(|word| word.replace('$', "$$")).collect::<Vec<_>>();
    let container = json!({
        "name": "agent",
        "image": job.options.image,
        "command": entry_point.as_deref().map(escaped),
        "args": command.map(escaped),
        "workingDir": design.directory,
        "env": variables.map(|(name, value)| json!({"name": name, "value": value})).collect::<Vec<_>>(),
        "resources": {"limits": LIMITS.into_iter().filter_map(limit).collect::<serde_json::Map<_, _>>()},
        "volumeMounts": mounts,
    });
    let profile = json!({"type": "Localhost", "localhostProfile": format!("polc/{}.json", job.options.name)});
    let mut spec = restricted(container, design.account, profile, volumes);
    spec["restartPolicy"] = "Never".into();
    spec["enableServiceLinks"] = has_gate.into();
    spec["activeDeadlineSeconds"] = design.limits.get(&Resource::Timeout).copied().into();
    // Otherwise an agent that ignores SIGTERM has 30 seconds more.
    spec["terminationGracePeriodSeconds"] = design.limits.get(&Resource::Timeout).map(|_| 1).into();
    spec["runtimeClassName"] = match process::isolation(job) {
        Isolation::Native | Isolation::Container => Value::Null,
        Isolation::Gvisor => "gvisor".into(),
        Isolation::Microvm => "kata".into(),
    };
    let mut pod = object("v1", "Pod", job.options.name.clone(), spec);
    pod["metadata"]["labels"] = labels(job, "agent");
    pod
}

fn network_policy(job: &Job, component: &str, ingress: Value, egress: Value) -> Value {
    let spec = json!({
        "podSelector": {"matchLabels": labels(job, component)},
        "policyTypes": ["Ingress", "Egress"],
        "ingress": ingress,
        "egress": egress,
    });
    object("networking.k8s.io/v1", "NetworkPolicy", named(job, component), spec)
}

fn gate_workload(job: &Job) -> Value {
    let secret = |name: &str| json!({"name": name, "valueFrom": {"secretKeyRef": {"name": named(job, "credentials"), "key": name}}});
    let container = json!({
        "name": "gate",
        "image": job.options.gate_image,
        "command": gate::command(job, ["--key", &format!("{KEY_DIRECTORY}/key.pem")]),
        "env": gate::secrets(job).into_iter().map(secret).collect::<Vec<_>>(),
        "ports": [{"containerPort": gate::PORT}],
        "readinessProbe": {"tcpSocket": {"port": gate::PORT}},
        "volumeMounts": [
            mount("policy", gate::POLICY_DIRECTORY, false),
            mount("key", KEY_DIRECTORY, false),
            mount("state", gate::STATE_DIRECTORY, true),
        ],
    });
    let volumes = vec![
        json!({"name": "policy", "configMap": {"name": named(job, "policy")}}),
        json!({"name": "key", "secret": {"secretName": named(job, "key")}}),
        json!({"name": "state", "emptyDir": {}}),
    ];
    let pod = restricted(container, Some(NOBODY), json!({"type": "RuntimeDefault"}), volumes);
    // Two gates at once would each keep a history and a count of their own.
    let spec = json!({
        "replicas": 1,
        "strategy": {"type": "Recreate"},
        "selector": {"matchLabels": labels(job, "gate")},
        "template": {"metadata": {"labels": labels(job, "gate")}, "spec": pod},
    });
    object("apps/v1", "Deployment", named(job, "gate"), spec)
}

fn cluster(job: &Job) -> Value {
    let ports = json!([{"protocol": "TCP", "port": gate::PORT}]);
    let peer = |way: &str, component| json!([{way: [{"podSelector": {"matchLabels": labels(job, component)}}], "ports": ports}]);
    let egress = if gate::is_needed(job) { peer("to", "gate") } else { json!([]) };
    let empty = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": named(job, "empty")}, "immutable": true, "data": {"empty": ""}});
    let mut objects = vec![network_policy(job, "agent", json!([]), egress), empty];
    if gate::is_needed(job) {
        let service = json!({"selector": labels(job, "gate"), "ports": ports, "ipFamilies": ["IPv4"]});
        objects.extend([
            network_policy(job, "gate", peer("from", "agent"), json!([{}])),
            object("v1", "Service", named(job, "gate"), service),
            gate_workload(job),
        ]);
    }
    json!({"apiVersion": "v1", "kind": "List", "items": objects})
}

fn write(job: &Job, design: &Design) -> Vec<String> {
    vec![yaml::write(&pod(job, design)), yaml::write(&cluster(job))]
}

fn read(documents: &[&str]) -> Result<Design, String> {
    let pod = yaml::read(documents[0])?;
    let (spec, container) = (&pod["spec"], &pod["spec"]["containers"][0]);
    let volumes: BTreeMap<&str, &Value> = items(&spec["volumes"]).map(|it| (text_of(&it["name"]), it)).collect();
    let place = |mount: &Value| {
        let (name, is_writable) = (text_of(&mount["name"]), mount["readOnly"] != true);
        let place = match name {
            "trust" => return None,
            _ if launch::is_inside(text_of(&mount["mountPath"])) => return None,
            "files" => Place::host(is_writable),
            "empty" => Place::Mask(Shape::File),
            _ if is_writable => Place::Scratch(text_of(&volumes.get(name)?["emptyDir"]["sizeLimit"]).parse().ok()),
            _ => Place::Mask(Shape::Directory),
        };
        Some((text_of(&mount["mountPath"]).to_owned(), place))
    };
    let limit = |(resource, key, unit): (Resource, &str, &str)| {
        Some((resource, text_of(&container["resources"]["limits"][key]).strip_suffix(unit)?.parse().ok()?))
    };
    let deadline = spec["activeDeadlineSeconds"].as_u64().map(|seconds| (Resource::Timeout, seconds));
    let id = |key: &str| u32::try_from(spec["securityContext"][key].as_u64()?).ok();
    Ok(Design {
        places: items(&container["volumeMounts"]).filter_map(place).collect(),
        limits: LIMITS.into_iter().filter_map(limit).chain(deadline).collect(),
        account: id("runAsUser").zip(id("runAsGroup")).map(|(uid, gid)| Account { uid, gid }),
        directory: text_of(&container["workingDir"]).to_owned(),
        ..Design::default()
    })
}
