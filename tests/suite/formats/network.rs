//! OpenShell's endpoints. Every request here is only decided; none is sent.

use super::{Policy, preset};

const REST: &str = "host: a.example, port: 443, protocol: rest, enforcement: enforce";

fn rest(more: &str) -> Policy {
    preset(&[&format!("{REST}, {more}")])
}

fn allowing(matcher: &str) -> Policy {
    rest(&format!("rules: [{{ allow: {{ {matcher} }} }}]"))
}

/// Each policy is its binaries and one endpoint, on a line of its own from line 3 on.
fn policies(policies: &[(&str, &str)]) -> Policy {
    let line = |(index, (binaries, endpoint)): (usize, &(&str, &str))| {
        let binaries: Vec<String> = binaries.split_whitespace().map(|path| format!("{{ path: '{path}' }}")).collect();
        format!("  p{index}: {{ binaries: [{}], endpoints: [{{ {endpoint} }}] }}\n", binaries.join(", "))
    };
    let lines: String = policies.iter().enumerate().map(line).collect();
    Policy::new(&format!("preset: {{ name: p }}\nnetwork_policies:\n{lines}"))
}

#[test]
fn a_policy_grants_its_own_binaries_its_own_endpoints() {
    policies(&[
        ("/usr/bin/git /opt/a[b]", "host: a.example, port: 443"),
        ("/usr/bin/python3* /opt/**/bin/node", "host: b.example, ports: [80, 8080]"),
        ("", "host: c.example, port: 443"),
        ("curl /usr/bin/", "host: d.example, port: 443"),
    ])
    .reports(&["5:3 ineffective no binaries", "6 ineffective no program", "6 ineffective no program"])
    .decides(
        r#"
        allow connect "a.example:443" from "/usr/bin/git"
        allow http DELETE "https://a.example/x" from "/usr/bin/git"
        allow connect "a.example:443" from "/opt/a[b]"
        deny  connect "a.example:443" from "/opt/ab"
        deny  connect "a.example:443"
        deny  connect "a.example:80" from "/usr/bin/git"
        deny  connect "b.example:80" from "/usr/bin/git"
        allow connect "b.example:80" from "/usr/bin/python3.13"
        allow connect "b.example:8080" from "/opt/bin/node"
        allow connect "b.example:8080" from "/opt/x/y/bin/node"
        deny  connect "c.example:443" from "/usr/bin/git"
        deny  connect "c.example:443"
        deny  connect "d.example:443" from "/usr/bin/curl"
        deny  connect "d.example:443" from "./curl""#,
    );
}

#[test]
fn rules_that_nothing_enforces_give_a_raw_connection_and_a_warning() {
    let rules = "rules: [{ allow: { method: GET, path: \"/**\" } }]";
    for (settings, warning) in [
        (format!("enforcement: enforce, {rules}"), Some("without a `protocol`")),
        ("access: read-only".into(), Some("without a `protocol`")),
        (format!("protocol: rest, {rules}"), Some("audit")),
        (format!("protocol: rest, enforcement: audit, {rules}"), Some("audit")),
        (format!("protocol: rest, enforcement: enforce, tls: skip, {rules}"), Some("tls: skip")),
        ("access: full, tls: skip".into(), None),
        ("protocol: rest, access: full".into(), None),
        ("protocol: TCP".into(), None),
    ] {
        let warning = warning.map(|words| format!("6 ineffective {words}"));
        preset(&[&format!("host: a.example, port: 443, {settings}")])
            .reports(warning.as_deref().as_slice())
            .decides("allow connect \"a.example\"\nallow http POST \"https://a.example/\"\ndeny connect \"b.example\"");
    }
    rest(&format!("tls: terminate, {rules}")).reports(&[]).decides(
        "deny connect \"a.example\"\ndeny http POST \"https://a.example/\"\nallow http GET \"https://a.example/\"",
    );
}

#[test]
fn access_presets_and_methods() {
    let methods = ["GET", "HEAD", "WEBSOCKET", "OPTIONS", "POST", "PUT", "PATCH", "DELETE", "PROPFIND"];
    for (policy, allowed) in [
        (rest("access: read-only"), 4),
        (rest("access: read-write"), 7),
        (rest("access: full"), 9),
        (allowing("method: get, path: \"**\""), 3),
        (allowing("method: \"*\", path: /x"), 9),
    ] {
        let line = |(index, method)| {
            format!("{} http {method} \"https://a.example/x\"\n", if index < allowed { "allow" } else { "deny" })
        };
        policy.reports(&[]).decides(&methods.iter().enumerate().map(line).collect::<String>()).decides(
            "allow http GET \"http://a.example:443/x\"\ndeny http GET \"http://a.example/x\"\ndeny connect \"a.example\"",
        );
    }
}

