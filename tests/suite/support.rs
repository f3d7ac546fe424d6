//! What every test needs: a scratch directory, the binary, probes, and checks of what the machine offers.

use std::cell::Cell;
use std::fs;
use std::io::Write;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::Mutex;

use proptest::test_runner::{Config, RngSeed, TestRunner};
use serde_json::Value;

pub const POLC: &str = env!("CARGO_BIN_EXE_polc");
pub const NOBODY: u32 = 65_534;

pub fn repository() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR"))
}

#[derive(Debug)]
pub struct Output {
    /// `None` if a signal ended the process.
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Output {
    #[track_caller]
    pub fn expect_code(self, code: i32) -> Self {
        assert_eq!(self.code, Some(code), "\n--- stdout\n{}\n--- stderr\n{}", self.stdout, self.stderr);
        self
    }

    #[track_caller]
    pub fn success(self) -> Self {
        self.expect_code(0)
    }

    #[track_caller]
    pub fn says(self, text: &str) -> Self {
        let is_found = self.stdout.contains(text) || self.stderr.contains(text);
        assert!(is_found, "expected {text:?}\n--- stdout\n{}\n--- stderr\n{}", self.stdout, self.stderr);
        self
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|error| panic!("{error}: {self:?}"))
    }
}

pub fn spawn_piped(command: &mut Command) -> Child {
    let child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn();
    child.unwrap_or_else(|error| panic!("cannot start {}: {error}", command.get_program().display()))
}

/// Runs a command to its end, with this text as its input.
pub fn run_with_input(command: &mut Command, input: &str) -> Output {
    let mut child = spawn_piped(command);
    let mut stdin = child.stdin.take().unwrap();
    let output = std::thread::scope(|threads| {
        // A command may end without reading.
        threads.spawn(move || stdin.write_all(input.as_bytes()).ok());
        child.wait_with_output().unwrap()
    });
    let [stdout, stderr] = [output.stdout, output.stderr].map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
    Output { code: output.status.code(), stdout, stderr }
}

pub fn run(command: &mut Command) -> Output {
    run_with_input(command, "")
}

/// A directory that every account can enter, removed when the test ends.
pub struct Scratch(tempfile::TempDir);

impl Scratch {
    pub fn new() -> Self {
        Self::within(std::env::temp_dir())
    }

    pub fn within(directory: impl AsRef<Path>) -> Self {
        let mode = fs::Permissions::from_mode(0o755);
        Self(tempfile::Builder::new().prefix("polc").permissions(mode).tempdir_in(directory).unwrap())
    }

    /// A scratch directory that holds this `policy.pol`.
    pub fn with_policy(policy: &str) -> Self {
        let scratch = Self::new();
        scratch.write("policy.pol", policy);
        scratch
    }

    pub fn root(&self) -> &str {
        self.0.path().to_str().unwrap()
    }

    pub fn path(&self, name: &str) -> String {
        format!("{}/{name}", self.root())
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        let path = self.0.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
    }

    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap_or_else(|error| panic!("{name}: {error}"))
    }

    pub fn json(&self, name: &str) -> Value {
        serde_json::from_str(&self.read(name)).unwrap()
    }

    /// A command that starts in this directory.
    pub fn command(&self, program: &str) -> Command {
        let mut command = Command::new(program);
        command.current_dir(self.root()).env("NO_COLOR", "1");
        command
    }

    /// Like [`Self::command`], without privileges: it runs as [`NOBODY`] if the tests run as root.
    pub fn unprivileged(&self, program: &str) -> Command {
        let mut command = self.command(program);
        if is_root() {
            use std::os::unix::process::CommandExt;
            command.uid(NOBODY).gid(NOBODY);
        }
        command
    }

    /// Gives all that is in the directory to the account of [`Self::unprivileged`].
    pub fn chown_to_unprivileged(&self) {
        if is_root() {
            run(Command::new("chown").args(["-hR", &format!("{NOBODY}:{NOBODY}"), self.root()])).success();
        }
    }

    /// Copies a program here, since another account may not be able to reach the build directory.
    pub fn install(&self, program: &str, name: &str) -> String {
        // Another thread's child could inherit a descriptor that this process held on the copy, which makes it busy.
        run(Command::new("install").args(["-D", program, &self.path(name)])).success();
        self.path(name)
    }

    pub fn polc(&self, arguments: &[&str]) -> Output {
        run(self.command(POLC).args(arguments))
    }

    /// The decision on each request. `arguments` are those of `polc explain`, the policy among them.
    pub fn decisions(&self, arguments: &[&str], requests: &[String]) -> Vec<String> {
        let mut command = self.command(POLC);
        command.args(["explain", "--format", "json"]).args(arguments).arg("-");
        let answers = run_with_input(&mut command, &requests.join("\n")).success().stdout;
        // Where another tool only may allow a request, this is the answer by its rules.
        let decision = |line| {
            let answer: Value = serde_json::from_str(line).unwrap();
            answer.get("otherwise").unwrap_or(&answer["decision"]).as_str().unwrap().to_owned()
        };
        let decisions: Vec<String> = answers.lines().map(decision).collect();
        assert_eq!(decisions.len(), requests.len());
        decisions
    }
}

