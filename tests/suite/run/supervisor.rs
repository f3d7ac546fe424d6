//! The supervisor acts for the command. What it allows must behave as the kernel does, and what it refuses must be told.

use super::{EVERYDAY, Fixture};
use crate::support::{Output, probe, require_system_programs, run};

/// Seeded operations on awkward paths. It prints the result of each, and then the tree.
const OPERATIONS: &str = r#"
import ctypes, errno, os, random, socket, stat
libc, r = ctypes.CDLL(None, use_errno=True), random.Random(7)
os.mkdir('t'); os.chdir('t'); top = os.getcwd(); base = os.open('.', os.O_RDONLY)
def name():
    parts = r.choices(['a', 'b', 'c', 'd', '.', 'd/..', '\udcff'], [6, 6, 6, 6, 1, 1, 1], k=r.choice([1, 1, 1, 2, 2, 3]))
    return r.choice(['', '', '', top + '/', '/proc/self/cwd/', f'/dev/fd/{base}/']) + '/'.join(parts) + r.choice([''] * 7 + ['/'])
def opened():
    flags = r.choice([os.O_RDONLY, os.O_WRONLY, os.O_RDWR]) | os.O_NONBLOCK
    for flag in os.O_CREAT, os.O_CREAT, os.O_EXCL, os.O_TRUNC, os.O_APPEND, os.O_NOFOLLOW:
        flags |= flag * (r.random() < .3)
    if not flags & os.O_CREAT and r.random() < .2: flags |= os.O_DIRECTORY
    file = os.open(name(), flags, r.choice([0o666, 0o755]), dir_fd=r.choice([None, base]))
    try:
        os.fchmod(file, stat.S_IMODE(os.fstat(file).st_mode) ^ 0o010)
        return os.get_inheritable(file), flags & 3 and stat.S_ISREG(os.fstat(file).st_mode) and os.write(file, b'x')
    finally: os.close(file)
def exchange():
    if libc.renameat2(base, os.fsencode(name()), -100, os.fsencode(name()), r.choice([1, 2])): raise OSError(ctypes.get_errno(), '')
def timed():
    path, follows = name(), r.random() < .5
    os.utime(path, ns=(5, 7_000_000_123), follow_symlinks=follows)
    return os.stat(path, follow_symlinks=follows).st_mtime_ns
def unnamed():
    file = os.open(name(), os.O_TMPFILE | os.O_RDWR, 0o666)
    try: os.link(f'/proc/self/fd/{file}', name(), src_dir_fd=base, follow_symlinks=True)
    finally: os.close(file)
operations = [
    opened, opened, opened, exchange, timed, unnamed, lambda: os.mkdir(name()), lambda: os.mkdir(name(), 0o750),
    lambda: os.rmdir(name()), lambda: os.unlink(name()), lambda: os.unlink(name(), dir_fd=base),
    lambda: os.rename(name(), name()), lambda: os.symlink(r.choice(['a', 'b/c', top + '/d', 'absent']), name()),
    lambda: os.link(name(), name(), follow_symlinks=r.random() < .5), lambda: os.truncate(name(), 3),
    lambda: os.chmod(name(), r.choice([0o700, 0o755])), lambda: os.chown(name(), -1, os.getgid()), lambda: os.mkfifo(name()),
    lambda: os.setxattr(name(), 'user.a', b'1', r.choice([0, 1, 2])), lambda: os.removexattr(name(), 'user.a'),
    lambda: sorted(os.listdir(name())), lambda: os.umask(r.choice([0o022, 0o027])) and None,
]
for step in range(2500):
    number = r.randrange(len(operations))
    try: print(step, number, ascii(operations[number]()))
    except OSError as error: print(step, number, errno.errorcode[error.errno])
for directory, inside, files in sorted(os.walk('.')):
    for path in sorted(os.path.join(directory, it) for it in inside + files):
        found = os.lstat(path)
        print(ascii(path), oct(found.st_mode), found.st_nlink, stat.S_ISREG(found.st_mode) and found.st_size)
"#;

#[test]
#[ignore = "needs python3, Landlock and user namespaces"]
fn allowed_operations_have_the_results_and_errors_of_the_kernel() {
    require_system_programs(&["python3"]);
    for fixture in Fixture::for_all(EVERYDAY, &[]) {
        fixture.scratch.write("w/operations.py", OPERATIONS);
        let expected = fixture.unconfined("python3 operations.py && rm -r t").success().stdout;
        let got = fixture.sh("python3 operations.py").success().stdout;
        assert_eq!(expected.lines().zip(got.lines()).find(|(expected, got)| expected != got), None);
        assert!(expected == got && got.matches("None").count() > 200 && got.contains("ENOTDIR"));
    }
}

