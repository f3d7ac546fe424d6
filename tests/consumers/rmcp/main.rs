//! Both ends of the newest revision. With a command it is a client of that command, and without one a server.

use rmcp::model::*;
use rmcp::service::{ClientLifecycleMode, ClientServiceExt, RequestContext, RoleClient, RoleServer};
use rmcp::transport::{TokioChildProcess, stdio};
use rmcp::{ClientHandler, ServerHandler, ServiceExt};
use serde_json::{from_value, json};

struct Greeter;

impl ServerHandler for Greeter {
    fn get_info(&self) -> ServerConfig {
        let mut info = ServerConfig::new(ServerCapabilities::builder().enable_tools().build());
        info.protocol_version = ProtocolVersion::V_2026_07_28;
        info
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        let tools = ["greet", "erase"]
            .map(|name| from_value(json!({"name": name, "inputSchema": {"type": "object"}})).unwrap());
        Ok(ListToolsResult::with_all_items(tools.into()))
    }

    /// Asks for a name first, so that its round of input follows the proxy's.
    async fn call_tool(
        &self,
        call: CallToolRequestParams,
        _: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        if call.request_state.as_deref() == Some("asked") {
            let name = json!(call.input_responses)["who"]["content"]["name"].clone();
            return Ok(CallToolResult::success(vec![ContentBlock::text(format!("hello {name}"))]).into());
        }
        let form = json!({"mode": "form", "message": "Who?", "requestedSchema": {"type": "object", "properties": {"name": {"type": "string"}}}});
        let requests = from_value(json!({"who": {"method": "elicitation/create", "params": form}})).unwrap();
        Ok(InputRequiredResult::new(Some(requests), Some("asked".into())).into())
    }
}

struct Agreeable;

impl ClientHandler for Agreeable {
    fn get_info(&self) -> ClientConfig {
        let mut info = ClientConfig::default();
        info.capabilities = from_value(json!({"elicitation": {"form": {}}})).unwrap();
        info
    }

    async fn create_elicitation(
        &self,
        form: ElicitRequestParams,
        _: RequestContext<RoleClient>,
    ) -> Result<ElicitResult, ErrorData> {
        let content =
            if json!(form)["message"] == "Who?" { json!({"name": "world"}) } else { json!({"approve": true}) };
        Ok(from_value(json!({"action": "accept", "content": content})).unwrap())
    }
}

#[tokio::main(flavor = "current_thread")]
async fn main() {
    let words: Vec<String> = std::env::args().skip(1).collect();
    let Some((program, arguments)) = words.split_first() else {
        Greeter.serve(stdio()).await.unwrap().waiting().await.unwrap();
        return;
    };
    let mut command = tokio::process::Command::new(program);
    command.args(arguments);
    let lifecycle = ClientLifecycleMode::Discover { preferred_versions: vec![ProtocolVersion::V_2026_07_28] };
    let client = Agreeable.serve_with_lifecycle(TokioChildProcess::new(command).unwrap(), lifecycle).await.unwrap();
    println!("{}", json!(client.list_all_tools().await.unwrap()));
    for name in ["erase", "greet", "greet"] {
        println!("{}", json!(client.call_tool(CallToolRequestParams::new(name)).await.unwrap()));
    }
    client.cancel().await.unwrap();
}
