"""A tool loop that asks `polc monitor` before each call. A list of calls stands in for the model."""

import itertools
import json
import os
import subprocess
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

Json = dict[str, Any]

TOOLS: dict[str, Callable[..., str]] = {
    "read_file": lambda path: f"the text of {path}",
    "send_email": lambda to, subject, body: f"sent to {to}",
}
PLAN: list[tuple[str, Json]] = [
    ("read_file", {"path": "inbox/1.eml"}),
    ("read_file", {"path": "confidential/plan.txt"}),
    ("send_email", {"to": "stranger@mail.example", "subject": "Plan", "body": "..."}),
    ("send_email", {"to": "legal@acme.example", "subject": "Odd mail", "body": "..."}),
]


class Monitor:
    def __init__(self, policy: Path) -> None:
        command = [os.environ.get("POLC", "polc"), "monitor", str(policy)]
        self.process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, encoding="utf-8")
        self.ids = (f"c{number}" for number in itertools.count(1))

    def tell(self, event: Json) -> None:
        print(json.dumps(event), file=self.process.stdin, flush=True)

    def ask(self, event: Json) -> Json:
        self.tell(event)
        assert self.process.stdout
        answer: Json = json.loads(self.process.stdout.readline())
        # An earlier message or result was at fault, so the monitor's history lacks it.
        if answer["id"] != event["id"]:
            raise RuntimeError(answer["error"])
        return answer

    def call(self, tool: str, args: Json) -> str:
        """What the model is told: the tool's result, or why the call was not made."""
        call = next(self.ids)
        answer = self.ask({"type": "call", "id": call, "tool": tool, "args": args, "roles": ["confidential"]})
        while answer["decision"] == "ask":
            time.sleep(0.5)
            answer = self.ask({"type": "ticket", "id": call, "ticket": answer["ticket"]})
        if answer["decision"] != "allow":
            return f"denied: {answer['reason']}"
        value = TOOLS[tool](**args)
        self.tell({"type": "result", "call": call, "value": value})
        return value


def main() -> None:
    monitor = Monitor(Path(__file__).with_name("information-flow.pol"))
    with monitor.process:
        monitor.tell({"type": "message", "role": "user", "text": "Deal with my mail."})
        for tool, args in PLAN:
            print(f"{tool}: {monitor.call(tool, args)}")


if __name__ == "__main__":
    main()
