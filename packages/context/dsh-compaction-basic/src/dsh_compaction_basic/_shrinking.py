"""One compaction. It is worked out aside, and reaches the history whole or not at all."""

from collections.abc import Sequence
from dataclasses import dataclass

from dsh_compaction import ESSENTIALS, Trigger
from dsh_compaction_basic._cuts import SHORTEST_RESULT, choose_cut, prune, shorten, squeeze
from dsh_compaction_basic._settings import Room
from dsh_compaction_basic._summary import Summariser
from dsh_compaction_basic._tokens import TokenCounter
from dsh_kernel import DshError, Events
from dsh_llm import Message, Source, Text, message_tokens
from dsh_session import HISTORY, MessageShortened, UserMessage

_LONGEST_OLD_RESULT = 2048
_SOURCE = Source(kind="plugin", name="compaction")


@dataclass
class Shrinking:
    summariser: Summariser
    counter: TokenCounter
    room: Room
    trigger: Trigger
    pending: Sequence[Message]
    events: Events

    async def run(self) -> None:
        session = self.summariser.session
        history = session.project(HISTORY)
        messages, seqs, stamp = history.messages[:], history.seqs[:], history.rewritten_at
        cut, pruned = self._plan(messages)
        # Pruning alone must free a good share, or the cached prefix would break at every step.
        enough = self.trigger != "demand" and message_tokens(pruned) <= self._spare() * 3 // 4
        summary = None
        if cut and not (enough and pruned != messages):
            text = await self.summariser.summarise(messages[:cut], pruned[:cut])
            summary = self._summary_message(text, messages[:cut], [*pruned[cut:], *self.pending])
            if message_tokens([summary]) >= message_tokens(messages[:cut]):
                if pruned[cut:] == messages[cut:]:
                    message = "The summary was no shorter than the history, so it was not used."
                    raise DshError("COMPACTION_SUMMARY", message)
                summary = None
        elif pruned == messages:
            raise DshError("COMPACTION_EMPTY", "There is nothing to compact yet.")
        lost = await self._lost(messages, [summary, *pruned[cut:]] if summary else pruned)
        if session.project(HISTORY).rewritten_at != stamp:
            raise DshError("COMPACTION_CHANGED", "The history changed meanwhile. Compact again.")
        if summary:
            session.append(UserMessage(message=summary), replaces=(seqs[0], seqs[cut - 1]))
        for index in range(cut if summary else 0, len(messages)):
            if pruned[index] is not messages[index]:
                record = MessageShortened(message=pruned[index])
                session.append(record, replaces=(seqs[index], seqs[index]))
        for essential in lost:
            session.append(UserMessage(message=essential))

    async def _lost(self, before: Sequence[Message], after: Sequence[Message]) -> list[Message]:
        """They share half of the room that is left, so they cannot bring on the next compaction."""
        kept = {each.text for each in await self.events.run(ESSENTIALS, after, _nothing)}
        lost = [
            each
            for each in await self.events.run(ESSENTIALS, before, _nothing)
            if each.text not in kept
        ]
        room, told = min(self._spare() - message_tokens(after), self.room.prompt // 2) // 2, []
        for done, message in enumerate(sorted(lost, key=lambda each: len(each.text))):
            text = shorten(message.text, max(room // (len(lost) - done), SHORTEST_RESULT))
            told.append(Message(role="user", content=(Text(text=text),), source=message.source))
            room -= message_tokens(told[-1:])
        return told

    def _spare(self) -> int:
        """What the history may take below the trigger, in guessed tokens."""
        return (
            int(self.room.trigger / self.counter.scale)
            - self.counter.fixed
            - message_tokens(self.pending)
        )

    def _plan(self, messages: list[Message]) -> tuple[int, list[Message]]:
        """How many messages a summary would replace, and all of them with long results cut."""
        keep = int(self.room.keep / self.counter.scale)
        cut = len(messages) if self.trigger == "demand" else choose_cut(messages, keep)
        most = max(keep, self._spare() // 2)
        kept = squeeze(messages[cut:], most)
        if message_tokens(kept) > most and any(message.role == "assistant" for message in kept):
            cut, kept = len(messages), []  # The bulk is not in results, so only a summary helps.
        longest = min(_LONGEST_OLD_RESULT, self.room.prompt // 8)
        return cut, prune(messages[:cut], longest) + kept

    def _summary_message(
        self, text: str, replaced: Sequence[Message], following: Sequence[Message]
    ) -> Message:
        content = [Text(text=f"<compacted-summary>\n{text}\n</compacted-summary>")]
        if self.trigger != "demand" and not any(each.source.kind == "user" for each in following):
            content += _running_request(replaced, self.room.prompt // 8)
        return Message(role="user", content=tuple(content), source=_SOURCE)


async def _nothing(_: Sequence[Message]) -> tuple[Message, ...]:
    return ()


def _running_request(messages: Sequence[Message], limit: int) -> list[Text]:
    """The task stays in the user's own words, so that a summary of summaries cannot bend it."""
    for message in reversed(messages):
        if message.source.kind == "user":
            return [Text(text=f"\nThe user's current request:\n{shorten(message.text, limit)}")]
        if message.source == _SOURCE:
            return [block for block in message.content[1:] if isinstance(block, Text)]
    return []
