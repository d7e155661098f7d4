"""One session's transcript, as lines for the scrollback and for the live area below it."""

import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field

from dsh_chat import _formatting as formatting
from dsh_chat._blocks import Blocks, Piece
from dsh_chat._style import styled
from dsh_command import one_line
from dsh_goal import GOAL, GoalChecked, GoalCheckStarted
from dsh_jobs import JobSettled
from dsh_kernel import DshError
from dsh_llm import Delta, Message, ReasoningDelta, TextDelta
from dsh_session import Session, TurnReason
from dsh_shell import Running
from dsh_subprocess import Stream
from dsh_todo import TodosWritten
from dsh_transcript import (
    TRANSCRIPT,
    Answer,
    Call,
    Dequeued,
    Entry,
    Notice,
    Other,
    Prompt,
    Result,
    Rewind,
    StepStart,
    TurnEnd,
    TurnStart,
)

REPLAYED_EVENTS = 500
OWN_COMMAND = "!"
"""In place of a call's id, for a command that the user runs."""
_PREVIEW_ROWS = 12


@dataclass
class _Output:
    """The end of what a running command has printed."""

    running: Running
    offsets: dict[Stream, int] = field(default_factory=lambda: {"stdout": 0, "stderr": 0})
    text: str = ""

    async def read(self) -> None:
        with suppress(DshError):  # It has just ended, and its result is on the way.
            for stream, offset in self.offsets.items():
                new = await self.running.collected(stream, offset)
                self.offsets[stream] = new.next_offset
                self.text = (self.text + new.text)[-4000:]


