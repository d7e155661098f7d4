"""One log's events as the steps of an ATIF trajectory. Every token is in exactly one step."""

from collections import Counter
from collections.abc import Mapping
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from typing import Any

from pydantic_core import from_json

from dsh_compaction import SummaryWritten
from dsh_llm import CallConfig, Image, Message, Text, ToolSpec, Usage
from dsh_session import (
    AssistantAttempt,
    AssistantMessage,
    InnerCalled,
    InnerReturned,
    MessageShortened,
    RequestHeaderChanged,
    SessionEvent,
    StoredLog,
    ToolReturned,
    UsageCharged,
)
from dsh_subagent import Child, SubagentEnded, SubagentStarted
from dsh_transcript import (
    Answer,
    Call,
    Context,
    Entry,
    Other,
    Prompt,
    Rewind,
    Transcript,
    TurnEnd,
    TurnStart,
)

Json = dict[str, Any]
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


def present(**fields: object) -> Json:
    return {name: value for name, value in fields.items() if value not in (None, {}, [])}


def metrics_of(usage: Usage) -> Json:
    return present(
        prompt_tokens=usage.prompt_tokens,
        completion_tokens=usage.output_tokens,
        cached_tokens=usage.cache_read_tokens,
        cost_usd=usage.cost,
        extra=present(
            cache_creation_input_tokens=usage.cache_write_tokens,
            reasoning_tokens=usage.reasoning_tokens,
        ),
    )


def charged(charge: UsageCharged) -> Json:
    return {"model_name": f"{charge.provider}/{charge.model}", "metrics": metrics_of(charge.usage)}


