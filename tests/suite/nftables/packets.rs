//! What the kernel does with a ruleset in cases that random policies do not reach.

use super::Built;
use super::lab::{Form, HOST, INTERFACE, LOOPBACK, Lab, Place, Probe, SANDBOX, endpoints};

const SERVERS: [&str; 2] = ["192.0.2.2", "[2001:db8::2]"];

fn enforce(lab: &Lab, form: Form, policy: &str) {
    lab.load(form.table_place(), &Built::new(policy, &[form.flags(), &["--accept-gaps"]].concat()).ruleset);
}

#[test]
fn only_granted_ports_take_connections() {
    for form in Form::ALL {
        let Some(mut lab) = Lab::new() else { return };
        // Being free to connect to a peer must not let the sandbox answer it.
        enforce(&lab, form, "allow listen 443, \"8000-8001\"\ndeny listen 8001\nallow connect \"**:*\"");
        let (addresses, clients, closed) = match form {
            // The client's own packet cannot be refused, only the answer to it.
            Form::Uid => (HOST, &[Place::World][..], "silent"),
            Form::Namespace | Form::Forward | Form::DockerUser => {
                (SANDBOX, &[Place::World, Place::Host][..], "refused")
            }
        };
        for (address, &client) in addresses.iter().flat_map(|address| clients.iter().map(move |it| (address, it))) {
            let client = lab.at(client);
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
fn the_gate_is_the_only_way_to_a_name() {
    let Some(mut lab) = Lab::new() else { return };
    let policy =
        "allow connect \"db.example:443\" at \"192.0.2.0/24\"\nallow connect \"192.0.2.2\" from \"/usr/bin/git\"";
    for form in Form::ALL {
        // Under --uid, the lab's servers on the host would be the sandbox's own.
        let addresses = if form == Form::Uid { SERVERS } else { HOST };
        for gate in addresses.map(|address| format!("{address}:8000")) {
            lab.load(
                form.table_place(),
                &Built::new(policy, &[form.flags(), &["--gate", &gate, "--accept-gaps"]].concat()).ruleset,
            );
            let agent = lab.at(form.agent_place());
            agent.expect(&format!("tcp {gate}"), "open");
            agent.expect(&format!("udp {gate}"), "refused");
            for endpoint in endpoints(&[HOST, SERVERS].concat()).iter().filter(|endpoint| **endpoint != gate) {
                agent.expect(&format!("tcp {endpoint}"), "refused");
            }
        }
        lab.shell(form.table_place(), "nft flush ruleset");
    }
}

#[test]
fn a_reload_ends_the_connections_that_it_no_longer_allows() {
    let Some(mut lab) = Lab::new() else { return };
    for (form, server) in Form::ALL.into_iter().flat_map(|form| SERVERS.map(|server| (form, server))) {
        let (old, new) = (format!("allow connect \"{server}:443\"\n"), format!("allow connect \"{server}:80\"\n"));
        enforce(&lab, form, &old);
        lab.at(form.agent_place()).expect(&format!("keep {server}:443"), "open");
        enforce(&lab, form, &(old + &new));
        lab.at(form.agent_place()).expect("again", "open");
        enforce(&lab, form, &new);
        lab.at(form.agent_place()).expect("again", "refused");
        lab.at(form.agent_place()).expect(&format!("tcp {server}:80"), "open");
        assert_eq!(lab.shell(form.table_place(), "nft list tables; nft flush ruleset").lines().count(), 1);
    }
}

#[test]
fn a_namespace_keeps_its_own_loopback_and_counts_refusals() {
    let Some(mut lab) = Lab::new() else { return };
    enforce(&lab, Form::Namespace, "deny connect \"localhost\"");
    for address in LOOPBACK {
        lab.at(Place::Sandbox).expect(&format!("tcp {address}:80"), "open");
        lab.at(Place::Sandbox).expect(&format!("udp {address}:80"), "open");
    }
    lab.shell(Place::Sandbox, "nft reset counter inet polc denied");
    lab.at(Place::Sandbox).expect("tcp 192.0.2.2:80", "refused");
    lab.at(Place::Sandbox).expect("udp [2001:db8::2]:80", "refused");
    assert!(lab.shell(Place::Sandbox, "nft list counter inet polc denied").contains("packets 2 "));
}

#[test]
fn sandboxes_on_one_host_leave_each_other_and_the_host_alone() {
    let Some(mut lab) = Lab::new() else { return };
    lab.shell(Place::Host, "nft add table inet firewall");
    for flags in [["--uid", "1000"], ["--uid", "1001"], ["--iface", "sbx-0"], ["--iface", "sbx_0.a"]] {
        lab.load(Place::Host, &Built::new("version 1", &flags).ruleset);
    }
    lab.control();

    enforce(&lab, Form::Forward, "version 1");
    assert_eq!(lab.shell(Place::Host, "nft list tables").lines().count(), 6);
    for protocol in ["tcp", "udp"] {
        for endpoint in endpoints(&[HOST, SERVERS].concat()) {
            let line = format!("{protocol} {endpoint}");
            lab.at(Place::Host).expect(&line, "open");
            lab.at(Place::World).expect(&line, "open");
            lab.at(Place::Sandbox).expect(&line, "refused");
        }
    }
}

#[test]
fn docker_user_runs_before_dockers_own_rules() {
    let Some(mut lab) = Lab::new() else { return };
    let docker = "table ip docker {
        chain forward { type filter hook forward priority filter; tcp dport 80 counter; accept; }
    }";
    enforce(&lab, Form::DockerUser, "allow connect \"192.0.2.2\"");
    // Of two chains with one priority, the later runs first.
    lab.load(Place::Host, docker);
    lab.at(Place::Sandbox).expect("tcp 192.0.2.2:443", "open");
    lab.at(Place::Sandbox).expect("tcp 192.0.2.2:80", "refused");
    assert!(lab.shell(Place::Host, "nft list table ip docker").contains("packets 0 "));
}

#[test]
fn a_packet_that_turns_round_on_the_interface_needs_both_connect_and_listen() {
    let Some(mut lab) = Lab::new() else { return };
    // The world moves behind the sandbox's interface.
    let bridge = format!(
        "ip link set {INTERFACE} down; ip link set {INTERFACE} name port0; ip link set port0 up
        ip address flush dev port0; ip address flush dev wan0
        echo 0 > /proc/sys/net/ipv4/conf/all/send_redirects; echo 0 > /proc/sys/net/ipv4/conf/default/send_redirects
        ip link add {INTERFACE} type bridge; ip link set {INTERFACE} up
        ip link set port0 master {INTERFACE}; ip link set wan0 master {INTERFACE}
        ip address add 198.51.100.1/24 dev {INTERFACE}; ip address add 192.0.2.1/24 dev {INTERFACE}"
    );
    lab.shell(Place::Host, &bridge);
    for place in [Place::Sandbox, Place::World] {
        lab.shell(place, "ip neighbour flush all");
    }
    let answers = [(443, "open"), (80, "refused"), (8000, "refused")];
    answers.iter().for_each(|(port, _)| lab.at(Place::Sandbox).expect(&format!("tcp 192.0.2.2:{port}"), "open"));
    enforce(&lab, Form::Forward, "allow connect \"192.0.2.2:443\", \"192.0.2.2:80\"\nallow listen 443, 8000");
    answers.iter().for_each(|(port, answer)| lab.at(Place::Sandbox).expect(&format!("tcp 192.0.2.2:{port}"), answer));
}

#[test]
fn one_account_is_filtered_and_the_others_are_not() {
    let Some(mut lab) = Lab::as_root() else { return };
    let [mut agent, mut neighbour] = ["1000", "1001"].map(|id| {
        let account = ["--reuid", id, "--regid", id, "--clear-groups", &lab.program];
        Probe::start(lab.command(Place::Host, "setpriv").args(account))
    });
    let everywhere = endpoints(&[SERVERS, LOOPBACK, HOST].concat());
    everywhere.iter().for_each(|endpoint| agent.expect(&format!("tcp {endpoint}"), "open"));

    let policy = "allow connect \"192.0.2.2:443\", \"localhost:8000\"";
    lab.load(Place::Host, &Built::new(policy, &["--uid", "1000", "--gate", "127.0.0.1:8001"]).ruleset);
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
    lab.control();
}
