"""Runs its arguments, which start Codex, against a model on loopback that asks for each line of `commands` in turn."""

import json
import os
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from typing import Any

COMMANDS = enumerate(Path("commands").read_text().splitlines())


def next_item() -> dict[str, Any]:
    for number, command in COMMANDS:
        arguments = json.dumps({"cmd": command})
        return {"type": "function_call", "call_id": f"call{number}", "name": "exec_command", "arguments": arguments}
    return {"type": "message", "role": "assistant", "id": "m", "content": [{"type": "output_text", "text": "done"}]}


class Model(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        self.rfile.read(int(self.headers["content-length"]))
        events = [
            {"type": "response.created", "response": {"id": "r"}},
            {"type": "response.output_item.done", "item": next_item()},
            {"type": "response.completed", "response": {"id": "r"}},
        ]
        self.send_response(200)
        self.send_header("content-type", "text/event-stream")
        self.end_headers()
        self.wfile.write("".join(f"data: {json.dumps(event)}\n\n" for event in events).encode())


def main() -> None:
    server = HTTPServer(("127.0.0.1", 0), Model)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    (Path(os.environ["CODEX_HOME"]) / "config.toml").write_text(
        'model = "scripted"\nmodel_provider = "scripted"\n[model_providers.scripted]\nname = "scripted"\n'
        f'base_url = "http://127.0.0.1:{server.server_port}/v1"\nwire_api = "responses"\n'
    )
    sys.exit(subprocess.run(sys.argv[1:], stdin=subprocess.DEVNULL, check=False).returncode)


if __name__ == "__main__":
    main()