#[test]
#[ignore = "needs python3, Landlock and user namespaces"]
fn a_fifo_waits_for_its_other_end_and_a_signal_ends_the_wait() {
    let alarm = "python3 -c 'import signal, sys; signal.signal(signal.SIGALRM, lambda *_: sys.exit(7)); \
        signal.setitimer(0, 0.1); open(\"p\")'";
    require_system_programs(&["python3"]);
    for fixture in Fixture::for_all(EVERYDAY, &[]) {
        // More readers wait than the supervisor has threads.
        let many = "for i in $(seq 12); do mkfifo $i; cat $i & done; for i in $(seq 12); do echo x >$i; done; wait";
        assert_eq!(fixture.sh(many).success().stdout, "x\n".repeat(12));
        fixture.sh(&format!("mkfifo p && {alarm}")).expect_code(7);
    }
}

#[test]
#[ignore = "needs python3, Landlock and user namespaces"]
fn a_signal_in_mid_call_never_repeats_an_operation() {
    let script = "
import os, signal
signal.signal(signal.SIGALRM, lambda *_: None); signal.siginterrupt(signal.SIGALRM, False); signal.setitimer(0, 1e-4, 1e-4)
for _ in range(1000): os.mkdir('d'); os.rmdir('d'); os.close(os.open('f', os.O_CREAT | os.O_EXCL)); os.unlink('f')
signal.setitimer(0, 0)";
    require_system_programs(&["python3"]);
    for fixture in Fixture::for_all(EVERYDAY, &[]) {
        fixture.run(&["--", "python3", "-c", script]).success();
    }
}

#[test]
#[ignore = "needs python3, Landlock and user namespaces"]
fn a_file_is_closed_when_the_command_has_closed_it() {
    let script = "
import fcntl, os
for _ in range(3000):
    file = os.open('lock', os.O_CREAT); fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB); os.close(file)";
    require_system_programs(&["python3"]);
    for fixture in Fixture::for_all(EVERYDAY, &[]) {
        fixture.run(&["--", "python3", "-c", script]).success();
    }
}

#[test]
#[ignore = "needs python3, Landlock and user namespaces"]
fn the_callers_own_streams_and_terminal_work() {
    let policy = format!("{EVERYDAY} allow read, write \"/dev/ptmx\", \"/dev/pts\", \"/dev/tty\"");
    let script = "
import ctypes, os, pty
ctypes.CDLL(None).prctl(4, 0, 0, 0, 0)
child, terminal = pty.fork()
if not child: os.write(os.open('/dev/tty', os.O_WRONLY), b'own terminal'); os._exit(0)
print(os.read(terminal, 99), file=open('/dev/stdout', 'w'))";
    require_system_programs(&["python3"]);
    for fixture in Fixture::for_all(&policy, &[]) {
        fixture.scratch.write("w/script.py", script);
        fixture.sh("python3 script.py | cat").success().says("own terminal");
    }
}

#[test]
#[ignore = "needs python3, Landlock ABI 9 and user namespaces"]
fn the_callers_own_sockets_work() {
    let script = "
import ctypes, socket
ctypes.CDLL(None).prctl(4, 0, 0, 0, 0)
server = socket.socket(socket.AF_UNIX); server.bind('s'); server.listen(); socket.socket(socket.AF_UNIX).connect(server.getsockname())
print('connected')";
    require_system_programs(&["python3"]);
    for fixture in Fixture::for_all(EVERYDAY, &[]) {
        fixture.scratch.write("w/script.py", script);
        fixture.sh("python3 script.py").success().says("connected");
        fixture.refuses(&["python3 -c 'import socket; socket.socket(socket.AF_UNIX).bind(\".mcp.json\")'"]);
    }
}

