//! Text that a consumer would read a second time, and options that are no free text.

use serde_json::json;

use crate::export::{Fixture, ROOTED};
use crate::report::hostile_policy::{HOSTILE, expect_visible, filled, has_text, marked};
use crate::support::Scratch;

#[test]
fn an_option_that_must_be_a_name_is_refused_by_name() {
    let scratch = Scratch::with_policy("allow read \"/a\"");
    for (target, flag) in [("docker", "name"), ("docker", "image"), ("kubernetes", "gate-image"), ("nftables", "iface")]
    {
        for text in HOSTILE {
            let option = format!("--{flag}=a{}", marked(text));
            let refusal = scratch.polc(&["build", "--target", target, &option]).expect_code(2).says(flag).stderr;
            assert!(has_text(&refusal) && refusal.lines().count() == 1, "{refusal}");
            expect_visible(&refusal, flag);
        }
        scratch.polc(&["build", "--target", target, &format!("--{flag}=a-1")]).success();
    }
}

#[test]
fn a_credentials_variable_cannot_set_another_in_a_container() {
    for target in ["docker", "kubernetes"] {
        let build = |source: &str, placeholder: &str| {
            let credential = format!("source env \"{source}\" placeholder env \"{placeholder}\" basic \"u\" FOR");
            let policy = format!("allow http \"https://api.example\"\ncredential c {{ {credential} }}");
            Fixture::new(target, &filled(&policy, ""), &[]).build(&[])
        };
        build("TOKEN", "STUB").success();
        build("A=1", "STUB").expect_code(2).says("\"A=1\"");
        build("TOKEN", "LD_PRELOAD=/w/a.so ").expect_code(2).says("\"LD_PRELOAD=/w/a.so \"");
    }
}

#[test]
fn a_params_value_does_not_become_a_pattern_of_openshells() {
    let policy = "param part = \"x\"\nallow read \".\"\nallow http POST \"https://a.example/v1/${part}\"";
    let fixture = Fixture::new("openshell", policy, &[]);
    let paths = |value: &str| {
        fixture.build(&["--accept-gaps", &format!("--set=part={value}")]).success();
        fixture.text("policy.yaml").matches("/v1").count()
    };
    assert_eq!(["a", "*", "**", "{a,b}"].map(paths), [1, 0, 0, 0]);
    fixture.expect_status(3, "http", "stricter");
}

#[test]
fn a_url_reaches_openshell_as_it_is_or_not_at_all() {
    let mut kept = 0;
    for text in HOSTILE.into_iter().filter(|text| !text.contains('#')).chain(["a:b,c'$"]) {
        let policy = filled("allow read \".\"\nallow http POST \"https://a.example/GLOB\"", text);
        let fixture = Fixture::new("openshell", &policy, &[]);
        fixture.build(&["--accept-gaps"]).success();
        let rules = &fixture.document("policy.yaml")["network_policies"]["polc_1"]["endpoints"][0]["rules"];
        if rules.is_null() {
            // The path of a request ends at a question mark, so such a grant has nothing to lose.
            fixture.expect_status(2, "http", if text.contains('?') { "exact" } else { "stricter" });
        } else {
            assert_eq!(*rules, json!([{"allow": {"method": "POST", "path": format!("/{}", marked(text))}}]));
            assert!(!text.contains(['*', '?', '[', '{', '\\']), "{text}");
            kept += 1;
        }
    }
    assert!(kept > 0);
}

#[test]
fn a_directory_that_claude_code_opens_by_itself_cannot_have_the_name_of_a_pattern() {
    let scratch = Scratch::with_policy("allow read \".\"");
    let build =
        |workspace: &str| scratch.polc(&["build", "--target=claude-code", &format!("--set=workspace={workspace}")]);
    build("/w/a").success();
    assert_eq!(scratch.json("polc-out/claude-code/settings.json")["sandbox"]["filesystem"]["denyWrite"][0], "/w/a");
    build("/w/[a]").expect_code(2).says("\"/w/[a]\" for a pattern");
}

#[test]
fn a_denial_that_an_agents_sandbox_would_take_for_a_pattern_is_a_gap() {
    for target in ["srt", "claude-code", "codex"] {
        let fixture = Fixture::new(target, "allow read, write \".\"\ndeny read, write \"./[[]a]\"", &["[a]"]);
        fixture.build(ROOTED).expect_code(1).says("[a]\" stays open");
    }
}

#[test]
fn the_trees_and_the_output_may_have_any_name() {
    for text in HOSTILE.map(marked) {
        let scratch = Scratch::with_policy("allow read \"/a\"\ndeny read \"/usr/**/key\"\nsandbox { user \"u\" }");
        scratch.write(&format!("{text}/root/a/file"), "");
        scratch.write(&format!("{text}/image/etc/passwd"), "u:x:7:8::/:/bin/sh\n");
        scratch.write(&format!("{text}/image/usr/{text}/key"), "");
        let trees = [format!("--root={text}/root"), format!("--rootfs={text}/image")];
        let built =
            scratch.polc(&["build", "--target=oci", &format!("--out={text}/out"), &trees[0], &trees[1]]).success();
        let config = scratch.json(&format!("{text}/out/config.json"));
        assert_eq!(config["root"]["path"], scratch.path(&format!("{text}/image")));
        assert!(config["mounts"].as_array().unwrap().iter().any(|it| it["destination"] == format!("/usr/{text}/key")));
        let verified =
            scratch.polc(&["verify", "policy.pol", &format!("./{text}/out"), &trees[0], &trees[1]]).success();
        expect_visible(&(built.stdout + &verified.stdout), &text);
    }
}

#[test]
fn the_flags_that_verify_asks_for_can_be_given_as_they_are_printed() {
    let scratch = Scratch::with_policy("task \"-a 'b\" { allow read \"/a\" }");
    scratch.polc(&["build", "--target=landlock", "--task=-a 'b"]).success();
    let advice = scratch.polc(&["verify", "policy.pol", "polc-out"]).expect_code(1).stdout;
    let flags = shlex::split(advice.split("repeat them: ").nth(1).unwrap().split(". Without").next().unwrap()).unwrap();
    let flags: Vec<&str> = flags.iter().map(String::as_str).collect();
    scratch.polc(&[&["verify", "policy.pol", "polc-out"], &flags[..]].concat()).success();
}
