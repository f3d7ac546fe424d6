//! One endpoint as it is written, checked as OpenShell checks it.

use polc_syntax::text::Word;

use super::destination::Destination;
use super::fields::{is_set, refuse, stated, string};
use super::glob;
use super::programs::Programs;
use crate::reader::{Entry, Fields, Reader};
use crate::tree::{Node, Value};

#[rustfmt::skip]
const KEYS: &[&str] = &[
    "host", "port", "ports", "allowed_ips", "path", "protocol", "tls", "enforcement", "access", "rules", "deny_rules",
    "allow_encoded_slash",
];
pub(crate) const CREDENTIAL_FLAGS: &[&str] =
    &["request_body_credential_rewrite", "websocket_credential_rewrite", "allow_uninspected_credentials"];
pub(crate) const CREDENTIAL_SETTINGS: &[&str] =
    &["credential_binding", "credential_signing", "signing_service", "signing_region"];
pub(crate) const PARSER_SETTINGS: &[&str] =
    &["persisted_queries", "graphql_persisted_queries", "graphql_max_body_bytes", "json_rpc", "mcp"];
const MATCHER_KEYS: &[&str] =
    &["method", "path", "query", "command", "operation_type", "operation_name", "fields", "tool", "params"];

polc_syntax::words! {
    pub(crate) enum Protocol {
        Tcp = "tcp",
        Rest = "rest",
        WebSocket = "websocket",
        GraphQl = "graphql",
        Mcp = "mcp",
        JsonRpc = "json-rpc",
        Sql = "sql",
    }
}

polc_syntax::words! {
    pub enum Access { ReadOnly = "read-only", ReadWrite = "read-write", Full = "full" }
}

polc_syntax::words! {
    enum Enforcement { Enforce = "enforce", Audit = "audit" }
}

polc_syntax::words! {
    /// Only `skip` does anything; the other two are deprecated spellings of the default.
    enum Tls { Skip = "skip", Terminate = "terminate", Passthrough = "passthrough" }
}

polc_syntax::words! {
    enum Signing { SigV4 = "sigv4", Body = "sigv4:body", NoBody = "sigv4:no_body" }
}

polc_syntax::words! {
    enum PersistedQueries { Deny = "deny", AllowRegistered = "allow_registered" }
}

/// An entry of `rules` or `deny_rules`.
pub(crate) struct Matcher<'n> {
    pub node: &'n Node,
    pub fields: Fields<'n>,
}

pub struct Endpoint<'n> {
    /// The endpoint's index among the file's endpoints, and the index of its policy.
    pub index: usize,
    pub policy: usize,
    /// The node at which diagnostics about the endpoint point.
    pub node: &'n Node,
    pub whole: &'n Node,
    pub fields: Fields<'n>,
    pub programs: &'n Programs,
    pub destination: Destination,
    /// The paths of the requests that the endpoint handles. `None` for all.
    pub path: Option<Vec<glob::Glob>>,
    /// Never `tcp`, which is the same as none.
    pub protocol: Option<Protocol>,
    pub is_explicit_tcp: bool,
    pub skips_tls: bool,
    pub is_enforced: bool,
    pub allows_encoded_slash: bool,
    pub access: Option<(&'n Node, Access)>,
    pub rules: Vec<Matcher<'n>>,
    pub deny_rules: Vec<Matcher<'n>>,
}

impl<'n> Endpoint<'n> {
    /// `None` for an endpoint that has errors or can never be reached.
    pub fn read(
        reader: &mut Reader,
        node: &'n Node,
        programs: &'n Programs,
        (index, policy): (usize, usize),
    ) -> Option<Self> {
        let errors = reader.errors();
        let fields =
            reader.fields(Some(node), &[KEYS, CREDENTIAL_FLAGS, CREDENTIAL_SETTINGS, PARSER_SETTINGS].concat());
        // A misspelt key must not be reported a second time as a missing one.
        let is_complete = reader.errors() == errors || fields.get("host").and(fields.get("port")).is_some();
        let destination = is_complete.then(|| Destination::read(reader, node, &fields)).flatten();
        let protocol = stated(&fields, "protocol").and_then(|entry| {
            let lowered = entry.value.as_text().map(str::to_ascii_lowercase);
            lowered.and_then(|word| Protocol::from_word(&word)).or_else(|| reader.word(entry))
        });
        let tls = stated(&fields, "tls").and_then(|entry| reader.word(entry));
        let enforcement = stated(&fields, "enforcement").and_then(|entry| reader.word(entry));
        let access = stated(&fields, "access").and_then(|entry| Some((entry.value, reader.word(entry)?)));
        let path = string(reader, &fields, "path").and_then(|(node, path)| glob::parse(reader, node, path));
        let allows_encoded_slash = is_set(reader, &fields, "allow_encoded_slash");
        let [rules, deny_rules] = ["rules", "deny_rules"].map(|key| matchers(reader, fields.get(key)));
        let allows_every_mcp_method = check_settings(reader, &fields);

        let is_enforced = enforcement == Some(Enforcement::Enforce);
        if reader.errors() == errors {
            check_combination(reader, &fields, protocol, is_enforced, allows_every_mcp_method);
        }
        Some(Self {
            index,
            policy,
            destination: destination.filter(|_| reader.errors() == errors)?,
            node: fields.value("host").unwrap_or(node),
            protocol: protocol.filter(|protocol| *protocol != Protocol::Tcp),
            is_explicit_tcp: protocol == Some(Protocol::Tcp),
            whole: node,
            skips_tls: tls == Some(Tls::Skip),
            fields,
            programs,
            path,
            is_enforced,
            allows_encoded_slash,
            access,
            rules,
            deny_rules,
        })
    }

