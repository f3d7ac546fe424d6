//! The AppArmor profile of the `.deb`, and the advice where user namespaces are restricted. No test loads a profile.

use std::path::Path;

use polc_runtime::sandbox::user_namespaces::Restrictions;

use crate::support::{Scratch, repository, require_programs, run};

const UBUNTU: Restrictions = Restrictions {
    apparmor_restrict_unprivileged_userns: Some(1),
    unprivileged_userns_clone: Some(1),
    max_user_namespaces: Some(15_000),
    has_seccomp_filter: false,
};

/// Runs a script with a `sudo` that only records its command and its input.
fn with_recording_sudo(scratch: &Scratch, script: &str) {
    let script = format!("sudo() {{ echo \"$*\" >\"$1.command\"; tee \"$1.input\"; }}\n{script}");
    run(scratch.command("sh").args(["-ec", &script])).success();
}

fn command_in(advice: &str) -> Option<&str> {
    advice.lines().find_map(|line| line.strip_prefix("  "))
}

/// AppArmor 3 has no `userns` rule, so there the rest of a profile is checked.
fn parser_knows_userns() -> bool {
    let version = run(Scratch::new().command("apparmor_parser").arg("--version")).success().stdout;
    !version.contains("version 2.") && !version.contains("version 3.")
}

fn expect_parsed(scratch: &Scratch, profile: &str) {
    let older = profile.replace("abi/4.0", "abi/3.0").replace("userns,", "");
    let profile = if parser_knows_userns() { profile } else { &older };
    for (text, code) in [(profile.to_owned(), 0), (profile.replace("unconfined", "unconfine"), 1)] {
        scratch.write("profile", text);
        run(scratch.command("apparmor_parser").args(["--skip-kernel-load", "--skip-cache", "profile"]))
            .expect_code(code);
    }
}

#[test]
fn each_restriction_is_named_with_its_own_command() {
    let polc = Path::new("/usr/bin/polc");
    for (restrictions, setting) in [
        (Restrictions { max_user_namespaces: Some(0), ..UBUNTU }, "user.max_user_namespaces=15000\n"),
        (Restrictions { unprivileged_userns_clone: Some(0), ..UBUNTU }, "kernel.unprivileged_userns_clone=1\n"),
    ] {
        let scratch = Scratch::new();
        with_recording_sudo(&scratch, command_in(&restrictions.advice(polc)).unwrap());
        assert_eq!(scratch.read("sysctl.input"), setting);
    }
    let in_container = Restrictions { has_seccomp_filter: true, ..UBUNTU }.advice(polc);
    assert!(in_container.contains("seccomp") && !in_container.contains("AppArmor"), "{in_container}");
    let unknown = Restrictions::default().advice(polc);
    assert!(command_in(&unknown).is_none() && unknown.contains("--artifacts"), "{unknown}");
}

#[test]
#[ignore = "needs apparmor_parser"]
fn the_advised_profile_parses_whatever_the_path_of_polc() {
    for (polc, name) in [
        ("/home/me/.cargo/bin/polc", "home.me..cargo.bin.polc"),
        ("/opt/it's \"$(a)\" {*,}\n/polc", "opt.it_s____a________.polc"),
    ] {
        let scratch = Scratch::new();
        with_recording_sudo(&scratch, command_in(&UBUNTU.advice(Path::new(polc))).unwrap());
        assert_eq!(scratch.read("tee.command"), format!("tee /etc/apparmor.d/{name}\n"));
        expect_parsed(&scratch, &scratch.read("apparmor_parser.input"));
    }
}

#[test]
#[ignore = "needs apparmor_parser"]
fn the_package_installs_its_profile_only_where_the_parser_takes_it() {
    require_programs(&["apparmor_parser"]);
    let (scratch, sources) = (Scratch::new(), repository().join("packaging/debian"));
    let profile = std::fs::read_to_string(sources.join("usr.bin.polc")).unwrap();
    expect_parsed(&scratch, &profile);

    scratch.write("etc/apparmor.d/local/README", "");
    run(scratch.command("cp").args(["-R", "/etc/apparmor.d/abi", "etc/apparmor.d"])).success();
    let is_installed_after = |script: &str, action: &str| {
        run(scratch.command("sh").arg(sources.join(script)).arg(action).env("DPKG_ROOT", scratch.root())).success();
        Path::new(&scratch.path("etc/apparmor.d/usr.bin.polc")).exists()
    };
    for (shipped, is_taken) in [(&*profile, parser_knows_userns()), (&scratch.read("profile"), false), ("", true)] {
        scratch.write("usr/share/polc/apparmor/usr.bin.polc", shipped);
        assert_eq!(is_installed_after("postinst", "configure"), is_taken, "{shipped}");
        assert_eq!(is_installed_after("postrm", "upgrade"), is_taken);
        assert!(!is_installed_after("postrm", "remove"));
    }
}
