"""Plays a session log or a script as the model `replay/PATH`."""

import os
from collections import Counter
from collections.abc import AsyncIterator, Iterator

import anyio
from typing_extensions import override

from dsh_kernel import plugin
from dsh_llm import (
    Adapter,
    Block,
    Delta,
    Llm,
    LlmError,
    OnDelta,
    Reasoning,
    ReasoningDelta,
    Reply,
    Request,
    Text,
    TextDelta,
    ToolCall,
    ToolCallDelta,
)
from dsh_llm_replay._recordings import Take, read_takes

__all__ = ["ReplayAdapter", "llm_replay"]

_DELTA_CHARACTERS = 64


class ReplayAdapter(Adapter):
    """Each session plays a file from its start, with a cursor for each purpose of request."""

    def __init__(self) -> None:
        self._takes: dict[str, dict[str, list[Take]]] = {}
        self._played: dict[tuple[str, str | None], Counter[str]] = {}

    @override
    async def stream(self, request: Request, on_delta: OnDelta) -> Reply:
        take = await self._next_take(request)
        for delta in _deltas(take.content):
            on_delta(delta)
            await anyio.lowlevel.checkpoint()
        if take.hangs:
            await anyio.sleep_forever()
        if take.failure:
            raise LlmError(take.failure)
        content = tuple(_with_unused_ids(take.content, request))
        if take.out_of_tokens:
            return Reply(content, "max-tokens", take.usage)
        if any(isinstance(block, ToolCall) for block in content):
            return Reply(content, "tool-calls", take.usage)
        if not any(isinstance(block, Text) and block.text.strip() for block in content):
            raise LlmError.of("EMPTY_RESPONSE", "The replayed step has neither text nor a call.")
        return Reply(content, "stop", take.usage)

    def assert_consumed(self) -> None:
        """Raises `REPLAY_UNFINISHED` if a session that began a file left steps of it unplayed."""
        leftovers = [
            f"Session {session} left {left} of the steps in {path} unplayed."
            for (path, session), played in self._played.items()
            if (left := sum(map(len, self._takes[path].values())) - played.total())
        ]
        if leftovers:
            raise LlmError.of("REPLAY_UNFINISHED", " ".join(leftovers))

    async def _next_take(self, request: Request) -> Take:
        path, purpose = request.config.model, request.purpose
        if path not in self._takes:
            self._takes[path] = await anyio.to_thread.run_sync(read_takes, path)
        takes = self._takes[path].get(purpose, [])
        played = self._played.setdefault((path, request.session_id), Counter())
        if played[purpose] == len(takes):
            message = (
                f"{path} has no {purpose} step {len(takes) + 1}. Add one, or use a real model."
            )
            raise LlmError.of("REPLAY_EXHAUSTED", message)
        played[purpose] += 1
        return takes[played[purpose] - 1]


def _deltas(content: tuple[Block, ...]) -> Iterator[Delta]:
    def pieces(text: str) -> Iterator[str]:
        return (text[at : at + _DELTA_CHARACTERS] for at in range(0, len(text), _DELTA_CHARACTERS))

    for block in content:
        if isinstance(block, Text):
            yield from map(TextDelta, pieces(block.text))
        elif isinstance(block, Reasoning):
            yield from map(ReasoningDelta, pieces(block.text))
        elif isinstance(block, ToolCall):
            yield from map(ToolCallDelta, pieces(block.arguments))


def _with_unused_ids(content: tuple[Block, ...], request: Request) -> Iterator[Block]:
    used = {call.id for message in request.messages for call in message.tool_calls}
    for block in content:
        if isinstance(block, ToolCall) and block.id in used:
            yield block.model_copy(update={"id": f"call_{os.urandom(8).hex()}"})
        else:
            yield block


@plugin
async def llm_replay(llm: Llm) -> AsyncIterator[None]:
    with llm.register_adapter(["replay"], ReplayAdapter()):
        yield
