//! `polc gate` alone, spoken to byte by byte.

use std::io::{BufReader, Read, Write};
use std::net::TcpStream;

use super::web::Web;
use crate::process::{Process, TIMEOUT};
use crate::support::{require_root, run};

struct Gate {
    web: Web,
    process: Process,
    address: String,
}

impl Gate {
    fn new(policy: &str) -> Self {
        let web = Web::new(policy);
        // The tests may run as root, and the gate does not.
        let flags = ["--listen", "127.0.0.1:0", "--ca", "gate.pem", "--allow-user", "root"];
        let process = Process::start(web.polc("gate").args(flags));
        let address = process.stderr.recv_timeout(TIMEOUT).unwrap().rsplit(' ').next().unwrap().to_owned();
        Self { web, process, address }
    }

    fn send(&self, bytes: &[u8]) -> TcpStream {
        let mut stream = TcpStream::connect(&self.address).unwrap();
        stream.set_read_timeout(Some(TIMEOUT)).unwrap();
        // The gate may hang up on what is too long.
        _ = stream.write_all(bytes);
        stream
    }

    /// All that comes back until the gate or the server closes the connection.
    fn exchange(&self, text: &str) -> String {
        let mut answer = Vec::new();
        _ = self.send(self.web.fill(text).as_bytes()).read_to_end(&mut answer);
        String::from_utf8_lossy(&answer).into_owned()
    }
}

