//! Docker's resolver, in the shape that it has: a socket on the container's loopback that a process of the host serves.

use super::topology::{INTERFACE, Node, Topology};
use super::{Built, try_build};

const FLAGS: &[&str] = &["--iface", INTERFACE, "--hook", "docker-user"];

/// A script that runs on the host, and sends one query to itself from the sandbox. Its arguments are the sandbox's namespace, and
/// whether it passes the query on from there, as Docker does for a `--dns` server, or from the host.
const RESOLVER: &str = r#"
import ctypes, os, socket, sys
udp = lambda: socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
upstream = udp()
assert ctypes.CDLL(None).setns(os.open(sys.argv[1], os.O_RDONLY), 0) == 0
resolver, client = udp(), udp()
if sys.argv[2] == "sandbox":
    upstream = udp()
resolver.bind(("127.0.0.11", 53))
client.sendto(b"x", ("127.0.0.11", 53))
upstream.settimeout(10)
upstream.connect(("192.0.2.2", 8000))
try:
    upstream.send(resolver.recv(1))
    print(upstream.recv(1).decode())
except OSError:
    print("refused")
"#;

#[test]
#[ignore = "needs nft, ip, python3 and user namespaces"]
fn dockers_resolver_is_a_gap_that_a_dns_server_of_the_containers_own_closes() {
    let policy = "allow connect \"192.0.2.3\"";
    try_build(policy, FLAGS).expect_code(1).says("--dns").says("127.0.0.11");
    let topology = Topology::new();
    let query_from = |node: &str| {
        let namespace = format!("/proc/{}/ns/net", topology.pid(Node::Sandbox));
        let mut resolver = topology.command(Node::Host, "/usr/bin/python3");
        crate::support::run(resolver.args(["-c", RESOLVER, &namespace, node])).success().stdout
    };
    assert_eq!([query_from("host"), query_from("sandbox")], ["x\n", "x\n"]);
    let waived = format!("{policy}\nwaive gap nftables udp \"127.0.0.11:53\" because \"containers start with --dns\"");
    topology.load(Node::Host, &Built::new(&waived, FLAGS).ruleset);
    assert_eq!([query_from("host"), query_from("sandbox")], ["x\n", "refused\n"]);
}
