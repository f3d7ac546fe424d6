"""Runs Claude Code against a model on loopback that makes some tool calls, and prints for each whether it went ahead.

The arguments are the calls, as a JSON list of [tool, input], and Claude Code's command.
"""

import json
import os
import subprocess
import sys
import threading
from collections.abc import Iterator
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

CALLS: list[tuple[str, Any]] = json.loads(sys.argv[1])
KEY = "the-key-of-the-scripted-model"
results: dict[str, str] = {}


def reply(calls: list[tuple[str, Any]]) -> Iterator[dict[str, Any]]:
    usage = {"input_tokens": 1, "output_tokens": 1}
    message = {"id": f"m{len(calls)}", "role": "assistant", "model": "scripted", "content": [], "usage": usage}
    yield {"type": "message_start", "message": message}
    blocks: list[tuple[dict[str, Any], dict[str, str]]] = [
        (
            {"type": "tool_use", "id": f"call{index}", "name": tool, "input": {}},
            {"type": "input_json_delta", "partial_json": json.dumps(arguments)},
        )
        for index, (tool, arguments) in enumerate(calls)
    ] or [({"type": "text", "text": ""}, {"type": "text_delta", "text": "Done."})]
    for index, (block, delta) in enumerate(blocks):
        yield {"type": "content_block_start", "index": index, "content_block": block}
        yield {"type": "content_block_delta", "index": index, "delta": delta}
        yield {"type": "content_block_stop", "index": index}
    yield {"type": "message_delta", "delta": {"stop_reason": "tool_use" if calls else "end_turn"}, "usage": usage}
    yield {"type": "message_stop"}


class Model(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        if self.headers["x-api-key"] != KEY:
            self.send_error(401)
            return
        request = json.loads(self.rfile.read(int(self.headers["content-length"])))
        blocks = [block for message in request["messages"] for block in message["content"] if isinstance(block, dict)]
        results.update({block["tool_use_id"]: str(block["content"]) for block in blocks if "tool_use_id" in block})
        self.send_response(200)
        self.send_header("content-type", "text/event-stream")
        self.end_headers()
        for event in reply(CALLS if request.get("tools") and not results else []):
            self.wfile.write(f"event: {event['type']}\ndata: {json.dumps(event)}\n\n".encode())


server = ThreadingHTTPServer(("127.0.0.1", 0), Model)
threading.Thread(target=server.serve_forever, daemon=True).start()
environment = {
    **os.environ,
    "ANTHROPIC_BASE_URL": f"http://127.0.0.1:{server.server_port}",
    "ANTHROPIC_API_KEY": KEY,
    # The model refuses to be a proxy, so a fetch that goes ahead ends there.
    "HTTPS_PROXY": f"http://127.0.0.1:{server.server_port}",
    "NO_PROXY": "127.0.0.1",
    "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
}
command = [*sys.argv[2:], "--print", "Go.", "--output-format", "json"]
outcome = json.loads(subprocess.run(command, env=environment, stdout=subprocess.PIPE, check=True, timeout=300).stdout)
refused = {denial["tool_use_id"] for denial in outcome["permission_denials"]}
names = [f"call{index}" for index in range(len(CALLS))]
# A tool that a rule takes away altogether is unknown, which is not counted among the denials.
print(json.dumps([name not in refused and "No such tool" not in results[name] for name in names]))
