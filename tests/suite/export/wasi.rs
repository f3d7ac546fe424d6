//! The `wasi` target under wasmtime.

use super::Fixture;
use crate::support::{Output, run};

const POLICY: &str = r#"allow read, write "./out"
allow read "./in"
allow env "PASSED"
sandbox { memory 1MiB  timeout 5s }"#;

/// Runs a module that exits with the value of `body`. `text` is at address 64.
fn start(fixture: &Fixture, text: &str, body: &str) -> Output {
    let import = |name: &str, parameters: &str| {
        format!(r#"(import "wasi_snapshot_preview1" "{name}" (func ${name} (param {parameters}) (result i32)))"#)
    };
    let imports = [
        import("path_open", "i32 i32 i32 i32 i32 i64 i64 i32 i32"),
        import("fd_prestat_get", "i32 i32"),
        import("environ_sizes_get", "i32 i32"),
    ];
    let module = format!(
        r#"(module {} (import "wasi_snapshot_preview1" "proc_exit" (func $exit (param i32)))
        (memory (export "memory") 1) (data (i32.const 64) "{text}") (func (export "_start") {body} call $exit))"#,
        imports.concat()
    );
    fixture.scratch.write("module.wat", module);
    let mut script = fixture.scratch.command("sh");
    script.args([&fixture.path("run.sh"), "module.wat"]).env_clear().env("PATH", std::env::var("PATH").unwrap());
    run(script.env("OUTSIDE", "secret").env("PASSED", "1"))
}

/// Opens a name in the first directory, and makes the file if it is missing.
fn opens(fixture: &Fixture, name: &str) -> bool {
    let arguments =
        format!("3 1 64 {} 1", name.len()).split(' ').map(|it| format!("i32.const {it} ")).collect::<String>();
    let body = format!("{arguments} i64.const 66 i64.const 0 i32.const 0 i32.const 0 call $path_open");
    let outcome = start(fixture, name, &body);
    assert_eq!(outcome.stderr, "");
    outcome.code == Some(0)
}

#[test]
#[ignore = "needs wasmtime and user namespaces"]
fn a_module_has_the_writable_directories_and_no_others() {
    let fixture = Fixture::started("wasi", POLICY, &["out/", "in/a", "key", "out/link -> ../key"]);
    assert_eq!(["new", "../in/a", "../key", "link"].map(|name| opens(&fixture, name)), [true, false, false, false]);
    assert_eq!(fixture.scratch.read("w/out/new"), "");
    let directory = |number| start(&fixture, "", &format!("i32.const {number} i32.const 0 call $fd_prestat_get")).code;
    assert_eq!([directory(3), directory(4)], [Some(0), Some(8)]);
    fixture.expect_status(2, "read", "stricter");
}

#[test]
#[ignore = "needs wasmtime and user namespaces"]
fn variables_memory_and_time_are_bounded() {
    let fixture = Fixture::started("wasi", POLICY, &["out/", "in/"]);
    // PATH, PWD and PASSED.
    start(&fixture, "", "i32.const 0 i32.const 4 call $environ_sizes_get drop i32.const 0 i32.load").expect_code(3);
    let grows = |pages| start(&fixture, "", &format!("i32.const {pages} memory.grow i32.const -1 i32.ne")).code;
    assert_eq!([grows(15), grows(16)], [Some(1), Some(0)]);
    start(&fixture, "", "loop br 0 end i32.const 0").expect_code(137);
}
