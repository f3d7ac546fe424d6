//! Random OpenShell policies, checked against a direct statement of how OpenShell decides, on the glob library that it uses.

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;
use serde_json::{Value, json};

use super::Policy;
use crate::support::seeded;

#[derive(Clone, Debug)]
struct Matcher {
    method: &'static str,
    path: String,
    query: Option<String>,
}

#[derive(Clone, Debug)]
struct Endpoint {
    binaries: Vec<&'static str>,
    host: &'static str,
    port: u16,
    /// With none, the endpoint is not inspected.
    rules: Vec<Matcher>,
    deny_rules: Vec<Matcher>,
}

#[derive(Clone, Debug)]
struct Request {
    program: &'static str,
    host: &'static str,
    port: u16,
    /// `None` for a raw connection.
    method: Option<&'static str>,
    path: String,
    query: Vec<String>,
}

fn glob(pattern: &str, separator: char, text: &str) -> bool {
    // globset knows only `/`, so any other separator is set between two of them.
    let respelt =
        |text: &str| if separator == '/' { text.to_owned() } else { text.replace('/', "\0").replace('.', "/./") };
    let glob = globset::GlobBuilder::new(&respelt(pattern)).literal_separator(true).build().unwrap();
    glob.compile_matcher().is_match(respelt(text))
}

fn is_allowed(endpoints: &[Endpoint], request: &Request) -> bool {
    let applies = |endpoint: &&Endpoint| {
        endpoint.port == request.port
            && glob(endpoint.host, '.', request.host)
            && endpoint.binaries.iter().any(|binary| glob(binary, '/', request.program))
    };
    let applying: Vec<&Endpoint> = endpoints.iter().filter(applies).collect();
    if applying.iter().all(|endpoint| endpoint.rules.is_empty()) {
        return !applying.is_empty();
    }
    let Some(method) = request.method else { return false };
    let matches = |matcher: &Matcher, values_needed: usize| {
        let fitting = |pattern: &String| request.query.iter().filter(|value| glob(pattern, '.', value)).count();
        (matcher.method == "*" || matcher.method == method || (matcher.method, method) == ("GET", "HEAD"))
            && glob(&matcher.path, '/', &request.path)
            && matcher.query.as_ref().is_none_or(|pattern| fitting(pattern) >= values_needed.max(1))
    };
    applying.iter().flat_map(|endpoint| &endpoint.rules).any(|rule| matches(rule, request.query.len()))
        && !applying.iter().flat_map(|endpoint| &endpoint.deny_rules).any(|rule| matches(rule, 1))
}

fn document(endpoints: &[Endpoint]) -> Value {
    let matcher = |matcher: &Matcher| {
        let query = matcher.query.as_ref().map(|pattern| json!({ "q": pattern }));
        json!({ "method": matcher.method, "path": matcher.path, "query": query })
    };
    let policy = |(index, endpoint): (usize, &Endpoint)| {
        let mut fields = json!({ "host": endpoint.host, "port": endpoint.port });
        if !endpoint.rules.is_empty() {
            (fields["protocol"], fields["enforcement"]) = (json!("rest"), json!("enforce"));
            fields["rules"] = endpoint.rules.iter().map(|rule| json!({ "allow": matcher(rule) })).collect();
        }
        if !endpoint.deny_rules.is_empty() {
            fields["deny_rules"] = endpoint.deny_rules.iter().map(matcher).collect();
        }
        let binaries: Value = endpoint.binaries.iter().map(|path| json!({ "path": path })).collect();
        (format!("p{index}"), json!({ "binaries": binaries, "endpoints": [fields] }))
    };
    json!({ "version": 1, "network_policies": endpoints.iter().enumerate().map(policy).collect::<Value>() })
}

fn joined(parts: &'static [&'static str], separator: &'static str) -> impl Strategy<Value = String> {
    vec(select(parts), 1..3).prop_map(move |parts| parts.join(separator))
}

fn matcher() -> impl Strategy<Value = Matcher> {
    let path = joined(&["a", "*", "**", "**", "a*", "a**", "?b", "[a-b]", "{a,ab}", "a[^a]"], "/");
    let query = prop::option::weighted(0.3, joined(&["a", "*", "**", "a*", "?", "{a,b}"], "."));
    (select(&["GET", "POST", "*"][..]), path, query).prop_map(|(method, path, query)| Matcher {
        method,
        path: format!("/{path}"),
        query,
    })
}

fn port() -> impl Strategy<Value = u16> {
    select(&[443, 443, 443, 80][..])
}

fn endpoint() -> impl Strategy<Value = Endpoint> {
    let binaries = vec(select(&["/bin/a", "/bin/b", "/bin/a*", "/**", "/**/b"][..]), 0..3);
    let host = select(&["a.x.example", "*.x.example", "**.x.example", "a.*.example"][..]);
    (binaries, host, port(), vec(matcher(), 0..4), vec(matcher(), 0..2)).prop_map(
        |(binaries, host, port, rules, denials)| Endpoint {
            binaries,
            host,
            port,
            deny_rules: if rules.is_empty() { Vec::new() } else { denials },
            rules,
        },
    )
}

fn request() -> impl Strategy<Value = Request> {
    let program = select(&["/bin/a", "/bin/b", "/bin/ab"][..]);
    let host = select(&["a.x.example", "a.x.example", "b.x.example", "a.b.x.example", "a.y.example"][..]);
    let method = prop::option::weighted(0.85, select(&["GET", "HEAD", "POST"][..]));
    let path =
        (joined(&["a", "b", "ab"], "/"), select(&["", "", "/b"][..])).prop_map(|(path, end)| format!("/{path}{end}"));
    (program, host, port(), method, path, vec(joined(&["a", "b", "a/b", ""], "."), 0..3))
        .prop_map(|(program, host, port, method, path, query)| Request { program, host, port, method, path, query })
}

fn written(Request { program, host, port, method, path, query }: &Request) -> String {
    let query: Vec<String> = query.iter().map(|value| format!("q={value}")).collect();
    match method {
        Some(method) => format!("http {method} \"https://{host}:{port}{path}?{}\" from \"{program}\"", query.join("&")),
        None => format!("connect \"{host}:{port}\" from \"{program}\""),
    }
}

#[test]
fn decisions_agree_with_openshells_rules() {
    let answers = std::cell::Cell::new([0, 0]);
    let outcome = seeded(60).run(&(vec(endpoint(), 1..6), vec(request(), 40)), |(endpoints, requests)| {
        let policy = Policy::named("policy.json", document(&endpoints).to_string());
        let decisions = policy.scratch.decisions(&[policy.name], &requests.iter().map(written).collect::<Vec<_>>());
        for (request, decision) in requests.iter().zip(decisions) {
            let is_allowed = is_allowed(&endpoints, request);
            prop_assert_eq!(decision == "allow", is_allowed, "{} in {}", written(request), document(&endpoints));
            answers.update(|[allowed, all]| [allowed + usize::from(is_allowed), all + 1]);
        }
        Ok(())
    });
    outcome.unwrap();
    let [allowed, all] = answers.get();
    assert!(allowed > all / 20 && allowed < all / 2, "{allowed} of {all} were allowed, which shows too little");
}
