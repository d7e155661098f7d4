"""What a long log adds to a resume, what listing costs, and what compaction adds to a step."""

import gc
import json
import tempfile
import time
from collections.abc import Awaitable, Callable, Iterator
from itertools import count, islice
from pathlib import Path

import anyio

from dsh_compaction_basic._tokens import TokenCounter
from dsh_kernel import Events
from dsh_llm import Message, Source, Text, ToolCall, Usage
from dsh_session import (
    AssistantMessage,
    Record,
    SessionEvent,
    SessionHeader,
    SessionPersistence,
    StepEnded,
    StepStarted,
    ToolCalled,
    ToolReturned,
    UserMessage,
)
from dsh_session_log import LoggedSessions
from dsh_session_persistence_jsonl import JsonlPersistence
from dsh_session_persistence_sqlite import SqlitePersistence

OUTPUT = '    if name == "é":\n        return parse(name, strict=True)\n' * 16


def steps() -> Iterator[Record]:
    for step in count(1):
        call = ToolCall(id=f"call_{step}", name="bash", arguments='{"command": "cat parser.py"}')
        source = Source(kind="model", provider="openai", model="gpt")
        answer = Message(role="assistant", content=(Text(text="Reading."), call), source=source)
        yield StepStarted(turn=1, step=step)
        yield AssistantMessage(turn=1, step=step, message=answer, usage=Usage(input_tokens=step))
        yield ToolCalled(turn=1, step=step, call_id=call.id, name="bash", arguments=call.arguments)
        yield ToolReturned.answering(call, 1, step, (Text(text=OUTPUT),), meta={"exitCode": 0})
        yield StepEnded(turn=1, step=step)


def log_lines(events: int) -> list[bytes]:
    records = [UserMessage(message=Message.from_user("Fix the parser")), *islice(steps(), events)]
    return [SessionEvent(seq, 0, record).to_json() for seq, record in enumerate(records)]


async def store_log(store: SessionPersistence, name: str, lines: list[bytes]) -> None:
    async with store.create(SessionHeader(id=name)) as writer:
        await writer.append(lines)


async def best(work: Callable[[], Awaitable[object]]) -> float:
    """Processor time, which other programs disturb less than the clock."""
    times = []
    for _ in range(5):
        gc.collect()
        began = time.process_time()
        await work()
        times.append(time.process_time() - began)
    return min(times)


def report(what: str, seconds: float, yardstick: str, base: float) -> None:
    print(
        f"{what}: {seconds * 1e3:.1f} ms; {yardstick}: {base * 1e3:.1f} ms; {seconds / base:.2f}x"
    )


async def resuming(name: str, store: SessionPersistence) -> None:
    lines = log_lines(10_000)
    await store_log(store, "long", lines)
    await store_log(store, "short", lines[:6])

    async def resume(session_id: str) -> None:
        async with LoggedSessions(store).resume(session_id, Events()) as session:
            session.derive_messages()

    async def parse() -> object:
        return [json.loads(line) for line in lines]

    added = await best(lambda: resume("long")) - await best(lambda: resume("short"))
    report(f"{name}: 10,000 events add to a resume", added, "json.loads", await best(parse))


async def listing(folder: Path) -> None:
    times = []
    for events in (200, 5):
        (directory := folder / str(events)).mkdir()
        body = b"\n".join([*log_lines(events), b""])
        for number in range(2000):
            header = SessionHeader(id=str(number)).to_json()
            (directory / f"{number}.jsonl").write_bytes(header + b"\n" + body)
        times.append(await best(JsonlPersistence(directory).list))
    report("listing 2,000 logs of 200 events", times[0], "of 5 events", times[1])


async def counting(store: SessionPersistence) -> None:
    times = []
    for name in ("long", "short"):
        async with LoggedSessions(store).resume(name, Events()) as session:
            counter, records = TokenCounter(), steps()

            async def take_steps(session=session, counter=counter, records=records) -> None:
                for _ in range(50):
                    for record in islice(records, 5):
                        session.append(record)
                    counter.read(session)

            times.append(await best(take_steps))
    report("logging and counting 50 steps after 10,000 events", times[0], "after 5", times[1])


async def main() -> None:
    gc.set_threshold(50_000)  # As the dsh command does.
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        await resuming("jsonl", JsonlPersistence(folder))
        await resuming("sqlite", SqlitePersistence(folder / "sessions.sqlite3"))
        await counting(JsonlPersistence(folder))
        await listing(folder)


if __name__ == "__main__":
    anyio.run(main)
