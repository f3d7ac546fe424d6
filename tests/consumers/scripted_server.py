"""An MCP server that logs each line it gets to `heard`, and answers a call with the call's own `result` argument."""

import json
import sys
from pathlib import Path
from typing import Any


def send(message: dict[str, Any]) -> None:
    print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)


def main() -> None:
    for line in sys.stdin:
        with Path("heard").open("a") as heard:
            heard.write(line)
        message = json.loads(line)
        if "id" not in message or "method" not in message:
            continue
        params = message.get("params", {})
        arguments = params.get("arguments", {})
        for extra in arguments.get("also_send", []):
            send(extra)
        if "exit" in arguments:
            return
        if "bytes" in arguments:
            # Each character stands for one byte.
            text = arguments["bytes"].replace("ID", json.dumps(message["id"])).replace("HUGE", "x" * (17 << 20))
            sys.stdout.buffer.write(text.encode("latin-1") + b"\n")
            sys.stdout.buffer.flush()
        elif "verbatim" in arguments:
            print(f'{{"jsonrpc": "2.0", "id": {json.dumps(message["id"])}, {arguments["verbatim"]}}}', flush=True)
        elif message["method"] == "tools/list":
            send({"id": message["id"], "result": json.loads(Path("tools.json").read_text())})
        elif "requestState" in params:
            send({"id": message["id"], "result": {"content": [{"type": "text", "text": params["requestState"]}]}})
        else:
            send({"id": message["id"], "result": arguments.get("result", {"content": []})})


if __name__ == "__main__":
    main()
