//! What the kernel does with a ruleset in cases that random policies do not reach.

use super::Built;
use super::topology::{Form, HOST, INTERFACE, LOOPBACK, Node, Probe, SANDBOX, Topology, endpoints};

const SERVERS: [&str; 2] = ["192.0.2.2", "[2001:db8::2]"];

fn enforce(topology: &Topology, form: Form, policy: &str) {
    topology.load(form.table_node(), &Built::new(policy, &[form.flags(), &["--accept-gaps"]].concat()).ruleset);
}

#[test]
#[ignore = "needs nft, ip and user namespaces"]
fn only_granted_ports_take_connections() {
    for form in Form::ALL {
        let mut topology = Topology::new();
        // Being free to connect to a peer must not let the sandbox answer it.
        enforce(&topology, form, "allow listen 443, \"8000-8001\"\ndeny listen 8001\nallow connect \"**:*\"");
        let (addresses, clients, closed) = match form {
            // The client's own packet cannot be refused, only the answer to it.
            Form::Uid => (HOST, &[Node::World][..], "silent"),
            Form::Namespace | Form::Forward | Form::DockerUser => (SANDBOX, &[Node::World, Node::Host][..], "refused"),
        };
        for (address, &client) in addresses.iter().flat_map(|address| clients.iter().map(move |it| (address, it))) {
            let client = topology.at(client);
            client.expect("patience 10000", "open");
            client.expect(&format!("tcp {address}:443"), "open");
            client.expect(&format!("tcp {address}:8000"), "open");
            if form == Form::Uid {
                client.expect("patience 300", "open");
            }
            client.expect(&format!("tcp {address}:80"), closed);
            client.expect(&format!("tcp {address}:8001"), closed);
            client.expect(&format!("udp {address}:443"), closed);
        }
    }
}

#[test]
#[ignore = "needs nft, ip and user namespaces"]
fn the_gate_is_the_only_way_to_a_name() {
    let mut topology = Topology::new();
    let policy =
        "allow connect \"db.example:443\" at \"192.0.2.0/24\"\nallow connect \"192.0.2.2\" from \"/usr/bin/git\"";
    for form in Form::ALL {
        // Under --uid, the topology's servers on the host would be the sandbox's own.
        let addresses = if form == Form::Uid { SERVERS } else { HOST };
        for gate in addresses.map(|address| format!("{address}:8000")) {
            topology.load(
                form.table_node(),
                &Built::new(policy, &[form.flags(), &["--gate", &gate, "--accept-gaps"]].concat()).ruleset,
            );
            let agent = topology.at(form.agent_node());
            agent.expect(&format!("tcp {gate}"), "open");
            agent.expect(&format!("udp {gate}"), "refused");
            for endpoint in endpoints(&[HOST, SERVERS].concat()).iter().filter(|endpoint| **endpoint != gate) {
                agent.expect(&format!("tcp {endpoint}"), "refused");
            }
        }
        topology.shell(form.table_node(), "nft flush ruleset");
    }
}

#[test]
#[ignore = "needs nft, ip and user namespaces"]
fn a_reload_ends_the_connections_that_it_no_longer_allows() {
    let mut topology = Topology::new();
    for (form, server) in Form::ALL.into_iter().flat_map(|form| SERVERS.map(|server| (form, server))) {
        let (old, new) = (format!("allow connect \"{server}:443\"\n"), format!("allow connect \"{server}:80\"\n"));
        enforce(&topology, form, &old);
        topology.at(form.agent_node()).expect(&format!("keep {server}:443"), "open");
        enforce(&topology, form, &(old + &new));
        topology.at(form.agent_node()).expect("again", "open");
        enforce(&topology, form, &new);
        topology.at(form.agent_node()).expect("again", "refused");
        topology.at(form.agent_node()).expect(&format!("tcp {server}:80"), "open");
        assert_eq!(topology.shell(form.table_node(), "nft list tables; nft flush ruleset").lines().count(), 1);
    }
}

#[test]
#[ignore = "needs nft, ip and user namespaces"]
fn a_namespace_keeps_its_own_loopback_and_counts_refusals() {
    let mut topology = Topology::new();
    enforce(&topology, Form::Namespace, "deny connect \"localhost\"");
    for address in LOOPBACK {
        topology.at(Node::Sandbox).expect(&format!("tcp {address}:80"), "open");
        topology.at(Node::Sandbox).expect(&format!("udp {address}:80"), "open");
    }
    topology.shell(Node::Sandbox, "nft reset counter inet polc denied");
    topology.at(Node::Sandbox).expect("tcp 192.0.2.2:80", "refused");
    topology.at(Node::Sandbox).expect("udp [2001:db8::2]:80", "refused");
    assert!(topology.shell(Node::Sandbox, "nft list counter inet polc denied").contains("packets 2 "));
}