class Steps:
    def __init__(self, log: StoredLog, images: Mapping[str, str]) -> None:
        self.steps: list[Json] = []
        self.model: str | None = None
        """The first that it asked itself."""
        self.tools: dict[str, ToolSpec] = {}
        self.children: dict[str, Child] = {}
        self.bills: dict[str, list[UsageCharged]] = {}
        """What each child that is another program has spent."""
        self._images, self._copied = images, log.header.seed_length or 0
        self._config: CallConfig | None = None
        self._turn: int | None = None
        self._ids = Counter[str]()
        self._unanswered: dict[tuple[int | None, str | None], list[tuple[Json, str]]] = {}
        self._at: dict[int, Json] = {}
        """The step that holds each event."""
        self._unclaimed: dict[str, UsageCharged] = {}
        self._answered = {_child_id(event) for event in log.events[self._copied :]}
        self._fold(log)

    def _fold(self, log: StoredLog) -> None:
        transcript = Transcript(log.events)
        entries = {entry.seq: entry for entry in transcript.entries}
        for event in log.events:
            count, entry = len(self.steps), entries.get(event.seq)
            self._take_entry(event, entry)
            self._take_record(event)
            if event.seq >= self._copied:
                self._take_spending(event)
            if len(self.steps) > count and transcript.is_undone(Other(event.seq, event.record)):
                _annotate(self.steps[-1], undone=True)
        if self._turn is not None:
            self._add(log.events[-1], "system", f"Turn {self._turn} has not ended.", ending="open")

    def _add(self, event: SessionEvent, source: str, message: object, **extra: object) -> Json:
        step = self._at[event.seq] = present(
            step_id=len(self.steps) + 1,
            timestamp=_timestamp(event.time),
            source=source,
            message=message,
            is_copied_context=event.seq < self._copied or None,
            extra=present(turn=self._turn, **extra),
        )
        self.steps.append(step)
        return step

    def _take_entry(self, event: SessionEvent, entry: Entry | None) -> None:
        match entry, event.record:
            case TurnStart(turn=turn), _:
                self._turn = turn
            case Prompt(message=message), _:
                self._add(event, "user", self._content(message))
            case Context(kind="summary", message=message), _:
                self._summary(event, message)
            case Context(message=message) as context, _:
                plugin = message.source.name if context.kind == "plugin" else None
                self._add(event, "system", self._content(message), plugin=plugin)
            case Answer() as answer, AssistantMessage() as record:
                self._answer(event, answer, record)
            case Call() as call, InnerCalled(parent=parent):
                step = self._add(event, "agent", "", inside_step=self._number(parent))
                step["llm_call_count"] = 0
                self._call(step, call.id, call.name, call.arguments, parent)
            case Call(id=call_id), _ if waiting := self._unanswered.get((None, call_id)):
                self._at[event.seq] = waiting[0][0]
            case Rewind(undone=undone, redone=redone) as rewind, _:
                self._add(event, "system", rewind.text, undoes=[*undone], redoes=[*redone])
            case TurnEnd() as end, _:
                self._end_turn(event, end)

    def _end_turn(self, event: SessionEvent, end: TurnEnd) -> None:
        if (reason := end.reason).kind != "completed":
            why = reason.error.message if reason.error else reason.reason
            text = f"Turn {end.turn} ended: {reason.kind}. {why or ''}".strip()
            code = reason.error and reason.error.code
            self._add(event, "system", text, ending=reason.kind, error=code)
        self._turn = None
        self._unanswered.clear()

    def _take_record(self, event: SessionEvent) -> None:
        match event.record:
            case RequestHeaderChanged(header=header):
                self._config = header.config
                self.tools |= {tool.name: tool for tool in header.tools}
                if event.seq >= self._copied:
                    self.model = self.model or header.config.route
            case ToolReturned() as record if not event.replaces:
                self._result(event, record)
            case AssistantAttempt(failure=failure, content=content):
                said = "".join(block.text for block in content if isinstance(block, Text))
                text = f"A model call failed: {failure.message}"
                self._add(event, "system", text, error=failure.code, delivered=said or None)
            case MessageShortened() if event.replaces and event.replaces[0] in self._at:
                step = self._at[event.seq] = self._at[event.replaces[0]]
                if "shortened_after_step" not in step.get("extra", ()):
                    _annotate(step, shortened_after_step=len(self.steps))

    def _take_spending(self, event: SessionEvent) -> None:
        """What a fork copied was paid for by its source, and so were the children in it."""
        match event.record:
            case UsageCharged(purpose="subagent") as charge:
                self._unclaimed[charge.provider] = charge
            case UsageCharged(purpose=purpose) as charge:
                step = self._add(event, "agent", "", purpose=purpose)
                step |= charged(charge) | {"llm_call_count": 1}
            case SummaryWritten(text=text) if last := self._at.get(event.seq - 1):
                if last.get("extra", {}).get("purpose") == "compaction":
                    last["message"] = text
            case SubagentStarted(child=child):
                self.children[child.id] = child
                if child.id not in self._answered:
                    text = f"The subagent {child.id} started: {child.label}"
                    _observe(self._add(event, "system", text), _reference(child.id))
            case SubagentEnded(child_id=child_id) if ended := self.children.get(child_id):
                if not ended.in_process and (bill := self._unclaimed.pop(ended.provider, None)):
                    self.bills.setdefault(child_id, []).append(bill)

    def _answer(self, event: SessionEvent, answer: Answer, record: AssistantMessage) -> None:
        message, config = answer.message, self._config
        extra = {"finish": record.finish, "interrupted": record.interrupted}
        step = self._add(event, "agent", self._content(message), **extra)
        source, asked = message.source, config and config.route
        route = f"{source.provider}/{source.model}" if source.provider and source.model else asked
        is_paid = event.seq >= self._copied and not record.interrupted
        step |= present(
            model_name=route,
            reasoning_effort=config.reasoning_effort if config and route == asked else None,
            reasoning_content=answer.reasoning or None,
            metrics=metrics_of(answer.usage) if answer.usage and is_paid else None,
            llm_call_count=1,
        )
        for call in message.tool_calls:
            self._call(step, call.id, call.name, call.arguments, None)

    def _call(self, step: Json, call_id: str, name: str, text: str, parent: int | None) -> None:
        # Some models use one id again and again, and a reader pairs results with calls by it.
        unique = call_id
        while unique in self._ids:
            self._ids[call_id] += 1
            unique = f"{call_id}#{self._ids[call_id]}"
        self._ids[unique] = 1
        arguments = None
        with suppress(ValueError):
            arguments = from_json(text.strip() or "{}", allow_inf_nan=False)
        call: Json = {"tool_call_id": unique, "function_name": name, "arguments": arguments}
        if not isinstance(arguments, dict):
            call |= {"arguments": {}, "extra": {"raw_arguments": text}}
        step.setdefault("tool_calls", []).append(call)
        self._unanswered.setdefault((parent, call_id), []).append((step, unique))

    def _result(self, event: SessionEvent, record: ToolReturned) -> None:
        parent = record.parent if isinstance(record, InnerReturned) else None
        waiting = self._unanswered.get((parent, record.message.tool_call_id))
        step, call_id = waiting.pop(0) if waiting else (self._add(event, "system", ""), None)
        self._at[event.seq] = step
        extra = present(
            error=record.error and record.error.code,
            exit_code=(record.meta or {}).get("exitCode"),
        )
        result = present(source_call_id=call_id, content=self._content(record.message), extra=extra)
        child_id = _child_id(event)
        _observe(step, result | (_reference(child_id) if child_id in self.children else {}))

    def _summary(self, event: SessionEvent, message: Message) -> None:
        step = self._add(
            event,
            "system",
            "A summary took the place of earlier steps.",
            context_management={"type": "compaction", "boundary": "replace"},
            replaces_steps=[self._number(seq) for seq in event.replaces or ()],
        )
        _observe(step, {"content": self._content(message)})

    def _number(self, seq: int) -> int | None:
        return self._at[seq]["step_id"] if seq in self._at else None

    def _content(self, message: Message) -> str | list[Json]:
        if not any(isinstance(block, Image) for block in message.content):
            return message.text
        blocks = (block for block in message.content if isinstance(block, Text | Image))
        parts = [self._part(block) for block in blocks]
        if all("text" in part for part in parts):
            return "\n".join(part["text"] for part in parts)
        return parts

    def _part(self, block: Text | Image) -> Json:
        if isinstance(block, Text):
            return {"type": "text", "text": block.text}
        image = block.attachment
        if path := self._images.get(image.attachment_id):
            return {"type": "image", "source": {"media_type": image.media_type, "path": path}}
        return {"type": "text", "text": f"[image: {image.label}]"}


def _child_id(event: SessionEvent) -> str:
    meta = event.record.meta if isinstance(event.record, ToolReturned) else None
    return str((meta or {}).get("childId", ""))


def _reference(child_id: str) -> Json:
    return {"subagent_trajectory_ref": [{"trajectory_id": child_id, "session_id": child_id}]}


def _observe(step: Json, result: Json) -> None:
    step.setdefault("observation", {"results": []})["results"].append(result)


def _annotate(step: Json, **extra: object) -> None:
    step.setdefault("extra", {}).update(extra)


def _timestamp(milliseconds: int) -> str | None:
    with suppress(OverflowError):
        return (_EPOCH + timedelta(milliseconds=milliseconds)).isoformat(timespec="milliseconds")
    return None