#[test]
#[ignore = "needs python3, curl, Landlock and user namespaces"]
fn it_serves_clients_that_trust_its_certificates_and_lists_its_refusals() {
    let mut gate = Gate::new(r#"allow http GET "https://a.test:HTTPS" HERE"#);
    let curl = |trusted, method| {
        let arguments =
            ["-fx", &gate.address, "--cacert", trusted, "-X", method, &gate.web.fill("https://a.test:HTTPS/")];
        run(gate.web.fixture.command("curl").args(arguments))
    };
    curl("gate.pem", "GET").success().says("hello");
    curl("ca.pem", "GET").expect_code(60);
    curl("gate.pem", "PUT").expect_code(22);
    gate.process.signal("TERM");
    gate.process.wait_for_stderr("nothing grants http PUT");
    assert!(gate.process.child.wait().unwrap().success());
    run(&mut gate.web.fixture.polc(&["audit", "verify"])).success();
}

#[test]
#[ignore = "needs python3, curl, Landlock and user namespaces"]
fn ambiguous_framing_is_refused() {
    let gate = Gate::new(r#"allow http "http://a.test:HTTP" HERE"#);
    let request = |headers: &str| {
        format!("POST http://a.test:HTTP/ HTTP/1.1\r\nHost: a.test\r\n{headers}\r\n\r\n1\r\nx\r\n0\r\n\r\n")
    };
    let plain = request("Transfer-Encoding: chunked") + &request("Content-Length: 11");
    assert_eq!(
        gate.exchange(&(plain.clone() + &request("Content-Length: 11\r\nConnection: close"))).matches("200 OK").count(),
        3
    );
    for headers in [
        "Content-Length: 11\r\nTransfer-Encoding: chunked",
        "Transfer-Encoding: chunked\r\nContent-Length: 11",
        "Content-Length: 11\r\nContent-Length: 3",
        "Content-Length: +11",
        "Transfer-Encoding: gzip, chunked",
        "Transfer-Encoding: chunked\r\nTransfer-Encoding: chunked",
        "Transfer-Encoding : chunked",
        "A: b\r\n Transfer-Encoding: chunked",
        "A: b\nContent-Length: 11",
        "Content-Length: 11\r\nHost: b.test",
    ] {
        let before = gate.web.heard().len();
        let answer = gate.exchange(&request(headers));
        assert!(answer.starts_with("HTTP/1.1 400") && gate.web.heard().len() == before, "{headers:?}: {answer}");
    }
    // Also later on a connection that is kept.
    let mut stream = gate.send(gate.web.fill(&plain).as_bytes());
    let mut answer = Vec::new();
    while String::from_utf8_lossy(&answer).matches("hello").count() < 2 {
        let mut byte = [0];
        stream.read_exact(&mut byte).unwrap();
        answer.extend(byte);
    }
    stream.write_all(gate.web.fill(&request("Transfer-Encoding: chunked\r\nContent-Length: 11")).as_bytes()).unwrap();
    assert!(std::io::read_to_string(stream).unwrap().contains("framing is ambiguous"));
}

#[test]
#[ignore = "needs python3, curl, Landlock and user namespaces"]
fn no_request_is_hidden_in_another() {
    let gate = Gate::new(r#"allow http GET, POST "http://a.test:HTTP" HERE"#);
    let ask = |start: &str, rest: &str| {
        gate.exchange(&format!("{start} HTTP/1.1\r\nConnection: close\r\n{rest}").replace(" /", " http://a.test:HTTP/"))
    };
    for (method, connection) in [("GET", Some("close")), ("POST", None)] {
        assert!(ask(&format!("{method} /?method=DELETE"), "Content-Length: 1\r\n\r\nx").contains("200 OK"));
        assert_eq!(gate.web.last()["headers"]["connection"].as_str(), connection);
    }
    for (start, header) in
        [("POST /?a&%5Fmethod=DELETE", "A"), ("GET /", "X.HTTP.Method"), ("GET /", "X-Forwarded-Host")]
    {
        assert!(ask(start, &format!("{header}: b\r\n\r\n")).contains("another request"), "{start} {header}");
    }
}

#[test]
#[ignore = "needs python3, curl, Landlock and user namespaces"]
fn a_form_names_no_other_method_where_rules_tell_methods_apart() {
    let policy = r#"allow http POST "http://a.test:HTTP" HERE  allow http "http://b.test:HTTP" HERE"#;
    let gate = Gate::new(policy);
    let part = "--b\r\nContent-Disposition: form-data; name=\"_method\"\r\n\r\nDELETE\r\n--b--\r\n";
    for (host, kind, body, is_refused) in [
        ("a.test", "application/x-www-form-urlencoded", "_method=DELETE", true),
        ("a.test", "application/x-www-form-urlencoded", "a=1&%5fm%65thod=DELETE", true),
        ("a.test", "multipart/form-data; boundary=b", part, true),
        ("a.test", "application/x-www-form-urlencoded", "payment_method=card&a=_method", false),
        ("a.test", "text/plain", "_method=DELETE", false),
        ("b.test", "application/x-www-form-urlencoded", "_method=DELETE", false),
    ] {
        let headers = format!("Connection: close\r\nContent-Type: {kind}\r\nContent-Length: {}", body.len());
        let answer = gate.exchange(&format!("POST http://{host}:HTTP/ HTTP/1.1\r\n{headers}\r\n\r\n{body}"));
        assert!(answer.contains(if is_refused { "another request" } else { "200 OK" }), "{body}: {answer}");
    }
}

#[test]
#[ignore = "needs python3, curl, Landlock, user namespaces and root"]
fn on_this_machine_only_the_owner_is_served_unless_another_account_is_named() {
    let web = Web::new(r#"allow http "http://a.test:HTTP" HERE"#);
    require_root();
    for (flags, serves_root) in [(&[][..], false), (&["--allow-user", "root"], true), (&["--allow-user", "any"], true)]
    {
        let gate = Process::start(web.polc("gate").args(["--listen", "127.0.0.1:0", "--ca", "gate.pem"]).args(flags));
        let address = gate.stderr.recv_timeout(TIMEOUT).unwrap().rsplit(' ').next().unwrap().to_owned();
        for scheme in ["http", "socks5h"] {
            let arguments = ["-sx", &format!("{scheme}://{address}"), &web.fill("http://a.test:HTTP/")];
            run(web.fixture.command("curl").args(arguments)).success().says("hello");
            let of_root = run(web.fixture.scratch.command("curl").env_clear().args(arguments));
            assert_eq!(of_root.stdout.contains("hello"), serves_root, "{of_root:?}");
            assert_eq!(of_root.stdout.contains("--allow-user 0"), !serves_root && scheme == "http");
        }
    }
}

#[test]
#[ignore = "needs python3, curl, Landlock and user namespaces"]
fn a_credentials_command_is_run_again_only_where_the_sandbox_is_known_not_to_write() {
    for (grant, script, is_set, renewed) in [
        ("", "w/token.sh", false, true),
        (r#"allow write ".""#, "w/token.sh", false, false),
        (r#"allow write "~/bin""#, "home/bin/token.sh", false, false),
        (r#"allow write ".""#, "w/token.sh", true, false),
        (r#"allow write ".""#, "token.sh", true, true),
    ] {
        let web = Web::new("");
        let path = web.fixture.scratch.path(script);
        let policy = format!(
            r#"{grant}  allow http "http://127.0.0.1:HTTP"
            credential c {{ source command "sh {path}"  basic "u"  for http "http://127.0.0.1:HTTP"  lifetime 1s }}"#
        );
        web.fixture.scratch.write("w/alone.pol", web.fill(&policy));
        web.fixture.scratch.write(script, "echo first-value");
        let mut gate = web.polc("gate");
        gate.args(["alone.pol", "--listen", "127.0.0.1:0", "--ca", "gate.pem"]);
        gate.args(is_set.then(|| format!("--set=workspace={}", web.fixture.scratch.path("w"))));
        let gate = Process::start(&mut gate);
        let address = gate.stderr.recv_timeout(TIMEOUT).unwrap().rsplit(' ').next().unwrap().to_owned();
        std::thread::sleep(std::time::Duration::from_secs(1));
        let answer = run(web.fixture.command("curl").args(["-sx", &address, &web.fill("http://127.0.0.1:HTTP/")]));
        answer.says(if renewed { "hello" } else { "is not run again" });
    }
}

#[test]
#[ignore = "needs python3, curl, Landlock and user namespaces"]
fn every_spelling_of_an_address_gets_the_same_answer() {
    let gate = Gate::new(r#"allow connect "localhost:*"  deny connect "127.0.0.1:HTTP""#);
    let connect = |target: &str| gate.exchange(&format!("CONNECT {target} HTTP/1.1\r\n\r\nbye\n"));
    assert!(connect("[::ffff:127.0.0.1]:RAW").ends_with("welcome\nbye\n"));
    for host in [
        "127.0.0.1",
        "[::ffff:127.0.0.1]",
        "[::ffff:7f00:1]",
        "2130706433",
        "0x7f.1",
        "127.1",
        "0177.0.0.1",
        "u@localhost",
    ] {
        assert!(connect(&format!("{host}:HTTP")).starts_with("HTTP/1.1 40"), "{host}");
    }
}

#[test]
#[ignore = "needs python3, curl, Landlock and user namespaces"]
fn socks_makes_connections_and_nothing_else() {
    let gate = Gate::new(r#"allow connect "127.0.0.1:RAW""#);
    let ask = |command: u8, port: u16| {
        let mut answer = Vec::new();
        _ = gate
            .send(&[&[5, 1, 0, 5, command, 0, 1, 127, 0, 0, 1][..], &port.to_be_bytes(), b"bye\n"].concat())
            .read_to_end(&mut answer);
        (answer[3], String::from_utf8_lossy(&answer[12..]).into_owned())
    };
    assert_eq!(ask(1, gate.web.ports[2]), (0, "welcome\nbye\n".to_owned()));
    assert_eq!([ask(1, gate.web.ports[0]).0, ask(2, gate.web.ports[2]).0, ask(3, gate.web.ports[2]).0], [2, 7, 7]);
    let whole = |bytes: &[u8]| BufReader::new(gate.send(bytes)).bytes().map_while(Result::ok).collect::<Vec<u8>>();
    // A client that wants a password, and an unknown type of address.
    assert_eq!(whole(&[5, 1, 2]), [5, 0xff]);
    assert_eq!(whole(&[5, 1, 0, 5, 1, 0, 9])[..4], [5, 0, 5, 8]);
    // The name `:` and the port 1 read as the address `::1`, with no port.
    assert_eq!(whole(&[5, 1, 0, 5, 1, 0, 3, 1, b':', 0, 1])[..4], [5, 0, 5, 2]);
    gate.process.signal("TERM");
    gate.process.wait_for_stderr("this is not a host and a port");
}

#[test]
#[ignore = "needs python3, curl, Landlock and user namespaces"]
fn where_http_rules_apply_no_other_protocol_passes() {
    let gate = Gate::new(r#"allow connect "a.test:RAW", "b.test:RAW" HERE  deny http DELETE "https://a.test""#);
    let connect = |host| gate.exchange(&format!("CONNECT {host}:RAW HTTP/1.1\r\n\r\nbye\n"));
    assert!(connect("b.test").contains("welcome") && !connect("a.test").contains("welcome"));
}

#[test]
#[ignore = "needs python3, curl, Landlock and user namespaces"]
fn slow_and_oversized_clients_leave_room_for_others() {
    let web = Web::new(r#"allow http "http://a.test:HTTP" HERE"#);
    // With so few descriptors, the silent clients alone would use them up.
    let script = format!(
        "ulimit -n 300 && exec {} gate --hosts ../hosts --listen 127.0.0.1:0 --ca gate.pem --allow-user root",
        web.fixture.polc
    );
    let process = Process::start(web.fixture.command("sh").args(["-c", &script]));
    let address = process.stderr.recv_timeout(TIMEOUT).unwrap().rsplit(' ').next().unwrap().to_owned();
    let gate = Gate { web, process, address };
    let _slow: Vec<TcpStream> = (0..400).map(|number| gate.send(&b"GET http://a"[..number % 12])).collect();
    let huge = gate.exchange(&format!("GET http://a.test:HTTP/ HTTP/1.1\r\nX: {}\r\n\r\n", "x".repeat(1 << 20)));
    assert!(!huge.contains("200 OK"), "{huge}");
    assert!(gate.exchange("GET http://a.test:HTTP/ HTTP/1.1\r\nConnection: close\r\n\r\n").contains("200 OK"));
}

#[test]
#[ignore = "needs python3, curl, Landlock and user namespaces"]
fn with_a_kept_key_the_certificates_are_known_before_the_gate_starts() {
    let web = Web::new(r#"allow http GET "https://a.test:HTTPS" HERE"#);
    run(web.polc("gate").args(["--key", "key.pem", "--ca", "early.pem", "--ca-only"])).success();
    assert_eq!(web.fixture.unconfined("stat -c %a key.pem").stdout, "600\n");
    for (key, code) in [("key.pem", 0), ("other.pem", 60)] {
        let gate = Process::start(web.polc("gate").args(["--listen", "127.0.0.1:0", "--key", key]));
        let address = gate.stderr.recv_timeout(TIMEOUT).unwrap().rsplit(' ').next().unwrap().to_owned();
        let arguments = ["-fx", &address, "--cacert", "early.pem", &web.fill("https://a.test:HTTPS/")];
        run(web.fixture.command("curl").args(arguments)).expect_code(code);
    }
}

#[test]
#[ignore = "needs python3, curl, Landlock and user namespaces"]
fn a_key_that_others_can_read_gets_a_warning() {
    let web = Web::new("");
    let write = || run(web.polc("gate").args(["--key", "key.pem", "--ca", "gate.pem", "--ca-only"])).success();
    assert_eq!(write().stderr, "");
    web.fixture.unconfined("chmod g+r key.pem").success();
    write().says("others can read");
}

#[test]
#[ignore = "needs python3, curl, Landlock and user namespaces"]
fn it_does_what_http_asks_of_a_proxy() {
    let gate = Gate::new(r#"allow http "http://a.test:HTTP", "https://a.test:HTTPS" HERE"#);
    let options = |hops: u8| {
        gate.exchange(&format!(
            "OPTIONS http://a.test:HTTP/ HTTP/1.0\r\nVia: 1.1 first\r\nMax-Forwards: {hops}\r\n\r\n"
        ))
    };
    assert!(options(2).contains("via: 1.1 polc\r\n"));
    let heard = &gate.web.last()["headers"];
    assert_eq!((&heard["max-forwards"], &heard["via"]), (&"1".into(), &"1.0 polc".into()));
    let refusal = options(0);
    assert!(refusal.contains(" 400 ") && refusal.contains("\ndate: ") && gate.web.heard().len() == 1, "{refusal}");

    let arguments = ["-f0x", &gate.address, "--cacert", "gate.pem", &gate.web.fill("https://a.test:HTTPS/")];
    run(gate.web.fixture.command("curl").args(arguments)).success().says("hello");
}

#[test]
#[ignore = "needs python3, curl, Landlock and user namespaces"]
fn a_tunnel_carries_all_that_was_sent_with_its_head_and_after_one_side_has_ended() {
    let gate = Gate::new(r#"allow connect "a.test:HTTP" HERE"#);
    for length in [10, 5_000, 300_000] {
        let request = format!("POST / HTTP/1.1\r\nContent-Length: {length}\r\n\r\n{}", "x".repeat(length));
        let stream = gate.send(gate.web.fill(&format!("CONNECT a.test:HTTP HTTP/1.1\r\n\r\n{request}")).as_bytes());
        stream.shutdown(std::net::Shutdown::Write).unwrap();
        assert!(std::io::read_to_string(stream).unwrap().ends_with("hello\n"));
        assert_eq!(gate.web.last()["bytes"], length);
    }
}