#[test]
fn paths_follow_openshells_globs() {
    for (pattern, matching, other) in [
        ("/repos/**", "/repos/ /repos/a /repos/a/b", "/repos /reposx/a"),
        ("/v1/*", "/v1/a /v1/", "/v1/admin/secrets /v1"),
        ("/bot*/**", "/bot1/send", "/bot1 /file/bot1/x"),
        ("/**/info/refs*", "/info/refs /a/b/info/refs2", "/a/info/refs/x"),
        ("/a**", "/abc", "/a/b"),
        ("/{a,b/c}/[^x]?", "/a/yz /b/c/yz", "/a/xz /b/yz"),
        ("/a\\*", "/a*", "/ab"),
        ("/$\\{home\\}/[${]", "/${home}/$ /${home}/{", "/home/agent/$"),
        ("/a\"b#c", "/a\\\"b%23c", "/a"),
    ] {
        let lines = |decision, paths: &str| -> String {
            paths.split(' ').map(|path| format!("{decision} http GET \"https://a.example{path}\"\n")).collect()
        };
        allowing(&format!("method: GET, path: '{pattern}'"))
            .reports(&[])
            .decides(&(lines("allow", matching) + &lines("deny", other)));
    }
}

#[test]
fn an_encoded_slash_needs_its_switch() {
    let request = "http GET \"https://a.example/@scope%2fname\"";
    rest("access: full").decides(&format!("deny {request}\nallow http GET \"https://a.example/@scope/name\""));
    rest("access: full, allow_encoded_slash: true").decides(&format!("allow {request}"));
}

#[test]
fn a_query_needs_every_value_to_allow_and_one_to_deny() {
    allowing(r#"method: GET, path: /q, query: { v: "*", "k${home}\"": { any: [a.**, "b+"] } }"#).reports(&[]).decides(
        r#"
        allow http GET "https://a.example/q?v=a/b&k${home}%22=a.x.y&other=1"
        allow http GET "https://a.example/q?v=&k${home}%22=b%2B&k${home}%22=a.x"
        deny  http GET "https://a.example/q?v=a.b&k${home}%22=a.x"
        deny  http GET "https://a.example/q?v=a&v=a.b&k${home}%22=a.x"
        deny  http GET "https://a.example/q?v=a&k${home}%22=bb"
        deny  http GET "https://a.example/q?v=a""#,
    );
    rest("access: full, deny_rules: [{ method: GET, path: /refs, query: { service: git-receive-pack } }]").decides(
        r#"
        deny  http GET "https://a.example/refs?service=git-receive-pack"
        deny  http HEAD "http://a.example:443/refs?service=x&service=git-receive-pack"
        allow http GET "https://a.example/refs?service=git-upload-pack"
        allow http GET "https://a.example/refs""#,
    );
}

#[test]
fn a_deny_rule_wins_everywhere_but_only_for_its_own_binaries() {
    policies(&[
        ("/bin/a", &format!("{REST}, access: read-only, deny_rules: [{{ method: '*', path: '/admin/**' }}]")),
        ("/bin/a /bin/b", &format!("{REST}, access: full")),
    ])
    .decides(
        r#"
        deny  http POST "https://a.example/admin/x" from "/bin/a"
        allow http POST "https://a.example/x" from "/bin/a"
        allow http POST "https://a.example/admin/x" from "/bin/b"
        "#,
    );
}

