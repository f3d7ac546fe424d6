//! `--rootfs`, with an image made of busybox.

use super::{Fixture, Starter, starters};
use crate::support;
use crate::support::require_programs;

const IMAGE: &[&str] = &["--rootfs", "image"];

pub fn with_image(starter: Starter, policy: &str, entries: &[&str]) -> Fixture {
    let fixture = Fixture::new(starter, policy, entries);
    let busybox = support::run(fixture.scratch.command("sh").args(["-c", "command -v busybox"])).success().stdout;
    fixture.scratch.install(busybox.trim(), "image/usr/bin/busybox");
    for program in ["sh", "grep", "touch", "id", "ls"] {
        fixture.plant(&format!("../image/usr/bin/{program} -> busybox"));
    }
    for entry in
        ["bin -> usr/bin", "opt/open/f", "opt/data/f", "opt/vault/f", "opt/vault/public/f", "opt/a.key", "tmp/old"]
    {
        fixture.plant(&format!("../image/{entry}"));
    }
    fixture.scratch.write("image/etc/passwd", "app:x:4321:4322::/:/bin/sh\n");
    fixture
}

#[test]
#[ignore = "needs runc, busybox and user namespaces"]
fn the_image_supplies_the_base_and_is_masked_too() {
    let policy = r#"allow read, write ".", "/var/tmp"
deny read "/opt/vault", "/opt/**/*.key", "/opt/missing", "./secret.txt" except "/opt/vault/public"
deny exec "/opt/data"
sandbox { scratch "/var/tmp" }"#;
    require_programs(&["busybox"]);
    for starter in starters() {
        for flags in [IMAGE, &["--rootfs", "image", "--root", "/"]] {
            let fixture = with_image(starter, policy, &["f", "secret.txt", "../image/var/tmp/old"]);
            fixture.build(flags).success();
            assert!(
                fixture.requires(&fixture.scratch.path("image"))
                    && !fixture.requires("/usr")
                    && !fixture.requires("/lib32")
            );
            fixture.expect_status(2, "read", "stricter");
            fixture.expect_status(3, "exec", "exact");
            fixture.expect_warning("mount points in the image");
            fixture.expect(&[
                ("grep -q app /etc/passwd && /opt/open/f && grep -q text /opt/data/f", true),
                ("grep -q . /opt/vault/f /opt/vault/public/f || grep -q . /opt/a.key || /opt/data/f", false),
                ("touch /opt/new || touch /opt/open/f || touch /opt/data/f || test -e /usr/bin/env", false),
                ("grep -q text f && touch new /var/tmp/new", true),
                ("grep -q . secret.txt || test -e /var/tmp/old", false),
            ]);
        }
    }
}

#[test]
#[ignore = "needs busybox"]
fn the_image_names_the_user_and_leaves_host_grants_their_rights() {
    require_programs(&["busybox"]);
    let fixture = with_image(Starter::Root, "sandbox { user \"app\" }\nallow write \"/usr/local/cache\"", &[]);
    fixture.build(IMAGE).success();
    assert_eq!(fixture.config()["process"]["user"], serde_json::json!({"uid": 4321, "gid": 4322}));
    assert!(fixture.requires("/usr/local/cache"));
    fixture.expect_status(0, "read", "exact");
}

#[test]
#[ignore = "needs busybox"]
fn a_link_in_the_image_cannot_move_a_grant() {
    require_programs(&["busybox"]);
    let fixture = with_image(Starter::Root, "allow read \"/data/set\"", &[]);
    fixture.build(IMAGE).success();
    fixture.plant("../image/data -> opt");
    fixture.build(IMAGE).expect_code(2).says("symbolic link in the image");
}

#[test]
#[ignore = "needs runc, busybox and user namespaces"]
fn an_except_in_the_image_is_a_gap_until_it_is_denied() {
    require_programs(&["busybox"]);
    let grant = "allow read \"/\" except \"/opt/vault\", \"/opt/absent\"";
    for starter in starters() {
        let fixture = with_image(starter, grant, &[]);
        fixture.build(&["--rootfs", "image", "--target", "landlock"]).success().says("closed by landlock");
        fixture.build(&["--rootfs", "image", "--accept-gaps"]).success();
        assert_eq!(fixture.expect_status(1, "read", "gap")["witness"], "read \"/opt/vault\"");
        fixture.expect(&[("grep -q text /opt/vault/f", true)]);

        let fixture = with_image(starter, &format!("{grant}\ndeny read \"/opt/vault\""), &[]);
        fixture.build(IMAGE).success();
        fixture.expect(&[("grep -q text /opt/open/f", true), ("grep -q text /opt/vault/f", false)]);
    }
}

#[test]
fn a_grant_on_the_root_of_an_image_does_not_reach_all_of_dev() {
    let fixture = Fixture::on("", Starter::Root, "allow read, exec \"/\"", &["../image/opt/f"]);
    for flags in [IMAGE, &["--rootfs", "image", "--root", "/"]] {
        fixture.build(flags).success();
        for verb in ["read", "exec"] {
            assert!(fixture.expect_status(1, verb, "stricter")["reason"].as_str().unwrap().contains("/dev"));
        }
    }
}
