"""The rate and memory of `dsh batch` against a model that takes a second to reply. Linux only."""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from dsh_testing.model_server import Answer, ModelServer, Seen, call, say

JOBS = 200
REPLIES = 10
REPLY_SECONDS = 1.0
DSH = Path(sys.executable).with_name("dsh")


def rollout(seen: Seen) -> Answer:
    time.sleep(REPLY_SECONDS)
    return call("read", file_path="absent") if len(seen.results) < REPLIES - 1 else say("Done.")


def megabytes(pid: int) -> float:
    """Proportional memory, with that of all descendants."""
    try:
        rollup = Path(f"/proc/{pid}/smaps_rollup").read_text()
        tasks = Path(f"/proc/{pid}/task").iterdir()
        children = [int(c) for task in tasks for c in (task / "children").read_text().split()]
        return int(rollup.split("Pss:")[1].split()[0]) / 1000 + sum(map(megabytes, children))
    except (IndexError, OSError):
        return 0


def measure(tasks: int, jobs: int, server: ModelServer, *, tree: bool) -> tuple[float, float]:
    """The whole command's seconds, and its peak megabytes: of its process tree, or its own."""
    with tempfile.TemporaryDirectory() as root, server:
        lines = (json.dumps({"id": str(n), "prompt": "Look. " * 300}) for n in range(tasks))
        Path(root, "tasks.jsonl").write_text("\n".join(lines))
        argv = [str(DSH), "batch", "tasks.jsonl", "--out=out", f"--jobs={jobs}"]
        argv += [] if tree else ["--profile=minimal"]  # It starts quickest.
        env = {**os.environ, **server.env, "DSH_HOME": f"{root}/home", "no_proxy": "127.0.0.1"}
        quiet, began, peak = subprocess.DEVNULL, time.perf_counter(), 0.0
        with subprocess.Popen(argv, cwd=root, env=env, stdout=quiet, stderr=quiet) as driver:
            while not (ended := os.wait4(driver.pid, os.WNOHANG))[0]:
                time.sleep(0.05)
                if tree and not peak and len(server.requests) > tasks * REPLIES // 2:
                    peak = megabytes(driver.pid)
        if ended[1]:
            sys.exit(f"The batch failed with status {ended[1]}.")
        return time.perf_counter() - began, peak if tree else ended[2].ru_maxrss / 1000


def show(what: str, figure: float, yardstick: float, unit: str, of: str) -> None:
    print(f"{what}: {figure:.1f} {unit}; {of}: {yardstick:.1f}; ratio {figure / yardstick:.2f}")


def main() -> None:
    _, alone = measure(1, 1, ModelServer(rollout), tree=True)
    seconds, together = measure(JOBS, JOBS, ModelServer(rollout), tree=True)
    rate = JOBS * REPLIES / seconds
    show(f"{JOBS} rollouts of {REPLIES} replies", rate, JOBS / REPLY_SECONDS, "replies/s", "ideal")
    show("Memory for each", (together - alone) / (JOBS - 1), 3, "MB", "limit")
    few, many = (measure(n, 8, ModelServer(lambda _: "Done."), tree=False)[1] for n in (200, 2000))
    show("Driver with 2,000 tasks", many, few, "MB", "with 200")


if __name__ == "__main__":
    main()