pub fn is_root() -> bool {
    tempfile::tempfile().unwrap().metadata().unwrap().uid() == 0
}

/// Fails a test whose `#[ignore]` attribute says that it needs this.
#[track_caller]
pub fn require(is_present: bool, what: &str) {
    assert!(is_present, "this test needs {what}");
}

#[track_caller]
pub fn require_root() {
    require(is_root(), "root");
}

/// A test that expects a command to be refused would pass if the command were merely missing.
#[track_caller]
pub fn require_programs(programs: &[&str]) {
    let path = std::env::var_os("PATH").unwrap_or_default();
    for program in programs {
        require(std::env::split_paths(&path).any(|directory| directory.join(program).exists()), program);
    }
}

/// The programs must be in `/usr/bin`, where `std/base` lets a sandbox run them.
#[track_caller]
pub fn require_system_programs(programs: &[&str]) {
    for program in programs {
        require_programs(&[&format!("/usr/bin/{program}")]);
    }
}

#[track_caller]
pub fn require_user_namespaces() {
    require(run(Command::new("unshare").args(["-Urmn", "true"])).code == Some(0), "user namespaces");
}

/// Writes to stderr directly, since the test harness hides what a passing test prints.
fn report_skipped_part(reason: &str) {
    let test = std::thread::current().name().unwrap_or("a test").to_owned();
    std::io::stderr().write_all(format!("NOT RUN: a part of {test}: {reason}\n").as_bytes()).unwrap();
}

/// Guards the part of an ignored test that needs more than the rest, such as a second pass as root.
/// A skipped part is reported, and fails the test under `CI=true`.
#[must_use]
pub fn available(is_present: bool, what: &str) -> bool {
    if !is_present {
        assert!(std::env::var("CI").as_deref() != Ok("true"), "{what} is missing, and CI must have it");
        report_skipped_part(&format!("{what} is missing"));
    }
    is_present
}

/// A path among the corpora and schemas that are other people's, and so not in the repository.
/// `.ci/run` recognises the tests that call this by `POLC_SHARED` in their `#[ignore]` attribute.
#[track_caller]
pub fn shared(name: &str) -> PathBuf {
    Path::new(&std::env::var_os("POLC_SHARED").expect("this test needs POLC_SHARED")).join(name)
}

/// Like [`shared`], for one extra check in a test that is useful without it. A skipped check is reported once.
pub fn shared_if_set(name: &str) -> Option<PathBuf> {
    thread_local!(static IS_REPORTED: Cell<bool> = const { Cell::new(false) });
    let is_set = std::env::var_os("POLC_SHARED").is_some();
    if !is_set && !IS_REPORTED.replace(true) {
        report_skipped_part(&format!("the check against {name} needs POLC_SHARED"));
    }
    is_set.then(|| shared(name))
}

/// Every path beneath a directory, sorted. Links are not followed.
pub fn paths_under(directory: impl AsRef<Path>) -> Vec<PathBuf> {
    let mut paths = Vec::new();
    for entry in fs::read_dir(directory).unwrap().map(Result::unwrap) {
        paths.push(entry.path());
        if entry.file_type().unwrap().is_dir() {
            paths.extend(paths_under(entry.path()));
        }
    }
    paths.sort();
    paths
}

/// Runs the same cases every time, unless `POLC_SEED` and `POLC_CASES` ask for others.
pub fn seeded(cases: u32) -> TestRunner {
    let setting = |name| std::env::var(name).ok().map(|value| value.parse::<u32>().unwrap());
    TestRunner::new(Config {
        cases: setting("POLC_CASES").unwrap_or(cases),
        rng_seed: RngSeed::Fixed(setting("POLC_SEED").unwrap_or(1).into()),
        failure_persistence: None,
        max_shrink_iters: 200,
        ..Config::default()
    })
}

