"""A session log as a recording, less the failures that were overcome and rewritten history."""

from pydantic import ValidationError
from pydantic_core import from_json

from dsh_llm import Failure, Message, Text
from dsh_llm_replay._recording import Expected, RecordedCall, Recording
from dsh_session import (
    FORMAT_VERSION,
    UNFINISHED_CODES,
    AssistantAttempt,
    AssistantMessage,
    Record,
    SessionHeader,
    ToolReturned,
    TurnEnded,
    UserMessage,
)
from dsh_subagent import SubagentStarted

_RECORDS: dict[str, type[Record]] = {
    kind.type: kind
    for kind in (
        AssistantAttempt,
        AssistantMessage,
        SubagentStarted,
        ToolReturned,
        TurnEnded,
        UserMessage,
    )
}
_INTERRUPTED = Failure(code="ABORTED", message="The recorded answer was interrupted here.")


class LogReader:
    def __init__(self, path: str) -> None:
        self._recording = Recording(path, is_log=True)
        self._steps = self._recording.calls["turn"]
        self._inherited = 0
        self._task: UserMessage | None = None
        self._failed: AssistantAttempt | None = None

    def read(self, data: bytes) -> Recording:
        """Raises `ValueError`, which names the line."""
        lines = data.split(b"\n")
        for number, line in enumerate(lines, 1):
            try:
                event = from_json(line) if line.strip() else None
            except ValueError:
                if 1 < number == len(lines):
                    break  # A crash tore the last record.
                raise ValueError(f"line {number} is not JSON") from None
            try:
                self._read_event(event, number) if number > 1 else self._read_header(event)
            except ValidationError as error:
                raise ValueError(f"line {number}: {first_problem(error)}") from None
        self._end_turn(is_completed=False)
        return self._recording

    def _read_header(self, event: object) -> None:
        match event:
            case {"version": int(version)} if version <= FORMAT_VERSION:
                header = SessionHeader.model_validate(event)
            case {"version": int()}:
                raise ValueError("a newer dsh wrote it")
            case _:
                raise ValueError("it does not start with a session's header")
        self._recording.session_id, self._recording.cwd = header.id, header.cwd or ""
        self._inherited = (header.seed_length or 0) if header.delegation_depth else 0

    def _read_event(self, event: object, line: int) -> None:
        match event:
            case {"surfaceOp": {"op": "replace"}}:
                pass
            case {"seq": int(seq)} if seq < self._inherited:
                pass
            case {"type": "compaction/summary", "data": {"text": str(text)}} if text.strip():
                self._recording.calls.setdefault("compaction", []).append(
                    RecordedCall((Text(text=text),))
                )
            case {"type": "goal/check", "data": {"passed": False}}:
                # A log's command is not run, so a message takes the model on from here.
                self._task = UserMessage(message=Message.from_user("The goal is not met yet."))
            case {"type": str(name), "data": data} if name in _RECORDS:
                self._read_record(_RECORDS[name].from_data(data), line)

    def _read_record(self, record: Record, line: int) -> None:
        match record:
            case UserMessage(message=message) if message.source.kind == "user":
                self._task = record
            case AssistantAttempt():
                self._failed = record
            case AssistantMessage(message=message, usage=usage):
                unpaid = usage and usage.model_copy(update={"cost": None})
                failure = _INTERRUPTED if record.interrupted else None
                self._add(
                    RecordedCall(message.content, unpaid, record.finish == "max-tokens", failure)
                )
            case ToolReturned(message=message, error=error):
                if not (error and error.code in UNFINISHED_CODES):
                    key = len(self._steps), message.tool_call_id or ""
                    code = error.code if error else None
                    self._recording.results[key] = Expected(
                        line, record.turn, record.step, message, code
                    )
            case SubagentStarted(child=child) if child.in_process:
                self._recording.children.append(child)
            case TurnEnded(reason=reason):
                self._end_turn(is_completed=reason.kind == "completed")

    def _add(self, recorded: RecordedCall) -> None:
        self._steps.append(recorded._replace(task=self._task.message if self._task else None))
        self._task = self._failed = None

    def _end_turn(self, *, is_completed: bool) -> None:
        if failed := self._failed:
            # Under its own code it would be retried, or sent to a fallback that costs money.
            message = f"The recorded call failed here: {failed.failure.message}"
            self._add(
                RecordedCall(failed.content, failure=Failure(code="ABORTED", message=message))
            )
        elif not is_completed:
            self._recording.stops.add(len(self._steps))
        self._task = None


def first_problem(error: ValidationError) -> str:
    problem = error.errors()[0]
    return f"{'.'.join(map(str, problem['loc']))}: {problem['msg']}".removeprefix(": ")
