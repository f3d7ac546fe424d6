//! Ports on loopback, and the scopes.

use std::net::TcpListener;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixListener};

use serde_json::json;

use super::{EACCES, EPERM, Fixture, OK, require_landlock};

/// Landlock answers before the kernel looks whether a port is free.
const EADDRINUSE: i32 = 98;

fn servers<const N: usize>() -> ([TcpListener; N], [u16; N]) {
    let servers = std::array::from_fn(|_| TcpListener::bind("127.0.0.1:0").unwrap());
    let ports = servers.each_ref().map(|server: &TcpListener| server.local_addr().unwrap().port());
    (servers, ports)
}

#[test]
#[ignore = "needs Landlock ABI 6"]
fn only_granted_ports_can_be_bound() {
    require_landlock();
    let (_servers, [granted, denied, excepted, asked, other]) = servers();
    let policy = format!(
        "allow listen {granted}, {denied}, {excepted}, {asked} except {excepted}\n\
         task t {{ deny listen {denied} }}\nask listen {asked}"
    );
    let fixture = Fixture::new(&policy, &[]).unprivileged();
    fixture.build(&["--task", "t"]).success();
    let listen = [granted, denied, excepted, asked, other, 0].map(|port| vec!["listen".to_owned(), port.to_string()]);
    assert_eq!(fixture.attempt(&listen), [EADDRINUSE, EACCES, EACCES, EACCES, EACCES, EACCES]);
    fixture.expect_status(2, "listen", "exact");
    fixture.expect_status(3, "listen", "stricter");
}

#[test]
#[ignore = "needs Landlock ABI 6"]
fn every_port_leaves_the_right_unhandled() {
    require_landlock();
    let fixture = Fixture::new("allow listen \"*\"", &[]);
    fixture.build(&[]).success();
    let config = fixture.scratch.json("polc-out/landlock.json");
    assert_eq!((&config["ruleset"][0]["handledAccessNet"], config.get("netPort")), (&json!(["connect_tcp"]), None));
    fixture.expect(&[("listen 0", OK)]);

    fixture.set_policy("allow listen \"*\"\nallow connect \"localhost:*\"");
    fixture.build(&[]).success();
    assert_eq!(fixture.scratch.json("polc-out/landlock.json")["ruleset"][0].get("handledAccessNet"), None);
}

#[test]
#[ignore = "needs Landlock ABI 6"]
fn outbound_connections_are_narrowed_to_granted_ports_or_the_gate() {
    require_landlock();
    let (_servers, ports @ [raw, web, approved, gate]) = servers();
    let policy = format!(
        "allow connect \"localhost:{raw}\"\nallow http GET \"http://localhost:{web}/**\"\n\
         allow connect \"localhost:{approved}\" with approval"
    );
    let fixture = Fixture::new(&policy, &[]);
    let connect = ports.map(|port| vec!["connect".to_owned(), port.to_string()]);
    fixture.build(&[]).success();
    assert_eq!(fixture.attempt(&connect), [OK, OK, EACCES, EACCES]);
    fixture.expect_status(1, "connect", "elsewhere");
    fixture.expect_status(2, "http", "elsewhere");
    fixture.build(&["--gate", &format!("127.0.0.1:{gate}")]).success();
    assert_eq!(fixture.attempt(&connect), [EACCES, EACCES, EACCES, OK]);
}

#[test]
#[ignore = "needs Landlock ABI 6"]
fn signals_and_abstract_sockets_stay_inside_from_abi_6() {
    require_landlock();
    let fixture = Fixture::new("", &[]);
    let name = fixture.scratch.path("socket");
    let _server = UnixListener::bind_addr(&SocketAddr::from_abstract_name(&name).unwrap()).unwrap();
    let (signal, connect) = (format!("signal {}", std::process::id()), format!("abstract {name}"));
    for (abi, errno) in [("5", OK), ("6", EPERM)] {
        fixture.build(&["--abi", abi]).success();
        fixture.expect(&[(&signal, errno), (&connect, errno)]);
    }
}
