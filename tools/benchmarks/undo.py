"""What a checkpoint of a 10,000-file tree costs, start-up included, beside `git status`."""

import statistics
import subprocess
import tempfile
import time
from itertools import count
from os import environ
from pathlib import Path

import anyio

import dsh_harness
from dsh_checkpoint import Checkpoints, Workspace

FILES, RUNS = 10_000, 21


def git(root: Path, *arguments: str) -> float:
    began = time.perf_counter()
    identity = ["-c", "user.name=dsh", "-c", "user.email=dsh@localhost", "-c", "gc.auto=0"]
    subprocess.run(["git", *identity, *arguments], cwd=root, check=True, capture_output=True)
    return time.perf_counter() - began


def plant(root: Path) -> None:
    for number in range(FILES):
        file = root / f"package{number // 500}/module{number // 20}/file{number}.py"
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(f"value = {number}\n" * 100)
    (root / ".gitignore").write_text("*.pyc\n")
    time.sleep(2)  # Git reads a file again while it is as new as the index.
    git(root, "init")
    git(root, "add", ".")
    git(root, "commit", "-m", "Start")


async def measure(root: Path) -> None:
    names = map(str, count())
    async with dsh_harness.open("local", cwd=root) as harness:

        async def save(edit: bool = False) -> float:
            name = next(names)
            if edit:
                (root / "edited").write_text(name)
            began = time.perf_counter()
            await harness.get(Checkpoints).save(Workspace(str(root)), name)
            return time.perf_counter() - began

        first = await save()
        pairs = [(await save(), git(root, "status")) for _ in range(RUNS)]
        unchanged, status = map(statistics.median, zip(*pairs, strict=True))
        pairs = [(await save(edit=True), git(root, "status")) for _ in range(RUNS)]
        edited, later_status = map(statistics.median, zip(*pairs, strict=True))
    rows = {
        "nothing changed (aim: 2x)": (unchanged, status),
        "one file changed": (edited, later_status),
        "the first": (first, status),
    }
    for label, (seconds, status) in rows.items():
        yardstick = f"git status {status * 1000:.0f} ms"
        print(f"{label:26} {seconds * 1000:5.0f} ms   {yardstick}   {seconds / status:.1f}x")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        environ["DSH_HOME"] = f"{folder}/home"
        plant(workspace := Path(folder).resolve() / "workspace")
        anyio.run(measure, workspace)
