"""The rate and memory of `dsh batch`, on the `default` profile. Linux only.

A rollout starts in an empty workspace with a prompt of 1.8 KB. Each reply comes after a second, as
12 events, and each but the last calls a tool. Model-only rollouts call `job_list`, which starts no
process. The others append to a file with sandboxed `bash`, and end with a patch.

The ideal is 200 replies a second, as if dsh took no time. A rate covers the whole command, from its
launch to its report.
"""

import asyncio
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import closing, suppress
from pathlib import Path
from typing import NamedTuple

JOBS = 200
DSH = Path(sys.executable).with_name("dsh")
MODEL_ONLY = ("job_list", "{}")
SHELL = ("bash", '{"command": "echo line >> notes"}')


class Model:
    """It checks nothing, unlike the tests' model: a real one takes none of this machine's time."""

    def __init__(self, tool: tuple[str, str], replies: int, seconds: float = 1) -> None:
        self.replies, self.answered = replies, 0
        self._tool, self._seconds = tool, seconds

    async def serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with closing(writer), suppress(EOFError, ConnectionError):
            while head := (await reader.readuntil(b"\r\n\r\n")).lower():
                if head.startswith(b"get "):  # It has no list of models.
                    writer.write(b"HTTP/1.1 404 Not Found\r\ncontent-length: 0\r\n\r\n")
                    continue
                body = await reader.readexactly(int(head.split(b"content-length:")[1].split()[0]))
                await asyncio.sleep(self._seconds)
                events = (f"data: {e}\n\n" for e in self._events(body.count(b'"tool_call_id"') + 1))
                chunks = "".join(f"{len(event):x}\r\n{event}\r\n" for event in events)
                writer.write(
                    b"HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\n"
                    + f"transfer-encoding: chunked\r\n\r\n{chunks}0\r\n\r\n".encode()
                )
                self.answered += 1

    def _events(self, step: int) -> Iterator[str]:
        yield from ['{"choices": [{"index": 0, "delta": {"content": "Let me see. "}}]}'] * 9
        function = dict(zip(("name", "arguments"), self._tool, strict=True))
        calls = [{"index": 0, "id": f"call_{step}", "function": function}] * (step < self.replies)
        ending = "tool_calls" if calls else "stop"
        yield json.dumps({"choices": [{"delta": {"tool_calls": calls}, "finish_reason": ending}]})
        yield '{"choices": [], "usage": {"prompt_tokens": 2000, "completion_tokens": 50}}'
        yield "[DONE]"


class Run(NamedTuple):
    seconds: float
    cpu_seconds: float
    """Of all its processes, sandboxes included."""
    total_megabytes: float
    """Of all its processes, when half of the replies have come."""
    largest_megabytes: float
    """The peak of its largest process."""


async def measure(tasks: int, jobs: int, model: Model) -> Run:
    async with await asyncio.start_server(model.serve, "127.0.0.1", backlog=JOBS) as server:
        url = f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}/v1"
        return await asyncio.to_thread(run_batch, tasks, jobs, model, url)


def run_batch(tasks: int, jobs: int, model: Model, url: str) -> Run:
    with tempfile.TemporaryDirectory() as root:
        lines = (json.dumps({"id": str(n), "prompt": "Look. " * 300}) for n in range(tasks))
        Path(root, "tasks.jsonl").write_text("\n".join(lines))
        argv = [str(DSH), "batch", "tasks.jsonl", "--out=out", f"--jobs={jobs}", "--model=openai/m"]
        argv.append("--set=loop-guard.stop_after=1000")  # The model repeats one call.
        env = {**os.environ, "OPENAI_BASE_URL": url, "OPENAI_API_KEY": "-", "DSH_HOME": f"{root}/h"}
        env.pop("PYTHONDONTWRITEBYTECODE", None)
        quiet, began, total = subprocess.DEVNULL, time.perf_counter(), 0.0
        with subprocess.Popen(argv, cwd=root, env=env, stdout=quiet, stderr=quiet) as driver:
            while not (ended := os.wait4(driver.pid, os.WNOHANG))[0]:
                time.sleep(0.02)
                if not total and model.answered >= tasks * model.replies // 2:
                    total = megabytes(driver.pid)
        seconds, (_, status, used) = time.perf_counter() - began, ended
        logs = list(Path(root).glob("out/attempts/*/1/log.jsonl"))
        if status or (len(logs), model.answered) != (tasks, tasks * model.replies):
            sys.exit(f"The batch failed with status {status}, after {model.answered} replies.")
        if any(b'"isError":true' in log.read_bytes() for log in logs):
            sys.exit("A tool call failed.")
        return Run(seconds, used.ru_utime + used.ru_stime, total, used.ru_maxrss / 1000)


def megabytes(pid: int) -> float:
    """Proportional memory, with that of all descendants."""
    total = 0.0
    with suppress(IndexError, OSError):
        total = (
            int(Path(f"/proc/{pid}/smaps_rollup").read_text().split("Pss:")[1].split()[0]) / 1000
        )
        for thread in Path(f"/proc/{pid}/task").iterdir():
            with suppress(OSError):
                total += sum(map(megabytes, map(int, (thread / "children").read_text().split())))
    return total


async def main() -> None:
    print(f"{JOBS} rollouts at once, on {len(os.sched_getaffinity(0))} cores", flush=True)
    await measure(1, 1, Model(SHELL, 2, seconds=0))  # Warms the caches.
    for name, tool, replies in (
        ("Model-only", MODEL_ONLY, 30),
        ("Model-only", MODEL_ONLY, 10),
        ("Sandboxed shell", SHELL, 10),
    ):
        run = await measure(JOBS, JOBS, Model(tool, replies))
        print(
            f"{name}, {replies} replies: {replies / run.seconds:.0%} of the ideal rate; for each, "
            f"{run.total_megabytes / JOBS:.2f} MB and "
            f"{run.cpu_seconds / JOBS * 1000:.0f} ms of CPU",
            flush=True,
        )
    for tasks in (200, 2000):
        run = await measure(tasks, 64, Model(MODEL_ONLY, 1, seconds=0))
        print(
            f"{tasks:,} tasks of one instant reply, 64 at once: {run.largest_megabytes:.1f} MB in "
            f"the largest process; {run.cpu_seconds / tasks * 1000:.0f} ms of CPU for each"
        )


if __name__ == "__main__":
    asyncio.run(main())