/// The lines of a random policy, one statement each, without the dead parts that would stop a build. A line of which
/// nothing is left is empty. Any other error fails the test.
pub fn buildable(policy: &str) -> Vec<String> {
    let mut lines: Vec<String> = policy.lines().map(str::to_owned).collect();
    let scratch = Scratch::new();
    // A removal moves the rest of its line, and may leave an `ask` without its grant.
    loop {
        scratch.write("policy.pol", lines.join("\n"));
        let report = scratch.polc(&["check", "--format", "json"]).json();
        let mut errors: Vec<&Value> =
            report["diagnostics"].as_array().unwrap().iter().filter(|it| it["severity"] == "error").collect();
        if errors.is_empty() {
            return lines;
        }
        errors.dedup_by_key(|error| error["line"].as_u64());
        for error in errors {
            let line = &mut lines[error["line"].as_u64().unwrap() as usize - 1];
            *line = match error["code"].as_str().unwrap() {
                "dead-allow" | "dead-ask" => without_dead_part(line, error).unwrap_or_default(),
                "unsatisfiable" => String::new(),
                _ => panic!("{error:#}\n{policy}"),
            };
        }
    }
}

/// Removes the dead pattern if the statement has another, or else the dead verb if the statement has another.
fn without_dead_part(line: &str, error: &Value) -> Option<String> {
    let [start, end] = ["column", "end_column"].map(|key| error[key].as_u64().unwrap() as usize - 1);
    let unlisted = |start: usize, end: usize| {
        let (before, after) = (&line[..start], &line[end..]);
        let first = after.strip_prefix(", ").map(|after| format!("{before}{after}"));
        first.or_else(|| Some(format!("{}{after}", before.strip_suffix(", ")?)))
    };
    unlisted(start, end).or_else(|| {
        let verb = error["message"].as_str().unwrap().split('`').nth(1)?;
        line[..start].find(verb).and_then(|at| unlisted(at, at + verb.len()))
    })
}

/// Counts the random policies that restrict a part of what they grant, so that a test fails if [`buildable`] has
/// removed nearly all restrictions.
#[derive(Debug, Default)]
pub struct RestrictionCounter {
    policies: Cell<usize>,
    restricted: Cell<usize>,
}

impl RestrictionCounter {
    pub fn count(&self, policy: &str, requests: &[String]) {
        let allowed = |policy: &str| {
            let decisions = Scratch::with_policy(policy).decisions(&["policy.pol"], requests);
            decisions.iter().filter(|decision| *decision == "allow").count()
        };
        let grants: Vec<&str> = policy.lines().filter(|line| line.starts_with("allow")).collect();
        let is_restricted = (1..allowed(&grants.join("\n"))).contains(&allowed(policy));
        self.policies.set(self.policies.get() + 1);
        self.restricted.set(self.restricted.get() + usize::from(is_restricted));
    }

    #[track_caller]
    pub fn expect_many(&self) {
        println!("{self:?}");
        assert!(self.restricted.get() * 5 >= self.policies.get(), "too few restrictions inside grants");
    }
}

/// Compiles one source file of the repository, unless the program is up to date, and returns the program's path.
pub fn compiled(source: &str, compiler: &str, flags: &[&str]) -> String {
    static COMPILING: Mutex<()> = Mutex::new(());
    let _only_one = COMPILING.lock();
    let program = format!("{}/{}", env!("CARGO_TARGET_TMPDIR"), source.replace(['/', '.'], "-"));
    let source = repository().join(source);
    let modified = |path: &Path| path.metadata().and_then(|metadata| metadata.modified()).ok();
    if modified(Path::new(&program)) < modified(&source) {
        let staging = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
        let built = staging.path().join("program");
        run(Command::new(compiler).arg(&source).arg("-o").arg(&built).args(flags)).success();
        fs::rename(built, &program).unwrap();
    }
    program
}

/// The path of `tests/probes/NAME.rs`, compiled statically so that it starts in any sandbox.
pub fn probe(name: &str) -> String {
    let flags = ["--edition=2024", "-Ctarget-feature=+crt-static", "-Cstrip=symbols"];
    compiled(&format!("tests/probes/{name}.rs"), "rustc", &flags)
}
