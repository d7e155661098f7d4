"""What a search of 2,000 sessions costs, against a launch.

Each session has 40 steps, whose tool results are pieces of Python's standard library.
"""

import json
import os
import random
import statistics
import subprocess
import sysconfig
import tempfile
import time
from collections.abc import Awaitable, Iterator
from pathlib import Path

import anyio
from harness import DSH, answer, run

from dsh_llm import Message, Source, Text, ToolCall
from dsh_session import (
    AssistantMessage,
    Record,
    SessionEvent,
    SessionHeader,
    ToolReturned,
    UserMessage,
)
from dsh_session_persistence_jsonl import JsonlPersistence
from dsh_session_query_sqlite import SqliteSessionQuery

SESSIONS, STEPS, REPEATS = 2000, 40, 5
QUERIES = ("deprecated timeout", "连接池", "return", "se")


def records(source: str, chance: random.Random) -> Iterator[Record]:
    def piece(length: int) -> str:
        return source[(start := chance.randrange(len(source) - length)) : start + length]

    yield UserMessage(message=Message.from_user(f"修复数据库连接池。{piece(100)}"))
    for step in range(1, STEPS + 1):
        call = ToolCall(id=str(step), name="bash", arguments=json.dumps({"command": piece(60)}))
        content = (Text(text=piece(80)), call)
        message = Message(role="assistant", content=content, source=Source(kind="model"))
        yield AssistantMessage(turn=1, step=step, message=message)
        yield ToolReturned.answering(call, 1, step, (Text(text=piece(1000)),))


def write_logs(folder: Path) -> None:
    files = sorted(Path(sysconfig.get_path("stdlib")).glob("*.py"))
    source, chance = "".join(each.read_text("utf-8") for each in files), random.Random(1)
    folder.mkdir()
    for number in range(SESSIONS):
        events = (SessionEvent(n, 0, each) for n, each in enumerate(records(source, chance)))
        lines = [SessionHeader(id=str(number)).to_json(), *(each.to_json() for each in events), b""]
        (path := folder / f"{number}.jsonl").write_bytes(b"\n".join(lines))
        os.utime(path, (number, number))


async def timed(work: Awaitable[object]) -> float:
    began = time.perf_counter()
    await work
    return time.perf_counter() - began


async def measure(home: Path, launch: float) -> None:
    def report(what: str, seconds: float) -> None:
        print(f"{what}: {seconds * 1e3:,.0f} ms, {seconds / launch:.2f} of a launch")

    store = JsonlPersistence(home / "sessions")
    logs = SqliteSessionQuery(store, home)
    report("the first search, which builds the index", await timed(logs.search("x")))
    stored = sum(path.stat().st_size for path in home.glob("sessions/*.jsonl"))
    print(f"logs: {stored / 1e6:.0f} MB; index: {logs.path.stat().st_size / 1e6:.0f} MB")
    for query in QUERIES:
        searches = (logs.search(query, one_per_session=True, prefix=True) for _ in range(REPEATS))
        report(f'searching "{query}"', statistics.median([await timed(x) for x in searches]))
    argv, env = [DSH, "sessions", "search", QUERIES[0]], {**os.environ, "DSH_HOME": str(home)}
    commands = (anyio.run_process(argv, env=env, stderr=subprocess.DEVNULL) for _ in range(REPEATS))
    report("dsh sessions search", statistics.median([await timed(x) for x in commands]))
    report("forgetting a session", await timed(logs.forget(["0"])))


if __name__ == "__main__":
    usual = statistics.median(run([answer()]).launch for _ in range(REPEATS))
    print(f"launch to first request: {usual * 1e3:.0f} ms")
    with tempfile.TemporaryDirectory() as name:
        write_logs(Path(name, "sessions"))
        anyio.run(measure, Path(name), usual)
