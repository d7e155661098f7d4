"""The answer that is arriving, which the log does not hold yet."""

from collections.abc import Iterator

from dsh_web_ui._markdown import Drawn, Stream
from dsh_web_ui._nodes import Node
from dsh_web_ui._outbox import Update


class _Part:
    """Its reasoning, or its text."""

    def __init__(self) -> None:
        self.unsent: list[str] = []
        self._stream = Stream()
        self._text: list[str] = []
        self._raw: list[str] = []
        self._done: list[Node] = []
        self._open: list[Node] = []

    def advance(self) -> tuple[str, Drawn]:
        text, self.unsent = "".join(self.unsent), []
        drawn = self._stream.add(text)
        self._text.append(text)
        self._done += drawn.done
        if drawn.open is not None:
            self._open, self._raw = drawn.open, []
        self._raw.append(drawn.raw)
        return text, drawn

    def so_far(self) -> tuple[str, Drawn]:
        return "".join(self._text), Drawn([*self._done], self._open, "".join(self._raw))


class ArrivingAnswer:
    def __init__(self) -> None:
        self._parts: dict[str, _Part] = {}

    def __bool__(self) -> bool:
        return bool(self._parts)

    def add(self, part: str, text: str) -> None:
        if part not in self._parts:
            self._parts[part] = _Part()
        self._parts[part].unsent.append(text)

    def news(self) -> Iterator[Update]:
        """What has come since the last time."""
        for name, part in self._parts.items():
            if part.unsent:
                yield _delta(name, *part.advance())

    def so_far(self) -> Iterator[Update]:
        """For a page that has just come: all that `news` has given."""
        for name, part in self._parts.items():
            yield _delta(name, *part.so_far())


def _delta(part: str, text: str, drawn: Drawn) -> Update:
    return {"type": "delta", "part": part, "text": text, **drawn._asdict()}
