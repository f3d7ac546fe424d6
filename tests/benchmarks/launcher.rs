//! The start-up of `polc run` beside bubblewrap's, and the gate beside tinyproxy.
//!
//! This program is the server behind the proxies.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use crate::timing::{self, in_turns, polc, timed};

const DOWNLOAD_MEGABYTES: usize = 500;
const CONNECTIONS: usize = 1_000;
const CLIENTS: usize = 4;

fn start_up(directory: &Path) {
    let workspace = directory.join("small");
    std::fs::create_dir(&workspace).unwrap();
    std::fs::write(workspace.join("policy.pol"), "import \"std/base\"\nallow read, write \".\"\n").unwrap();
    let mut commands = [polc(directory), Command::new("bwrap")];
    commands[0].args(["run", "--", "/bin/true"]).current_dir(workspace);
    commands[1].args("--unshare-all --ro-bind / / --proc /proc --dev /dev /bin/true".split(' '));
    let [own, peer] = in_turns(300, |side| timed(&mut commands[side]));
    println!("start-up     {:.1} ms, bwrap {:.1} ms: ratio {:.2}", own * 1e3, peer * 1e3, own / peer);
}

/// Each tool is told to hide every `.env` in the tree, and looks for them at each start.
fn start_up_in_a_large_tree(directory: &Path) {
    let workspace = directory.join("large");
    for number in 0..100_000 {
        let parent = workspace.join(format!("a{}/b{}/c{}", number / 10_000, number / 500 % 20, number / 20 % 25));
        std::fs::create_dir_all(&parent).unwrap();
        std::fs::write(
            parent.join(if number % 10_000 == 0 { ".env".to_owned() } else { format!("f{number}.rs") }),
            "text",
        )
        .unwrap();
    }
    let srt = r#"{"network": {"allowedDomains": [], "deniedDomains": []},
        "filesystem": {"denyRead": ["**/.env", "**/.env.*"], "allowWrite": ["."], "denyWrite": []}}"#;
    let codex = r#"default_permissions = "p"
        permissions.p.filesystem = { ":root" = "read", ":workspace_roots" = { "." = "write", "**/.env" = "deny", "**/.env.*" = "deny" } }"#;
    // Codex refuses to set itself up beneath the directory for temporary files.
    let settings = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    let policy = "import \"std/base\"\nimport \"std/protect\"\nallow read, write \".\"\n";
    for (name, text) in [("policy.pol", policy), ("srt.json", srt), ("config.toml", codex)] {
        std::fs::write(settings.path().join(name), text).unwrap();
    }
    let mut commands = [polc(directory), Command::new("srt"), Command::new("codex")];
    commands[0].args(["run", "--quiet"]).arg(settings.path().join("policy.pol")).arg("--");
    commands[1].arg("--settings").arg(settings.path().join("srt.json")).arg("--");
    commands[2].args(["sandbox", "--"]).env("CODEX_HOME", settings.path());
    for command in &mut commands {
        command
            .args(["sh", "-c", "grep -q text a0/b0/c0/f1.rs && ! grep -qs text a9/b0/c0/.env"])
            .current_dir(&workspace);
    }
    let [own, srt, codex] = in_turns(9, |side| timed(&mut commands[side])).map(|seconds| seconds * 1e3);
    println!(
        "large tree   {own:.0} ms, srt {srt:.0} ms: ratio {:.2}; Codex {codex:.0} ms: ratio {:.2}",
        own / srt,
        own / codex
    );
}

/// Answers each 16-bit number with that many megabytes, and zero with one byte.
fn serve(listener: &TcpListener) {
    for mut client in listener.incoming().flatten() {
        std::thread::spawn(move || {
            let mut request = [0; 2];
            while client.read_exact(&mut request).is_ok() {
                let megabytes = u16::from_be_bytes(request);
                let block = vec![0; if megabytes == 0 { 1 } else { 1 << 20 }];
                for _ in 0..megabytes.max(1) {
                    client.write_all(&block).unwrap();
                }
            }
        });
    }
}

struct Proxy {
    process: Child,
    port: u16,
    server_port: u16,
}

impl Drop for Proxy {
    fn drop(&mut self) {
        _ = self.process.kill().and_then(|()| self.process.wait());
    }
}

impl Proxy {
    fn start(server_port: u16, command: impl FnOnce(u16) -> Command) -> Self {
        let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
        let process = command(port).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
        let start = Instant::now();
        while TcpStream::connect(("127.0.0.1", port)).is_err() {
            assert!(start.elapsed() < Duration::from_secs(10), "a proxy did not start");
        }
        Self { process, port, server_port }
    }

