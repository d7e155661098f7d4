"""The chat on a real pseudo-terminal: launch, long answers, a long session and a huge paste."""

import os
import select
import statistics
import subprocess
import sys
import tempfile
import termios
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from dsh_testing.model_server import ModelServer, call, calls

DSH = Path(sys.executable).with_name("dsh")
LAUNCHES, DELTAS, EVENTS = 7, 20_000, 5_000
SECTION = (
    "## A heading\n\nSome *prose* with `code` in it, long enough to be wrapped. It goes on for a "
    "while, as answers do.\n\n- one item\n- another\n\n```python\ndef f(x):\n    return x\n```\n\n"
)


class Chat:
    def __init__(self, terminal: int) -> None:
        self._terminal = terminal

    def time(self, keys: str, until: str) -> float:
        """The seconds from the first key until `until` is drawn."""
        began, unsent, seen = time.perf_counter(), memoryview(keys.encode()), b""
        while until.encode() not in seen:
            ends = [self._terminal]
            readable, writable, _ = select.select(ends, ends if unsent else [], [], 1)
            if time.perf_counter() > began + 60:
                raise SystemExit(f"{until!r} never appeared after {seen!r}")
            if writable:
                unsent = unsent[os.write(self._terminal, unsent[: 1 << 16]) :]
            if readable:
                seen = seen[-200:] + os.read(self._terminal, 1 << 16)
        return time.perf_counter() - began


def environment(home: Path, server: ModelServer) -> dict[str, str]:
    return {"PATH": os.defpath, "HOME": str(home), "TERM": "xterm-256color", **server.env}


@contextmanager
def chat(home: Path, server: ModelServer, *arguments: str) -> Iterator[tuple[Chat, float]]:
    """Also gives the seconds from the start until a typed key is drawn."""
    ours, theirs = os.openpty()
    termios.tcsetwinsize(ours, (40, 100))
    os.set_blocking(ours, False)
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), theirs)
    began, terminal = time.perf_counter(), Chat(ours)
    process = subprocess.Popen(
        [DSH, *arguments], cwd=home / "work", env=environment(home, server), **streams
    )
    try:
        terminal.time("", "\x1b[?2004h")
        terminal.time("§", "§")
        yield terminal, time.perf_counter() - began
    finally:
        process.kill()
        process.wait()
        os.close(ours)
        os.close(theirs)


def run(home: Path, server: ModelServer, *arguments: str) -> None:
    argv, variables = [DSH, "run", "go", *arguments], environment(home, server)
    subprocess.run(argv, cwd=home / "work", env=variables, capture_output=True, check=True)


def launches(home: Path) -> tuple[float, float]:
    asked, chats, runs = [], [], []
    with ModelServer(lambda _: asked.append(time.perf_counter()) or "Done.") as server:
        for _ in range(LAUNCHES):
            with chat(home, server) as (_, seconds):
                chats.append(seconds)
            began = time.perf_counter()
            run(home, server)
            runs.append(asked[-1] - began)
    return statistics.median(chats), statistics.median(runs)


def answer(home: Path, unit: str, deltas: int) -> float:
    text = unit * (deltas * 8 // len(unit)) + "\n\nFINIS"  # The server sends 8 characters a delta.
    with ModelServer(["WARM", text]) as server, chat(home, server) as (terminal, _):
        terminal.time("\r", "WARM")
        return terminal.time("go\r", "FINIS")


def resumed(home: Path, events: int) -> tuple[float, float]:
    """The launch, and the delay of a key, on a session of about that many events."""
    (home / "work/a.txt").write_text("one\ntwo\n")
    # The steps differ, or the loop guard would end the turn.
    reads = (call("read", file_path="a.txt", limit=n + 2) for n in range(events // 100))
    with ModelServer([*(calls(*[r] * 48).saying(SECTION) for r in reads), "Done."]) as server:
        run(home, server)
        with chat(home, server, "--continue") as (terminal, seconds):
            return seconds, statistics.median(terminal.time(key, key) for key in "αβγδεζηθι")


def paste(home: Path, megabytes: int) -> float:
    with ModelServer([]) as server, chat(home, server) as (terminal, _):
        return terminal.time(f"\x1b[200~{'x' * megabytes * 1_000_000}\x1b[201~", "characters]")


def report(name: str, seconds: float, yardstick: str, theirs: float) -> None:
    print(f"{name:<36}{seconds * 1e3:7.0f} ms   {yardstick:<26}{theirs * 1e3:7.0f} ms", end="")
    print(f"   x{seconds / theirs:.2f}", flush=True)


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        home = Path(folder)
        (home / "work").mkdir()
        typing, running = launches(home)
        report("launch until a key is drawn", typing, "dsh run's first request", running)
        for shape, unit in (("Markdown", SECTION), ("one line", "word ")):
            quarter = 4 * answer(home, unit, DELTAS // 4)
            whole = answer(home, unit, DELTAS)
            report(f"{DELTAS:,} deltas, {shape}", whole, f"4 x {DELTAS // 4:,} deltas", quarter)
        long, short = resumed(home, EVENTS), resumed(home, 100)
        report(f"resuming {EVENTS:,} events", long[0], "100 events", short[0])
        report(f"a key after {EVENTS:,} events", long[1], "100 events", short[1])
        report("a paste of 5 MB", paste(home, 5), "5 x 1 MB", 5 * paste(home, 1))


if __name__ == "__main__":
    main()
