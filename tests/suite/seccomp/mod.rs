//! The `seccomp` target: its files, its coverage and its limits. The submodules test the filters.

mod agreement;
#[path = "../../../backends/targets/tests/suite/interpreter.rs"]
pub mod interpreter;
mod kernel;
pub mod libseccomp;
mod policies;
mod size;

use polc_core::linux::{self, Arch};
use polc_syntax::text::Word;
use serde_json::{Value, json};

use crate::support::{Scratch, shared};
use interpreter::{ALLOW, EPERM, KILL_PROCESS, Program, audit_arch};
use libseccomp::{Layout, list};

struct Built {
    scratch: Scratch,
    arch: Arch,
    coverage: Value,
}

impl Built {
    #[track_caller]
    fn new(policy: &str, arch: Arch) -> Self {
        let scratch = Scratch::with_policy(policy);
        scratch.polc(&["build", "policy.pol", "--target", "seccomp", "--arch", arch.word()]).success();
        let coverage = scratch.json("polc-out/coverage.json");
        Self { scratch, arch, coverage }
    }

    fn program(&self) -> Program {
        Program::new(&std::fs::read(self.scratch.path("polc-out/seccomp.bpf")).unwrap())
    }

    fn profile(&self) -> Value {
        self.scratch.json("polc-out/seccomp.json")
    }

    /// What `seccomp.bpf` returns, and what `seccomp.json` does once libseccomp has compiled it.
    fn actions(&self, name: &str, arguments: [u64; 6]) -> [u32; 2] {
        let number = libseccomp::number(name, self.arch).unwrap();
        [self.program(), libseccomp::compile(&self.profile(), self.arch, Layout::BinaryTree)]
            .map(|program| program.run(audit_arch(self.arch), number, arguments).action)
    }

    #[track_caller]
    fn status(&self, line: usize) -> String {
        let is_there = |rule: &&Value| rule["file"] == "policy.pol" && rule["line"] == line;
        let rule = list(&self.coverage["rules"]).iter().find(is_there).unwrap();
        rule["targets"]["seccomp"]["status"].as_str().unwrap().to_owned()
    }

    fn warnings(&self) -> Vec<String> {
        serde_json::from_value(self.coverage["targets"]["seccomp"]["warnings"].clone()).unwrap()
    }
}

fn every_name() -> Vec<&'static str> {
    linux::syscalls().iter().map(|syscall| syscall.name).collect()
}

const SMALL: &str = "allow syscall read, write, close, execve, exit_group
allow syscall socket if arg0 in [AF_UNIX, AF_INET], arg1 & 0xf == SOCK_STREAM
allow syscall mmap if arg2 & PROT_EXEC == 0, arg1 < 0x100000000
deny syscall ptrace with kill
deny syscall chmod with errno EROFS
";

#[test]
fn a_small_listing() {
    let listing = Built::new(SMALL, Arch::X86_64).scratch.read("polc-out/seccomp.txt");
    // The syscalls that get the default would fill the page, and change with the table.
    let paragraphs: Vec<&str> = listing.split("\n\n").filter(|text| !text.starts_with("errno EPERM")).collect();
    insta::assert_snapshot!(format!("{SMALL}\n{}", paragraphs.join("\n\n")));
    let named =
        |name: &str| listing.lines().any(|line| line.starts_with(' ') && line.split(' ').any(|word| word == name));
    assert!(every_name().into_iter().all(named));
}

#[test]
fn the_same_policy_gives_the_same_bytes() {
    let [first, second] = [(); 2].map(|()| Built::new(&format!("import \"std/base\"\n{SMALL}"), Arch::Aarch64).scratch);
    for name in ["seccomp.bpf", "seccomp.json", "seccomp.txt"] {
        let bytes = |scratch: &Scratch| std::fs::read(scratch.path(&format!("polc-out/{name}"))).unwrap();
        assert!(bytes(&first) == bytes(&second), "{name}");
    }
}

#[test]
#[ignore = "needs POLC_SHARED"]
fn the_profile_passes_the_oci_schema() {
    let directory = shared("schemas/oci-runtime-spec");
    let read = |name: &str| -> Value {
        let text = std::fs::read_to_string(directory.join(name)).unwrap();
        // With both sets of definitions in one document, every reference is local.
        serde_json::from_str(&text.replace("defs-linux.json#", "#").replace("defs.json#", "#")).unwrap()
    };
    let mut schema = read("config-linux.json")["linux"]["properties"]["seccomp"].take();
    let definitions =
        ["defs.json", "defs-linux.json"].map(|name| read(name)["definitions"].as_object().unwrap().clone());
    schema["definitions"] = Value::Object(definitions.into_iter().flatten().collect());
    let validator = jsonschema::draft4::new(&schema).unwrap();
    for &arch in Arch::ALL {
        let mut profile = Built::new(SMALL, arch).profile();
        validator.validate(&profile).unwrap();
        profile["syscalls"][0]["action"] = json!("SCMP_ACT_PERHAPS");
        assert!(!validator.is_valid(&profile));
    }
}

#[test]
#[ignore = "needs libseccomp"]
fn the_standard_library_is_exact_in_both_filters() {
    for &arch in Arch::ALL {
        let built = Built::new("import \"std/base\"\nimport \"std/protect/syscalls\"", arch);
        let rules = list(&built.coverage["rules"]).iter().filter(|rule| rule["verb"] == "syscall");
        assert!(rules.inspect(|rule| assert_eq!(rule["targets"]["seccomp"]["status"], "exact", "{rule}")).count() > 10);
        assert_eq!(built.warnings(), [""; 0]);
        assert_eq!(built.actions("ioctl", [0, 0x5413, 0, 0, 0, 0]), [ALLOW; 2]);
        assert_eq!(built.actions("ioctl", [0, 1 << 32 | 0x5412, 0, 0, 0, 0]), [EPERM; 2]);
    }
}

