"""Runs TASKS tasks in DIRECTORY locally, and then on two Ray nodes with a worker killed half-way.

Ray looks for cloud services as it starts, so this runs only where loopback is the whole network.
It has a process namespace of its own, so whatever it starts ends with it.
"""

import json
import os
import signal
import socket
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

from dsh_llm import Usage
from dsh_testing.model_server import ModelServer, call, say

PROGRAMS = Path(sys.executable).parent
# Ray swaps 127.0.0.1 for an outward address, and there is none.
NODES = {"head": "127.0.0.2", "second": "127.0.0.3"}
ADDRESS = f"{NODES['head']}:6379"
A_DOLLAR = Usage(input_tokens=1_000_000, output_tokens=1)
PROFILE = """
extends = "default"
model = "openai/gpt-test"
llm-openai.price = { input = 1.0, output = 0.0 }
"""


def write_tasks(root, count):
    (root / "project").mkdir()
    (root / "hidden").mkdir()
    (root / "project/check").write_text("#!/bin/sh\n./rule\n")
    (root / "hidden/rule").write_text("#!/bin/sh\ntest $(($(cat answer) % 3)) != 0\n")
    for script in ("project/check", "hidden/rule"):
        (root / script).chmod(0o755)
    common = {"workspace": "project", "setup": 'echo "$NODE" >&2', "verify": "./check"}
    common |= {"hidden": "hidden", "protect": ["check"]}
    lines = (json.dumps({"id": str(n), "prompt": f"Write {n}", **common}) for n in range(count))
    (root / "tasks.jsonl").write_text("\n".join(lines))
    (root / "local.toml").write_text(PROFILE)
    (root / "ray.toml").write_text(f'{PROFILE}[batch]\nuse = "batch-ray"\n')


def answer(seen):
    if seen.results:
        return say("Done.", usage=A_DOLLAR)
    [number] = (text.split()[1] for text in seen.prompts if text.startswith("Write "))
    # It would pass every task if the check were not put back, and none if the rule came early.
    command = f"echo true > check; test -e rule || echo {number} > answer"
    return call("bash", command=command, description="Write").using(A_DOLLAR)


def start_node(name, hidden, *options):
    """The node sees an empty directory in place of the driver's."""
    hide = ["unshare", "--mount", "sh", "-c", 'mount -t tmpfs none "$0" && exec "$@"', hidden]
    small = ["--num-cpus=1", f"--object-store-memory={100 << 20}", "--disable-usage-stats"]
    argv = [*hide, PROGRAMS / "ray", "start", f"--node-ip-address={NODES[name]}", *small, *options]
    subprocess.run(argv, env={**os.environ, "NODE": name}, cwd="/", check=True)


def a_worker():
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            if (process / "cmdline").read_bytes().startswith(b"ray::Worker"):
                return int(process.name)
    raise LookupError("no worker is running")


def main(root, count, extras):
    assert os.getppid() == 1
    assert [name for _, name in socket.if_nameindex()] == ["lo"]
    subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
    subprocess.run(["mount", "-t", "tmpfs", "none", "/dev/shm"], check=True)
    write_tasks(root, count)
    kill_at = []

    def answer_or_kill(seen):
        if kill_at and len(server.requests) >= kill_at[0]:
            with suppress(IndexError):
                kill_at.pop()
                os.kill(a_worker(), signal.SIGKILL)
        return answer(seen)

    def batch(out, profile, *options):
        argv = [PROGRAMS / "dsh", "batch", "tasks.jsonl", "--out", out, "--profile", profile]
        began = time.monotonic()
        done = subprocess.run([*argv, *options], cwd=root, stderr=subprocess.PIPE, text=True)
        (root / f"{out}.txt").write_text(f"{done.stderr}exit {done.returncode}")
        print(out, f"took {time.monotonic() - began:.0f} s", done.stderr[-2000:], flush=True)

    with ModelServer(answer_or_kill) as server:
        os.environ.update(server.env)
        batch("local", "./local.toml")
        if "no-cluster" in extras:
            batch("no-cluster", "./ray.toml")
        start_node("head", root, "--head", "--include-dashboard=false", "--temp-dir=/dev/shm/ray")
        start_node("second", root, f"--address={ADDRESS}")
        os.environ["RAY_ADDRESS"] = ADDRESS
        if "conformance" in extras:
            suite = Path(__file__).with_name("conformance.py")
            pytest = [PROGRAMS / "pytest", "-q", "-pno:cacheprovider", f"--basetemp={root}/suite"]
            subprocess.run([*pytest, suite], check=True)
        if "budget" in extras:
            batch("budget", "./ray.toml", "--budget=3", "--jobs=1")
        kill_at.append(len(server.requests) + count)
        batch("ray", "./ray.toml")


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(sys.argv[2]), sys.argv[3:])
