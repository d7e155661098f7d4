"""One session's events, as lines for the scrollback and for the live area below it."""

import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field

from dsh_chat import _formatting as formatting
from dsh_chat._blocks import Blocks, Piece
from dsh_chat._formatting import styled
from dsh_command import one_line
from dsh_compaction import CompactionEnded, CompactionStarted
from dsh_jobs import JobSettled
from dsh_kernel import DshError
from dsh_llm import Delta, Message, Reasoning, ReasoningDelta, TextDelta
from dsh_session import (
    AssistantAttempt,
    AssistantMessage,
    HistoryRewound,
    InboxSpliced,
    InboxTarget,
    Record,
    SessionEvent,
    StepStarted,
    ToolCalled,
    ToolReturned,
    TurnEnded,
    TurnReason,
    TurnStarted,
    UserMessage,
)
from dsh_shell import Running
from dsh_subprocess import Stream
from dsh_todo import TodosWritten

REPLAYED_EVENTS = 500
_PREVIEW_ROWS = 12


@dataclass
class _Call:
    record: ToolCalled
    running: Running | None = None
    offsets: dict[Stream, int] = field(default_factory=lambda: {"stdout": 0, "stderr": 0})
    output: str = ""

    async def read_output(self) -> None:
        with suppress(DshError):  # It has just ended, and its result is on the way.
            for stream, offset in self.offsets.items():
                if self.running:
                    new = await self.running.collected(stream, offset)
                    self.offsets[stream] = new.next_offset
                    self.output = (self.output + new.text)[-4000:]


