//! Three network namespaces in a row, with nothing beyond them: sandbox, host, world.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, ChildStdout, Command, Stdio};

use crate::support::{self, Scratch, require, require_programs, require_root, run, run_with_input};

/// The host's interface towards the sandbox.
pub const INTERFACE: &str = "sbx-0.a";
pub const SANDBOX: [&str; 2] = ["198.51.100.2", "[2001:db8:1::2]"];
pub const HOST: [&str; 2] = ["198.51.100.1", "[2001:db8:1::1]"];
pub const WORLD: [&str; 8] = [
    "192.0.2.2",
    "192.0.2.3",
    "192.0.2.4",
    "192.0.2.8",
    "[2001:db8::2]",
    "[2001:db8::3]",
    "[2001:db8::4]",
    "[2001:db8::8]",
];
pub const LOOPBACK: [&str; 2] = ["127.0.0.1", "[::1]"];
/// Each namespace echoes on these ports of each of its addresses.
pub const PORTS: [u16; 4] = [80, 443, 8000, 8001];

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Node {
    Sandbox,
    Host,
    World,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Form {
    Namespace,
    Uid,
    Forward,
    DockerUser,
}

impl Form {
    pub const ALL: [Self; 4] = [Self::Namespace, Self::Uid, Self::Forward, Self::DockerUser];

    pub fn flags(self) -> &'static [&'static str] {
        match self {
            Self::Namespace => &[],
            // The only account of the topology's user namespace.
            Self::Uid => &["--uid", "0"],
            Self::Forward => &["--iface", INTERFACE, "--hook", "forward"],
            Self::DockerUser => &["--iface", INTERFACE, "--hook", "docker-user"],
        }
    }

    pub fn table_node(self) -> Node {
        if self == Self::Namespace { Node::Sandbox } else { Node::Host }
    }

    pub fn agent_node(self) -> Node {
        if self == Self::Uid { Node::Host } else { Node::Sandbox }
    }
}

/// A running `tests/probes/network.rs`.
pub struct Probe(Child, BufReader<ChildStdout>);

impl Probe {
    pub fn start(command: &mut Command) -> Self {
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let output = BufReader::new(child.stdout.take().unwrap());
        let mut probe = Self(child, output);
        // Once it answers, it is in its own namespace, and commands can follow it there.
        probe.expect("patience 10000", "open");
        probe
    }

    pub fn ask(&mut self, line: &str) -> String {
        writeln!(self.0.stdin.as_ref().unwrap(), "{line}").unwrap();
        let mut answer = String::new();
        self.1.read_line(&mut answer).unwrap();
        answer.trim_end().to_owned()
    }

    #[track_caller]
    pub fn expect(&mut self, line: &str, answer: &str) {
        assert_eq!(self.ask(line), answer, "{line}");
    }
}

impl Drop for Probe {
    fn drop(&mut self) {
        // Waiting closes its input first, which ends it.
        self.0.wait().unwrap();
    }
}

pub fn require_nft() {
    require_programs(&["nft", "ip", "unshare", "nsenter"]);
    let listing = run(Scratch::new().unprivileged("unshare").args(["-Urn", "nft", "list", "ruleset"]));
    require(listing.code == Some(0), "nftables in a user namespace");
}

pub struct Topology {
    /// By [`Node`].
    probes: Vec<Probe>,
    is_privileged: bool,
    pub program: String,
    scratch: Scratch,
}

impl Topology {
    /// Made and used by an account without privileges.
    pub fn new() -> Self {
        Self::wired(false)
    }

    pub fn as_root() -> Self {
        require_root();
        Self::wired(true)
    }

