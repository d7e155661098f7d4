import re
from collections.abc import Iterator, Sequence

import anyio
from typing_extensions import override

from dsh_llm import (
    Adapter,
    Block,
    Delta,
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
from dsh_llm_replay._normalizer import Normalizer
from dsh_llm_replay._playback import Performance, Playback
from dsh_llm_replay._recording import Recording
from dsh_llm_replay._scripts import read_recording

_DELTA_CHARACTERS = 64


class ReplayAdapter(Adapter):
    """Each session plays a file from its start, with a cursor for each purpose of request."""

    def __init__(self, ignore: Sequence[re.Pattern[str]] = ()) -> None:
        self._ignore = ignore
        self._recordings: dict[str, Recording] = {}
        self._playbacks: dict[tuple[str, str | None], Playback] = {}

    @override
    async def stream(self, request: Request, on_delta: OnDelta) -> Reply:
        recorded = (await self.playback(request.config.model, request.session_id)).next_recorded(
            request
        )
        for delta in _deltas(recorded.content):
            on_delta(delta)
            await anyio.lowlevel.checkpoint()
        if recorded.hangs:
            await anyio.sleep_forever()
        if recorded.failure:
            raise LlmError(recorded.failure)
        if recorded.out_of_tokens:
            return Reply(recorded.content, "max-tokens", recorded.usage)
        if any(isinstance(block, ToolCall) for block in recorded.content):
            return Reply(recorded.content, "tool-calls", recorded.usage)
        if not any(isinstance(block, Text) and block.text.strip() for block in recorded.content):
            raise LlmError.of("EMPTY_RESPONSE", "The replayed step has neither text nor a call.")
        return Reply(recorded.content, "stop", recorded.usage)

    async def playback(
        self, path: str, session_id: str | None, joining: Performance | None = None
    ) -> Playback:
        if path not in self._recordings:
            self._recordings[path] = await anyio.to_thread.run_sync(read_recording, path)
        if (path, session_id) not in self._playbacks:
            performance = joining or Performance(Normalizer(self._ignore))
            self._playbacks[path, session_id] = Playback(self._recordings[path], performance)
        return self._playbacks[path, session_id]

    def assert_consumed(self) -> None:
        """Raises `REPLAY_UNFINISHED` if a session that began a file left steps of it unplayed."""
        leftovers = [
            f"Session {session} left {playback.unplayed} of the steps in {path} unplayed."
            for (path, session), playback in self._playbacks.items()
            if playback.unplayed
        ]
        if leftovers:
            raise LlmError.of("REPLAY_UNFINISHED", " ".join(leftovers))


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
