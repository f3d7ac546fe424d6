//! A fixture with servers on loopback, under the names `a.test` and `b.test`.

use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use serde_json::Value;

use super::Fixture;
use crate::process::{Process, json_lines};
use crate::support::{Output, repository, require_system_programs, run};

pub const SECRET: &str = "s3cr3t/value+0123456789";

pub struct Web {
    pub fixture: Fixture,
    /// HTTP, HTTPS, and a server that speaks first.
    pub ports: [u16; 3],
    _server: Process,
}

pub fn server_script() -> String {
    repository().join("tests/consumers/web_server.py").to_str().unwrap().to_owned()
}

impl Web {
    pub fn on(fixture: Fixture, policy: &str) -> Self {
        let mut params = CertificateParams::default();
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        params.distinguished_name.push(DnType::CommonName, "the tests");
        let (authority, key) =
            (CertifiedIssuer::self_signed(params, KeyPair::generate().unwrap()).unwrap(), KeyPair::generate().unwrap());
        let names = CertificateParams::new(["a.test", "b.test"].map(str::to_owned)).unwrap();
        fixture.scratch.write("server.pem", names.signed_by(&key, &authority).unwrap().pem() + &key.serialize_pem());
        fixture.scratch.write("w/ca.pem", authority.pem());
        fixture.scratch.write("hosts", "\u{feff}# the tests' names\r\n127.0.0.1\ta.test B.test impostor.test\r\n");
        fixture.scratch.write("heard", "");
        require_system_programs(&["python3", "curl"]);
        let server = Process::start(fixture.scratch.command("/usr/bin/python3").arg(server_script()));
        let web = Self { ports: serde_json::from_value(server.next()).unwrap(), fixture, _server: server };
        web.set_policy(policy);
        web
    }

    pub fn new(policy: &str) -> Self {
        Self::on(Fixture::new("", &[]), policy)
    }

    /// With `:HTTP`, `:HTTPS` and `:RAW` as the ports, and `HERE` as the servers' address.
    pub fn fill(&self, text: &str) -> String {
        let [plain, secure, raw] = self.ports.map(|port| format!(":{port}"));
        text.replace(":HTTPS", &secure)
            .replace(":HTTP", &plain)
            .replace(":RAW", &raw)
            .replace("HERE", "at \"127.0.0.1\"")
    }

    pub fn set_policy(&self, policy: &str) {
        self.fixture.set_policy(&format!("allow read, write \".\"\n{}", self.fill(policy)));
    }

    pub fn polc(&self, command: &str) -> std::process::Command {
        let mut polc = self.fixture.polc(&[command, "--hosts", "../hosts"]);
        polc.env("SSL_CERT_FILE", "ca.pem").env("TOKEN", SECRET).env("COPY", format!("x{SECRET}"));
        polc
    }

    pub fn sh(&self, script: &str) -> Output {
        run(self.polc("run").args(["--", "sh", "-c", &self.fill(script)]))
    }

    pub fn curl(&self, arguments: &str) -> Output {
        self.sh(&format!("curl -sS --fail-with-body -m 60 {arguments}"))
    }

    /// It never reaches the server, and the reason is given.
    #[track_caller]
    pub fn refuses(&self, arguments: &str, reason: &str) {
        let before = self.heard().len();
        let refused = self.curl(arguments).says("the gate refused").says(reason);
        assert!(refused.code != Some(0) && self.heard().len() == before, "{refused:?}");
    }

    pub fn heard(&self) -> Vec<Value> {
        json_lines(&self.fixture.scratch.read("heard"))
    }

    pub fn last(&self) -> Value {
        self.heard().pop().unwrap()
    }
}
