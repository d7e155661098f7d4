"""The two kinds of file that can be played."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from pydantic import ConfigDict, JsonValue, ValidationError
from pydantic_core import from_json, to_json

from dsh_kernel import Value
from dsh_llm import Block, Failure, LlmError, Reasoning, Text, ToolCall, Usage
from dsh_session import FORMAT_VERSION, AssistantAttempt, AssistantMessage

_MAX_BYTES = 256 << 20
_INTERRUPTED = Failure(code="ABORTED", message="The recorded answer was interrupted here.")


class Take(NamedTuple):
    """One model call. The content is streamed first, whatever follows."""

    content: tuple[Block, ...]
    usage: Usage | None = None
    out_of_tokens: bool = False
    failure: Failure | None = None
    hangs: bool = False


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

    def to_take(self, number: int) -> Take:
        content: list[Block] = [Reasoning(text=self.reasoning)] if self.reasoning else []
        content += [Text(text=self.text)] if self.text else []
        for index, call in enumerate(self.calls, 1):
            given = call.arguments
            arguments = given if isinstance(given, str) else to_json(given).decode()
            content.append(
                ToolCall(id=f"call_{number}_{index}", name=call.name, arguments=arguments)
            )
        return Take(tuple(content), self.usage, self.truncated, self.error, self.hang)


def read_takes(name: str) -> dict[str, list[Take]]:
    """By the purpose of the request that each answers."""
    try:
        path = Path(name).expanduser()
        if not path.is_file() or path.stat().st_size > _MAX_BYTES:
            raise ValueError(f"there is no such file of at most {_MAX_BYTES >> 20} MiB")
        data = path.read_bytes()
        if (encoding := json.detect_encoding(data)) != "utf-8":
            data = data.decode(encoding).encode()
        if data.lstrip().startswith(b"["):
            return _read_script(data)
        return {"turn": list(_read_log(data))}
    except (OSError, ValueError, RuntimeError) as error:
        remedy = "Name a session log, or a JSON list of steps, as replay/PATH."
        raise LlmError.of("INVALID_REPLAY", f"Cannot replay {name}: {error}. {remedy}") from None


def _read_script(data: bytes) -> dict[str, list[Take]]:
    takes: dict[str, list[Take]] = {}
    for number, written in enumerate(from_json(data, allow_inf_nan=False), 1):
        try:
            step = _Step.model_validate(written)
            takes.setdefault(step.purpose, []).append(step.to_take(number))
        except ValidationError as error:
            raise ValueError(f"step {number}: {_first_problem(error)}") from None
    return takes


def _read_log(data: bytes) -> Iterator[Take]:
    lines = data.split(b"\n")
    if not lines[0].strip():
        raise ValueError("it does not start with a session's header")
    for number, line in enumerate(lines, 1):
        try:
            event = from_json(line) if line.strip() else None
        except ValueError:
            if 1 < number == len(lines):
                return  # A crash tore the last record.
            raise ValueError(f"line {number} is not JSON") from None
        try:
            if number == 1:
                _check_header(event)
            elif take := _recorded(event):
                yield take
        except ValidationError as error:
            raise ValueError(f"line {number}: {_first_problem(error)}") from None


def _check_header(header: object) -> None:
    match header:
        case {"version": int(version)} if version <= FORMAT_VERSION:
            return
        case {"version": int()}:
            raise ValueError("a newer dsh wrote it")
    raise ValueError("it does not start with a session's header")


def _recorded(event: object) -> Take | None:
    match event:
        case {"surfaceOp": {"op": "replace"}}:
            pass  # It rewrote the history, and no model said it.
        case {"type": AssistantAttempt.type, "data": data}:
            attempt = AssistantAttempt.from_data(data)
            return Take(attempt.content, failure=attempt.failure)
        case {"type": AssistantMessage.type, "data": data}:
            said = AssistantMessage.from_data(data)
            failure = _INTERRUPTED if said.interrupted else None
            return Take(said.message.content, said.usage, said.finish == "max-tokens", failure)
    return None


def _first_problem(error: ValidationError) -> str:
    problem = error.errors()[0]
    return f"{'.'.join(map(str, problem['loc']))}: {problem['msg']}".removeprefix(": ")
