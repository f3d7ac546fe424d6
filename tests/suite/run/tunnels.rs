//! Connections that stay open while history grows, between gates that share a session and servers that the test plays.

use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::process::Command;

use crate::process::{Process, TIMEOUT, eventually};
use crate::support::{POLC, Scratch, require_programs, run};

const GRANTS: &str = r#"allow connect "127.0.0.1:SINK", "127.0.0.1:SOURCE"
label private connect "127.0.0.1:SOURCE"
"#;

struct Topology {
    scratch: Scratch,
    sink: TcpListener,
    source: TcpListener,
}

struct Gate {
    process: Process,
    address: String,
}

/// The client's end and the server's.
type Ends = (TcpStream, TcpStream);

fn read_head(stream: &mut TcpStream) -> String {
    let (mut head, mut byte) = (Vec::new(), [0]);
    while !head.ends_with(b"\r\n\r\n") {
        stream.read_exact(&mut byte).unwrap();
        head.extend(byte);
    }
    String::from_utf8(head).unwrap()
}

/// Whether a text that the client sends reaches the server, rather than the end of the connection.
fn carries((client, server): &mut Ends, text: &str) -> bool {
    _ = client.write_all(text.as_bytes());
    server
        .read_exact(&mut vec![0; text.len()])
        .inspect_err(|error| assert_ne!(error.kind(), std::io::ErrorKind::WouldBlock))
        .is_ok()
}

impl Topology {
    fn new(rules: &str) -> Self {
        let [sink, source] = [(); 2].map(|()| TcpListener::bind("127.0.0.1:0").unwrap());
        let topology = Self { scratch: Scratch::new(), sink, source };
        topology.scratch.write("policy.pol", topology.fill(&format!("{GRANTS}{rules}")));
        topology
    }

    fn fill(&self, text: &str) -> String {
        let [sink, source] = [&self.sink, &self.source].map(|it| it.local_addr().unwrap().port().to_string());
        text.replace("SINK", &sink).replace("SOURCE", &source)
    }

    fn gate(&self) -> Gate {
        self.start_gate(&mut self.scratch.command(POLC))
    }

    fn start_gate(&self, polc: &mut Command) -> Gate {
        let flags = ["gate", "--listen", "127.0.0.1:0", "--ca", "gate.pem", "--state", "kept", "--session", "s"];
        let process = Process::start(polc.args(flags));
        let note = process.stderr.recv_timeout(TIMEOUT).unwrap();
        Gate { address: note.strip_prefix("polc: listening on ").expect(&note).to_owned(), process }
    }

    fn connect(&self, gate: &Gate, server: &TcpListener, opening: &[u8]) -> Ends {
        let mut client = TcpStream::connect(&gate.address).unwrap();
        client.write_all(opening).unwrap();
        let server = server.accept().unwrap().0;
        for end in [&client, &server] {
            end.set_read_timeout(Some(TIMEOUT)).unwrap();
        }
        (client, server)
    }

    fn tunnel(&self, gate: &Gate, server: &TcpListener) -> Ends {
        let opening = format!("CONNECT {} HTTP/1.1\r\n\r\n", server.local_addr().unwrap());
        let mut ends = self.connect(gate, server, opening.as_bytes());
        assert!(read_head(&mut ends.0).contains(" 200 "));
        ends
    }

    /// One of each kind of connection to the sink, each ready for data.
    fn every_kind(&self, gate: &Gate) -> [Ends; 4] {
        let port = self.sink.local_addr().unwrap().port().to_be_bytes();
        let socks = self.connect(gate, &self.sink, &[&[5, 1, 0, 5, 1, 0, 1, 127, 0, 0, 1][..], &port].concat());
        let request = |method: &str, headers: &str| {
            let head = self.fill(&format!("{method} http://127.0.0.1:SINK/ HTTP/1.1\r\n{headers}\r\n\r\n"));
            let mut ends = self.connect(gate, &self.sink, head.as_bytes());
            read_head(&mut ends.1);
            ends
        };
        let upgrade = "Connection: upgrade\r\nUpgrade: websocket";
        let mut websocket = request("GET", upgrade);
        websocket.1.write_all(format!("HTTP/1.1 101 Switching Protocols\r\n{upgrade}\r\n\r\n").as_bytes()).unwrap();
        read_head(&mut websocket.0);
        [self.tunnel(gate, &self.sink), socks, websocket, request("PUT", "Content-Length: 1000")]
    }
}

