"""The message that is being written."""

import re
import time

import anyio
from prompt_toolkit.buffer import Buffer
from prompt_toolkit.completion import Completer, DynamicCompleter
from prompt_toolkit.document import Document
from prompt_toolkit.history import History
from prompt_toolkit.input import Input, create_input
from prompt_toolkit.input.vt100_parser import Vt100Parser
from typing_extensions import override

MAX_CHARACTERS = 16 << 20
_FOLD_CHARACTERS, _FOLD_LINES = 1000, 10
_FOLDED = re.compile(r"\[paste \d+: [\d,]+ characters\]")
_PAUSE_SECONDS = 1.0
_PASTE_END = "\x1b[201~"


class TooLongError(Exception):
    pass


class Editor:
    """A long paste stands in the buffer as a short label, so that editing stays quick."""

    def __init__(self, history: History) -> None:
        self.completer: Completer | None = None
        self._paused_at = 0.0
        self.buffer = Buffer(
            history=history,
            completer=DynamicCompleter(lambda: self.completer),
            complete_while_typing=True,
            on_text_changed=self._changed,
        )
        self._pastes: dict[str, str] = {}

    def fold(self, pasted: str) -> str:
        text = pasted.replace("\r\n", "\n").replace("\r", "\n")
        if len(text) <= _FOLD_CHARACTERS and text.count("\n") <= _FOLD_LINES:
            return text
        label = f"[paste {len(self._pastes) + 1}: {len(text):,} characters]"
        self._pastes[label] = text
        return label

    def unfolded(self, typed: str) -> str:
        return _FOLDED.sub(lambda label: self._pastes.get(label[0], label[0]), typed)

    def take(self, buffer: Buffer) -> str:
        """Empty `buffer` and give its whole text. After an error it is as it was."""
        typed, text = buffer.text, self.unfolded(buffer.text)
        if len(text) > MAX_CHARACTERS:
            message = "The message is over 16 MiB. Put the material in a file, and name the file."
            raise TooLongError(message)
        if text == typed:
            buffer.append_to_history()
        else:
            buffer.history.store_string(text)
        buffer.reset()
        # As `well_formed`, whose package would delay the first key.
        return re.sub("[\ud800-\udfff]", "\ufffd", text)

    def give_back(self, text: str) -> None:
        """A message that was not delivered goes back to where it can be edited."""
        self.buffer.document = Document(
            "\n".join(filter(None, [self.buffer.text, self.fold(text)]))
        )

    def complete_a_sole_command(self) -> None:
        state = self.buffer.complete_state
        if state and len(state.completions) == 1 and re.fullmatch(r"/[\w-]+", self.buffer.text):
            self.buffer.go_to_completion(0)

    async def wait_for_a_pause(self) -> None:
        while self.buffer.text:
            if (left := self._paused_at - time.monotonic()) <= 0:
                return
            await anyio.sleep(left)

    def _changed(self, _: Buffer) -> None:
        self._paused_at = time.monotonic() + _PAUSE_SECONDS


class _PasteParser(Vt100Parser):
    """The library searches the whole of a paste again for each kilobyte that arrives."""

    @override
    def reset(self, request: bool = False) -> None:
        super().reset(request)
        self._held: list[str] = []
        self._edge = ""

    @override
    def feed(self, data: str) -> None:
        recent = self._edge + data
        self._edge = recent[-len(_PASTE_END) :]
        self._held.append(data)
        if not self._in_bracketed_paste or _PASTE_END in recent:
            held, self._held = self._held, []
            super().feed("".join(held))


def keyboard() -> Input:
    keys = create_input()
    if parser := getattr(keys, "vt100_parser", None):  # Windows has none.
        vars(keys)["vt100_parser"] = _PasteParser(parser.feed_key_callback)
    return keys
