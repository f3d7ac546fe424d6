//! Clients that read neither `SSL_CERT_FILE` nor its kin, and Java, which reads no `HTTPS_PROXY` either.

use super::Fixture;
use super::web::Web;
use crate::support::{require_system_programs, run};

#[test]
#[ignore = "needs python3, curl, wget, Landlock and user namespaces"]
fn wget_finds_the_gates_authority_in_the_systems_bundle() {
    require_system_programs(&["wget"]);
    let bundle = || std::fs::read("/etc/ssl/certs/ca-certificates.crt").unwrap();
    let before = bundle();
    for web in Fixture::for_both("", &[]).map(|it| Web::on(it, r#"allow http GET "https://a.test:HTTPS/ok" HERE"#)) {
        web.sh("wget -t1 -O- https://a.test:HTTPS/ok").success().says("hello");
        web.sh("wget -t1 -O- https://a.test:HTTPS/other").expect_code(8).says("403 Refused by polc");
        assert_eq!(web.heard().len(), 1);
        web.sh("echo more >> /etc/ssl/certs/ca-certificates.crt").expect_code(2);
    }
    assert!(bundle() == before);
}

const FETCH: &str = r#"import java.net.URI;
import java.net.http.*;

class Fetch {
    public static void main(String[] urls) throws Exception {
        System.out.println("own: " + System.getProperty("own"));
        for (String url : urls) {
            var request = HttpRequest.newBuilder(URI.create(url)).build();
            System.out.print(HttpClient.newHttpClient().send(request, HttpResponse.BodyHandlers.ofString()).body());
            System.out.write(URI.create(url).toURL().openStream().readAllBytes());
        }
    }
}"#;

#[test]
#[ignore = "needs python3, curl, a JDK, Landlock and user namespaces"]
fn java_goes_through_the_gate_and_trusts_it() {
    require_system_programs(&["java", "javac"]);
    let web = Web::new(
        r#"allow read "/etc"  allow env "JAVA_TOOL_OPTIONS"
        allow http GET "https://a.test:HTTPS/ok", "http://a.test:HTTP/ok" HERE  allow connect "b.test:HTTPS" HERE"#,
    );
    web.fixture.scratch.write("w/Fetch.java", FETCH);
    run(web.fixture.command("javac").arg("Fetch.java")).success();
    let fetch = |urls: &str| {
        let script = web.fill(&format!("java -XX:-UsePerfData Fetch {urls}"));
        run(web.polc("run").env("JAVA_TOOL_OPTIONS", "-Down=kept").args(["--", "sh", "-c", &script]))
    };
    // The last is a tunnel, in which Java sees the server's own certificate.
    let fetched = fetch("https://a.test:HTTPS/ok http://a.test:HTTP/ok https://b.test:HTTPS/").success();
    assert_eq!(fetched.stdout, format!("own: kept\n{}", "hello\n".repeat(6)));
    fetch("https://a.test:HTTPS/other").expect_code(1).says("Refused by polc: nothing grants");
    assert_eq!(web.heard().len(), 6);
    // With no network, Java has no options to announce.
    web.set_policy("");
    web.sh("test -z \"$JAVA_TOOL_OPTIONS\"").success();
}
