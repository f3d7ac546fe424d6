//! What is the sandbox's own needs no grant: its processes, shared memory, terminals, ports and interfaces.

use super::{EVERYDAY, Fixture};
use crate::support::{require_system_programs, run};

fn python(program: &str) -> String {
    format!("python3 -I -c 'import multiprocessing, os, socket; {program}'")
}

const SHARED_MEMORY: &str = "multiprocessing.Lock()";
const TERMINAL: &str = "os.openpty()";
const INTERFACES: &str = "socket.if_nameindex()";
const ANY_PORT: &str = r#"socket.create_connection((s := socket.create_server(("127.0.0.1", 0))).getsockname())"#;

#[test]
#[ignore = "needs python3, ps, Landlock and user namespaces"]
fn each_works_without_a_grant_but_not_without_namespaces() {
    require_system_programs(&["python3", "ps"]);
    let scripts = [SHARED_MEMORY, TERMINAL, ANY_PORT, "open(\"/proc/self/status\")"].map(python);
    for fixture in Fixture::for_both(EVERYDAY, &[]) {
        for script in &scripts {
            fixture.sh(script).success();
        }
        assert_eq!(fixture.sh(&python(&format!("print({INTERFACES}[0])"))).success().stdout, "(1, 'lo')\n");
        assert_eq!(fixture.sh("exec ps -e -o comm=").success().stdout, "ps\n");
        fixture
            .sh(&python("socket.getaddrinfo(\"localhost\", 1, socket.AF_INET, flags=socket.AI_ADDRCONFIG)"))
            .success();
        let datagram = "s = socket.socket(type=socket.SOCK_DGRAM); s.bind((\"127.0.0.1\", 0)); \
            s.sendto(b\"x\", s.getsockname()); s.recv(1)";
        fixture.sh(&python(datagram)).success();
        fixture.without_namespaces().refuses(&scripts.each_ref().map(String::as_str));
    }
}

#[test]
#[ignore = "needs python3, Landlock and user namespaces"]
fn a_denial_or_an_except_still_wins() {
    require_system_programs(&["python3"]);
    let fixture = Fixture::new(EVERYDAY, &[]);
    let port = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
    let bind = format!("socket.socket().bind((\"127.0.0.1\", {port}))");
    for (rule, program) in [
        (r#"deny write "/dev/shm""#, SHARED_MEMORY),
        (r#"deny write "/dev/ptmx""#, TERMINAL),
        (r#"deny read "/proc/*/maps""#, "open(\"/proc/self/maps\")"),
        (r#"allow read "/proc" except "/proc/*/maps""#, "open(\"/proc/self/maps\")"),
        (r#"deny listen "*""#, ANY_PORT),
        (&format!("deny listen {port}"), &bind),
        (&format!("allow listen 1024-65535 except {port}"), &bind),
        ("deny syscall socket if arg0 == AF_NETLINK", INTERFACES),
    ] {
        fixture.set_policy(EVERYDAY);
        fixture.sh(&python(program)).success();
        fixture.set_policy(&format!("{EVERYDAY}{rule}"));
        fixture.refuses(&[&python(program)]);
    }
    fixture.set_policy(&format!("deny listen {port}"));
    fixture.sh(&python(ANY_PORT)).success();
    fixture.sh(&python(&bind)).says(&format!("listen {port}: denied by policy.pol:2"));
    fixture.set_policy(r#"deny read "/dev/shm/kept""#);
    assert_eq!(fixture.sh("cd /dev/shm; echo a >free; echo b >kept; cat free kept").expect_code(1).stdout, "a\n");
}

#[test]
#[ignore = "needs Landlock and user namespaces"]
fn proc_leads_to_nothing_of_the_hosts() {
    for fixture in Fixture::for_both(EVERYDAY, &[".env", "open"]) {
        fixture.sh("cat /proc/$$/cwd/open /proc/$$/root$PWD/open /proc/$$/cmdline").success();
        fixture.refuses(&[
            "cat /proc/$$/cwd/.env",
            "cat /proc/self/root$HOME/.ssh/id",
            "cat /proc/version /proc/sys/kernel/random/boot_id",
            "exec 3</proc/self/mem",
        ]);
        for file in ["environ", "mem", "cmdline", "maps", "fd", "task/1/environ"] {
            fixture.sh(&format!("exec 3</proc/1/{file}")).expect_code(2).says("Permission denied");
        }
    }
}

#[test]
#[ignore = "needs python3, script, dash, Landlock and user namespaces"]
fn the_hosts_terminals_are_hidden_and_the_commands_own_keeps_its_name() {
    require_system_programs(&["python3", "script", "dash"]);
    let driver = r#"
import os, pty, sys
other = os.ttyname(os.openpty()[1])
script = f"""test ! -e {other} && test "$(tty)" = "$1" && echo outer >"$1" && dash -i -c 'echo shell' &&
    script -qec 'echo inner >/dev/tty; tty' /dev/null </dev/null >typed && grep -q inner typed && ! grep -qw "$1" typed"""
status = pty.spawn(["sh", "-c", '"$0" run -- sh -c "$1" sh "$(tty)"', sys.argv[1], script])
sys.exit(os.waitstatus_to_exitcode(status))
"#;
    for fixture in Fixture::for_both(EVERYDAY, &[]) {
        let seen = run(fixture.command("timeout").args(["60", "python3", "-c", driver, &fixture.polc])).success();
        assert_eq!(seen.stdout, "outer\r\nshell\r\n");
    }
}
