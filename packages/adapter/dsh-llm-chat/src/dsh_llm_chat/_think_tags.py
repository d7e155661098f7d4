"""Servers with no parser for a model's reasoning leave it at the start of the text, in tags."""

from collections.abc import Callable

_OPENING, _CLOSING = "<think>", "</think>"
_MOST_BLANKS = 1024


class ThinkTags:
    """Sorts streamed text. Only a block at the very start is reasoning: later tags are quoted."""

    def __init__(self, reasoning: Callable[[str], None], text: Callable[[str], None]) -> None:
        self._add_reasoning = reasoning
        self._add_text = text
        self._held = ""
        self._is_inside = False
        self.add: Callable[[str], None] = self._before

    def flush(self) -> None:
        (self._add_reasoning if self._is_inside else self._add_text)(self._held)
        self._held = ""

    def _before(self, piece: str) -> None:
        text, self._held = self._held + piece, ""
        start = text.lstrip()
        if start.startswith(_OPENING):
            self.add, self._is_inside = self._inside, True
            self.add(start.removeprefix(_OPENING))
        elif _OPENING.startswith(start) and len(text) < _MOST_BLANKS:
            self._held = text
        else:
            self.add = self._add_text
            self.add(text)

    def _inside(self, piece: str) -> None:
        thought, closing, rest = (self._held + piece).partition(_CLOSING)
        cut = thought.rfind("<")
        may_close = not closing and cut >= 0 and _CLOSING.startswith(thought[cut:])
        thought, self._held = (thought[:cut], thought[cut:]) if may_close else (thought, "")
        self._add_reasoning(thought)
        if closing:
            self.add, self._is_inside = self._after, False
            self.add(rest)

    def _after(self, piece: str) -> None:
        if text := piece.lstrip("\r\n"):
            self.add = self._add_text
            self.add(text)
