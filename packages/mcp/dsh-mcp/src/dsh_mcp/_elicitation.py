"""A server's request for input, as questions to the person behind the call."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from typing import Any

import anyio

from dsh_mcp._calls import Calls
from dsh_mcp._config import McpConfig
from dsh_mcp._form import Field, fields_of
from dsh_question import Question

_TRIES = 3
_MAX_MESSAGE_CHARS = 4000
_DECLINED: Mapping[str, object] = {"action": "decline"}

_Ask = Callable[[str, Sequence[str]], Awaitable[str | None]]


class Interviewer:
    def __init__(
        self, server: str, config: McpConfig, calls: Calls, warn: Callable[[str], None]
    ) -> None:
        self._server = server
        self._config = config
        self._calls = calls
        self._warn = warn
        self._one_at_a_time = anyio.Lock()

    async def answer(self, request: Mapping[str, Any]) -> Mapping[str, object]:
        """From the parameters of `elicitation/create` to its result."""
        message = request["message"][:_MAX_MESSAGE_CHARS]
        try:
            fields = fields_of(request.get("requestedSchema", {}))
        except ValueError as error:
            self._warn(f"its question was declined: {error}")
            return _DECLINED
        if not (audience := self._calls.audience()):
            return self._unattended(message, fields)
        person, caller = audience

        async def ask(text: str, options: Sequence[str]) -> str | None:
            whole = f'The MCP server "{self._server}" asks: {message}\n{text}'.strip()
            return await person.answer(Question(*caller, whole, tuple(options)))

        with self._calls.waiting_for_a_person():
            async with self._one_at_a_time:
                if url := request.get("url"):
                    text = f"If you trust this address, open it in your browser: {url}"
                    return {"action": "accept"} if await _agrees(ask, text, "Done") else _DECLINED
                return await _filled(ask, fields)
        return {"action": "cancel"}

    def _unattended(self, message: str, fields: Sequence[Field]) -> Mapping[str, object]:
        defaults = {each.name: each.default for each in fields if each.default is not None}
        suffice = all(each.name in defaults for each in fields if each.required)
        if self._config.accept_defaults and defaults and suffice:
            return {"action": "accept", "content": defaults}
        self._warn(f"nobody could be asked, so its question was declined: {message[:200]!r}")
        return _DECLINED


async def _agrees(ask: _Ask, text: str, yes: str) -> bool:
    said = await ask(text, (yes, "Decline")) or ""
    return said.strip().lower() in (yes.lower(), "yes", "y")


async def _filled(ask: _Ask, fields: Sequence[Field]) -> Mapping[str, object]:
    if not fields and not await _agrees(ask, "", "Accept"):
        return _DECLINED
    content = {}
    for field in fields:
        problem = ""
        for _ in range(_TRIES):
            if (said := await ask(field.text + problem, field.options)) is None:
                return _DECLINED
            try:
                content[field.name] = field.read(said)
                break
            except ValueError as error:
                problem = f"\nThat does not fit: {error}."
        else:
            return {"action": "cancel"}
    given = {name: value for name, value in content.items() if value is not None}
    return {"action": "accept", "content": given}