#[test]
fn an_inspected_endpoint_takes_over_from_a_plain_one_for_its_binaries() {
    let inspected = "host: a.x.example, port: 443, protocol: rest, enforcement: enforce, access: read-only";
    policies(&[("/bin/a /bin/b", "host: '*.x.example', ports: [22, 443]"), ("/bin/a", inspected)])
        .reports(&[])
        .decides(
            r#"
        deny  connect "a.x.example" from "/bin/a"
        deny  http POST "https://a.x.example/" from "/bin/a"
        allow http GET "https://a.x.example/" from "/bin/a"
        allow connect "a.x.example:22" from "/bin/a"
        allow connect "b.x.example" from "/bin/a"
        allow connect "a.x.example" from "/bin/b""#,
        );
    let with_access = "host: a.x.example, port: 443, access: full";
    policies(&[("/bin/a", with_access), ("/bin/b", inspected)]).reports(&[]);
    policies(&[("/bin/a", with_access), ("/bin/a", inspected)]).reports(&["3 unmodelled `access: full` adds"]).decides(
        "deny connect \"a.x.example\" from \"/bin/a\"\nallow http GET \"https://a.x.example/\" from \"/bin/a\"",
    );
    policies(&[("/bin/a", "host: a.x.example, port: 443"), ("/**", inspected)])
        .reports(&["3 ineffective adds nothing"])
        .decides("deny connect \"a.x.example\" from \"/bin/a\"\nallow http GET \"https://a.x.example/\"");
}

#[test]
fn overlapping_endpoints_must_agree() {
    let any_host = "ports: [80, 443], allowed_ips: [192.0.2.0/24]";
    let full = format!("{REST}, access: full");
    for (first, second, key) in [
        (any_host, &*full, Some("allowed_ips")),
        (any_host, "host: a.example, port: 22", None),
        ("host: '*.a.example', port: 1, tls: skip", "host: B.a.example, port: 1", Some("tls")),
        ("host: 'x.*.example', port: 1, tls: skip", "host: '**.a.example', port: 1", Some("tls")),
        ("host: '*.a.example', port: 1, tls: skip", "host: c.b.a.example, port: 1", None),
        ("host: 'x*.a.example', port: 1, tls: skip", "host: 'y*.a.example', port: 1", None),
        (&full, &format!("{full}, allow_encoded_slash: true"), Some("allow_encoded_slash")),
        (
            "host: a.example, port: 1, protocol: rest, access: full",
            "host: a.example, port: 1, protocol: websocket, access: full",
            Some("protocol"),
        ),
    ] {
        let conflict = key.map(|key| format!("7 conflict `{key}`"));
        preset(&[first, second]).reports(conflict.as_deref().as_slice());
        preset(&[second, first]).reports(conflict.as_deref().as_slice());
    }
    let same = format!("{full}, tls: terminate");
    preset(&[&full, &same]).reports(&[]);
    preset(&[&same, &full]).reports(&[]);
}

#[test]
fn hosts_and_the_addresses_that_they_may_resolve_to() {
    preset(&[
        "host: db.example, port: 1",
        "host: '*-api.x.example', port: 1",
        "host: '**.y.example', port: 1, allowed_ips: [10.1.0.0/16]",
        "port: 2, allowed_ips: [192.0.2.0/24, '2001:db8::/32']",
        "host: 10.0.0.7, port: 3",
        "host: '2001:db8::7', port: 3, protocol: rest, enforcement: enforce, access: read-only",
    ])
    .reports(&[])
    .decides(
        r#"
        allow connect "db.example:1"
        allow connect "db.example:1" at "10.0.0.1"
        allow connect "db.example:1" at "fd00::1"
        deny  connect "db.example:1" at "127.0.0.1"
        deny  connect "db.example:1" at "::ffff:169.254.0.1"
        deny  connect "db.example:1" at "0.0.0.0"
        deny  connect "db.example:1" at "::1"
        deny  connect "db.example:1" at "fe80::1"
        allow connect "eu-api.x.example:1"
        deny  connect "eu-api.x.example:1" at "10.0.0.1"
        deny  connect "a.eu-api.x.example:1"
        allow connect "a.b.y.example:1" at "10.1.2.3"
        deny  connect "y.example:1" at "10.1.2.3"
        deny  connect "a.y.example:1"
        allow connect "any.example:2" at "192.0.2.1"
        allow connect "[2001:db8::1]:2"
        deny  connect "any.example:2" at "198.51.100.1"
        allow connect "10.0.0.7:3"
        deny  connect "10.0.0.8:3"
        allow http GET "http://[2001:db8::7]:3/"
        deny  http PUT "http://[2001:db8::7]:3/""#,
    );
}

