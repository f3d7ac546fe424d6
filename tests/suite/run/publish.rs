//! `polc run --publish`: a server in the sandbox, and its clients on the host.

use std::net::{TcpListener, TcpStream};

use super::Fixture;
use super::web::{Web, server_script};
use crate::support::{require_programs, run};

fn free_port() -> u16 {
    TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port()
}

/// The tests' web server, on this address and port.
fn server(address: &str, port: u16) -> String {
    format!(
        r#"python3 -c 'import http.server, socket, web_server
class Server(http.server.ThreadingHTTPServer): address_family = socket.getaddrinfo("{address}", 0)[0][0]
server = Server(("{address}", {port}), web_server.Handler)
print("ready", flush=True)
server.serve_forever()'"#
    )
}

#[test]
#[ignore = "needs python3, curl, node, Landlock and user namespaces"]
fn a_published_port_carries_http_and_websockets_from_the_hosts_loopback_only() {
    require_programs(&["node"]);
    for (fixture, address) in Fixture::for_both("", &[]).zip(["127.0.0.1", "::1"]) {
        let port = free_port();
        fixture.set_policy(&format!("allow read, write \".\"  allow listen {port}"));
        fixture.scratch.write("w/web_server.py", std::fs::read(server_script()).unwrap());
        let unpublished = fixture.start(&[], &server(address, port));
        assert!(TcpStream::connect(("127.0.0.1", port)).is_err());
        drop(unpublished);

        let running = fixture.start(&["--publish", &port.to_string()], &server(address, port));
        let url = format!("http://localhost:{port}/[1-20]");
        let fetched = run(fixture.command("curl").args(["-fsS", "--parallel", "--parallel-immediate", &url])).success();
        assert_eq!(fetched.stdout, "hello\n".repeat(20));
        let client = format!(
            r#"const socket = new WebSocket("ws://127.0.0.1:{port}/chat?reloading-now");
            socket.onopen = () => socket.send("changed");
            socket.onmessage = (message) => {{ console.log(message.data); process.exit(); }}"#
        );
        let node = run(fixture.scratch.command("node").args(["--experimental-websocket", "-e", &client]));
        node.success().says("reloading-now changed");
        // A socket on every address would answer here too.
        assert!(TcpStream::connect(("127.0.0.2", port)).is_err());
        assert!(fixture.log().iter().any(|record| record["published"][0] == port));
        drop(running);
        assert!(TcpStream::connect(("127.0.0.1", port)).is_err());
    }
}

#[test]
#[ignore = "needs python3, curl, Landlock and user namespaces"]
fn only_a_granted_and_free_port_is_published() {
    let (web, port) = (Web::new(""), free_port());
    let publish = |policy: &str, port: u16| {
        web.set_policy(policy);
        web.fixture.run(&["--publish", &port.to_string(), "--", "true"])
    };
    publish(&format!("allow listen {port}"), port).success();
    publish("allow listen 80", port).expect_code(125).says(&format!("`allow listen {port}`"));
    publish(&format!("allow listen 1024-65535  deny listen {port}"), port).expect_code(125).says("does not grant");
    publish("allow listen 1024-65535", web.ports[0]).expect_code(125).says("in use");
    publish(&format!("allow listen {port}  allow connect \"localhost:{port}\""), port)
        .expect_code(125)
        .says("the gate");
}

#[test]
#[ignore = "needs python3, curl, Landlock and user namespaces"]
fn a_client_that_comes_before_the_server_is_turned_away_and_the_next_is_served() {
    let (web, port) = (Web::new(""), free_port());
    web.set_policy(&format!("allow listen {port}"));
    web.fixture.scratch.write("w/web_server.py", std::fs::read(server_script()).unwrap());
    let script = format!("echo ready; read go; {}", server("127.0.0.1", port));
    let mut running = web.fixture.start(&["--publish", &port.to_string()], &script);
    let curl = || run(web.fixture.command("curl").args(["-fsS", &format!("http://127.0.0.1:{port}/")]));
    assert!(matches!(curl().code, Some(52 | 55 | 56)));
    running.send("go");
    assert_eq!(running.line(), "ready");
    curl().success().says("hello");
}
