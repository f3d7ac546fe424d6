//! The `kubernetes` target, checked against a real API server with Pod Security admission on. No kubelet starts the Pods.

use serde_json::{Value, json};

use super::Fixture;
use crate::support::{Scratch, require_programs, require_user_namespaces, run_with_input};

const POLICY: &str = r#"allow read, write ".", "/var/tmp"
deny read, write "./key", "./keys"
allow http GET "https://a.example/**"
credential api { source env "TOKEN"  header "Authorization: Bearer {}"  for http "https://a.example" }
sandbox { isolation LEVEL  memory 1GiB  cpus 2  timeout 10m  scratch "/var/tmp" 64MiB }"#;

/// The API server runs in network and process namespaces of its own, and ends with them.
const CLUSTER: &str = r#"ip link set lo up
echo 'token,admin,1,system:masters' >tokens.csv
etcd --data-dir etcd --unsafe-no-fsync >etcd.log 2>&1 &
kube-apiserver --etcd-servers http://127.0.0.1:2379 --bind-address 127.0.0.1 --advertise-address 127.0.0.1 \
  --endpoint-reconciler-type none --cert-dir . --token-auth-file tokens.csv --service-cluster-ip-range 192.0.2.0/24 \
  --service-account-key-file public.pem --service-account-signing-key-file key.pem --service-account-issuer https://a.example \
  >api.log 2>&1 &
server=$!
api() { path=$1; shift; curl -sk --noproxy '*' -H 'Authorization: Bearer token' "https://127.0.0.1:6443$path" "$@"; }
post() { api "$1?fieldValidation=Strict&pretty=false" -H 'Content-Type: application/yaml' --data-binary "@$2"; }
tries=0
until api /readyz -fo /dev/null; do
  [ $((tries += 1)) -lt 600 ] && kill -0 $server || { tail api.log etcd.log >&2; exit 1; }
  sleep 0.3
done
"#;

/// What the server answers to each object, given as YAML.
pub fn submit(objects: &[String]) -> Vec<Value> {
    require_user_namespaces();
    require_programs(&["kube-apiserver", "etcd", "curl", "ip"]);
    let labels = json!({"pod-security.kubernetes.io/enforce": "restricted"});
    let class = |name| json!({"apiVersion": "node.k8s.io/v1", "kind": "RuntimeClass", "metadata": {"name": name}, "handler": name});
    let before = [
        json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "agents", "labels": labels}}),
        json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": "default"}}),
        class("gvisor"),
        class("kata"),
    ];
    let (scratch, mut script) = (Scratch::new(), CLUSTER.to_owned());
    let key = rcgen::KeyPair::generate().unwrap();
    scratch.write("key.pem", key.serialize_pem());
    scratch.write("public.pem", key.public_key_pem());
    for (number, text) in before.iter().map(Value::to_string).chain(objects.iter().cloned()).enumerate() {
        let object: Value = serde_yaml::from_str(&text).unwrap();
        let [version, kind] = ["apiVersion", "kind"].map(|key| object[key].as_str().unwrap().to_lowercase());
        let collection = match &*kind {
            "namespace" => "namespaces".to_owned(),
            "runtimeclass" => "runtimeclasses".to_owned(),
            kind => format!("namespaces/agents/{}s", kind.replace("policy", "policie")),
        };
        scratch.write(&number.to_string(), text);
        script += &format!("post /{}/{version}/{collection} {number}\n", if version == "v1" { "api" } else { "apis" });
        // Admission learns of new objects a moment later.
        script += if number + 1 == before.len() { "sleep 1\n" } else { "" };
    }
    let mut cluster = scratch.command("unshare");
    let printed = run_with_input(cluster.args(["-Urnpf", "--kill-child", "sh", "-e"]), &script).success().stdout;
    serde_json::Deserializer::from_str(&printed).into_iter().skip(before.len()).map(Result::unwrap).collect()
}

fn built(level: &str) -> Fixture {
    let fixture = Fixture::new("kubernetes", &POLICY.replace("LEVEL", level), &["key", "keys/a"]);
    fixture.build(&["--root", "/", "--name", level]).success();
    fixture
}

#[test]
#[ignore = "needs kube-apiserver, etcd, curl, ip and user namespaces"]
fn the_api_server_admits_every_object_under_the_restricted_standard() {
    let sites = ["container", "gvisor", "microvm"].map(built);
    let mut objects: Vec<String> = sites.iter().map(|fixture| fixture.text("pod.yaml")).collect();
    let others = sites[0].document("cluster.yaml")["items"].as_array().unwrap().clone();
    objects.extend(others.iter().map(Value::to_string));
    // The standard is enforced on Pods only, so the gate's is submitted as its controller would.
    let template = &others.iter().find(|object| object["kind"] == "Deployment").unwrap()["spec"]["template"];
    objects.push(
        json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "gate"}, "spec": template["spec"]}).to_string(),
    );
    let launched = Fixture::new("kubernetes", &POLICY.replace("LEVEL", "container"), &[]);
    launched.build(&["--launcher", "--name", "launched"]).success();
    objects.push(launched.text("pod.yaml"));
    let admitted = objects.len();
    let controls = [("runAsNonRoot: true", "runAsNonRoot: false"), ("workingDir", "workDir")];
    objects.extend(controls.map(|(old, new)| sites[0].text("pod.yaml").replace(old, new)));
    let answers = submit(&objects);

    assert!(answers[..admitted].iter().all(|answer| answer["kind"] != "Status"), "{answers:#?}");
    let refusals: Vec<&str> = answers[admitted..].iter().map(|answer| answer["message"].as_str().unwrap()).collect();
    assert!(refusals[0].contains("violates PodSecurity") && refusals[1].contains("unknown field"), "{refusals:?}");
    let classes: Vec<&Value> = answers[..3].iter().map(|pod| &pod["spec"]["runtimeClassName"]).collect();
    assert_eq!(json!(classes), json!([null, "gvisor", "kata"]));
    let (pod, fence) = (&answers[0], &answers[3]["spec"]);
    assert_eq!(pod["spec"]["containers"][0]["resources"]["limits"], json!({"cpu": "2", "memory": "1073741824"}));
    assert_eq!(pod["spec"]["activeDeadlineSeconds"], 600);
    assert!(!pod.to_string().contains("TOKEN") && !pod.to_string().contains("kube-api-access"), "{pod}");

    assert_eq!(fence["podSelector"]["matchLabels"], pod["metadata"]["labels"]);
    assert!(fence["policyTypes"] == json!(["Ingress", "Egress"]) && fence["ingress"].is_null());
    let to_gate = json!([{"podSelector": {"matchLabels": template["metadata"]["labels"]}}]);
    assert_eq!(fence["egress"], json!([{"ports": [{"port": 3128, "protocol": "TCP"}], "to": to_gate}]));
}

#[test]
fn what_a_pod_cannot_hold_is_a_gap_and_a_name_must_be_a_label() {
    Fixture::new("kubernetes", "sandbox { processes 64 }", &[]).build(&[]).expect_code(1).says("podPidsLimit");
    let nested = Fixture::new("kubernetes", "allow read \".\"\ndeny read \"./a\" except \"./a/b\"", &["a/b/c"]);
    nested.build(super::ROOTED).expect_code(2).says("inside a hidden directory");
    Fixture::new("kubernetes", "", &[]).build(&["--name", "My Agent"]).expect_code(2).says("lower-case");
}