#[test]
fn nothing_more_goes_out_once_history_from_another_process_denies_it_or_asks() {
    for (rule, stays_open) in [
        (r#"deny connect "127.0.0.1:SINK" if tainted("private")"#, false),
        (r#"ask connect "127.0.0.1:SINK" if tainted("private")"#, false),
        // The limit has counted these four already, and neither closes them nor hides the `ask`.
        (
            r#"ask connect "127.0.0.1:SINK" if tainted("private")  limit connect "127.0.0.1:SINK" to 4 per session"#,
            false,
        ),
        (
            r#"label other connect "other.example"  deny connect "127.0.0.1:SINK" if tainted("other")
            limit connect "127.0.0.1:SINK" to 4 per session"#,
            true,
        ),
    ] {
        let topology = Topology::new(rule);
        let (gate, other) = (topology.gate(), topology.gate());
        let mut connections = topology.every_kind(&gate);
        assert!(connections.iter_mut().all(|ends| carries(ends, "\0before\n")), "{rule}");
        topology.tunnel(&other, &topology.source);
        assert_eq!(connections.each_mut().map(|ends| carries(ends, "after")), [stays_open; 4], "{rule}");
    }
}

#[test]
fn a_gate_that_looks_for_paths_in_a_shared_history_must_be_told_where_they_start() {
    let deny = r#"allow call open  deny connect "127.0.0.1:SINK" if"#;
    for (name, condition) in [
        ("workspace", r#"called(_, "open", A), A.path under "./private""#),
        ("home", r#"opened()  rule opened() if called(_, "open", A), A.path under "~/private""#),
    ] {
        let topology = Topology::new(&format!("{deny} {condition}"));
        let gate = || {
            let mut gate = topology.scratch.command(POLC);
            gate.args(["gate", "--listen", "127.0.0.1:0", "--state", "kept", "--session", "s"]);
            gate
        };
        run(&mut gate()).expect_code(2).says(&format!("--set {name}=DIR"));
        Process::start(gate().arg(format!("--set={name}=/srv/agent"))).wait_for_stderr("listening on");
    }
    Topology::new(&format!(r#"{deny} called(_, "open", A), A.path under "/srv/private""#)).gate();
}

#[test]
fn a_silent_tunnel_is_closed_too() {
    let topology = Topology::new(r#"deny connect "127.0.0.1:SINK" if tainted("private")"#);
    let gate = topology.gate();
    let (mut client, _server) = topology.tunnel(&gate, &topology.sink);
    topology.tunnel(&gate, &topology.source);
    assert_eq!(client.read(&mut [0]).unwrap(), 0);
    gate.process.signal("TERM");
    gate.process.wait_for_stderr("it was cut off");
}

#[test]
fn the_bytes_of_a_session_are_counted_across_gates_and_restarts() {
    let topology = Topology::new(r#"limit connect "127.0.0.1:SINK" to 1KiB per session"#);
    let sends = |gate: &Gate, bytes| carries(&mut topology.tunnel(gate, &topology.sink), &"\0".repeat(bytes));
    let (first, second) = (topology.gate(), topology.gate());
    assert!(sends(&first, 500) && sends(&second, 500) && !sends(&first, 100));
    drop((first, second));
    let restarted = topology.gate();
    assert!(!sends(&restarted, 25) && sends(&restarted, 24));
}

#[test]
#[ignore = "needs strace"]
fn a_new_count_of_bytes_is_synced_with_its_directory_and_so_are_the_last_bytes() {
    require_programs(&["strace"]);
    let topology = Topology::new(r#"limit connect "127.0.0.1:SINK" to 1KiB per session"#);
    // With `-D` the gate itself is the child, and so ends with the test.
    let flags = ["-Dfyo", "trace", "-e", "trace=fsync,fdatasync,pwrite64", POLC];
    let gate = topology.start_gate(topology.scratch.command("strace").args(flags));
    let since_last_count = || {
        let trace = topology.scratch.read("trace");
        let is_count = |line: &str| line.contains("pwrite64(") && line.contains(".bytes>");
        Vec::from_iter(trace.lines().rev().take_while(|line| !is_count(line))).join("\n")
    };
    let mut ends = topology.tunnel(&gate, &topology.sink);
    assert!(carries(&mut ends, "\0"));
    let synced = since_last_count();
    assert!(synced.contains(".bytes>") && synced.contains("/sessions>"), "{synced}");
    for _ in 0..2 {
        assert!(carries(&mut ends, "\0"));
        eventually(|| since_last_count().contains(".bytes>").then_some(()));
    }
}

#[test]
fn a_jump_of_the_clock_does_not_reset_a_count_of_bytes() {
    const TWO_HOURS: i64 = 7_200_000;
    for (clocks, has_expired) in [(&["wall"][..], false), (&["wall", "monotonic"], true)] {
        let topology = Topology::new(r#"limit connect "127.0.0.1:SINK" to 1KiB per hour"#);
        let gate = topology.gate();
        let sends = || carries(&mut topology.tunnel(&gate, &topology.sink), &"\0".repeat(1_000));
        assert!(sends());
        // As if the count had been saved when these clocks showed two hours less.
        let mut files = std::fs::read_dir(topology.scratch.path("kept/sessions")).unwrap().map(|it| it.unwrap().path());
        let path = files.find(|path| path.extension().is_some_and(|it| it == "bytes")).unwrap();
        let mut stored: serde_json::Value = serde_json::from_slice(&std::fs::read(&path).unwrap()).unwrap();
        let set_back = |time: &mut serde_json::Value| *time = (time.as_i64().unwrap() - TWO_HOURS).into();
        for clock in clocks {
            set_back(&mut stored["clock"][clock]);
        }
        for count in stored["limits"].as_object_mut().unwrap().values_mut() {
            set_back(&mut count["slices"][0][0]);
            set_back(&mut count["slices"][0][1]);
        }
        std::fs::write(path, stored.to_string()).unwrap();
        assert_eq!(sends(), has_expired);
    }
}

#[test]
fn a_request_line_in_pieces_does_not_avoid_the_check_of_its_host() {
    let topology = Topology::new("");
    let gate = topology.gate();
    for (start, rest, passes) in [
        ("PROPFIND /", " HTTP/1.1\r\nHost: other.example\r\n\r\n", false),
        ("GET  / HT", "TP/1.1\r\nHost: other.example\r\n\r\n", false),
        ("PING", "\r\nSET a HTTP/1.1\r\n", true),
    ] {
        let mut ends = topology.tunnel(&gate, &topology.sink);
        assert!(carries(&mut ends, start));
        assert_eq!(carries(&mut ends, rest), passes, "{start}");
    }
}
