//! The proxy between two peers that only talk.

#![allow(clippy::unwrap_used)]

use std::sync::{Arc, Mutex, mpsc};
use std::time::Duration;

use super::{Lines, Options, Peer, Proxy, Secrets};
use crate::monitor::Shared;
use crate::paths::Protected;

pub const CONVERSATION: &str = r#"{"jsonrpc": "2.0", "id": 0, "method": "initialize", "params": {"capabilities": {"elicitation": {}}}}
<{"id": 0, "result": {"capabilities": {"tasks": {}}}}
{"id": "a", "method": "tools/list"}
<{"id": "a", "result": {"tools": [{"name": "look"}, {"name": "b"}], "cacheScope": "public"}}
{"id": 1, "method": "tools/call", "params": {"name": "look", "arguments": {"a": 1e2}}}
<{"id": 1.0, "result": {"content": [{"text": "{\"open\": false}"}, {"resource": {"text": "b"}}], "isError": false}}
{"id": 2, "method": "resources/read", "params": {"uri": "file://localhost/absent/work/%61?b"}}
<{"id": 2, "result": {"resultType": "input_required", "inputRequests": {"a": {"method": "sampling/createMessage"}}}}
{"method": "notifications/cancelled", "params": {"requestId": 2}}
<{"id": 7, "method": "roots/list"}"#;

/// A line that starts with `<` is the server's.
pub fn converse(monitor: Shared, protected: Protected, conversation: &str) {
    let options = Options {
        session: "s".to_owned(),
        prefix: String::new(),
        pins: None,
        secrets: Secrets::read(monitor.loaded().unwrap(), None, true).unwrap(),
        elicits: true,
        patience: Duration::ZERO,
        protected,
        sandbox: None,
    };
    let (loaded, [client, server]) =
        (monitor.loaded().unwrap(), [std::io::sink(); 2].map(|sink| Peer::new(sink, None)));
    let proxy = Arc::new(Proxy { monitor, loaded, options, client, server, state: Mutex::default() });
    let (queue, queued) = mpsc::channel();
    for line in conversation.lines() {
        let of_server = line.strip_prefix('<');
        let Some(heard) = Lines::new(format!("{}\n", of_server.unwrap_or(line)).as_bytes()).next_line() else {
            continue;
        };
        match of_server {
            Some(_) => proxy.hear_server(heard),
            None => proxy.hear_client(heard, &queue),
        }
        queued.try_iter().for_each(|request| proxy.gate(request));
    }
    proxy.abandon_flights();
    proxy.client.flush();
    proxy.server.flush();
}