#[test]
fn endpoints_that_can_never_be_reached_are_reported_and_grant_nothing() {
    preset(&[
        "host: a.example, port: 1, allowed_ips: [127.0.0.1/32]",
        "host: b.example, port: 1, allowed_ips: [0.0.0.0/0]",
        "host: localhost, port: 1",
        "host: 127.0.0.1, port: 1",
        "host: 192.0.2.1, port: 1, allowed_ips: [198.51.100.0/24]",
        "host: c.example, ports: [443, 6443]",
        "host: 'https://d.example', port: 443",
        "host: 'e.example\", \"f.example', port: 443",
        "host: g.example, port: 80, ports: [81]",
        "host: '*.h.example', port: 6443",
    ])
    .reports(&[
        "6 ineffective always blocked",
        "7 ineffective always blocked",
        "8 ineffective loopback",
        "9 ineffective always blocks",
        "10 ineffective not among",
        "11 ineffective port 6443",
        "12 ineffective no request has this host",
        "13 ineffective no request has this host",
        "14 ineffective `port` is ignored",
    ])
    .decides(
        r#"
        deny  connect "a.example:1" at "127.0.0.1"
        deny  connect "b.example:1"
        deny  connect "localhost:1"
        deny  connect "127.0.0.1:1"
        deny  connect "192.0.2.1:1"
        deny  connect "c.example:6443"
        allow connect "c.example:443"
        deny  connect "d.example:443"
        deny  connect "f.example:443"
        deny  connect "g.example:80"
        allow connect "g.example:81"
        allow connect "a.h.example:6443""#,
    );
}

#[test]
fn rules_that_match_nothing_they_appear_to_are_reported() {
    for (matcher, words) in [
        ("method: GET", "without both"),
        ("path: /x", "without both"),
        ("method: GET, path: x", "no request has this path"),
        ("method: GET, path: '*'", "no request has this path"),
        ("method: GET, path: /a/../x", "no request has this path"),
        ("method: GET, path: '/x?a=1'", "without its query"),
        ("method: GET, path: '/{id}'", "alternatives"),
        ("method: 'GET, POST', path: /x", "matches nothing"),
        ("method: GETT, path: /x", "no usual method"),
        ("method: WEBSOCKET_TEXT, path: /x", "matches nothing"),
    ] {
        allowing(matcher)
            .reports(&[&format!("6 ineffective {words}")])
            .decides("deny http GET \"https://a.example/x?a=1\"");
    }
    allowing("method: PROPFIND, path: /x").reports(&[]).decides("allow http PROPFIND \"https://a.example/x\"");
}

#[test]
fn an_endpoints_path_bounds_its_rules() {
    let rule = |method, path| format!("{{ allow: {{ method: {method}, path: '{path}' }} }}");
    let rules = [rule("GET", "/**"), rule("POST", "/v1/a"), rule("PUT", "/v2/a"), rule("PATCH", "/*/b")].join(", ");
    rest(&format!("path: '/v1/*', rules: [{rules}]"))
        .reports(&["6 ineffective outside", "6 unmodelled within"])
        .decides(
            r#"
        allow http GET "https://a.example/v1/x"
        deny  http GET "https://a.example/v1/admin/secrets"
        deny  http GET "https://a.example/v2/x"
        allow http POST "https://a.example/v1/a"
        deny  http POST "https://a.example/v1/b"
        deny  http PUT "https://a.example/v2/a"
        deny  http PATCH "https://a.example/v2/b""#,
        );
}