    /// Opens a tunnel, and downloads this many megabytes through it, or one byte for zero.
    fn fetch(&self, megabytes: usize) -> TcpStream {
        let mut stream = TcpStream::connect(("127.0.0.1", self.port)).unwrap();
        stream.write_all(format!("CONNECT 127.0.0.1:{} HTTP/1.1\r\n\r\n", self.server_port).as_bytes()).unwrap();
        let mut reader = BufReader::with_capacity(if megabytes == 0 { 256 } else { 1 << 20 }, &stream);
        let head: Vec<String> =
            reader.by_ref().lines().map(Result::unwrap).take_while(|line| !line.is_empty()).collect();
        assert!(head[0].contains(" 200 "), "{head:?}");
        (&stream).write_all(&(megabytes as u16).to_be_bytes()).unwrap();
        let expected = (megabytes << 20).max(1) as u64;
        assert_eq!(std::io::copy(&mut reader.take(expected), &mut std::io::sink()).unwrap(), expected);
        stream
    }

    fn churn(&self) -> Duration {
        let start = Instant::now();
        std::thread::scope(|threads| {
            for _ in 0..CLIENTS {
                threads.spawn(|| {
                    for _ in 0..CONNECTIONS / CLIENTS {
                        self.fetch(0);
                    }
                });
            }
        });
        start.elapsed()
    }

    fn megabytes(&self, key: &str) -> f64 {
        timing::megabytes(&self.process.id().to_string(), key)
    }
}

/// The gate writes its audit log, as it does by default. tinyproxy logs nothing.
fn proxies(directory: &Path) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let server_port = listener.local_addr().unwrap().port();
    std::thread::spawn(move || serve(&listener));
    std::fs::write(directory.join("policy.pol"), format!("allow connect \"127.0.0.1:{server_port}\"")).unwrap();
    let gate = Proxy::start(server_port, |port| {
        let mut command = polc(directory);
        command.args(["gate", "--listen", &format!("127.0.0.1:{port}")]);
        command
    });
    let tinyproxy = Proxy::start(server_port, |port| {
        let settings =
            format!("Port {port}\nListen 127.0.0.1\nMaxClients 4000\nLogLevel Critical\nConnectPort {server_port}\n");
        std::fs::write(directory.join("tinyproxy.conf"), settings).unwrap();
        let mut command = Command::new("tinyproxy");
        command.args(["-d", "-c", "tinyproxy.conf"]).current_dir(directory);
        command
    });
    let sides = [&gate, &tinyproxy];
    println!("idle gate    {:.0} MB", gate.megabytes("VmRSS"));

    let download = |side: usize| {
        let start = Instant::now();
        sides[side].fetch(DOWNLOAD_MEGABYTES);
        start.elapsed()
    };
    let [own, peer] = in_turns(7, download).map(|seconds| DOWNLOAD_MEGABYTES as f64 / seconds);
    println!("throughput   {own:.0} MiB/s, tinyproxy {peer:.0} MiB/s: ratio {:.2}", own / peer);
    let [own, peer] = in_turns(7, |side| sides[side].churn()).map(|seconds| CONNECTIONS as f64 / seconds);
    println!("connections  {own:.0} a second, tinyproxy {peer:.0}: ratio {:.2}", own / peer);

    let open: Vec<TcpStream> = (0..CONNECTIONS).map(|_| gate.fetch(0)).collect();
    println!("memory       {:.0} MB at most, with {} tunnels open", gate.megabytes("VmHWM"), open.len());
    drop(open);

    let stall = |_| {
        let mut stream = TcpStream::connect(("127.0.0.1", gate.port)).unwrap();
        _ = stream.write_all(&[&b"CONNECT 127.0.0.1:1 HTTP/1.1\r\nX: "[..], &[b'x'; 60_000]].concat());
        stream
    };
    let beside = |side: usize| {
        let _stalled: Vec<TcpStream> = (0..side * 2 * CONNECTIONS).map(stall).collect();
        gate.churn()
    };
    let [alone, stalled] = in_turns(3, beside);
    println!(
        "stalled      beside {} unfinished heads of 60 kB, others take {:.2} times as long",
        2 * CONNECTIONS,
        stalled / alone
    );
}

pub fn run(directory: &Path) {
    polc_runtime::system::open_more_files();
    start_up(directory);
    start_up_in_a_large_tree(directory);
    proxies(directory);
}
