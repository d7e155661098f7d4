"""The only way by which a user's, a model's or a tool's words get into a span."""

import json
from collections.abc import Iterator, Sequence
from contextlib import suppress

from pydantic import BaseModel
from pydantic_core import from_json

from dsh_agent import PlannedTurn
from dsh_credentials import Credentials
from dsh_kernel import DshError, FromEnv, Next, Scope, well_formed
from dsh_launch import Launch
from dsh_llm import Block, Image, Message, Reasoning, ToolCall
from dsh_secrets import SHORTEST_SECRET, looks_secret, redact, secret_values
from dsh_session import TurnReason

MAX_CHARS, MAX_MESSAGES = 16_000, 20
_SHORTEST_PART = 12


class Content:
    """Unless content is wanted, each method that makes some gives `None`."""

    def __init__(self, launch: Launch, scope: Scope, *, is_wanted: bool) -> None:
        self._launch, self._scope, self._is_wanted = launch, scope, is_wanted
        self._secrets: set[str] = set()

    async def around_turn(
        self, turn: PlannedTurn, rest: Next[PlannedTurn, TurnReason]
    ) -> TurnReason:
        await self.find_secrets()  # A login or a swap may have added one.
        return await rest(turn)

    async def find_secrets(self) -> None:
        if not self._is_wanted:
            return
        environment = self._launch.environment
        found = secret_values(environment)
        found += (environment.get(name, "") for name in self._launch.secret_names)
        for mount in self._scope.mounts:
            found += _in_settings(mount.config, is_secret=False)
        if credentials := self._scope.find(Credentials):
            with suppress(DshError):  # The model's request reports a store that is damaged.
                for name, stored in credentials.list().items():
                    if not stored.runs_command:
                        found.append(await credentials.key(name, stored.address) or "")
        # A header is "Bearer TOKEN", and the token may turn up alone.
        forms = (form for each in found for form in (each.strip(), *each.split()[-1:]))
        self._secrets.update(form for form in forms if len(form) >= SHORTEST_SECRET)

    def text(self, text: str | None) -> str | None:
        return self._safe(text) if self._is_wanted and text else None

    def instructions(self, system: str) -> str | None:
        text = self.text(system)
        return text and _json([{"type": "text", "content": text}])

    def messages(self, messages: Sequence[Message]) -> str | None:
        if not (self._is_wanted and messages):
            return None
        last = messages[-MAX_MESSAGES:]
        return _json([{"role": each.role, "parts": self._parts(each)} for each in last])

    def answer(self, blocks: Sequence[Block], finish: str) -> str | None:
        if not (self._is_wanted and blocks):
            return None
        parts = [self._part(block) for block in blocks]
        return _json([{"role": "assistant", "parts": parts, "finish_reason": finish}])

    def _parts(self, message: Message) -> list[dict[str, object]]:
        if message.role != "tool":
            return [self._part(block) for block in message.content]
        result = {"id": message.tool_call_id, "response": self._safe(message.text)}
        return [{"type": "tool_call_response", **result}]

    def _part(self, block: Block) -> dict[str, object]:
        if isinstance(block, ToolCall):
            arguments: object = self._safe(block.arguments)
            with suppress(ValueError):
                arguments = from_json(str(arguments), allow_inf_nan=False)
            name = self._safe(block.name)
            return {"type": "tool_call", "id": block.id, "name": name, "arguments": arguments}
        if isinstance(block, Image):
            return {"type": "text", "content": self._safe(f"[image: {block.attachment.label}]")}
        kind = "reasoning" if isinstance(block, Reasoning) else "text"
        return {"type": kind, "content": self._safe(block.text)}

    def _safe(self, text: str) -> str:
        """It is redacted before it is cut, since half a key would go unrecognised."""
        escaped = (
            json.dumps(each, ensure_ascii=in_ascii)[1:-1]
            for each in self._secrets
            for in_ascii in (False, True)
        )
        hidden = {each for each in (*self._secrets, *escaped) if each in text}
        hidden.update(part for each in self._secrets for part in _cut_parts(each, text))
        text = redact(text, [*hidden, *secret_values({"url": text})[:100]])
        if (excess := len(text) - MAX_CHARS) > 0:
            text = f"{text[:MAX_CHARS]}\n[{excess:,} characters left out]"
        return well_formed(text)


def _cut_parts(secret: str, text: str) -> Iterator[str]:
    """A tool may have cut its output in the middle of a secret."""
    for size in range(_SHORTEST_PART, len(secret)):
        if not (parts := [part for part in (secret[:size], secret[-size:]) if part in text]):
            return
        yield from parts


def _in_settings(value: object, *, is_secret: bool) -> Iterator[str]:
    if isinstance(value, FromEnv):
        yield value.look_up()
    elif isinstance(value, str):
        yield from [value] if is_secret else secret_values({"url": value})
    elif isinstance(value, BaseModel | dict):
        for name, each in dict(value).items():
            holds = is_secret or name in ("env", "headers") or looks_secret(str(name))
            yield from _in_settings(each, is_secret=holds)
    elif isinstance(value, list | tuple):
        for each in value:
            yield from _in_settings(each, is_secret=is_secret)


def _json(value: object) -> str:
    return well_formed(json.dumps(value, ensure_ascii=False))
