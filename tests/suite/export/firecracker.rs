//! The `firecracker` target: the machine by the API's definition, and the host's rules by the kernel. No machine starts.

use serde_json::{Value, json};

use super::Fixture;
use crate::nftables::topology::{self, Node, Topology};

const POLICY: &str =
    "allow read, write \".\"\nallow connect \"192.0.2.2:443\"\nsandbox { memory 1GiB  cpus 2  isolation microvm }";

#[test]
#[ignore = "needs FIRECRACKER_API"]
fn the_machine_fits_the_api_definition() {
    let path = std::env::var_os("FIRECRACKER_API").expect("this test needs FIRECRACKER_API");
    let api: Value = serde_yaml::from_str(&std::fs::read_to_string(path).unwrap()).unwrap();
    let mut schema = json!({"$ref": "#/definitions/FullVmConfiguration", "definitions": api["definitions"]});
    // Firecracker refuses a key that it does not know, and the definition leaves that unsaid.
    schema["definitions"]
        .as_object_mut()
        .unwrap()
        .values_mut()
        .for_each(|it| it["additionalProperties"] = false.into());
    let validator = jsonschema::draft4::new(&schema).unwrap();

    let fixture = Fixture::new("firecracker", POLICY, &[]);
    fixture.build(&[]).success();
    let mut machine = fixture.document("vm.json");
    validator.validate(&machine).unwrap();
    assert_eq!(machine["machine-config"], json!({"mem_size_mib": 1024, "smt": false, "vcpu_count": 2}));
    assert_eq!([&machine["drives"][0]["is_read_only"], &machine["drives"][1]["is_read_only"]], [true, false]);
    machine["drives"][0]["read_only"] = true.into();
    assert!(!validator.is_valid(&machine));
}

#[test]
#[ignore = "needs nft, ip and user namespaces"]
fn the_hosts_rules_hold_for_the_tap_device_and_the_guest_gets_its_artifacts() {
    let fixture = Fixture::new("firecracker", POLICY, &[]);
    fixture.build(&["--iface", topology::INTERFACE]).success();
    assert_eq!(fixture.document("vm.json")["network-interfaces"][0]["host_dev_name"], topology::INTERFACE);
    let written = fixture.scratch.json("out/coverage.json")["files"].clone();
    assert!(["landlock.json", "seccomp.bpf"].iter().all(|name| written.as_array().unwrap().contains(&json!(name))));
    let mut topology = Topology::new();
    topology.load(Node::Host, &fixture.scratch.read("out/ruleset.nft"));
    for (endpoint, answer) in [("192.0.2.2:443", "open"), ("192.0.2.2:80", "refused"), ("198.51.100.1:443", "refused")]
    {
        topology.at(Node::Sandbox).expect(&format!("tcp {endpoint}"), answer);
    }
}