#[test]
fn what_the_model_lacks_is_reported_entry_by_entry() {
    let policy = Policy::new(
        r#"version: 1
network_middlewares:
  guard: { middleware: redact, config: { terms: [a] }, endpoints: { include: [a.example] } }
network_policies:
  p:
    binaries: [{ path: "/**", harness: true }]
    endpoints:
      - { host: a.example, port: 443, protocol: rest, enforcement: enforce, access: full,
          request_body_credential_rewrite: true, websocket_credential_rewrite: false,
          credential_binding: { provider: a } }
      - { host: a.example, port: 443, path: /graphql, protocol: graphql, enforcement: enforce,
          rules: [{ allow: { operation_type: query, fields: [viewer] } }],
          deny_rules: [{ operation_type: mutation }] }
      - { host: mcp.example, port: 443, protocol: mcp, enforcement: enforce,
          mcp: { allow_all_known_mcp_methods: true } }
      - { host: rpc.example, port: 443, protocol: json-rpc, enforcement: enforce, rules: [{ allow: { method: "*" } }] }
      - { host: ws.example, port: 443, protocol: websocket, enforcement: enforce, rules: [
          { allow: { method: GET, path: "/live/**" } },
          { allow: { method: WEBSOCKET_TEXT, path: "/**" } } ] }
      - { host: feed.example, port: 443, protocol: websocket, enforcement: enforce, access: read-only }
"#,
    );
    policy
        .reports(&[
            "3:3 unmodelled middleware guard",
            "9:11 unmodelled request_body_credential_rewrite",
            "10:11 unmodelled credential_binding",
            "12 unmodelled graphql rule to allow {fields: [viewer], operation_type: query}",
            "13 unmodelled graphql rule to deny",
            "15 unmodelled allow_all_known_mcp_methods",
            "16 unmodelled json-rpc rule",
            "19 unmodelled WEBSOCKET_TEXT",
            "20 unmodelled no text",
        ])
        .decides(
            r#"
            allow http POST "https://a.example/repos"
            deny  http POST "https://a.example/graphql"
            deny  http POST "https://mcp.example/"
            deny  connect "rpc.example"
            allow http WEBSOCKET "wss://ws.example/live/a"
            deny  http WEBSOCKET "wss://ws.example/other"
            deny  http GET "https://ws.example/live/a"
            allow http WEBSOCKET "wss://feed.example/""#,
        );
    policies(&[("/opt/bin/*", "host: a.example, port: 1")]).reports(&["3 unmodelled subdirectories"]);
}

#[test]
fn what_openshell_refuses_is_an_error() {
    let get = "[{ allow: { method: GET, path: / } }]";
    for (endpoint, expected) in [
        ("host: a.example", "invalid-value needs a `port`"),
        ("port: 1", "invalid-value needs a `host`"),
        ("hots: a.example, port: 1", "unknown-name `hots`"),
        ("host: a.example, port: 70000", "invalid-value not a port"),
        ("host: a.example, port: 1, port: 2", "duplicate `port`"),
        ("host: '*.com', port: 1", "invalid-value wildcard"),
        ("host: 'a.**.example', port: 1", "invalid-value wildcard"),
        ("host: a.example, port: 1, allowed_ips: [ten]", "invalid-value range"),
        ("host: a.example, port: 1, protocol: rest, access: full, enforcement: enforc", "unknown-name `enforc`"),
        ("host: a.example, port: 1, protocol: https", "unknown-name `https`"),
        ("host: a.example, port: 1, protocol: tcp, access: full", "invalid-value tcp"),
        ("host: a.example, port: 1, deny_rules: [{ method: GET }]", "invalid-value need a `protocol`"),
        ("host: a.example, port: 1, protocol: mcp, access: full", "invalid-value takes `rules`"),
        (REST, "invalid-value needs `rules` or `access`"),
        (&format!("{REST}, access: full, rules: {get}"), "invalid-value not both"),
        (&format!("{REST}, rules: []"), "invalid-value cannot be empty"),
        (&format!("{REST}, rules: [{{ deny: {{ method: GET }} }}]"), "unknown-name `deny`"),
        (&format!("{REST}, rules: {}", get.replace('/', "'/[a'")), "invalid-pattern never closed"),
        (&format!("{REST}, rules: {}", get.replace('/', "/, query: { a: { any: [] } }")), "invalid-value `any`"),
    ] {
        preset(&[endpoint]).reports(&[&format!("6 {expected}")]);
    }
}

#[test]
fn a_wildcard_host_reaches_all_but_the_ranges_that_openshell_calls_internal() {
    preset(&[r#"host: "*.a.example", port: 443"#]).decides(
        r#"allow connect "b.a.example:443" at "224.0.0.1"
           allow connect "b.a.example:443" at "2002:a00:1::"
           allow connect "b.a.example:443" at "0.0.0.1"
           deny connect "b.a.example:443" at "10.0.0.1"
           deny connect "b.a.example:443" at "198.18.0.1"
           deny connect "b.a.example:443" at "127.0.0.1""#,
    );
}

#[test]
fn no_proof_keeps_a_wildcard_host_from_azures_host_agent() {
    let policy = preset(&[r#"host: "*.a.example", port: 443"#]);
    for (address, code) in [("168.63.129.16", 1), ("10.0.0.1", 0)] {
        let text = format!(r#"import "./{}" assert never connect "{address}""#, policy.name);
        policy.scratch.write("policy.pol", text);
        policy.scratch.polc(&["check"]).expect_code(code);
    }
}