class Transcript:
    def __init__(
        self,
        show: Callable[..., None],
        width: Callable[[], int],
        give_back: Callable[[str], None],
    ) -> None:
        self.activity = "working"
        self.began = time.monotonic()
        self._show, self._width, self._give_back = show, width, give_back
        self._inbox: dict[InboxTarget, list[Message]] = {"next-turn": [], "next-step": []}
        self._echoed: set[str] = set()
        self._calls: dict[str, _Call] = {}
        self._answer: Blocks | None = None
        self._thoughts: list[str] = []
        self._delegated: ToolCalled | None = None
        self._folded: list[Callable[[], list[str]]] = []
        self._replaying = False

    @property
    def waiting(self) -> list[str]:
        """What the person has sent and the agent has not read yet."""
        return [m.text for queue in self._inbox.values() for m in queue if m.source.kind == "user"]

    def replay(self, events: Sequence[SessionEvent]) -> None:
        start = max(len(events) - REPLAYED_EVENTS, 0)
        for event in events[:start]:
            if isinstance(event.record, InboxSpliced):
                event.record.apply(self._inbox)
        if start:
            self._note(f"{start:,} earlier events are left out. `dsh sessions show` has them.")
        self._replaying = True
        for event in events[start:]:
            self.on_event(event)
        self._replaying = False

    def on_delta(self, delta: Delta) -> None:
        if isinstance(delta, ReasoningDelta):
            self.activity = "thinking"
            self._thoughts.append(delta.text)
            return
        self.activity = "writing"
        if isinstance(delta, TextDelta):
            self._end_thoughts()
            self._answer = self._answer or Blocks()
            self._draw(self._answer.feed(delta.text))

    def on_event(self, event: SessionEvent) -> None:
        match None if event.replaces else event.record:
            case InboxSpliced() as splice:
                self._on_splice(splice)
            case UserMessage(message=message):
                self._echo(message)
            case AssistantMessage(message=message):
                self._on_answer(message)
            case AssistantAttempt() if self._end_answer():
                self._note("That answer was cut off, and is discarded.")
            case ToolCalled() as call:
                self._calls[call.call_id], self.activity = _Call(call), "working"
            case ToolReturned() as result:
                self._on_result(result)
            case TurnEnded(reason=reason):
                self._on_end(reason)
            case Record() as record:
                self._on_news(record)

    def on_subagent_event(self, event: SessionEvent) -> None:
        if isinstance(event.record, ToolCalled):
            self._delegated = event.record

    def watch(self, call_id: str, running: Running) -> None:
        if call := self._calls.get(call_id):
            call.running = running

    async def read_output(self) -> None:
        for call in list(self._calls.values()):
            await call.read_output()

    def live_lines(self, width: int) -> list[str]:
        lines: list[str] = []
        if thought := " ".join("".join(self._thoughts[-100:]).split()):
            lines += ["", styled(one_line(thought[2 - width :], width), "dim")]
        if self._answer and (piece := self._answer.unfinished()).text:
            lines += _markdown(piece, width)[-_PREVIEW_ROWS:]
        for call in self._calls.values():
            lines += ["", formatting.call_line(call.record, width, "yellow")]
            lines += formatting.output_lines(call.output, width)
        if self._delegated:
            lines.append(f"  {formatting.call_line(self._delegated, width - 2, 'dim')}")
        return lines

    def unfold(self) -> None:
        """Show the latest reasoning or result in full. Each repeat goes one further back."""
        if self._folded:
            self._show("", *self._folded.pop()())

    def _on_news(self, record: Record) -> None:
        match record:
            case TurnStarted():
                self.began, self.activity = time.monotonic(), "working"
            case StepStarted() | CompactionEnded():
                self.activity = "waiting for the model"
            case CompactionStarted():
                self.activity = "summarising the history"
                self._note("Summarising the history to make room.")
            case TodosWritten(todos=todos):
                self._show(
                    "", styled("● To do", "bold"), *formatting.todo_lines(todos, self._width())
                )
            case JobSettled(id=job, status=status, detail=detail):
                self._note(f"Job {job}: {status}{f', {detail}' if detail else ''}")
            case HistoryRewound():
                self._note("The model's history was rewound to an earlier point.")

    def _on_splice(self, splice: InboxSpliced) -> None:
        for message in splice.apply(self._inbox):
            if splice.outcome is None:
                self._echo(message)
            elif message.source.kind == "user" and not self._replaying:
                self._give_back(message.text)

    def _echo(self, message: Message) -> None:
        if message.source.kind == "user" and message.id not in self._echoed:
            self._echoed.add(message.id)
            self._show("", *formatting.prompt_lines(message.text))

    def _on_answer(self, message: Message) -> None:
        if not (self._answer or self._thoughts):  # It was not streamed to us.
            self._thoughts = [each.text for each in message.content if isinstance(each, Reasoning)]
        if not self._answer:
            self.on_delta(TextDelta(message.text))
        self._end_answer()

    def _end_thoughts(self) -> None:
        text, self._thoughts = "".join(self._thoughts).strip(), []
        if text:
            self._folded.append(lambda: [styled(text, "dim")])
            self._note(one_line(f"▸ Thought: {text}", self._width()))

    def _end_answer(self) -> bool:
        """Whether any of an answer had been shown."""
        self._end_thoughts()
        answer, self._answer = self._answer, None
        if answer:
            self._draw(answer.finish())
        return answer is not None

    def _draw(self, pieces: Sequence[Piece]) -> None:
        for piece in pieces:
            self._show(*_markdown(piece, self._width()))

    def _on_result(self, result: ToolReturned) -> None:
        call, self._delegated = self._calls.pop(result.message.tool_call_id or "", None), None
        if call is None or (call.record.name == "todo_write" and not result.error):
            return

        def in_full() -> list[str]:
            diff = str((result.meta or {}).get("diff") or "")
            body = (
                formatting.diff_lines(diff.split("\n")) if diff else [styled(result.message.text)]
            )
            return [formatting.call_line(call.record, self._width(), "dim"), *body]

        self._folded.append(in_full)
        self._show("", *formatting.result_lines(call.record, result, self._width()))

    def _on_end(self, reason: TurnReason) -> None:
        self._end_answer()
        self._calls.clear()
        self._delegated = None
        if reason.error:
            self._show("", styled(reason.error.message, "red"))
            if reason.error.code == "MISSING_CREDENTIAL" and not self._replaying:
                self._show("Type /login to store a key, or /model to choose another model.")
        elif reason.kind in ("aborted", "interrupted"):
            self._show("", styled("Interrupted. The session is kept.", "yellow"))
        elif reason.kind != "completed":
            self._show("", styled(f"Stopped: {reason.reason or reason.kind}.", "yellow"))

    def _note(self, text: str) -> None:
        self._show("", styled(text, "dim"))


def _markdown(piece: Piece, width: int) -> list[str]:
    from dsh_chat._markdown import markdown_lines

    return markdown_lines(piece, width)
