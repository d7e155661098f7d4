"""The two kinds of file that can be played."""

import json
from pathlib import Path

from pydantic import ConfigDict, JsonValue, ValidationError
from pydantic_core import from_json, to_json

from dsh_kernel import Value
from dsh_llm import Block, Failure, LlmError, Reasoning, Text, ToolCall, Usage
from dsh_llm_replay._logs import LogReader, first_problem
from dsh_llm_replay._recording import RecordedCall, Recording

_MAX_BYTES = 256 << 20


class _Written(Value):
    model_config = ConfigDict(extra="forbid")


class _Call(_Written):
    name: str
    arguments: dict[str, JsonValue] | str = "{}"


class _Step(_Written):
    text: str = ""
    reasoning: str = ""
    calls: tuple[_Call, ...] = ()
    usage: Usage | None = None
    truncated: bool = False
    error: Failure | None = None
    hang: bool = False
    purpose: str = "turn"

    def to_recorded(self, number: int) -> RecordedCall:
        content: list[Block] = [Reasoning(text=self.reasoning)] if self.reasoning else []
        content += [Text(text=self.text)] if self.text else []
        for index, call in enumerate(self.calls, 1):
            given = call.arguments
            arguments = given if isinstance(given, str) else to_json(given).decode()
            content.append(
                ToolCall(id=f"call_{number}_{index}", name=call.name, arguments=arguments)
            )
        return RecordedCall(tuple(content), self.usage, self.truncated, self.error, self.hang)


def read_recording(name: str) -> Recording:
    try:
        path = Path(name).expanduser()
        if not path.is_file() or path.stat().st_size > _MAX_BYTES:
            raise ValueError(f"there is no such file of at most {_MAX_BYTES >> 20} MiB")
        data = path.read_bytes()
        if (encoding := json.detect_encoding(data)) != "utf-8":
            data = data.decode(encoding).encode()
        if data.lstrip().startswith(b"["):
            return _read_script(name, data)
        return LogReader(name).read(data)
    except (OSError, ValueError, RuntimeError) as error:
        remedy = "Name a session log, or a JSON list of steps, as replay/PATH."
        raise LlmError.of("INVALID_REPLAY", f"Cannot replay {name}: {error}. {remedy}") from None


def _read_script(name: str, data: bytes) -> Recording:
    recording = Recording(name, is_log=False)
    for number, written in enumerate(from_json(data, allow_inf_nan=False), 1):
        try:
            step = _Step.model_validate(written)
            recording.calls.setdefault(step.purpose, []).append(step.to_recorded(number))
        except ValidationError as error:
            raise ValueError(f"step {number}: {first_problem(error)}") from None
    return recording
