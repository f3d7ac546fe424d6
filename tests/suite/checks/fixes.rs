//! `polc check --fix`.

use std::os::unix::fs::PermissionsExt;

use crate::support::Scratch;

/// The file after `--fix`. A second run must change nothing, and the diff must agree that the first did not widen.
fn fixed(name: &str, text: &str) -> String {
    let (scratch, before) = (Scratch::new(), Scratch::new());
    scratch.write(name, text);
    before.write(name, text);
    scratch.polc(&["check", ".", "--fix"]);
    let after = scratch.read(name);
    assert!(!scratch.polc(&["check", ".", "--fix"]).stderr.contains("fixed"));
    if after != text {
        scratch.polc(&["diff", &before.path(name), name]).success();
    }
    after
}

#[test]
fn it_removes_what_changes_nothing_and_keeps_the_encoding() {
    for (before, after) in [
        ("allow call a\nallow call a # Again.\n", "allow call a\n# Again.\n"),
        ("allow call a, a, a, a, b\n", "allow call a, b\n"),
        ("let x = \"/x\"\nlet y = [x]\nallow call a\n", "allow call a\n"),
        ("allow call a, b\ndeny call b\n", "allow call a\ndeny call b\n"),
        (
            "\u{feff}# é\r\nallow call a\nallow call a\r\n\r\nallow call b, a\r\n# End",
            "\u{feff}# é\r\nallow call a\n\r\nallow call b\r\n# End",
        ),
    ] {
        assert_eq!(fixed("policy.pol", before), after);
    }
}

#[test]
fn it_corrects_a_misspelt_word_only_where_that_narrows() {
    let policy = |allowed: &str, denied: &str| {
        format!("allow http {allowed} \"https://a.example/**\"\ndeny http {denied} \"https://a.example/a\"\n")
    };
    assert_eq!(fixed("policy.pol", &policy("DELETE", "DELTE")), policy("DELETE", "DELETE"));
    let openshell = |allowed: &str, denied: &str| {
        let rules = format!(
            "rules: [{{allow: {{method: {allowed}, path: /**}}}}], deny_rules: [{{method: {denied}, path: /a}}]"
        );
        let endpoint = format!("{{host: a.example, port: 443, protocol: rest, enforcement: enforce, {rules}}}");
        format!("version: 1\r\nnetwork_policies:\r\n  a: {{binaries: [{{path: /bin/a}}], endpoints: [{endpoint}]}}\r\n")
    };
    assert_eq!(fixed("p.yaml", &openshell("DELETE", "DELTE")), openshell("DELETE", "DELETE"));
    assert_eq!(fixed("p.yaml", &openshell("DELTE", "DELETE")), openshell("DELTE", "DELETE"));
}

#[test]
fn it_leaves_a_broken_policy_and_a_restriction_that_was_meant() {
    for text in [
        "allow call a\nallow call a\nallow raed \"/a\"\n",
        "allow read \"/srv\" except \"/srv/app/keys\"\nallow read, exec \"/srv/app\"\n",
        "allow call a\nask call b\n",
    ] {
        assert_eq!(fixed("policy.pol", text), text);
    }
}

#[test]
fn it_breaks_no_policy_that_imports_the_file() {
    let (scratch, base) = (Scratch::new(), "let keys = \"/keys\"\nallow read \"/a\"\n");
    scratch.write("base.pol", base);
    scratch.write("agent/p.pol", "import \"../base.pol\"\nallow read \"/keys/a\", \"/b\" except keys\n");
    scratch.polc(&["check", "base.pol", "--fix"]).success().says("warning[unused]");
    assert_eq!(scratch.read("base.pol"), base);
    scratch.write("agent/p.pol", "import \"../base.pol\"\n");
    scratch.polc(&["check", "base.pol", "--fix", "--deny-warnings"]).success().says("fixed base.pol:1");
}

#[test]
fn it_keeps_the_mode_and_writes_through_no_link() {
    let (scratch, text) = (Scratch::new(), "allow call a\nallow call a\n");
    scratch.write("real.pol", text);
    std::fs::set_permissions(scratch.path("real.pol"), std::fs::Permissions::from_mode(0o640)).unwrap();
    std::os::unix::fs::symlink("real.pol", scratch.path("link.pol")).unwrap();
    scratch.polc(&["check", "link.pol", "--fix"]).expect_code(2).says("it is a link");
    scratch.write("polc.toml", "checks.redundant = \"off\"");
    scratch.polc(&["check", "real.pol", "--fix"]).success();
    assert_eq!(scratch.read("real.pol"), text);
    scratch.write("polc.toml", "");
    scratch.polc(&["check", "real.pol", "--fix"]).success();
    assert_eq!(scratch.read("real.pol"), "allow call a\n");
    assert_eq!(std::fs::metadata(scratch.path("real.pol")).unwrap().permissions().mode() & 0o777, 0o640);
}
