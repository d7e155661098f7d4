"""What a checkpoint of a 10,000-file tree costs, start-up included, beside `git status`.

It also times a copy of that tree for an attempt of a race, beside `git worktree add`.
"""

import statistics
import subprocess
import tempfile
import time
from collections.abc import Awaitable
from itertools import count
from os import environ, urandom
from pathlib import Path

import anyio

import dsh_harness
from dsh_checkpoint import Checkpoints, Workspace

FILES, COMMITS, RUNS, FORKS = 10_000, 50_000, 21, 9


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


def lengthen(root: Path) -> None:
    """Many commits, and a gigabyte in a pack."""
    commits = "".join(
        f"commit refs/heads/long\ncommitter dsh <dsh@localhost> {number} +0000\ndata 0\n"
        f"M 100644 inline file\ndata {len(str(number))}\n{number}\n"
        for number in range(COMMITS)
    )
    importing = ["git", "-c", "core.compression=0", "fast-import", "--quiet"]
    subprocess.run(importing, cwd=root, input=commits.encode(), check=True)
    with subprocess.Popen(importing, cwd=root, stdin=subprocess.PIPE) as process:
        assert process.stdin
        for _ in range(1000):
            process.stdin.write(b"blob\ndata 1000000\n%s\n" % urandom(1_000_000))


def own_bytes(folder: Path) -> int:
    """Not those of hard links. A clone is counted, though it takes no room."""
    return sum(s.st_size for path in folder.rglob("*") if (s := path.stat()).st_nlink == 1)


async def measure(root: Path, history: str) -> None:
    names, workspace = map(str, count()), Workspace(str(root))
    async with dsh_harness.open("local", cwd=root) as harness:
        checkpoints = harness.get(Checkpoints)

        async def timed(work: Awaitable[object]) -> float:
            began = time.perf_counter()
            await work
            return time.perf_counter() - began

        async def turn(*, edits: bool) -> tuple[float, float, float]:
            """Its two checkpoints, and `git status`."""
            start = await timed(checkpoints.begin_turn(workspace, name := next(names)))
            if edits:
                (root / "edited").write_text(name)
            end = await timed(checkpoints.end_turn(workspace, name, f"{name}-end"))
            return start, end, git(root, "status")

        first, _, _ = await turn(edits=False)
        size = own_bytes(Path(environ["DSH_HOME"]) / "checkpoints")
        runs = [await turn(edits=False) for _ in range(RUNS)]
        unchanged, unchanged_end, status = map(statistics.median, zip(*runs, strict=True))
        runs = [await turn(edits=True) for _ in range(RUNS)]
        _, edited_end, later_status = map(statistics.median, zip(*runs, strict=True))
    rows = {
        "nothing changed (aim: 2.5x)": (unchanged, status),
        "the same, at a turn's end": (unchanged_end, status),
        "a turn's end, one file changed": (edited_end, later_status),
        f"the first, {size / 1e6:.0f} MB written": (first, status),
    }
    print(history)
    for label, (seconds, status) in rows.items():
        yardstick = f"git status {status * 1000:.0f} ms"
        print(f"  {label:32} {seconds * 1000:5.0f} ms   {yardstick}   {seconds / status:.1f}x")


async def measure_forks(root: Path) -> None:
    workspace, forks, worktrees = Workspace(str(root)), list[float](), list[float]()
    async with dsh_harness.open("local", cwd=root) as harness:
        await (checkpoints := harness.get(Checkpoints)).save(workspace, "race")
        for number in range(1, FORKS + 1):
            began = time.perf_counter()
            await checkpoints.fork(workspace, "race", number)
            forks.append(time.perf_counter() - began)
            worktrees.append(git(root, "worktree", "add", "--detach", f"../worktree{number}"))
    fork, worktree = statistics.median(forks), statistics.median(worktrees)
    yardstick = f"git worktree add {worktree * 1000:.0f} ms"
    label, ratio = "A copy for an attempt (aim: 1x)", fork / worktree
    print(f"  {label:32} {fork * 1000:5.0f} ms   {yardstick}   {ratio:.2f}x")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        plant(tree := Path(folder).resolve() / "workspace")
        environ["DSH_HOME"] = f"{folder}/short"
        anyio.run(measure, tree, "One commit, its objects loose")
        plant(other := Path(folder).resolve() / "raced")
        git(other, "gc")  # As in a clone, which is where git is quickest.
        anyio.run(measure_forks, other)
        lengthen(tree)
        environ["DSH_HOME"] = f"{folder}/long"
        anyio.run(measure, tree, f"With {COMMITS:,} more commits, and 1 GB in .git")
