//! The start-up of `polc run` beside bubblewrap's, and the gate beside tinyproxy.
//!
//! The two sides of each ratio take turns within one run. This program is also the `polc` that it starts, and the server
//! behind the proxies.

#![allow(clippy::unwrap_used)]

mod timing;

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::path::Path;
use std::process::{Child, Command, ExitCode, Stdio};
use std::time::{Duration, Instant};

use timing::{in_turns, polc, timed};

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

/// Answers a number with as many megabytes, and zero with one byte.
fn serve(listener: &TcpListener) {
    for mut client in listener.incoming().flatten() {
        std::thread::spawn(move || {
            let mut asked = [0; 2];
            while client.read_exact(&mut asked).is_ok() {
                let megabytes = u16::from_be_bytes(asked);
                let block = vec![0; if megabytes == 0 { 1 } else { 1 << 20 }];
                (0..megabytes.max(1)).for_each(|_| client.write_all(&block).unwrap());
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

    /// A tunnel through which this many megabytes have come, or one byte.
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
            (0..CLIENTS).for_each(|_| _ = threads.spawn(|| (0..CONNECTIONS / CLIENTS).for_each(|_| _ = self.fetch(0))));
        });
        start.elapsed()
    }

    fn peak_megabytes(&self) -> f64 {
        let status = std::fs::read_to_string(format!("/proc/{}/status", self.process.id())).unwrap();
        let line = status.lines().find_map(|line| line.strip_prefix("VmHWM:")).unwrap();
        line.trim().trim_end_matches(" kB").parse::<f64>().unwrap() * 1_024.0 / 1e6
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
    println!("memory       {:.0} MB at most, with {} tunnels open", gate.peak_megabytes(), open.len());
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
    let [alone, crowded] = in_turns(3, beside);
    println!(
        "stalled      beside {} unfinished heads of 60 kB, others take {:.2} times as long",
        2 * CONNECTIONS,
        crowded / alone
    );
}

fn main() -> ExitCode {
    if std::env::args().nth(1).is_some_and(|command| command == "run" || command == "gate") {
        return polc::main();
    }
    polc_runtime::system::open_more_files();
    let directory = tempfile::tempdir().unwrap();
    start_up(directory.path());
    proxies(directory.path());
    ExitCode::SUCCESS
}
