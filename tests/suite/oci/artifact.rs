//! `config.json` as a document.

use std::fs;

use polc_targets::oci::config::Config;
use serde_json::{Value, json};

use super::{Fixture, ROOTED, Starter, starters};
use crate::support::{self, Scratch, paths_under};

const EVERYTHING: &str = r#"allow read "/opt/tools"
allow read, exec "/opt/tools/bin"
allow read, write ".", "/tmp"
deny read, write "./deploy/key.pem", "./private"
deny write "./.git/hooks"
allow env "PATH"
allow capability NET_BIND_SERVICE
allow syscall execve, exit_group
sandbox { user 1000:1000  memory 2GiB  cpus 1.5  processes 256  files 1024  scratch "/tmp" 512MiB }
"#;

fn build(scratch: &Scratch, flags: &[&str]) -> String {
    scratch.polc(&[&["build", "--target", "oci", "--accept-gaps"], flags].concat()).success();
    scratch.read("polc-out/config.json")
}

#[test]
fn the_bundle_is_stable() {
    let scratch = Scratch::with_policy(EVERYTHING);
    let config = build(&scratch, &["--", "/opt/tools/bin/agent", "--once"]);
    let out = scratch.path("polc-out");
    let entry = |path: &std::path::PathBuf| {
        let kind = if path.is_symlink() {
            'l'
        } else if path.is_dir() {
            'd'
        } else {
            'f'
        };
        format!("{} {kind}", path.strip_prefix(&out).unwrap().display())
    };
    let mut files: Vec<_> = paths_under(&out).iter().map(entry).collect();
    files.sort_unstable();
    insta::assert_snapshot!(format!("{EVERYTHING}\n{}\n\n{config}", files.join("\n")));
}

#[test]
fn the_config_reads_back_to_the_same_bytes() {
    for flags in [&[][..], &["--rootless"]] {
        let written = build(&Scratch::with_policy(&format!("import \"std/base\"\n{EVERYTHING}")), flags);
        assert_eq!(polc_syntax::text::json(&serde_json::from_str::<Config>(&written).unwrap(), true), written);
        let mut hooked: Value = serde_json::from_str(&written).unwrap();
        hooked["hooks"] = json!({});
        assert!(serde_json::from_value::<Config>(hooked).is_err());
    }
}

#[test]
#[ignore = "needs POLC_SHARED"]
fn the_config_fits_the_schema() {
    const BASE: &str = "https://schemas.example/";
    let directory = support::shared("schemas/oci-runtime-spec");
    let read = |name: &str| serde_json::from_slice::<Value>(&fs::read(directory.join(name)).unwrap()).unwrap();
    let names = fs::read_dir(&directory).unwrap().map(|entry| entry.unwrap().file_name().into_string().unwrap());
    let siblings = names.filter(|name| name.ends_with(".json")).map(|name| (format!("{BASE}{name}"), read(&name)));
    let registry =
        jsonschema::Registry::new().draft(jsonschema::Draft::Draft4).extend(siblings).unwrap().prepare().unwrap();
    let options = jsonschema::draft4::options().with_base_uri(BASE).with_registry(&registry);
    let schema = options.build(&read("config-schema.json")).unwrap();

    for policy in ["", EVERYTHING, "import \"std/base\"\nimport \"std/protect\"\nallow read, write \".\""] {
        let scratch = Scratch::with_policy(policy);
        scratch.write("tree/usr/bin/sh", "");
        for flags in [&[][..], &["--rootless"], &["--root", "tree"], &["--rootfs", "tree"]] {
            let mut config: Value = serde_json::from_str(&build(&scratch, flags)).unwrap();
            schema.validate(&config).unwrap_or_else(|error| panic!("{flags:?}: {error}\n{policy}"));
            config["linux"]["namespaces"][0]["type"] = json!("attic");
            assert!(!schema.is_valid(&config));
        }
    }
}

#[test]
#[ignore = "needs runc and user namespaces"]
fn names_stay_names() {
    let names = ["a,rw", "quote\"'", "new\nline", "back\\slash", "$(true)", "-o", "right\u{202e}left", "esc\u{1b}[0m"];
    let path =
        |name: &str, rest| polc_syntax::text::quote(&format!("./{}{rest}", polc_syntax::text::escape_glob(name)));
    let rules = |name: &&str| {
        let (directory, secret, scratch) = (path(name, ""), path(name, "/secret"), path(name, "/tmp"));
        format!("allow read {directory}  deny read {secret}  sandbox {{ scratch {scratch} }}\n")
    };
    let entries: Vec<_> =
        names.iter().flat_map(|name| ["f", "secret", "tmp/"].map(|it| format!("{name}/{it}"))).collect();
    for starter in starters() {
        let fixture = Fixture::new(starter, &names.iter().map(rules).collect::<String>(), &[]);
        for entry in &entries {
            fixture.plant(entry);
        }
        let outcome = fixture.build(ROOTED).success();
        for text in [fixture.scratch.read("out/config.json"), outcome.stdout, outcome.stderr] {
            assert!(!text.chars().any(|c| c != '\n' && polc_syntax::text::is_invisible(c)), "{text:?}");
        }
        let printed = fixture
            .run("cat ./*/f | grep -c text; cat ./*/secret | wc -c; for f in ./*/f; do touch \"$f\" && echo; done; :");
        assert_eq!(printed.success().stdout, format!("{}\n0\n", names.len()));
    }
}

#[test]
fn a_scratch_directory_that_cannot_be_mounted_is_refused() {
    for (policy, message) in [
        ("sandbox { scratch \"/proc/self\" }", "cannot have a scratch directory"),
        ("allow read \".\"  sandbox { scratch \"./gone\" }", "must exist there"),
    ] {
        Fixture::new(Starter::Root, policy, &[]).build(ROOTED).expect_code(2).says(message);
    }
}