#[test]
#[ignore = "needs libseccomp"]
fn what_the_profile_cannot_hold_is_denied_there_and_reported() {
    let built = Built::new(
        "allow syscall execve
         allow syscall socket if arg0 == AF_UNIX
         allow syscall mmap, mremap if arg0 != 0, arg1 != 0
         deny syscall mremap if arg2 == 7 with kill",
        Arch::X86_64,
    );
    assert_eq!([1, 2, 3, 4].map(|line| built.status(line)), ["exact", "exact", "stricter", "stricter"]);
    assert!(built.warnings()[0].contains("always denies `mmap` and `mremap`"), "{:?}", built.warnings());
    assert_eq!(built.actions("socket", [1; 6]), [ALLOW, ALLOW]);
    assert_eq!(built.actions("mmap", [1; 6]), [ALLOW, EPERM]);
    assert_eq!(built.actions("mremap", [1; 6]), [ALLOW, KILL_PROCESS]);
    assert_eq!(built.actions("mremap", [7; 6]), [KILL_PROCESS; 2]);
}

/// No two of these comparisons share anything, and each needs both halves and a mask.
#[test]
#[ignore = "needs libseccomp"]
fn the_fullest_profile_still_fits_the_kernel() {
    let rule = |(n, name): (u64, &str)| {
        let test = |argument: u64| {
            format!("arg{argument} & {:#x} == {:#x}", !(1_u64 << 31 | 1 << 63), (n * 2 + argument) * 0x1_0000_0001)
        };
        format!("allow syscall {name} if {}, {}\n", test(4), test(5))
    };
    let has_room = |name: &&str| [4, 5].iter().all(|n| linux::syscall(name).unwrap().argument_mask(*n) == u64::MAX);
    let (tested, others): (Vec<_>, Vec<_>) = every_name().into_iter().partition(has_room);
    let rules: String = (0..).zip(tested.iter().copied().take(200)).map(rule).collect();
    let rest = [&tested[200..], &others].concat().join(", ");
    let built = Built::new(&format!("{rules}allow syscall {rest}"), Arch::X86_64);
    assert_eq!(built.warnings(), [""; 0]);
    for layout in [Layout::List, Layout::BinaryTree] {
        // With room for what a runtime adds.
        assert!((2_400..4_000).contains(&libseccomp::compile(&built.profile(), Arch::X86_64, layout).length()));
    }
}

#[test]
#[ignore = "needs libseccomp"]
fn a_filter_past_the_kernels_limit_is_refused() {
    let policy =
        |values: u32| (0..values).map(|n| format!("allow syscall ioctl if arg1 == {}\n", 2 * n)).collect::<String>();
    assert_eq!(Built::new(&policy(2_000), Arch::X86_64).actions("ioctl", [3_998; 6]), [ALLOW, EPERM]);
    let scratch = Scratch::with_policy(&policy(4_100));
    scratch.polc(&["build", "policy.pol", "--target", "seccomp"]).expect_code(2).says("4096").says("`ioctl`");
    assert!(!std::fs::exists(scratch.path("polc-out")).unwrap());
}

#[test]
fn a_filter_that_lets_nothing_start_is_warned_of() {
    let warnings = |policy| Built::new(policy, Arch::X86_64).warnings().concat();
    assert!(warnings("allow read \"/a\"").contains("no syscall is granted"));
    assert!(warnings("allow syscall read").contains("`execve` is not granted"));
    assert_eq!(warnings("allow syscall execve"), "");
}

#[test]
#[ignore = "needs libseccomp"]
fn a_tasks_rules_are_in_its_own_filter_only() {
    let mut built = Built::new("allow syscall execve\ntask debug { allow syscall ptrace }", Arch::X86_64);
    assert_eq!(built.actions("ptrace", [0; 6]), [EPERM; 2]);
    built.scratch.polc(&["build", "policy.pol", "--target", "seccomp", "--task", "debug"]).success();
    built.coverage = built.scratch.json("polc-out/coverage.json");
    assert_eq!((built.actions("ptrace", [0; 6]), built.status(2).as_str()), ([ALLOW; 2], "exact"));
}

#[test]
fn a_second_errno_is_found_among_thousands_of_rules() {
    let rule =
        |number: usize| format!("deny syscall ioctl if arg1 == {number} with errno {}\n", ["EIO", "EROFS"][number % 2]);
    let rules: String = (0..5_000).map(rule).collect();
    let explain =
        |policy: &str| Scratch::with_policy(policy).polc(&["explain", "policy.pol", "syscall ioctl(0, 4321)"]);
    explain(&rules).success().says("EROFS");
    explain(&format!("{rules}deny syscall ioctl if arg1 == 4321 with errno EIO"))
        .expect_code(2)
        .says("two different errnos")
        .says("has 1 error");
}

#[test]
fn a_denial_of_clone3_that_would_stop_every_thread_is_warned_of() {
    for (denial, is_warned) in
        [("", false), ("with errno ENOSYS", false), ("with errno EPERM", true), ("with kill", true)]
    {
        let scratch = Scratch::with_policy(&format!("import \"std/base\"\ndeny syscall clone3 {denial}"));
        scratch.polc(&["build", "--target", "seccomp"]).success();
        assert_eq!(scratch.read("polc-out/coverage.json").contains("can start no thread"), is_warned, "{denial}");
    }
}
