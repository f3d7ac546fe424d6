//! Ports on loopback, and the scopes.

use std::net::TcpListener;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixListener};

use serde_json::json;

use super::{EACCES, EPERM, OK, Site, kernel_available};

/// Landlock answers before the kernel looks whether a port is free.
const EADDRINUSE: i32 = 98;

fn servers<const N: usize>() -> ([TcpListener; N], [u16; N]) {
    let servers = std::array::from_fn(|_| TcpListener::bind("127.0.0.1:0").unwrap());
    let ports = servers.each_ref().map(|server: &TcpListener| server.local_addr().unwrap().port());
    (servers, ports)
}

#[test]
fn only_granted_ports_can_be_bound() {
    if !kernel_available() {
        return;
    }
    let (_servers, [granted, denied, excepted, asked, other]) = servers();
    let policy = format!(
        "allow listen {granted}, {denied}, {excepted}, {asked} except {excepted}\n\
         task t {{ deny listen {denied} }}\nask listen {asked}"
    );
    let site = Site::new(&policy, &[]).unprivileged();
    site.build(&["--task", "t"]).success();
    let listen = [granted, denied, excepted, asked, other, 0].map(|port| vec!["listen".to_owned(), port.to_string()]);
    assert_eq!(site.attempt(&listen), [EADDRINUSE, EACCES, EACCES, EACCES, EACCES, EACCES]);
    site.expect_status(2, "listen", "exact");
    site.expect_status(3, "listen", "stricter");
}

#[test]
fn every_port_leaves_the_right_unhandled() {
    if !kernel_available() {
        return;
    }
    let site = Site::new("allow listen \"*\"", &[]);
    site.build(&[]).success();
    let config = site.scratch.json("polc-out/landlock.json");
    assert_eq!((&config["ruleset"][0]["handledAccessNet"], config.get("netPort")), (&json!(["connect_tcp"]), None));
    site.expect(&[("listen 0", OK)]);

    site.set_policy("allow listen \"*\"\nallow connect \"localhost:*\"");
    site.build(&[]).success();
    assert_eq!(site.scratch.json("polc-out/landlock.json")["ruleset"][0].get("handledAccessNet"), None);
}

#[test]
fn outbound_connections_are_narrowed_to_granted_ports_or_the_gate() {
    if !kernel_available() {
        return;
    }
    let (_servers, ports @ [raw, web, approved, gate]) = servers();
    let policy = format!(
        "allow connect \"localhost:{raw}\"\nallow http GET \"http://localhost:{web}/**\"\n\
         allow connect \"localhost:{approved}\" with approval"
    );
    let site = Site::new(&policy, &[]);
    let connect = ports.map(|port| vec!["connect".to_owned(), port.to_string()]);
    site.build(&[]).success();
    assert_eq!(site.attempt(&connect), [OK, OK, EACCES, EACCES]);
    site.expect_status(1, "connect", "elsewhere");
    site.expect_status(2, "http", "elsewhere");
    site.build(&["--gate", &format!("127.0.0.1:{gate}")]).success();
    assert_eq!(site.attempt(&connect), [EACCES, EACCES, EACCES, OK]);
}

#[test]
fn signals_and_abstract_sockets_stay_inside_from_abi_6() {
    if !kernel_available() {
        return;
    }
    let site = Site::new("", &[]);
    let name = site.scratch.path("socket");
    let _server = UnixListener::bind_addr(&SocketAddr::from_abstract_name(&name).unwrap()).unwrap();
    let (signal, connect) = (format!("signal {}", std::process::id()), format!("abstract {name}"));
    for (abi, errno) in [("5", OK), ("6", EPERM)] {
        site.build(&["--abi", abi]).success();
        site.expect(&[(&signal, errno), (&connect, errno)]);
    }
}
