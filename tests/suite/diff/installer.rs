//! The action's installer, against a release in a local directory.

use std::path::Path;

use crate::support::{Output, Scratch, repository, require_programs, run};

const TAG: &str = concat!("v", env!("CARGO_PKG_VERSION"));
const COMMIT: &str = "0123456789abcdef0123456789abcdef01234567";

/// A runner whose `cargo` only says that it ran, and a release whose polc is this script.
fn runner_with_release(polc: &str) -> Scratch {
    require_programs(&["curl", "tar", "sha256sum"]);
    let runner = Scratch::new();
    for (name, script) in [("tools/cargo", "echo cargo \"$@\""), ("tree/bin/polc", polc)] {
        runner.write("script", format!("#!/bin/sh\n{script}\n"));
        runner.install(&runner.path("script"), name);
    }
    runner.write(&format!("{TAG}/COMMIT"), format!("{COMMIT}\n"));
    let pack = format!("cd {TAG} && tar -czf {} -C ../tree bin && sha256sum polc* >SHA256SUMS", archive());
    run(runner.command("sh").args(["-c", &pack])).success();
    runner
}

fn archive() -> String {
    let system = if cfg!(target_os = "macos") { "apple-darwin" } else { "unknown-linux-gnu" };
    format!("polc-{}-{system}.tar.gz", std::env::consts::ARCH)
}

fn install(runner: &Scratch, reference: &str, checksum: &str) -> Output {
    _ = std::fs::remove_dir_all(runner.path("polc"));
    let mut command = runner.command("bash");
    command.arg(repository().join(".github/install.sh")).env("RUNNER_TEMP", runner.root());
    command.env("PATH", format!("{}:{}", runner.path("tools"), std::env::var("PATH").unwrap()));
    command.env("POLC_RELEASES", format!("file://{}", runner.root()));
    run(command.env("POLC_REF", reference).env("POLC_CHECKSUM", checksum))
}

/// Whether the release was installed, and whether cargo ran.
fn effects(runner: &Scratch, outcome: &Output) -> (bool, bool) {
    (Path::new(&runner.path("polc/bin/polc")).exists(), outcome.stdout.contains("cargo install --path . --locked"))
}

#[test]
#[ignore = "needs curl"]
fn a_release_is_installed_for_its_tag_and_its_commit_alone() {
    let runner = runner_with_release("echo released");
    for (reference, is_release) in [(TAG, true), (COMMIT, true), ("main", false), ("", false)] {
        let outcome = install(&runner, reference, "").success();
        assert_eq!(effects(&runner, &outcome), (is_release, !is_release), "{reference}");
    }
}

#[test]
#[ignore = "needs curl"]
fn a_release_that_is_missing_or_does_not_run_is_built() {
    for missing in [archive(), "SHA256SUMS".to_owned()] {
        let runner = runner_with_release("echo released");
        std::fs::remove_file(runner.path(&format!("{TAG}/{missing}"))).unwrap();
        assert_eq!(effects(&runner, &install(&runner, TAG, "").success()), (false, true), "{missing}");
    }
    let runner = runner_with_release("exit 1");
    assert_eq!(effects(&runner, &install(&runner, TAG, "").success()), (false, true));
}

#[test]
#[ignore = "needs curl"]
fn a_wrong_checksum_fails_and_nothing_runs() {
    let runner = runner_with_release("echo released");
    let checksum = runner.read(&format!("{TAG}/SHA256SUMS"))[..64].to_owned();
    assert_eq!(effects(&runner, &install(&runner, TAG, &checksum).success()), (true, false));
    let expect_failure = |reference: &str, checksum: &str| {
        let outcome = install(&runner, reference, checksum).expect_code(1).says("::error::");
        assert!(effects(&runner, &outcome) == (false, false) && !outcome.stdout.contains("released\n"), "{outcome:?}");
    };
    expect_failure(TAG, &"0".repeat(64));
    expect_failure("main", &checksum);
    runner.write(&format!("{TAG}/SHA256SUMS"), format!("{}  {}\n", "0".repeat(64), archive()));
    expect_failure(TAG, "");
}
