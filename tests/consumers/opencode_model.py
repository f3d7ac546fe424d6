"""Runs OpenCode against a model on loopback that makes some tool calls, and prints for each `allow`, `ask` or `deny`.

The arguments are the calls, as a JSON list of [tool, input], the agent's name, and OpenCode's program.
"""

import json
import os
import subprocess
import sys
import threading
import time
import urllib.request
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

CALLS: list[tuple[str, Any]] = json.loads(sys.argv[1])
AGENT, PROGRAM = sys.argv[2:]
PORT = 4096
# For each call, whether OpenCode offers its tool. The rules can take a tool away altogether.
is_offered: list[bool] = []


class Model(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        request = json.loads(self.rfile.read(int(self.headers["content-length"])))
        is_first = all(message["role"] != "tool" for message in request["messages"])
        tools = {tool["function"]["name"] for tool in request.get("tools", [])}
        is_offered[:] = [tool in tools for tool, _ in CALLS]
        calls = [
            {"index": index, "id": f"call{index}", "function": {"name": tool, "arguments": json.dumps(arguments)}}
            for index, (tool, arguments) in enumerate(CALLS)
            if is_first and tool in tools
        ]
        delta: dict[str, Any] = {"tool_calls": calls} if calls else {"content": "Done."}
        self.send_response(200)
        self.send_header("content-type", "text/event-stream")
        self.end_headers()
        for choice in [{"delta": delta}, {"delta": {}, "finish_reason": "tool_calls" if calls else "stop"}]:
            self.wfile.write(f"data: {json.dumps({'choices': [choice]})}\n\n".encode())
        self.wfile.write(b"data: [DONE]\n\n")


def api(path: str, body: object = None) -> Any:
    data = None if body is None else json.dumps(body).encode()
    request = urllib.request.Request(f"http://127.0.0.1:{PORT}{path}", data, {"content-type": "application/json"})
    with urllib.request.urlopen(request, timeout=120) as response:
        return json.loads(response.read() or "null")


def answers(session: str) -> dict[str, str]:
    """Approves each prompt, since a later check of the same call may still deny it."""
    asked: set[str] = set()
    deadline = time.monotonic() + 120
    while time.monotonic() < deadline:
        for prompt in api("/permission"):
            asked.add(prompt["tool"]["callID"])
            api(f"/permission/{prompt['id']}/reply", {"reply": "once"})
        parts = [part for message in api(f"/session/{session}/message") for part in message["parts"]]
        ended = [part for part in parts if part["type"] == "tool" and part["state"]["status"] in ("completed", "error")]
        if is_offered and len(ended) == sum(is_offered):
            return {
                part["callID"]: "deny" if is_denied(part) else "ask" if part["callID"] in asked else "allow"
                for part in ended
            }
        time.sleep(0.05)
    raise TimeoutError(f"OpenCode did not finish the calls: {[part for part in parts if part not in ended]}")


def is_denied(part: dict[str, Any]) -> bool:
    return "specified a rule" in part["state"].get("error", "")


model = ThreadingHTTPServer(("127.0.0.1", 0), Model)
threading.Thread(target=model.serve_forever, daemon=True).start()
options = {"baseURL": f"http://127.0.0.1:{model.server_port}", "apiKey": "none"}
provider = {"npm": "@ai-sdk/openai-compatible", "options": options, "models": {"model": {}}}
environment = {
    **os.environ,
    "OPENCODE_CONFIG_CONTENT": json.dumps(
        {"provider": {"scripted": provider}, "model": "scripted/model", "snapshot": False}
    ),
    "OPENCODE_DISABLE_MODELS_FETCH": "1",
}
command = [PROGRAM, "serve", "--pure", "--hostname", "127.0.0.1", "--port", str(PORT)]
with subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, text=True) as server:
    try:
        assert server.stdout is not None and any("listening" in line for line in server.stdout)
        session = api("/session", {"title": "test"})["id"]
        api(f"/session/{session}/prompt_async", {"agent": AGENT, "parts": [{"type": "text", "text": "Go."}]})
        found = answers(session)
    finally:
        server.kill()
print(json.dumps([found.get(f"call{index}", "deny") for index in range(len(CALLS))]))