#[test]
#[ignore = "needs python3, Landlock and user namespaces"]
fn a_descriptor_gives_no_more_than_its_name() {
    require_system_programs(&["python3"]);
    for fixture in Fixture::for_all(EVERYDAY, &[".mcp.json", ".env", "free"]) {
        let with = |file, flags, what| format!("python3 -c 'import os; f = os.open(\"{file}\", os.{flags}); {what}'");
        let changes = [
            "os.fchmod(f, 0o600)",
            "os.utime(f, (0, 0))",
            "open(f\"/dev/fd/{f}\", \"a\")",
            "os.setxattr(f, \"user.a\", b\"\")",
        ];
        fixture.sh(&with("free", "O_RDONLY", changes.join("; "))).success();
        for change in changes {
            fixture.refuses(&[&with(".mcp.json", "O_RDONLY", change.to_owned())]);
        }
        // FS_IOC_SETFLAGS, with FS_NODUMP_FL added.
        let flag =
            "import fcntl; b = bytearray(8); fcntl.ioctl(f, 0x80086601, b); b[0] |= 64; fcntl.ioctl(f, 0x40086602, b)";
        fixture.refuses(&[&with(".mcp.json", "O_RDONLY", flag.to_owned())]);
        let (read, link) =
            ("open(f\"/dev/fd/{f}\")", "os.link(f\"/dev/fd/{f}\", \"l\", src_dir_fd=0, follow_symlinks=True)");
        fixture.refuses(&[&with(".env", "O_PATH", read.to_owned()), &with(".env", "O_PATH", link.to_owned())]);

        // Nor once the file has been replaced, and has no name.
        let mut running =
            fixture.start(&[], &with(".env", "O_PATH", format!("print(\"ready\", flush=True); input(); {read}")));
        fixture.unconfined("rm l .env").success();
        running.send("");
        running.wait_for_stderr("PermissionError");
    }
}

#[test]
#[ignore = "needs Landlock and user namespaces"]
fn a_denied_program_is_not_run_as_an_interpreter() {
    for fixture in Fixture::for_all(r#"allow read, write, exec "."  deny read, exec "./tool""#, &[]) {
        // The probe is static, so it opens nothing before it prints.
        let set_up = "for i in tool open; do cp ../probe $i; echo \"#!$i read\" >by-$i; chmod +x by-$i; done";
        fixture.scratch.install(&probe("files"), "probe");
        fixture.unconfined(set_up).success();
        assert_eq!(fixture.sh("./by-open").success().stdout, "0\n");
        assert_eq!(fixture.sh("./by-tool").expect_code(126).says("exec \"./tool\": denied").stdout, "");
    }
}

#[test]
#[ignore = "needs python3, Landlock and user namespaces"]
fn an_open_for_which_the_command_has_no_descriptor_left_changes_nothing() {
    let script = "
import errno, os, resource
resource.setrlimit(resource.RLIMIT_NOFILE, (3, 3))
for name, flags in ('kept', os.O_TRUNC), ('lock', os.O_CREAT | os.O_EXCL):
    try: os.open(name, os.O_WRONLY | flags)
    except OSError as error: print(errno.errorcode[error.errno])";
    require_system_programs(&["python3"]);
    for fixture in Fixture::for_all(EVERYDAY, &["kept"]) {
        assert_eq!(fixture.run(&["--", "python3", "-c", script]).success().stdout, "EMFILE\nEMFILE\n");
        assert!(fixture.scratch.read("w/kept") == "secret" && !fixture.has("lock"));
    }
}

#[test]
#[ignore = "needs Landlock and user namespaces"]
fn a_granted_directory_outside_the_workspace_does_not_take_its_rights_along() {
    for fixture in Fixture::for_all(r#"allow write "~/d"  allow read "~/d/open""#, &["../home/d/open/f"]) {
        fixture.sh("cat ~/d/open/f").success();
        fixture.refuses(&["cd ~/d && mv open closed; cat closed/f"]);
    }
}

#[test]
#[ignore = "needs python3, Landlock and user namespaces"]
fn the_command_can_neither_reach_nor_replace_its_supervisor() {
    let call = |arguments: &str| {
        format!(
            "python3 -c 'import ctypes; c = ctypes.CDLL(None, use_errno=True); print(c.{arguments}, ctypes.get_errno())'"
        )
    };
    let seccomp = polc_core::linux::syscall("seccomp").unwrap();
    let number = seccomp.number(polc_syntax::text::Word::from_word(std::env::consts::ARCH).unwrap()).unwrap();
    let policy = r#"allow syscall @all  allow read, write "."  deny read "./priv""#;
    require_system_programs(&["python3"]);
    for fixture in Fixture::for_all(policy, &[]) {
        // PTRACE_SEIZE, and then a filter that is missing, with and without a listener.
        assert_eq!(fixture.sh(&call("ptrace(0x4206, '$PPID', 0, 0)")).success().stdout, "-1 1\n");
        assert_eq!(fixture.sh(&call(&format!("syscall({number}, 1, 8, None)"))).success().stdout, "-1 1\n");
        assert_eq!(fixture.sh(&call(&format!("syscall({number}, 1, 0, None)"))).success().stdout, "-1 14\n");
        fixture.sh("kill -KILL $PPID; echo x >still").success();
        let limit =
            |process| format!("python3 -c 'import resource as r; r.prlimit({process}, r.RLIMIT_FSIZE, (9, 9))'");
        fixture.sh(&limit("0".to_owned())).success();
        fixture.sh(&limit("'$PPID'".to_owned())).expect_code(1);
    }
}

