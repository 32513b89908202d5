"""Gives the same tasks to satchel and to other agents, in turn, through a proxy that counts tokens.

The other agents run what the model writes without confinement. So this starts them under
bubblewrap, where they can write only their own folder; run it on a machine without secrets.
"""

from __future__ import annotations

import argparse
import json
import re
import shutil
import subprocess
import sys
import tempfile
import threading
import time
import urllib.error
import urllib.request
from collections import Counter
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import cycle
from pathlib import Path

from tasks import FILES, SKILL, TASKS, Task, held_out

# The same for all: repeatable, and a model that loops cannot take the afternoon.
SAMPLING = {"temperature": 0, "max_tokens": 400, "stream": False, "stream_options": None}


def counting_proxy(upstream: str, used: Counter[str]) -> str:
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self) -> None:
            body = {**json.loads(self.rfile.read(int(self.headers["Content-Length"]))), **SAMPLING}
            request = urllib.request.Request(upstream + "/chat/completions", json.dumps(body).encode())
            try:
                status, reply = 200, urllib.request.urlopen(request).read()
                usage = json.loads(reply)["usage"]
                used.update(requests=1, prompt=usage["prompt_tokens"], output=usage["completion_tokens"])
            except urllib.error.HTTPError as error:
                status, reply = error.code, error.read()
            self.send_response(status)
            self.send_header("Content-Type", "application/json")
            self.end_headers()
            self.wfile.write(reply)

        def log_message(self, format: str, *args: object) -> None:
            pass

    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    return f"http://127.0.0.1:{server.server_port}/v1"


def command(agent: str, options: argparse.Namespace, url: str, folder: Path, ask: str) -> list[str]:
    path = f"{Path(sys.executable).parent}:/usr/bin:/bin"  # so that all have the same Python and packages
    if agent == "satchel":
        return ["env", f"PATH={path}", options.satchel, "--url", url, "--model", options.model, "run", "--json", ask]
    # They have neither skills nor memory, so they are told where to find the one and keep the other.
    if "ship" in ask:
        ask += f" The prices are in {folder}/skills/shipping/SKILL.md."
    elif re.search("emember|my |was the", ask):
        ask += " Things to remember are kept in notes.txt."
    jail = f"bwrap --ro-bind / / --dev /dev --proc /proc --tmpfs /tmp --unshare-pid --cap-drop ALL --bind {folder} {folder}"
    home = ["--clearenv", "--setenv", "PATH", path, "--setenv", "HOME", "/tmp", "--chdir", str(folder / "workspace")]
    script = Path(__file__).resolve().with_name("peer.py")
    return [*jail.split(), *home, sys.executable, str(script), agent, url, options.model, ask]


def lay_out(folder: Path) -> None:
    """Every task gets the same folder afresh, as a user has one: its path is in the prompts, and so in the servers' caches."""
    shutil.rmtree(folder, ignore_errors=True)
    for path, text in {"../skills/shipping/SKILL.md": SKILL, **FILES}.items():
        (folder / "workspace" / path).resolve().parent.mkdir(parents=True, exist_ok=True)
        (folder / "workspace" / path).resolve().write_text(text)


def solve(agent: str, options: argparse.Namespace, url: str, task: Task, folder: Path) -> tuple[bool, str]:
    lay_out(folder)
    log = ""
    for ask in task.asks:
        done = subprocess.run(command(agent, options, url, folder, ask), cwd=folder, input="", capture_output=True, text=True)
        answer = done.stdout
        if agent == "satchel":
            events = [json.loads(line) for line in answer.splitlines()]
            answer = "".join(e["data"].get("message", "") for e in events if e["type"] == "turn.completed")
            said = [e["data"] for e in events if e["type"] in ("message.completed", "action.result")]
            log += "".join(repr(data.get("message") or data.get("result", {}).get("output"))[:400] + "\n" for data in said)
        else:
            log += repr(answer[-600:] + done.stderr[-300:]) + "\n"
    if task.file:
        result = folder / "workspace" / task.file
        answer = result.read_text() if result.is_file() else ""
    return bool(re.search(task.answer, answer)), log


def compare(options: argparse.Namespace, folder: Path) -> None:
    used: Counter[str] = Counter()
    urls = {agent: counting_proxy(url, used) for agent, url in zip(options.agents.split(","), cycle(options.urls.split(",")))}
    results: dict[str, list[Counter[str]]] = {agent: [] for agent in urls}
    for number, task in enumerate(TASKS):
        if options.tasks not in ("all", "held-out" if held_out(number) else "tuning"):
            continue
        for agent, url in urls.items():
            used.clear()
            began = time.monotonic()
            right, log = solve(agent, options, url, task, folder)
            used.update(ms=round((time.monotonic() - began) * 1000), right=right, right_held_out=right and held_out(number))
            results[agent].append(used.copy())
            print(f"== {number} {agent} {dict(used)} {task.asks[0]}\n{log}", end="", flush=True)
    report(results)


def report(results: dict[str, list[Counter[str]]]) -> None:
    """Failures cost the most, so the first agent is also set beside each other one on the tasks that both got right."""
    for agent, tasks in results.items():
        print(agent, dict(sum(tasks, Counter[str]())))
    first, *others = results
    for other in others:
        pairs = [pair for pair in zip(results[first], results[other]) if all(task["right"] for task in pair)]
        for side, agent in enumerate((first, other)):
            print(f"right for {first} and {other}:", agent, dict(sum((pair[side] for pair in pairs), Counter[str]())))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--satchel", required=True, help="the binary's absolute path")
    parser.add_argument("--urls", default="http://127.0.0.1:11434/v1", help="a server for each agent keeps its cache warm")
    parser.add_argument("--model", default="small")
    parser.add_argument("--agents", default="satchel,smolagents,mini-swe-agent")
    parser.add_argument("--tasks", choices=["all", "tuning", "held-out"], default="all")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as parent:
        compare(options, Path(parent) / "agent")


if __name__ == "__main__":
    main()
