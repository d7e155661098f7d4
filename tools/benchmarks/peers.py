"""dsh beside Codex CLI, DeepSeek Harness, pydantic-ai and openai-agents, as a Markdown table.

Each runs as a command against one scripted model, which answers at once. Each has a Python
environment of its own under .tools/peers, and dsh's is filled anew from this checkout's wheels.
The runs have only loopback for a network, which takes Linux, root, `unshare` and `ip`.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from statistics import median
from typing import NamedTuple

import anyio
from _entrants import HARNESSES, Entrant, Run, RunFailedError, environment_of, install
from sessions import store_compacted_log

from dsh_session_persistence_jsonl import JsonlPersistence
from dsh_session_persistence_sqlite import SqlitePersistence


class Sizes(NamedTuple):
    launches: int = 7
    steps: int = 300
    deltas: int = 20_000
    most_steps: int = 3000
    log_megabytes: int = 100


QUICK = Sizes(1, 24, 2000, 120, 5)
Figures = Iterator[tuple[str, float]]


def prompt_kilobytes(request: bytes) -> float:
    """Of the fields that a model reads."""
    body, parts = json.loads(request), ("system", "instructions", "tools", "messages", "input")
    return len(json.dumps([body[part] for part in parts if part in body])) / 1000


def launching(entrant: Entrant, sizes: Sizes) -> Figures:
    run = entrant.run()
    assert run.first
    yield "Launch to first request, ms", (run.asked[0] - run.began) * 1000
    yield "Peak memory, MB", run.megabytes
    yield "First prompt, KB", prompt_kilobytes(run.first.raw)


def take_steps(entrant: Entrant, count: int) -> Run:
    """Each script differs, or a loop guard would step in. Only a shell can make its last word."""
    run = entrant.run([f"printf '%990s sum=%d\\n' {n} $((1000 + {n}))" for n in range(count)])
    if f"sum={999 + count}".encode() not in run.last:
        raise RunFailedError(f"the last command's output did not arrive: {run.last[-500:]!r}")
    return run


def stepping(entrant: Entrant, sizes: Sizes) -> Figures:
    run, window = take_steps(entrant, sizes.steps), min(30, sizes.steps // 3)
    yield "Shell step that prints 1 KB, ms", run.step(5, 5 + window)
    yield f"Shell step at step {sizes.steps}, ms", run.step(sizes.steps - window, sizes.steps)
    yield f"Peak memory at step {sizes.steps}, MB", run.megabytes


def streaming(entrant: Entrant, sizes: Sizes) -> Figures:
    run = entrant.run(text="a delta " * sizes.deltas)  # The server sends eight characters in each.
    yield f"{sizes.deltas:,} streamed deltas, to the exit, ms", (run.ended - run.answered[0]) * 1000


def being_noisy(entrant: Entrant, _: Sizes) -> Figures:
    noises = (
        r"printf '\r\e[1mFetching\e[0m part %d of 1500' {1..1500}",
        r"printf 'tests/test_invoice.py::test_%d PASSED\n' {1..3000}",
        "printf '%d ' {1..90000}",
        r"printf 'DeprecationWarning: use the new one\n%.0s' {1..5000}",
    )
    run = entrant.run([f"{noise}; echo; echo end=$((1 + {n}))" for n, noise in enumerate(noises)])
    if not all(f"end={n + 1}".encode() in run.last for n in range(len(noises))):
        raise RunFailedError("the last line of a command's output did not arrive")
    assert run.first
    added = prompt_kilobytes(run.last) - prompt_kilobytes(run.first.raw)
    yield "Sent to the model for four noisy commands, KB", added


def lasting(entrant: Entrant, sizes: Sizes) -> Figures:
    run, window = take_steps(entrant, sizes.most_steps), sizes.most_steps // 30
    for end in (sizes.most_steps // 10, sizes.most_steps):
        for name, cost in (("Time", run.step), ("Processor time", run.processor_per_step)):
            ratio = cost(end - window, end) / cost(5, 5 + window)
            yield f"{name} of a step at step {end:,}, against an early one", ratio
    yield f"Peak memory at step {sizes.most_steps:,}, MB", run.megabytes


def resuming(entrant: Entrant, sizes: Sizes) -> Figures:
    folder, workspace = entrant.folder / "home/sessions", str(entrant.folder / "workspace")
    stores = {
        "JSONL": JsonlPersistence(folder),
        "SQLite": SqlitePersistence(folder / "sessions.sqlite3"),
    }
    for name, store in stores.items():
        anyio.run(store_compacted_log, store, "long", sizes.log_megabytes, workspace)
        use = f"session-persistence.use=session-persistence-{name.lower()}"
        run = entrant.run((), "--resume", "long", "--set", use)
        what = f"Resuming a {sizes.log_megabytes} MB log in {name}"
        yield f"{what}, to the first request, ms", (run.asked[0] - run.began) * 1000
        yield f"{what}, peak memory, MB", run.megabytes


def tabulate(
    entrants: Sequence[Entrant],
    measures: Sequence[Callable[[Entrant, Sizes], Figures]],
    sizes: Sizes,
) -> bool:
    """Entrants take turns, as a machine's speed drifts. Says whether every run succeeded."""
    rows, succeeded = dict[str, list[list[float]]](), True
    for measure in measures:
        for column, entrant in enumerate(entrants):
            try:
                for name, figure in measure(entrant, sizes):
                    rows.setdefault(name, [[] for _ in entrants])[column].append(figure)
            except RunFailedError as error:
                print(f"{entrant.title}, {measure.__name__}: {error}", file=sys.stderr)
                succeeded = False
    print("| Measure |", *(f"{each.title} |" for each in entrants))
    print("|---|" + "--:|" * len(entrants))
    for name, cells in rows.items():
        print(f"| {name} |", *(f"{shown(median(cell)) if cell else 'failed'} |" for cell in cells))
    print(flush=True)
    return succeeded


def shown(figure: float) -> str:
    return f"{figure:,.0f}" if figure >= 20 else f"{figure:.3g}"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="a short trial, too noisy to quote")
    parser.add_argument("--only", nargs="+", choices=HARNESSES, default=HARNESSES)
    parser.add_argument("--inside", metavar="IP_PROGRAM", help=argparse.SUPPRESS)
    options = parser.parse_args()
    chosen = {name: HARNESSES[name] for name in options.only}
    if not options.inside:
        if os.geteuid() or not (ip := shutil.which("ip") or shutil.which("/usr/sbin/ip")):
            return parser.error("run it as root, with iproute2 installed, to isolate the network")
        for harness in chosen.values():
            install(harness)
        return subprocess.call(["unshare", "--net", sys.executable, *sys.argv, "--inside", ip])
    subprocess.run([options.inside, "link", "set", "lo", "up"], check=True)
    sizes = QUICK if options.quick else Sizes()
    # Not under /tmp, which sandboxes treat specially and which may never reach a disk.
    with tempfile.TemporaryDirectory(dir="/var/tmp") as folder:
        entrants = {n: Entrant(h, environment_of(h), Path(folder, n)) for n, h in chosen.items()}
        for entrant in entrants.values():
            entrant.run()  # Warms its home.
        measures = [*[launching] * sizes.launches, stepping, streaming, being_noisy]
        results = [tabulate([*entrants.values()], measures, sizes)]
        if "dsh" in entrants:
            results.append(tabulate([entrants["dsh"]], [lasting, resuming], sizes))
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
