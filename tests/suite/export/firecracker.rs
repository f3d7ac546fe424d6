//! The `firecracker` target: the machine by the API's definition, and the host's rules by the kernel. No machine starts.

use serde_json::{Value, json};

use super::Site;
use crate::nftables::lab::{self, Lab, Place};
use crate::support::available;

const POLICY: &str =
    "allow read, write \".\"\nallow connect \"192.0.2.2:443\"\nsandbox { memory 1GiB  cpus 2  isolation microvm }";

#[test]
fn the_machine_fits_the_api_definition() {
    let text = std::env::var_os("FIRECRACKER_API").and_then(|path| std::fs::read_to_string(path).ok());
    if !available(text.is_some(), "the file that FIRECRACKER_API names") {
        return;
    }
    let api: Value = serde_yaml::from_str(&text.unwrap()).unwrap();
    let mut schema = json!({"$ref": "#/definitions/FullVmConfiguration", "definitions": api["definitions"]});
    // Firecracker refuses a key that it does not know, and the definition leaves that unsaid.
    schema["definitions"]
        .as_object_mut()
        .unwrap()
        .values_mut()
        .for_each(|it| it["additionalProperties"] = false.into());
    let validator = jsonschema::draft4::new(&schema).unwrap();

    let site = Site::new("firecracker", POLICY, &[]);
    site.build(&[]).success();
    let mut machine = site.document("vm.json");
    validator.validate(&machine).unwrap();
    assert_eq!(machine["machine-config"], json!({"mem_size_mib": 1024, "smt": false, "vcpu_count": 2}));
    assert_eq!([&machine["drives"][0]["is_read_only"], &machine["drives"][1]["is_read_only"]], [true, false]);
    machine["drives"][0]["read_only"] = true.into();
    assert!(!validator.is_valid(&machine));
}

#[test]
fn the_hosts_rules_hold_for_the_tap_device_and_the_guest_gets_its_artifacts() {
    let site = Site::new("firecracker", POLICY, &[]);
    site.build(&["--iface", lab::INTERFACE]).success();
    assert_eq!(site.document("vm.json")["network-interfaces"][0]["host_dev_name"], lab::INTERFACE);
    let written = site.scratch.json("out/coverage.json")["files"].clone();
    assert!(["landlock.json", "seccomp.bpf"].iter().all(|name| written.as_array().unwrap().contains(&json!(name))));
    let Some(mut lab) = Lab::new() else { return };
    lab.load(Place::Host, &site.scratch.read("out/ruleset.nft"));
    for (endpoint, answer) in [("192.0.2.2:443", "open"), ("192.0.2.2:80", "refused"), ("198.51.100.1:443", "refused")]
    {
        lab.at(Place::Sandbox).expect(&format!("tcp {endpoint}"), answer);
    }
}