    /// The protocol whose rules decide each request. Without one, any bytes get through.
    pub(crate) fn inspection(&self) -> Option<Protocol> {
        self.protocol.filter(|_| self.is_enforced && !self.skips_tls)
    }

    /// The entries that claim to hold some requests back. `access: full` does not.
    pub fn limits(&self) -> impl Iterator<Item = Entry<'n>> {
        let access = self.access.filter(|(_, access)| *access != Access::Full).map(|_| "access");
        access.into_iter().chain(["rules", "deny_rules"]).filter_map(|key| self.fields.get(key))
    }

    pub(crate) fn written_path(&self) -> &'n str {
        self.fields.value("path").and_then(Node::as_text).unwrap_or_default()
    }

    /// Among the endpoints whose `path` matches a request, the one with the highest specificity parses it.
    pub(crate) fn specificity(&self) -> usize {
        self.written_path().chars().filter(|c| *c != '*').count()
    }

    /// The URL paths for which OpenShell may choose this endpoint's parser and `enforcement`.
    pub(crate) fn routes(&self) -> Vec<String> {
        match &self.path {
            Some(globs) => globs.iter().filter_map(glob::Glob::route).collect(),
            None => vec![glob::EVERY_PATH.to_owned()],
        }
    }

    /// Whether the two endpoints' `path`s may match one request when OpenShell chooses a parser.
    pub(crate) fn shares_route(&self, reader: &mut Reader, other: &Self) -> Option<bool> {
        let routes = [self.routes(), other.routes()];
        if self.written_path() == other.written_path() || routes.iter().any(|routes| *routes == [glob::EVERY_PATH]) {
            return Some(true);
        }
        // Most paths differ before their first wildcard, which spares the search.
        let is_literal = |(a, b): &(u8, u8)| !b"*?[{\\".contains(a) && !b"*?[{\\".contains(b);
        if self.written_path().bytes().zip(other.written_path().bytes()).take_while(is_literal).any(|(a, b)| a != b) {
            return Some(false);
        }
        reader.spend(glob::search_cost(&routes.concat().concat()), self.node)?;
        let regions = glob::region(&routes[0]).zip(glob::region(&routes[1]));
        Some(regions.is_none_or(|(one, other)| one.and(&other).find() != Ok(None)))
    }
}

fn matchers<'n>(reader: &mut Reader, list: Option<Entry<'n>>) -> Vec<Matcher<'n>> {
    let Some(list) = list else { return Vec::new() };
    if matches!(&list.value.value, Value::List(items) if items.is_empty()) {
        refuse::<()>(reader, list.value, format!("`{}` cannot be empty; remove it", list.name));
    }
    let items = reader.list(Some(list.value));
    let matcher = |item: &'n Node| {
        let errors = reader.errors();
        let node = match list.name {
            "rules" => reader.fields(Some(item), &["allow"]).value("allow"),
            _ => Some(item),
        };
        match node {
            Some(node) => Some(Matcher { node, fields: reader.fields(Some(node), MATCHER_KEYS) }),
            None if reader.errors() == errors => refuse(reader, item, "each entry of `rules` needs an `allow`"),
            None => None,
        }
    };
    items.iter().filter_map(matcher).collect()
}

/// Checks the settings that are not modelled, and says whether they allow MCP methods without a rule.
fn check_settings(reader: &mut Reader, fields: &Fields) -> bool {
    for key in CREDENTIAL_FLAGS {
        is_set(reader, fields, key);
    }
    reader.fields(fields.value("credential_binding"), &["provider"]);
    stated(fields, "credential_signing").and_then(|entry| reader.word::<Signing>(entry));
    stated(fields, "persisted_queries").and_then(|entry| reader.word::<PersistedQueries>(entry));
    for query in reader.entries(fields.value("graphql_persisted_queries")) {
        reader.fields(Some(query.value), &["operation_type", "operation_name", "fields"]);
    }
    reader.fields(fields.value("json_rpc"), &["max_body_bytes"]);
    let mcp_keys = ["versions", "max_body_bytes", "strict_tool_names", "allow_all_known_mcp_methods"];
    let mcp = reader.fields(fields.value("mcp"), &mcp_keys);
    is_set(reader, &mcp, "strict_tool_names");
    is_set(reader, &mcp, "allow_all_known_mcp_methods")
}

fn check_combination(
    reader: &mut Reader,
    fields: &Fields,
    protocol: Option<Protocol>,
    is_enforced: bool,
    allows_every_mcp_method: bool,
) -> Option<()> {
    use Protocol::{JsonRpc, Mcp, Sql, Tcp};
    let [named, access, rules, deny_rules] =
        ["protocol", "access", "rules", "deny_rules"].map(|key| stated(fields, key));
    let (entry, message) = match protocol {
        Some(Tcp) => (access.or(rules).or(deny_rules), "`protocol: tcp` has no requests for this to apply to"),
        _ if access.is_some() && rules.is_some() => (access, "an endpoint has `access` or `rules`, not both"),
        None => (deny_rules, "`deny_rules` need a `protocol`"),
        Some(Mcp | JsonRpc) if access.is_some() => (access, "this protocol takes `rules`, not `access`"),
        Some(Mcp) if allows_every_mcp_method => return Some(()),
        Some(Sql) if is_enforced => (named, "OpenShell can audit `sql`, but not enforce it"),
        Some(_) if access.or(rules).is_none() => {
            (named, "a `protocol` needs `rules` or `access` to say what is allowed")
        }
        Some(_) => return Some(()),
    };
    entry.map_or(Some(()), |entry| refuse(reader, entry.key, message))
}
