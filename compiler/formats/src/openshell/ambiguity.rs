//! What two endpoints that can match one request must agree on. If they do not, OpenShell refuses the whole policy.

use super::endpoint::{Endpoint, Protocol};
use super::fields::stated;
use crate::tree::{Node, Value};

const DEFAULT_BODY_BYTES: &str = "65536";

/// A setting of the connection in which two endpoints differ.
pub(crate) fn of_connection(one: &Endpoint, other: &Endpoint) -> Option<&'static str> {
    let differences = [
        ("protocol: tcp", one.is_explicit_tcp != other.is_explicit_tcp),
        ("tls", one.skips_tls != other.skips_tls),
        ("allowed_ips", one.destination.allowed_ips != other.destination.allowed_ips),
    ];
    differences.into_iter().find(|(_, differs)| *differs).map(|(key, _)| key)
}

/// Whether the endpoint competes with others to handle a request. One with only a host and a port does not.
pub(crate) fn handles_requests(endpoint: &Endpoint) -> bool {
    endpoint.protocol.is_some()
        || !endpoint.destination.allowed_ips.is_empty()
        || ["tls", "credential_binding"].iter().any(|key| stated(&endpoint.fields, key).is_some())
}

/// A setting for requests in which two endpoints differ. It matters if both compete, and neither `path` is more
/// specific.
pub(crate) fn of_requests(one: &Endpoint, other: &Endpoint) -> Option<&'static str> {
    let mut pairs = request_settings(one).into_iter().zip(request_settings(other));
    pairs.find(|(one, other)| one != other).map(|((key, _), _)| key)
}

/// An endpoint's settings for requests, with their defaults filled in. `protocol` comes first, and decides which
/// settings come last.
pub(crate) fn request_settings(endpoint: &Endpoint) -> Vec<(&'static str, String)> {
    let text = |key: &str| {
        let (outer, inner) = key.split_once('.').map_or((key, None), |(outer, inner)| (outer, Some(inner)));
        let value = endpoint.fields.value(outer)?;
        inner.map_or(Some(value), |inner| Some(value.entry(inner)?.1))?.as_text()
    };
    let word = |key| (key, text(key).unwrap_or_default().to_owned());
    let flag = |key, default| (key, text(key).unwrap_or(default).to_ascii_lowercase());
    let limit = |key| (key, text(key).filter(|bytes| *bytes != "0").unwrap_or(DEFAULT_BODY_BYTES).to_owned());
    let mut settings = vec![
        ("protocol", endpoint.protocol.map(|protocol| protocol.to_string()).unwrap_or_default()),
        ("enforcement", endpoint.is_enforced.to_string()),
        flag("allow_encoded_slash", "false"),
        flag("websocket_credential_rewrite", "false"),
        flag("request_body_credential_rewrite", "false"),
        word("credential_signing"),
        word("signing_service"),
        word("signing_region"),
        word("credential_binding.provider"),
    ];
    match endpoint.protocol {
        Some(Protocol::WebSocket) => settings.push(("operation_type", has_graphql_rules(endpoint).to_string())),
        Some(Protocol::GraphQl) => settings.push(limit("graphql_max_body_bytes")),
        Some(Protocol::JsonRpc) => settings.push(limit("json_rpc.max_body_bytes")),
        Some(Protocol::Mcp) => settings.extend([limit("mcp.max_body_bytes"), flag("mcp.strict_tool_names", "true")]),
        Some(Protocol::Rest | Protocol::Sql | Protocol::Tcp) | None => {}
    }
    settings
}

fn has_graphql_rules(endpoint: &Endpoint) -> bool {
    let is_filled = |node: &Node| match &node.value {
        Value::Null => false,
        Value::Text(text) => !text.is_empty(),
        Value::List(items) => !items.is_empty(),
        Value::Map(entries) => !entries.is_empty(),
    };
    let mut matchers = endpoint.rules.iter().chain(&endpoint.deny_rules);
    let keys = ["operation_type", "operation_name", "fields"];
    matchers.any(|matcher| keys.iter().any(|key| matcher.fields.value(key).is_some_and(is_filled)))
        || endpoint.fields.value("graphql_persisted_queries").is_some_and(is_filled)
        || endpoint.fields.value("persisted_queries").and_then(Node::as_text) == Some("allow_registered")
}