#[test]
#[ignore = "needs nft, ip and user namespaces"]
fn sandboxes_on_one_host_leave_each_other_and_the_host_alone() {
    let mut topology = Topology::new();
    topology.shell(Node::Host, "nft add table inet firewall");
    for flags in [["--uid", "1000"], ["--uid", "1001"], ["--iface", "sbx-0"], ["--iface", "sbx_0.a"]] {
        topology.load(Node::Host, &Built::new("version 1", &flags).ruleset);
    }
    topology.control();

    enforce(&topology, Form::Forward, "version 1");
    assert_eq!(topology.shell(Node::Host, "nft list tables").lines().count(), 6);
    for protocol in ["tcp", "udp"] {
        for endpoint in endpoints(&[HOST, SERVERS].concat()) {
            let line = format!("{protocol} {endpoint}");
            topology.at(Node::Host).expect(&line, "open");
            topology.at(Node::World).expect(&line, "open");
            topology.at(Node::Sandbox).expect(&line, "refused");
        }
    }
}

#[test]
#[ignore = "needs nft, ip and user namespaces"]
fn docker_user_runs_before_dockers_own_rules() {
    let mut topology = Topology::new();
    let docker = "table ip docker {
        chain forward { type filter hook forward priority filter; tcp dport 80 counter; accept; }
    }";
    enforce(&topology, Form::DockerUser, "allow connect \"192.0.2.2\"");
    // Of two chains with one priority, the later runs first.
    topology.load(Node::Host, docker);
    topology.at(Node::Sandbox).expect("tcp 192.0.2.2:443", "open");
    topology.at(Node::Sandbox).expect("tcp 192.0.2.2:80", "refused");
    assert!(topology.shell(Node::Host, "nft list table ip docker").contains("packets 0 "));
}

#[test]
#[ignore = "needs nft, ip and user namespaces"]
fn a_packet_that_turns_round_on_the_interface_needs_both_connect_and_listen() {
    let mut topology = Topology::new();
    // The world moves behind the sandbox's interface.
    let bridge = format!(
        "ip link set {INTERFACE} down; ip link set {INTERFACE} name port0; ip link set port0 up
        ip address flush dev port0; ip address flush dev wan0
        echo 0 > /proc/sys/net/ipv4/conf/all/send_redirects; echo 0 > /proc/sys/net/ipv4/conf/default/send_redirects
        ip link add {INTERFACE} type bridge; ip link set {INTERFACE} up
        ip link set port0 master {INTERFACE}; ip link set wan0 master {INTERFACE}
        ip address add 198.51.100.1/24 dev {INTERFACE}; ip address add 192.0.2.1/24 dev {INTERFACE}"
    );
    topology.shell(Node::Host, &bridge);
    for node in [Node::Sandbox, Node::World] {
        topology.shell(node, "ip neighbour flush all");
    }
    let answers = [(443, "open"), (80, "refused"), (8000, "refused")];
    answers.iter().for_each(|(port, _)| topology.at(Node::Sandbox).expect(&format!("tcp 192.0.2.2:{port}"), "open"));
    enforce(&topology, Form::Forward, "allow connect \"192.0.2.2:443\", \"192.0.2.2:80\"\nallow listen 443, 8000");
    answers
        .iter()
        .for_each(|(port, answer)| topology.at(Node::Sandbox).expect(&format!("tcp 192.0.2.2:{port}"), answer));
}

#[test]
#[ignore = "needs nft, ip, user namespaces and root"]
fn one_account_is_filtered_and_the_others_are_not() {
    let mut topology = Topology::as_root();
    let [mut agent, mut neighbour] = ["1000", "1001"].map(|id| {
        let account = ["--reuid", id, "--regid", id, "--clear-groups", &topology.program];
        Probe::start(topology.command(Node::Host, "setpriv").args(account))
    });
    let everywhere = endpoints(&[SERVERS, LOOPBACK, HOST].concat());
    everywhere.iter().for_each(|endpoint| agent.expect(&format!("tcp {endpoint}"), "open"));

    let policy = "allow connect \"192.0.2.2:443\", \"localhost:8000\"";
    topology.load(Node::Host, &Built::new(policy, &["--uid", "1000", "--gate", "127.0.0.1:8001"]).ruleset);
    for endpoint in &everywhere {
        let is_open = ["192.0.2.2:443", "127.0.0.1:8000", "[::1]:8000", "127.0.0.1:8001"].contains(&&**endpoint);
        agent.expect(&format!("tcp {endpoint}"), if is_open { "open" } else { "refused" });
        agent.expect(&format!("udp {endpoint}"), "refused");
        for protocol in ["tcp", "udp"] {
            neighbour.expect(&format!("{protocol} {endpoint}"), "open");
        }
    }
    agent.expect("tcp [::ffff:192.0.2.2]:443", "open");
    agent.expect("tcp [::ffff:192.0.2.2]:80", "refused");
    topology.control();
}
