"""One session's way through one recording."""

import os
from collections import Counter
from collections.abc import Iterator

from dsh_kernel import DshError
from dsh_llm import Block, LlmError, Request, Text, ToolCall
from dsh_llm_replay._normalizer import Normalizer
from dsh_llm_replay._recording import Expected, RecordedCall, Recording
from dsh_llm_replay._wording import is_our_error, may_run_now, shows_the_same_notebook
from dsh_transcript import Result

_NO_SUMMARY = RecordedCall((Text(text="The recording holds no summary of this part."),))


class Performance:
    """What an agent shares with its subagents."""

    def __init__(self, normalizer: Normalizer) -> None:
        self.normalizer = normalizer
        self.matched = 0
        self.difference: str | None = None


class Playback:
    def __init__(self, recording: Recording, performance: Performance) -> None:
        self.recording = recording
        self.performance = performance
        self.played = Counter[str]()
        self.unstarted = list(recording.children)
        self._awaited: dict[str | None, tuple[ToolCall, Expected]] = {}

    @property
    def unplayed(self) -> int:
        """A log's summaries do not count: when they are needed depends on the window."""
        calls = self.recording.calls
        purposes = ["turn"] if self.recording.is_log else calls
        return sum(len(calls[purpose]) - self.played[purpose] for purpose in purposes)

    def next_recorded(self, request: Request) -> RecordedCall:
        if self.performance.difference:
            raise LlmError.of("REPLAY_DIFFERS", self.performance.difference)
        purpose, recording = request.purpose, self.recording
        calls = recording.calls.get(purpose, [])
        if self.played[purpose] == len(calls):
            if recording.is_log and purpose == "compaction":
                return _NO_SUMMARY
            missing = f"{recording.path} has no {purpose} step {len(calls) + 1}."
            raise LlmError.of("REPLAY_EXHAUSTED", f"{missing} Add one, or use a real model.")
        recorded = calls[self.played[purpose]]
        self.played[purpose] += 1
        return recorded._replace(content=tuple(self._for_this_run(recorded.content, request)))

    def repeat_refusal(self, call_id: str) -> None:
        """The recorded model went on as if such a call had done nothing, so it must do nothing."""
        call, expected = self._awaited.get(call_id, (None, None))
        if call and expected and may_run_now(call.name, expected.error_code):
            raise DshError(str(expected.error_code), expected.message.text.removeprefix("Error: "))

    def compare(self, result: Result) -> None:
        performance, now = self.performance, result.message
        if performance.difference or not (awaited := self._awaited.pop(now.tool_call_id, None)):
            return
        call, expected = awaited
        # The order of what a search finds may depend on the files' times.
        is_search = result.call is not None and result.call.traits.kind == "search"
        saved = str(result.meta.get("saved", ""))
        lines = performance.normalizer.difference(
            expected.message, now, any_order=is_search, saved=saved
        )
        code = result.error.code if result.error else None
        is_reworded = (code == expected.error_code and is_our_error(code)) or (
            call.name == "read" and shows_the_same_notebook(expected.message.text, now.text)
        )
        if lines is None or is_reworded:
            performance.matched += 1
            return
        performance.difference = (
            f"A tool result differs from {self.recording.path}, line {expected.line} "
            f"(turn {expected.turn}, step {expected.step}; - recorded, + now):\n"
            f"{call.name} {call.arguments[:200]}\n{lines}"
        )

    def _for_this_run(self, content: tuple[Block, ...], request: Request) -> Iterator[Block]:
        used = {call.id for message in request.messages for call in message.tool_calls}
        for block in content:
            if not isinstance(block, ToolCall):
                yield block
                continue
            arguments = block.arguments
            if self.recording.is_log:
                arguments = self.performance.normalizer.arguments_for(request, arguments)
            call_id = f"call_{os.urandom(8).hex()}" if block.id in used else block.id
            call = ToolCall(id=call_id, name=block.name, arguments=arguments)
            if expected := self.recording.results.get((self.played["turn"], block.id)):
                self._awaited[call_id] = call, expected
            yield call
