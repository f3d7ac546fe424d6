//! Runs the proxy on scripted lines from both peers, for fuzzing.

#![allow(clippy::unwrap_used)]

use std::sync::{Arc, Mutex, mpsc};
use std::time::Duration;

use super::lines::Lines;
use super::peer::Peer;
use super::proxy::{Options, Proxy};
use super::secrets::Secrets;
use crate::monitor::SharedMonitor;
use crate::paths::Protected;

pub(crate) const CONVERSATION: &str = r#"{"jsonrpc": "2.0", "id": 0, "method": "initialize", "params": {"capabilities": {"elicitation": {}}}}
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
pub fn serve_stream(monitor: SharedMonitor, protected: Protected, conversation: &str) {
    let options = Options {
        session: "s".to_owned(),
        prefix: String::new(),
        pins: None,
        secrets: Secrets::read(monitor.loaded().unwrap(), None, true).unwrap(),
        elicits: true,
        approval_timeout: Duration::ZERO,
        protected,
        sandbox: None,
    };
    let (loaded, [client, server]) =
        (monitor.loaded().unwrap(), [std::io::sink(); 2].map(|sink| Peer::new(sink, None)));
    let proxy = Arc::new(Proxy { monitor, loaded, options, client, server, state: Mutex::default() });
    let (queue, queued) = mpsc::channel();
    for line in conversation.lines() {
        let of_server = line.strip_prefix('<');
        let Some(line) = Lines::new(format!("{}\n", of_server.unwrap_or(line)).as_bytes()).next_line() else {
            continue;
        };
        match of_server {
            Some(_) => proxy.handle_server_line(line),
            None => proxy.handle_client_line(line, &queue),
        }
        for request in queued.try_iter() {
            proxy.gate(request);
        }
    }
    proxy.fail_pending();
    proxy.client.flush();
    proxy.server.flush();
}