    fn wired(is_privileged: bool) -> Self {
        require_nft();
        let scratch = Scratch::new();
        let program = scratch.install(&support::probe("network"), "network");
        let mut topology = Self { probes: Vec::new(), is_privileged, program, scratch };
        let flags = if is_privileged { "-n" } else { "-Urn" };
        topology.probes.push(Probe::start(topology.outside("unshare").args([flags, &topology.program])));
        for _ in [Node::Host, Node::World] {
            topology
                .probes
                .push(Probe::start(topology.command(Node::Sandbox, "unshare").args(["-n", &topology.program])));
        }

        // Addresses are usable at once, and no refusal is lost to the rate limit on ICMP.
        let settings = "cd /proc/sys/net; echo 0 > ipv6/conf/default/accept_dad; echo 0 > ipv4/icmp_ratemask
            echo > ipv6/icmp/ratemask; ip link set lo up";
        for node in [Node::Sandbox, Node::Host, Node::World] {
            topology.shell(node, settings);
        }
        let (sandbox, world) = (topology.pid(Node::Sandbox), topology.pid(Node::World));
        topology.shell(
            Node::Host,
            &format!(
                "ip link add {INTERFACE} type veth peer name eth0 netns {sandbox}
                ip link add wan0 type veth peer name eth0 netns {world}
                echo 1 > /proc/sys/net/ipv4/ip_forward; echo 1 > /proc/sys/net/ipv6/conf/all/forwarding"
            ),
        );
        let uplink = ["192.0.2.1", "[2001:db8::1]"];
        topology.address(Node::Host, INTERFACE, &HOST, &[]);
        topology.address(Node::Host, "wan0", &uplink, &[]);
        topology.address(Node::Sandbox, "eth0", &SANDBOX, &HOST);
        topology.address(Node::World, "eth0", &WORLD, &uplink);

        for (node, addresses) in [(Node::Sandbox, &SANDBOX[..]), (Node::Host, &HOST), (Node::World, &WORLD)] {
            for endpoint in endpoints(&[addresses, &LOOPBACK].concat()) {
                topology.at(node).expect(&format!("serve {endpoint}"), "open");
            }
        }
        topology.control();
        topology
    }

    fn address(&self, node: Node, interface: &str, addresses: &[&str], routers: &[&str]) {
        let mut script = format!("ip link set {interface} up\n");
        for address in addresses {
            let length = if address.contains(':') { "64 nodad" } else { "24" };
            script += &format!("ip address add {}/{length} dev {interface}\n", bare(address));
        }
        script.extend(routers.iter().map(|router| format!("ip route add default via {}\n", bare(router))));
        self.shell(node, &script);
    }

    /// Without a ruleset everything is open, so whatever is refused later is refused by the ruleset.
    pub fn control(&mut self) {
        let everywhere = endpoints(&[&SANDBOX[..], &HOST, &WORLD, &LOOPBACK].concat());
        for node in [Node::Sandbox, Node::Host, Node::World] {
            for protocol in ["tcp", "udp"] {
                everywhere.iter().for_each(|endpoint| self.at(node).expect(&format!("{protocol} {endpoint}"), "open"));
            }
        }
    }

    pub fn pid(&self, node: Node) -> String {
        self.probes[node as usize].0.id().to_string()
    }

    fn outside(&self, program: &str) -> Command {
        if self.is_privileged { self.scratch.command(program) } else { self.scratch.unprivileged(program) }
    }

    pub fn command(&self, node: Node, program: &str) -> Command {
        let user: &[&str] = if self.is_privileged { &[] } else { &["--user", "--preserve-credentials"] };
        let mut command = self.outside("nsenter");
        command.args(["--target", &self.pid(node), "--net"]).args(user).arg(program);
        command
    }

    #[track_caller]
    pub fn shell(&self, node: Node, script: &str) -> String {
        run(self.command(node, "sh").args(["-ec", script])).success().stdout
    }

    pub fn at(&mut self, node: Node) -> &mut Probe {
        &mut self.probes[node as usize]
    }

    /// Neighbours are forgotten, so that they have to be discovered through the ruleset.
    #[track_caller]
    pub fn load(&self, node: Node, ruleset: &str) {
        self.scratch.write("ruleset.nft", ruleset);
        self.shell(node, "nft -c -f ruleset.nft; nft -f ruleset.nft");
        for node in [Node::Sandbox, Node::Host] {
            self.shell(node, "ip neighbour flush all");
        }
    }
}

/// Runs a script beside a `ruleset.nft`, in a namespace that has no interface.
#[track_caller]
pub fn with_ruleset(ruleset: &str, script: &str) -> String {
    let scratch = Scratch::new();
    scratch.write("ruleset.nft", ruleset);
    run_with_input(scratch.unprivileged("unshare").args(["-Urn", "sh", "-e"]), script).success().stdout
}

pub fn bare(address: &str) -> &str {
    address.trim_matches(['[', ']'])
}

pub fn endpoints(addresses: &[&str]) -> Vec<String> {
    addresses.iter().flat_map(|address| PORTS.map(|port| format!("{address}:{port}"))).collect()
}
