"""A question that takes the prompt's place until it is answered."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import anyio
from prompt_toolkit.buffer import Buffer

from dsh_chat._style import styled
from dsh_command import one_line

if TYPE_CHECKING:
    from dsh_slash import Choice

_ROWS = 8


class Dialog:
    """With `current`, typing narrows the choices. Without, what is typed is itself the answer.

    Then nothing is selected at first, so that a stray Enter answers nothing.
    """

    def __init__(
        self,
        title: str,
        choices: "Sequence[Choice]",
        hint: str,
        current: str | None = None,
        *,
        is_secret: bool = False,
    ) -> None:
        self.hint, self.is_secret = hint, is_secret
        self.buffer = Buffer(on_text_changed=self._typed)
        self.answered = anyio.Event()
        self.answer: str | None = None
        self._title, self._narrows = title, current is not None
        self._all = self._shown = choices
        first = 0 if self._narrows else None
        self._index = next((i for i, c in enumerate(choices) if c.value == current), first)

    @property
    def fits_nothing(self) -> bool:
        return self._narrows and not self._shown

    def move(self, step: int) -> None:
        if self._shown:
            start = min(-step, 0) if self._index is None else self._index
            self._index = (start + step) % len(self._shown)

    def accept(self, typed: str) -> None:
        if self._index is not None and self._shown:
            self.close(self._shown[self._index].value)
        elif typed.strip() and not self._narrows:
            self.close(typed.strip())

    def close(self, answer: str | None) -> None:
        self.answer = answer
        self.answered.set()

    def lines(self, width: int) -> list[str]:
        top = max(0, min((self._index or 0) - _ROWS // 2, len(self._shown) - _ROWS))
        lines = [styled(one_line(self._title, width), "bold")]
        for index, (_, label, detail) in enumerate(self._shown[top : top + _ROWS], top):
            text = one_line(label, max(width - len(detail) - 6, 10))
            row = styled(f"→ {text}", "cyan") if index == self._index else f"  {text}"
            lines.append(f"{row}  {styled(detail, 'dim')}")
        if len(self._shown) > _ROWS or self.fits_nothing:
            lines.append(styled(f"  {len(self._shown)} to choose from", "dim"))
        return lines

    def _typed(self, buffer: Buffer) -> None:
        self._index = 0 if self._narrows else None
        if self._narrows:
            wanted = buffer.text.lower()
            self._shown = [choice for choice in self._all if wanted in " ".join(choice).lower()]