#[test]
#[ignore = "needs pgrep, Landlock and user namespaces"]
fn a_dead_supervisor_is_an_error_and_lets_nothing_through() {
    require_system_programs(&["pgrep"]);
    for fixture in Fixture::for_all(EVERYDAY, &[".env"]) {
        let before = fixture.listing();
        let mut running = fixture.start(
            &[],
            "exec 3<&0; (read line <&3; read secret <.env; echo x >made; echo $secret$?) & echo ready; wait",
        );
        let supervisor =
            run(fixture.scratch.command("pgrep").args(["-P", &running.child.id().to_string()])).success().stdout;
        run(fixture.scratch.command("kill").args(["-KILL", supervisor.trim()])).success();
        running.wait_for_stderr("supervisor was killed");
        if !fixture.has_namespaces {
            running.send("");
            assert_eq!(running.line(), "2");
        }
        assert_eq!((running.child.wait().unwrap().code(), fixture.listing()), (Some(125), before));
    }
}

#[test]
#[ignore = "needs Landlock and user namespaces"]
fn each_refusal_is_logged_and_summarised_with_its_rule() {
    let policy = format!("{EVERYDAY} deny write \"./notes\" because \"they are mine\"");
    require_system_programs(&["unshare"]);
    for fixture in Fixture::for_all(&policy, &["notes"]) {
        fixture
            .sh("true >notes; true >notes; true >~/new; unshare -U true; true >free")
            .success()
            .says("the sandbox refused 4 requests")
            .says("write \"./notes\": denied by policy.pol:4: they are mine (2 times)")
            .says("write \"~/new\": no rule allows it")
            .says("syscall unshare: denied by std/protect/syscalls:8: a new namespace gives back capabilities");
        let log = fixture.log();
        let refusals: Vec<_> = log.iter().filter(|record| record["kind"] == "sandbox").collect();
        assert_eq!((refusals.len(), &refusals[0]["decision"]), (4, &"deny".into()));
        assert_eq!(refusals[0]["request"], format!("write \"{}\"", fixture.scratch.path("w/notes")));
    }
}

/// Runs a script in `small`, which is a new file system in a mount namespace of its own.
fn on_own_file_system(fixture: &Fixture, mount: &str, script: &str) -> Output {
    fixture.scratch.write("w/script", format!("cd small && polc='{} run ../policy.pol --' && {script}", fixture.polc));
    fixture.unconfined(&format!("unshare -m sh -c 'mount {mount} none small && . ./script'")).success()
}

#[test]
#[ignore = "needs git, Landlock, user namespaces and root"]
fn a_full_disk_is_the_commands_own_error_and_leaves_the_repository_whole() {
    require_system_programs(&["unshare", "git"]);
    let fixture = Fixture::as_root(EVERYDAY, &["small/"]);
    let script = "git init -q; cat /dev/zero >fill; $polc cp /bin/sh new; rm fill new; git status -s && ls -A";
    let outcome =
        on_own_file_system(&fixture, "-t tmpfs -o size=1m", script).says("cp: error writing 'new': No space left");
    assert_eq!(outcome.stdout, ".git\n");
}

#[test]
#[ignore = "needs Landlock, user namespaces and root"]
fn another_spelling_of_a_name_is_refused_unless_the_file_system_is_known_to_tell_case_apart() {
    require_system_programs(&["unshare"]);
    let fixture = Fixture::as_root(EVERYDAY, &["small/"]);
    let script = "echo open >.ENV; $polc sh -c 'cat .ENV; true >.MCP.json; ln -s x .Git; true >Other'; ls -A";
    assert_eq!(on_own_file_system(&fixture, "-t tmpfs", script).stdout, "open\n.ENV\n.Git\n.MCP.json\nOther\n");
    assert_eq!(on_own_file_system(&fixture, "-t ramfs", script).stdout, ".ENV\nOther\n");
}
