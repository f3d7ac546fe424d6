//! Writes and reads `pod.yaml` and `cluster.yaml`.

use std::collections::BTreeMap;

use polc_core::policy::{Isolation, Resource};
use serde_json::{Value, json};

use crate::account::{Account, NOBODY};
use crate::export::config::{PathAccess, SandboxConfig};
use crate::export::{ReadError, container, process, yaml};
use crate::job::Job;
use crate::json::{items, text_of};
use crate::oci::launcher_policy;
use crate::oci::mount_table::FileKind;
use crate::{container_launcher, gate, landlock};

const KEY_DIRECTORY: &str = "/etc/polc-key";

const LIMITS: [(Resource, &str, &str); 2] = [(Resource::Memory, "memory", ""), (Resource::Cpus, "cpu", "m")];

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
fn storage(job: &Job, config: &SandboxConfig) -> (Vec<Value>, Vec<Value>) {
    let (mut mounts, mut volumes) = (Vec::new(), BTreeMap::new());
    let claim = json!({"persistentVolumeClaim": {"claimName": named(job, "files")}});
    for (number, (path, access)) in config.paths.iter().enumerate() {
        let (name, within, source) = match access {
            PathAccess::Host(_) => ("files".to_owned(), Some(path.trim_start_matches('/')), claim.clone()),
            PathAccess::Mask(FileKind::File) => {
                ("empty".to_owned(), Some("empty"), json!({"configMap": {"name": named(job, "empty")}}))
            }
            PathAccess::Mask(FileKind::Directory) => (format!("mask-{number}"), None, json!({"emptyDir": {}})),
            PathAccess::Scratch(bytes) => {
                let size = bytes.map(|bytes| bytes.to_string());
                (format!("scratch-{number}"), None, json!({"emptyDir": {"medium": "Memory", "sizeLimit": size}}))
            }
        };
        let mut mount = mount(&name, path, access.is_writable());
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
        for (name, path, source) in
            programs.chain([("launcher", launcher_policy::policy_path(), landlock::POLICY_FILE)])
        {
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

fn pod(job: &Job, config: &SandboxConfig) -> Value {
    let (has_gate, (mounts, volumes)) = (gate::is_needed(job), storage(job, config));
    // DNS is closed, since a query can carry data out. The kubelet expands this variable to the gate's address.
    let host = format!("$({}_SERVICE_HOST)", named(job, "gate").to_uppercase().replace('-', "_"));
    let variables = gate::client_variables(job, &host).into_iter();
    let limit = |(resource, key, unit): (Resource, &str, &str)| {
        config.limits.get(&resource).map(|most| (key.to_owned(), format!("{most}{unit}").into()))
    };
    let (entry_point, command) = container::entry_point_and_command(job);
    let escaped = |words: &[String]| words.iter().map(|word| word.replace('$', "$$")).collect::<Vec<_>>();
    let container = json!({
        "name": "agent",
        "image": job.options.image,
        "command": entry_point.as_deref().map(escaped),
        "args": command.map(escaped),
        "workingDir": config.directory,
        "env": variables.map(|(name, value)| json!({"name": name, "value": value})).collect::<Vec<_>>(),
        "resources": {"limits": LIMITS.into_iter().filter_map(limit).collect::<serde_json::Map<_, _>>()},
        "volumeMounts": mounts,
    });
    let profile = json!({"type": "Localhost", "localhostProfile": format!("polc/{}.json", job.options.name)});
    let mut spec = restricted(container, config.account, profile, volumes);
    spec["restartPolicy"] = "Never".into();
    spec["enableServiceLinks"] = has_gate.into();
    spec["activeDeadlineSeconds"] = config.limits.get(&Resource::Timeout).copied().into();
    // Otherwise an agent that ignores SIGTERM has 30 seconds more.
    spec["terminationGracePeriodSeconds"] = config.limits.get(&Resource::Timeout).map(|_| 1).into();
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

pub(super) fn write(job: &Job, config: &SandboxConfig) -> Vec<String> {
    vec![yaml::write(&pod(job, config)), yaml::write(&cluster(job))]
}

pub(super) fn read(documents: &[&str]) -> Result<SandboxConfig, ReadError> {
    let pod = yaml::read(documents[0])?;
    let (spec, container) = (&pod["spec"], &pod["spec"]["containers"][0]);
    let volumes: BTreeMap<&str, &Value> = items(&spec["volumes"]).map(|it| (text_of(&it["name"]), it)).collect();
    let access = |mount: &Value| {
        let (name, is_writable) = (text_of(&mount["name"]), mount["readOnly"] != true);
        let access = match name {
            "trust" => return None,
            _ if container_launcher::is_inside(text_of(&mount["mountPath"])) => return None,
            "files" => PathAccess::host(is_writable),
            "empty" => PathAccess::Mask(FileKind::File),
            _ if is_writable => PathAccess::Scratch(text_of(&volumes.get(name)?["emptyDir"]["sizeLimit"]).parse().ok()),
            _ => PathAccess::Mask(FileKind::Directory),
        };
        Some((text_of(&mount["mountPath"]).to_owned(), access))
    };
    let limit = |(resource, key, unit): (Resource, &str, &str)| {
        Some((resource, text_of(&container["resources"]["limits"][key]).strip_suffix(unit)?.parse().ok()?))
    };
    let deadline = spec["activeDeadlineSeconds"].as_u64().map(|seconds| (Resource::Timeout, seconds));
    let id = |key: &str| u32::try_from(spec["securityContext"][key].as_u64()?).ok();
    Ok(SandboxConfig {
        paths: items(&container["volumeMounts"]).filter_map(access).collect(),
        limits: LIMITS.into_iter().filter_map(limit).chain(deadline).collect(),
        account: id("runAsUser").zip(id("runAsGroup")).map(|(uid, gid)| Account { uid, gid }),
        directory: text_of(&container["workingDir"]).to_owned(),
        ..SandboxConfig::default()
    })
}