class View:
    def __init__(
        self,
        session: Session,
        show: Callable[..., None],
        width: Callable[[], int],
        give_back: Callable[[str], None],
    ) -> None:
        self.activity = "working"
        self.began = time.monotonic()
        self._show, self._width, self._give_back = show, width, give_back
        self._session = session
        self._echoed: set[str] = set()
        self._outputs: dict[str, _Output] = {}
        self._answer: Blocks | None = None
        self._thoughts: list[str] = []
        self._delegated: Call | None = None
        self._unannounced: dict[int, Call] = {}
        """The running calls, by `seq`, until one has to be drawn above its inner calls."""
        self._folded: list[Callable[[], list[str]]] = []
        self._replaying = self._drew_todos = False

    def replay(self) -> None:
        if start := max(len(self._session.events) - REPLAYED_EVENTS, 0):
            self._note(f"{start:,} earlier events are left out. `dsh sessions show` has them.")
        self._replaying = True
        for entry in self._session.project(TRANSCRIPT).entries:
            if entry.seq >= start:
                self.on_entry(entry)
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

    def on_entry(self, entry: Entry) -> None:
        match entry:
            case Dequeued():
                self._on_dequeued(entry)
            case Prompt(message=message):
                self._echo(message)
            case Answer():
                self._on_answer(entry)
            case Call():
                self._unannounced[entry.seq] = entry
            case Result(call=Call() as call):
                self._unannounced.pop(call.seq, None)
                self._on_result(call, entry)
            case TurnEnd(reason=reason):
                self._on_end(reason)
            case _:
                self._on_news(entry)
        self._track_activity(entry)

    def on_subagent_entry(self, entry: Entry) -> None:
        if isinstance(entry, Call):
            self._delegated = entry

    def watch(self, call_id: str, running: Running) -> None:
        self._outputs[call_id] = _Output(running)

    def stop_watching(self, call_id: str) -> None:
        self._outputs.pop(call_id, None)

    async def read_output(self) -> None:
        for output in list(self._outputs.values()):
            await output.read()

    def live_lines(self, width: int) -> list[str]:
        lines: list[str] = []
        if thought := " ".join("".join(self._thoughts[-100:]).split()):
            lines += ["", styled(one_line(thought[2 - width :], width), "dim")]
        if self._answer and (piece := self._answer.unfinished()).text:
            lines += _markdown(piece, width)[-_PREVIEW_ROWS:]
        for call in self._session.project(TRANSCRIPT).running:
            if call.parent is None:
                lines += ["", formatting.call_line(call, width, "yellow")]
            else:
                lines.append(f"  {formatting.call_line(call, width - 2, 'yellow')}")
            if output := self._outputs.get(call.id):
                lines += formatting.output_lines(output.text, width)
        if own := self._outputs.get(OWN_COMMAND):
            lines += formatting.output_lines(own.text, width)
        if self._delegated:
            lines.append(f"  {formatting.call_line(self._delegated, width - 2, 'dim')}")
        return lines

    def unfold(self) -> None:
        """Show the latest reasoning or result in full. Each repeat goes one further back."""
        if self._folded:
            self._show("", *self._folded.pop()())

    def _track_activity(self, entry: Entry) -> None:
        match entry:
            case TurnStart():
                self.began, self.activity = time.monotonic(), "working"
            case Call():
                self.activity = "working"
            case StepStart() | Notice(kind="compacted"):
                self.activity = "waiting for the model"
            case Notice(kind="compacting"):
                self.activity = "summarising the history"
            case Other(record=GoalCheckStarted()):
                self.activity = "checking the goal"
            case Other(record=record) if record.type == "race/start":
                self.activity = "waiting for the attempts"

    def _on_news(self, entry: Entry) -> None:
        match entry:
            case Notice(kind="attempt") if self._end_answer():
                self._note("That answer was cut off, and is discarded.")
            case Notice(kind="compacting") | Rewind():
                self._note(entry.text)
            case Notice(was_announced=True) if self._replaying:
                self._note(entry.text)
            case Other(record=TodosWritten(todos=todos)):
                self._drew_todos = True
                self._show(
                    "", styled("● To do", "bold"), *formatting.todo_lines(todos, self._width())
                )
            case Other(record=GoalChecked() as check):
                self._folded.append(lambda: [styled(check.output)])
                self._show("", styled(check.summary, "green" if check.passed else "yellow"))
                if not check.passed:
                    self._show(*formatting.output_lines(check.output, self._width()))
            case Other(record=JobSettled(id=job, status=status, detail=detail)):
                self._note(f"Job {job}: {status}{f', {detail}' if detail else ''}")

    def _on_dequeued(self, dequeued: Dequeued) -> None:
        """A prompt is shown at once, as a slow summary or a refusal may come before its entry."""
        for message in dequeued.messages:
            if not dequeued.withdrawn:
                self._echo(message)
            elif not self._replaying:
                self._give_back(message.text)

    def _echo(self, message: Message) -> None:
        if message.id not in self._echoed:
            self._echoed.add(message.id)
            self._show("", *formatting.prompt_lines(message.text))

    def _on_answer(self, answer: Answer) -> None:
        if not (self._answer or self._thoughts):  # It was not streamed to us.
            self._thoughts = [answer.reasoning]
        if not self._answer:
            self.on_delta(TextDelta(answer.message.text))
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

    def _on_result(self, call: Call, result: Result) -> None:
        self._outputs.pop(call.id, None)
        drew_todos, self._drew_todos, self._delegated = self._drew_todos, False, None
        if call.traits.kind == "plan" and drew_todos and not result.error:
            return

        def in_full() -> list[str]:
            diff, text = result.diff, result.message.text
            body = formatting.diff_lines(diff.split("\n")) if diff else [styled(text)]
            return [formatting.call_line(call, self._width(), "dim"), *body]

        self._folded.append(in_full)
        if call.parent is None:
            self._show("", *formatting.result_lines(call, result, self._width()))
            return
        if outer := self._unannounced.pop(call.parent, None):
            self._show("", formatting.call_line(outer, self._width(), "dim"))
        lines = formatting.result_lines(call, result, self._width() - 2)
        self._show(*(f"  {line}" for line in lines))

    def _on_end(self, reason: TurnReason) -> None:
        self._end_answer()
        self._outputs.clear()
        self._delegated = None
        if reason.error:
            self._show("", styled(reason.error.message, "red"))
            if reason.error.code == "MISSING_CREDENTIAL" and not self._replaying:
                self._show("Type /login to store a key, or /model to choose another model.")
        elif reason.kind in ("aborted", "interrupted"):
            self._show("", styled("Interrupted. The session is kept.", "yellow"))
        elif reason.kind != "completed":
            self._show("", styled(f"Stopped: {reason.reason or reason.kind}.", "yellow"))
        goal = None if self._replaying else self._session.project(GOAL)
        if goal and goal.state == "paused" and reason.kind in ("aborted", "limit"):
            self._show("The goal is paused. /goal resume takes it up again.")

    def _note(self, text: str) -> None:
        self._show("", styled(text, "dim"))


def _markdown(piece: Piece, width: int) -> list[str]:
    from dsh_chat._markdown import markdown_lines

    return markdown_lines(piece, width)
