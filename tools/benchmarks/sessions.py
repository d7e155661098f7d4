"""What a long log adds to a resume, what listing costs, and what compaction adds to a step."""

import gc
import json
import tempfile
import time
from collections.abc import Awaitable, Callable, Iterator
from itertools import count, cycle, islice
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
    TurnEnded,
    TurnReason,
    TurnStarted,
    UserMessage,
)
from dsh_session_log import LoggedSessions
from dsh_session_persistence_jsonl import JsonlPersistence
from dsh_session_persistence_sqlite import SqlitePersistence

OUTPUT = '    if name == "é":\n        return parse(name, strict=True)\n' * 16


def steps(turn: int = 1, outputs: Iterator[str] | None = None) -> Iterator[Record]:
    for step in count(1):
        call = ToolCall(
            id=f"call_{turn}_{step}", name="bash", arguments='{"command": "cat parser.py"}'
        )
        source = Source(kind="model", provider="openai", model="gpt")
        answer = Message(role="assistant", content=(Text(text="Reading."), call), source=source)
        yield StepStarted(turn=turn, step=step)
        yield AssistantMessage(turn=turn, step=step, message=answer, usage=Usage(input_tokens=step))
        yield ToolCalled(
            turn=turn, step=step, call_id=call.id, name="bash", arguments=call.arguments
        )
        output = Text(text=next(outputs) if outputs else OUTPUT)
        yield ToolReturned.answering(call, turn, step, (output,), meta={"exitCode": 0})
        yield StepEnded(turn=turn, step=step)


def log_lines(events: int) -> list[bytes]:
    records = [UserMessage(message=Message.from_user("Fix the parser")), *islice(steps(), events)]
    return [SessionEvent(seq, 0, record).to_json() for seq, record in enumerate(records)]


async def store_log(store: SessionPersistence, name: str, lines: list[bytes]) -> None:
    async with store.create(SessionHeader(id=name)) as writer:
        await writer.append(lines)


def compacted_turns() -> Iterator[SessionEvent]:
    """Turns of 200 steps. Each begins with a summary that replaces the whole history."""
    files = sorted(Path(__file__).parents[2].glob("packages/*/*/src/**/*.py"))
    source = "".join(
        file.read_text("utf-8") for file in files
    )  # It compresses as real output does.
    outputs = cycle(source[start : start + 1000] for start in range(0, len(source), 1000))
    seqs, span = count(), None
    for turn in count(1):
        yield SessionEvent(next(seqs), 0, TurnStarted(turn=turn))
        summary = UserMessage(message=Message.from_user("So far we have read the parser."))
        yield SessionEvent(first := next(seqs), 0, summary, span)
        for record in islice(steps(turn, outputs), 1000):
            yield (event := SessionEvent(next(seqs), 0, record))
            span = (first, event.seq) if isinstance(record, ToolReturned) else span
        yield SessionEvent(next(seqs), 0, TurnEnded(turn=turn, reason=TurnReason(kind="completed")))


async def store_compacted_log(
    store: SessionPersistence, name: str, megabytes: int, cwd: str
) -> None:
    events, size = compacted_turns(), 0
    async with store.create(SessionHeader(id=name, cwd=cwd)) as writer:
        while size < megabytes * 1e6:
            lines = [event.to_json() for event in islice(events, 1003)]
            await writer.append(lines)
            size += sum(map(len, lines))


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
