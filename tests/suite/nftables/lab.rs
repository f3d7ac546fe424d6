//! Three network namespaces in a row, with nothing beyond them: sandbox, host, world.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, ChildStdout, Command, Stdio};

use crate::support::{self, Scratch, run, run_with_input};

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
pub enum Place {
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
            // The only account of the lab's user namespace.
            Self::Uid => &["--uid", "0"],
            Self::Forward => &["--iface", INTERFACE, "--hook", "forward"],
            Self::DockerUser => &["--iface", INTERFACE, "--hook", "docker-user"],
        }
    }

    pub fn table_place(self) -> Place {
        if self == Self::Namespace { Place::Sandbox } else { Place::Host }
    }

    pub fn agent_place(self) -> Place {
        if self == Self::Uid { Place::Host } else { Place::Sandbox }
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

pub fn can_run_nft() -> bool {
    let works = || run(Scratch::new().unprivileged("unshare").args(["-Urn", "nft", "list", "ruleset"])).code == Some(0);
    support::programs_available(&["nft", "ip", "unshare", "nsenter"])
        && support::available(works(), "nftables in a user namespace")
}

pub struct Lab {
    /// By [`Place`].
    probes: Vec<Probe>,
    is_privileged: bool,
    pub program: String,
    scratch: Scratch,
}

impl Lab {
    /// Made and used by an account without privileges.
    pub fn new() -> Option<Self> {
        can_run_nft().then(|| Self::wired(false))
    }

    pub fn as_root() -> Option<Self> {
        (can_run_nft() && support::available(support::is_root(), "root")).then(|| Self::wired(true))
    }

    fn wired(is_privileged: bool) -> Self {
        let scratch = Scratch::new();
        let program = scratch.install(&support::probe("network"), "network");
        let mut lab = Self { probes: Vec::new(), is_privileged, program, scratch };
        let flags = if is_privileged { "-n" } else { "-Urn" };
        lab.probes.push(Probe::start(lab.outside("unshare").args([flags, &lab.program])));
        for _ in [Place::Host, Place::World] {
            lab.probes.push(Probe::start(lab.command(Place::Sandbox, "unshare").args(["-n", &lab.program])));
        }

        // Addresses are usable at once, and no refusal is lost to the rate limit on ICMP.
        let settings = "cd /proc/sys/net; echo 0 > ipv6/conf/default/accept_dad; echo 0 > ipv4/icmp_ratemask
            echo > ipv6/icmp/ratemask; ip link set lo up";
        for place in [Place::Sandbox, Place::Host, Place::World] {
            lab.shell(place, settings);
        }
        let (sandbox, world) = (lab.pid(Place::Sandbox), lab.pid(Place::World));
        lab.shell(
            Place::Host,
            &format!(
                "ip link add {INTERFACE} type veth peer name eth0 netns {sandbox}
                ip link add wan0 type veth peer name eth0 netns {world}
                echo 1 > /proc/sys/net/ipv4/ip_forward; echo 1 > /proc/sys/net/ipv6/conf/all/forwarding"
            ),
        );
        let uplink = ["192.0.2.1", "[2001:db8::1]"];
        lab.address(Place::Host, INTERFACE, &HOST, &[]);
        lab.address(Place::Host, "wan0", &uplink, &[]);
        lab.address(Place::Sandbox, "eth0", &SANDBOX, &HOST);
        lab.address(Place::World, "eth0", &WORLD, &uplink);

        for (place, addresses) in [(Place::Sandbox, &SANDBOX[..]), (Place::Host, &HOST), (Place::World, &WORLD)] {
            for endpoint in endpoints(&[addresses, &LOOPBACK].concat()) {
                lab.at(place).expect(&format!("serve {endpoint}"), "open");
            }
        }
        lab.control();
        lab
    }

    fn address(&self, place: Place, interface: &str, addresses: &[&str], routers: &[&str]) {
        let mut script = format!("ip link set {interface} up\n");
        for address in addresses {
            let length = if address.contains(':') { "64 nodad" } else { "24" };
            script += &format!("ip address add {}/{length} dev {interface}\n", bare(address));
        }
        script.extend(routers.iter().map(|router| format!("ip route add default via {}\n", bare(router))));
        self.shell(place, &script);
    }

    /// Without a ruleset everything is open, so whatever is refused later is refused by the ruleset.
    pub fn control(&mut self) {
        let everywhere = endpoints(&[&SANDBOX[..], &HOST, &WORLD, &LOOPBACK].concat());
        for place in [Place::Sandbox, Place::Host, Place::World] {
            for protocol in ["tcp", "udp"] {
                everywhere.iter().for_each(|endpoint| self.at(place).expect(&format!("{protocol} {endpoint}"), "open"));
            }
        }
    }

    pub fn pid(&self, place: Place) -> String {
        self.probes[place as usize].0.id().to_string()
    }

    fn outside(&self, program: &str) -> Command {
        if self.is_privileged { self.scratch.command(program) } else { self.scratch.unprivileged(program) }
    }

    pub fn command(&self, place: Place, program: &str) -> Command {
        let user: &[&str] = if self.is_privileged { &[] } else { &["--user", "--preserve-credentials"] };
        let mut command = self.outside("nsenter");
        command.args(["--target", &self.pid(place), "--net"]).args(user).arg(program);
        command
    }

    #[track_caller]
    pub fn shell(&self, place: Place, script: &str) -> String {
        run(self.command(place, "sh").args(["-ec", script])).success().stdout
    }

    pub fn at(&mut self, place: Place) -> &mut Probe {
        &mut self.probes[place as usize]
    }

    /// Neighbours are forgotten, so that they have to be discovered through the ruleset.
    #[track_caller]
    pub fn load(&self, place: Place, ruleset: &str) {
        self.scratch.write("ruleset.nft", ruleset);
        self.shell(place, "nft -c -f ruleset.nft; nft -f ruleset.nft");
        for place in [Place::Sandbox, Place::Host] {
            self.shell(place, "ip neighbour flush all");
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
