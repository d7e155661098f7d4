"""What the harness itself costs: launch, steps, streaming and memory. Arguments go to `dsh run`.

The model answers at once and checks nothing, so every figure is dsh's own time.
"""

import json
import os
import re
import signal
import socket
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from collections import Counter
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

DSH = Path(sys.executable).with_name("dsh")
LAUNCHES, STEPS, DELTAS = 9, 300, 20_000


class Run(NamedTuple):
    launch: float
    gaps: list[float]
    """From each reply to the next request, or to the exit."""
    first_request: int
    peak_megabytes: float
    imports: str
    """With `trace`, what `python -X importtime` said before the first request."""
    last_request: bytes


def reply(block: dict, deltas: list[dict], stop: str) -> bytes:
    events = [
        {"type": "message_start", "message": {"usage": {"input_tokens": 1}}},
        {"type": "content_block_start", "index": 0, "content_block": block},
        *({"type": "content_block_delta", "index": 0, "delta": delta} for delta in deltas),
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": {"stop_reason": stop}, "usage": {"output_tokens": 1}},
        {"type": "message_stop"},
    ]
    body = "".join(f"event: {e['type']}\ndata: {json.dumps(e)}\n\n" for e in events).encode()
    head = f"HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\nContent-Length: {len(body)}"
    return f"{head}\r\n\r\n".encode() + body


def answer(pieces: int = 1) -> bytes:
    deltas = [{"type": "text_delta", "text": "word"}] * pieces
    return reply({"type": "text", "text": ""}, deltas, "end_turn")


def shell_call(number: int, command: str = "true") -> bytes:
    block = {"type": "tool_use", "id": f"call_{number}", "name": "bash", "input": {}}
    arguments = json.dumps({"command": f"{command} # {number}"})  # Not a loop, for the guard.
    return reply(block, [{"type": "input_json_delta", "partial_json": arguments}], "tool_use")


def run(replies: list[bytes], *, interrupt: bool = False, trace: bool = False) -> Run:
    """With `interrupt`, the last gap starts at a Ctrl-C, sent once the file `up` exists."""
    arrivals, sizes, traces, last = [], [], [], [b""]

    def serve() -> None:
        connection, _ = server.accept()
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        with connection, connection.makefile("rb") as incoming:
            for data in replies:
                lines = list(iter(incoming.readline, b"\r\n"))
                length = next(x for x in lines if x.lower().startswith(b"content-length"))
                last[0] = incoming.read(int(length.partition(b":")[2]))
                sizes.append(len(last[0]))
                arrivals.append(time.perf_counter())
                traces.append(errors.read_text() if trace else "")
                connection.sendall(data)

    with socket.create_server(("127.0.0.1", 0)) as server, tempfile.TemporaryDirectory() as folder:
        threading.Thread(target=serve, daemon=True).start()
        workspace, errors = Path(folder, "workspace"), Path(folder, "stderr")
        workspace.mkdir()
        environment = {
            "PATH": os.defpath,
            "HOME": folder,
            "PYTHONPROFILEIMPORTTIME": "1" if trace else "",
            "DEEPSEEK_API_KEY": "none",
            "DEEPSEEK_BASE_URL": f"http://127.0.0.1:{server.getsockname()[1]}",
        }
        quiet = dict.fromkeys(("stdin", "stdout"), subprocess.DEVNULL)
        began = time.perf_counter()
        argv = [DSH, "run", "go", *sys.argv[1:]]
        with errors.open("w") as file:
            process = subprocess.Popen(argv, cwd=workspace, env=environment, stderr=file, **quiet)
        while interrupt and not (workspace / "up").exists() and time.perf_counter() < began + 30:
            time.sleep(0.01)
        if interrupt:
            arrivals.append(time.perf_counter())
            process.send_signal(signal.SIGINT)
        _, status, usage = os.wait4(process.pid, 0)
        arrivals.append(time.perf_counter())
        process.returncode = status
    if os.waitstatus_to_exitcode(status) != (130 if interrupt else 0):
        raise SystemExit("dsh run failed. `dsh doctor` may say why.")
    gaps = [later - earlier for earlier, later in pairwise(arrivals)]
    return Run(arrivals[0] - began, gaps, sizes[0], usage.ru_maxrss / 1024, traces[0], last[0])


def timed(*argv: str) -> float:
    began = time.perf_counter()
    subprocess.run(argv, check=True)
    return time.perf_counter() - began


def shares(traced: Run) -> Counter[str]:
    """Where a launch went, in percent."""
    spent = Counter[str]()
    for microseconds, module in re.findall(r"time: +(\d+) \|.*\| +(\w+)", traced.imports):
        owner = "the standard library" if module in sys.stdlib_module_names else "other libraries"
        spent["dsh" if module.startswith("dsh_") else owner] += (
            int(microseconds) / traced.launch / 1e4
        )
    return spent


def main() -> None:
    median = statistics.median
    libraries = "import anyio, pydantic.main, pydantic.fields, httpcore2; anyio.run(anyio.sleep, 0)"
    pairs = [(run([answer()]), timed(sys.executable, "-c", libraries)) for _ in range(LAUNCHES)]
    short = [each for each, _ in pairs]
    traced = [shares(run([answer()], trace=True)) for _ in range(LAUNCHES)]
    long = run([*map(shell_call, range(STEPS)), answer()])
    streaming = median(run([answer(DELTAS)]).gaps[0] for _ in range(3))
    stubborn = run([shell_call(0, "trap '' TERM INT; touch up; sleep 60")], interrupt=True)
    bwrap = ["bwrap", "--ro-bind", "/", "/", "--dev", "/dev", "--proc", "/proc", "--unshare-pid"]
    rows = {
        "launch to first request, ms": median(each.launch for each in short) * 1000,
        "  Python importing our libraries, ms": median(floor for _, floor in pairs) * 1000,
        **{f"  importing {part}, %": median(t[part] for t in traced) for part in traced[0]},
        "shell step, ms": median(long.gaps[5:35]) * 1000,
        "  bare bubblewrap, ms": median(timed(*bwrap, "bash", "-c", ":") for _ in range(30)) * 1000,
        f"shell step near step {STEPS}, ms": median(long.gaps[-31:-1]) * 1000,
        f"{DELTAS:,} deltas, ms": (streaming - median(each.gaps[0] for each in short)) * 1000,
        "Ctrl-C with a child that ignores it, ms": stubborn.gaps[-1] * 1000,
        "peak memory, MB": max(each.peak_megabytes for each in short),
        f"peak memory after {STEPS} steps, MB": long.peak_megabytes,
        "first request, KB": short[0].first_request / 1000,
    }
    for name, value in rows.items():
        print(f"{name:<40}{value:8.1f}")


if __name__ == "__main__":
    main()
