//! `--rootfs`, with an image made of busybox.

use super::{Site, Starter, starters};
use crate::support;

const IMAGE: &[&str] = &["--rootfs", "image"];

pub fn with_image(starter: Starter, policy: &str, entries: &[&str]) -> Site {
    let site = Site::new(starter, policy, entries);
    let busybox = support::run(site.scratch.command("sh").args(["-c", "command -v busybox"])).success().stdout;
    site.scratch.install(busybox.trim(), "image/usr/bin/busybox");
    for program in ["sh", "grep", "touch", "id", "ls"] {
        site.plant(&format!("../image/usr/bin/{program} -> busybox"));
    }
    for entry in
        ["bin -> usr/bin", "opt/open/f", "opt/data/f", "opt/vault/f", "opt/vault/public/f", "opt/a.key", "tmp/old"]
    {
        site.plant(&format!("../image/{entry}"));
    }
    site.scratch.write("image/etc/passwd", "app:x:4321:4322::/:/bin/sh\n");
    site
}

#[test]
fn the_image_supplies_the_base_and_is_masked_too() {
    let policy = r#"allow read, write ".", "/var/tmp"
deny read "/opt/vault", "/opt/**/*.key", "/opt/missing", "./secret.txt" except "/opt/vault/public"
deny exec "/opt/data"
sandbox { scratch "/var/tmp" }"#;
    if !support::programs_available(&["busybox"]) {
        return;
    }
    for starter in starters() {
        for flags in [IMAGE, &["--rootfs", "image", "--root", "/"]] {
            let site = with_image(starter, policy, &["f", "secret.txt", "../image/var/tmp/old"]);
            site.build(flags).success();
            assert!(site.requires(&site.scratch.path("image")) && !site.requires("/usr") && !site.requires("/lib32"));
            site.expect_status(2, "read", "stricter");
            site.expect_status(3, "exec", "exact");
            site.expect_warning("mount points in the image");
            site.expect(&[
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
fn the_image_names_the_user_and_leaves_host_grants_their_rights() {
    if !support::programs_available(&["busybox"]) {
        return;
    }
    let site = with_image(Starter::Root, "sandbox { user \"app\" }\nallow write \"/usr/local/cache\"", &[]);
    site.build(IMAGE).success();
    assert_eq!(site.config()["process"]["user"], serde_json::json!({"uid": 4321, "gid": 4322}));
    assert!(site.requires("/usr/local/cache"));
    site.expect_status(0, "read", "exact");
}

#[test]
fn a_link_in_the_image_cannot_move_a_grant() {
    if !support::programs_available(&["busybox"]) {
        return;
    }
    let site = with_image(Starter::Root, "allow read \"/data/set\"", &[]);
    site.build(IMAGE).success();
    site.plant("../image/data -> opt");
    site.build(IMAGE).expect_code(2).says("symbolic link in the image");
}

#[test]
fn an_except_in_the_image_is_a_gap_until_it_is_denied() {
    if !support::programs_available(&["busybox"]) {
        return;
    }
    let grant = "allow read \"/\" except \"/opt/vault\", \"/opt/absent\"";
    for starter in starters() {
        let site = with_image(starter, grant, &[]);
        site.build(&["--rootfs", "image", "--target", "landlock"]).success().says("closed by landlock");
        site.build(&["--rootfs", "image", "--accept-gaps"]).success();
        assert_eq!(site.expect_status(1, "read", "gap")["witness"], "read \"/opt/vault\"");
        site.expect(&[("grep -q text /opt/vault/f", true)]);

        let site = with_image(starter, &format!("{grant}\ndeny read \"/opt/vault\""), &[]);
        site.build(IMAGE).success();
        site.expect(&[("grep -q text /opt/open/f", true), ("grep -q text /opt/vault/f", false)]);
    }
}

#[test]
fn a_grant_on_the_root_of_an_image_does_not_reach_all_of_dev() {
    let site = Site::on("", Starter::Root, "allow read, exec \"/\"", &["../image/opt/f"]);
    for flags in [IMAGE, &["--rootfs", "image", "--root", "/"]] {
        site.build(flags).success();
        for verb in ["read", "exec"] {
            assert!(site.expect_status(1, verb, "stricter")["reason"].as_str().unwrap().contains("/dev"));
        }
    }
}
