"""The terminal: finished text goes to its scrollback, and a few lines below are redrawn."""

import sys
import time
from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import suppress
from typing import Literal

import anyio
from anyio.abc import TaskGroup
from prompt_toolkit.application import Application
from prompt_toolkit.filters import Condition, has_completions
from prompt_toolkit.formatted_text import ANSI
from prompt_toolkit.key_binding import KeyBindings, KeyPressEvent
from prompt_toolkit.keys import Keys
from prompt_toolkit.layout import (
    AnyContainer,
    BufferControl,
    CompletionsMenu,
    ConditionalContainer,
    Dimension,
    DynamicContainer,
    FormattedTextControl,
    HSplit,
    Layout,
    VerticalAlign,
    Window,
)
from prompt_toolkit.layout.processors import PasswordProcessor, Processor
from prompt_toolkit.output import create_output
from prompt_toolkit.output.vt100 import Vt100_Output
from prompt_toolkit.styles import Style
from prompt_toolkit.widgets import SearchToolbar

from dsh_chat._dialog import Dialog
from dsh_chat._editor import Editor, TooLongError, keyboard
from dsh_chat._style import styled
from dsh_command import one_line

_GLANCE_SECONDS = 0.1
_SHIFT_ENTER = "[13;2u"
"""After Esc, as kitty's keyboard protocol has it."""
_MENU = "bg:default fg:default"
_STYLE = {
    "prompt": "ansicyan bold",
    "completion-menu": _MENU,
    "completion-menu.completion.current": f"{_MENU} noreverse ansicyan bold",
    "completion-menu.meta.completion": f"{_MENU} dim",
    "completion-menu.meta.completion.current": f"{_MENU} ansicyan",
    "scrollbar.background": _MENU,
    "scrollbar.button": _MENU,
}


class Occupant(ABC):
    """What is on the screen, and what its keys do."""

    @abstractmethod
    def live_lines(self, width: int) -> list[str]: ...

    @abstractmethod
    def status_line(self, width: int) -> str: ...

    @abstractmethod
    def submit(self, text: str) -> None: ...

    def interrupt(self) -> bool:
        """Whether there was anything to stop."""
        return False

    def on_key(self, action: Literal["take back", "unfold", "edit", "plan"]) -> None:  # noqa: B027
        """The first puts what is queued back in the editor."""


class Screen:
    def __init__(self, editor: Editor, occupant: Occupant) -> None:
        self.editor = editor
        self.occupant = occupant
        self.closed = anyio.Event()
        """Set after `close`, or when the terminal is gone."""
        self._drawn: anyio.Event | None = None
        self._output = create_output()
        if isinstance(self._output, Vt100_Output):
            self._output.enable_cpr = False  # Nothing here depends on the cursor's row.
        self._app: Application[None] | None = None
        self._unprinted: list[str] = []
        self._dialog: Dialog | None = None
        self._one_dialog = anyio.Lock()
        self._is_waiting = False
        self._leaving_until = 0.0
        search = SearchToolbar()
        self._prompt = _input(BufferControl(editor.buffer, search_buffer_control=search.control))
        self._field, self._search = self._prompt, search

    @property
    def width(self) -> int:
        return max(self._output.get_size().columns - 1, 20)

    def print(self, *lines: str) -> None:
        """Add to the scrollback. The lines must be safe already: see `styled`."""
        self._unprinted += lines
        if self._app:
            self._app.invalidate()
        else:
            self._flush()

    def warn(self, text: str) -> None:
        self.print(styled(text, "yellow"))

    def notify(self, text: str, *, bell: bool, desktop: bool) -> None:
        """A terminal that has no desktop notifications ignores their sequence."""
        # With a semicolon, some would take the text for another of their commands.
        sequence = f"\x1b]9;dsh: {one_line(text, 120).replace(';', ',')}\x1b\\"
        with suppress(OSError):
            self._output.write_raw(sequence * desktop + "\a" * bell)
            self._output.flush()

    def refresh(self) -> None:
        if self._app:
            self._app.invalidate()

    def close(self) -> None:
        if self._app and self._app.is_running and not self._app.is_done:
            self._app.exit()

    async def ask(self, dialog: Dialog, *introduction: str, unprompted: bool = False) -> str | None:
        """It waits for a pause in typing, so that keys meant for a message cannot answer it.

        An `unprompted` one comes at any moment, so it waits until there is no draft at all.
        """
        async with self._one_dialog:
            await (self._wait_behind_the_draft() if unprompted else self.editor.wait_for_a_pause())
            self.print(*introduction)
            masks: list[Processor] = [PasswordProcessor()] if dialog.is_secret else []
            self._focus(dialog, _input(BufferControl(dialog.buffer, input_processors=masks)))
            try:
                await dialog.answered.wait()
            finally:
                self._focus(None, self._prompt)
                if unprompted and not dialog.answered.is_set():
                    self.print(styled("  The question is withdrawn.", "dim"))
                    self.editor.give_back(self.editor.take(dialog.buffer))
        return dialog.answer

    async def _wait_behind_the_draft(self) -> None:
        self._is_waiting = True
        try:
            while self.editor.buffer.text and self._is_waiting:
                self.refresh()
                await anyio.sleep(_GLANCE_SECONDS)
        finally:
            self._stop_waiting()

    def _stop_waiting(self) -> None:
        self._is_waiting = False
        self.refresh()

    async def open(self, tasks: TaskGroup) -> None:
        """Return once the prompt is drawn and takes keys."""
        if self._drawn is None:
            self._drawn = anyio.Event()
            tasks.start_soon(self._run, self._drawn)
        await self._drawn.wait()

    async def aclose(self) -> None:
        self.close()
        with anyio.CancelScope(shield=True):
            await self.closed.wait()

    async def _run(self, drawn: anyio.Event) -> None:
        app = self._app = Application(
            self._layout(),
            Style.from_dict(_STYLE),
            include_default_pygments_style=False,
            key_bindings=self._bindings(),
            erase_when_done=True,
            min_redraw_interval=0.04,
            before_render=lambda _: self._flush(),
            after_render=lambda _: drawn.set(),
            input=keyboard(),
            output=self._output,
        )
        app.ttimeoutlen = app.timeoutlen = 0.05  # How long Esc may be the start of another key.
        try:
            with suppress(EOFError, OSError):
                await app.run_async(set_exception_handler=False, handle_sigint=False)
        finally:
            self._app = None
            self._flush()
            drawn.set()
            self.closed.set()

    def _flush(self) -> None:
        # The library's own way leaves raw mode for a moment, which garbles keys typed just then.
        if lines := self._unprinted:
            self._unprinted = []
            with suppress(OSError):
                if self._app:
                    self._app.renderer.erase()
                self._output.write_raw("\n".join(lines) + "\n")
                self._output.flush()

    def _focus(self, dialog: Dialog | None, field: Window) -> None:
        self._dialog, self._field = dialog, field
        if self._app:
            self._app.layout.focus(field)
            self._app.invalidate()

    def _layout(self) -> Layout:
        def above() -> list[str]:
            asked = ["", *self._dialog.lines(self.width)] if self._dialog else []
            room = max(self._output.get_size().rows - 6, 1)
            return (asked or [*self.occupant.live_lines(self.width), ""])[-room:]

        def below() -> list[str]:
            if time.monotonic() < self._leaving_until:
                return ["", styled("  Ctrl-C again leaves", "yellow")]
            hint = styled(f"  {self._dialog.hint}", "dim") if self._dialog else ""
            if self._is_waiting:
                hint = styled("  A question waits · Ctrl-G shows it and keeps your draft", "yellow")
            return [hint, self.occupant.status_line(self.width)]

        menu = CompletionsMenu(max_height=8, scroll_offset=1)
        rows: list[AnyContainer] = [
            _text(above),
            DynamicContainer(lambda: self._field),
            self._search,
            ConditionalContainer(menu, Condition(lambda: self._dialog is None)),
            _text(below),
        ]
        return Layout(HSplit(rows, align=VerticalAlign.TOP), self._field)

    def _bindings(self) -> KeyBindings:
        keys, editor = KeyBindings(), self.editor
        asking = Condition(lambda: self._dialog is not None)
        typing = Condition(lambda: bool(self._app and not self._app.layout.is_searching))
        empty = Condition(lambda: not editor.buffer.text)

        def insert(event: KeyPressEvent, text: str) -> None:
            event.current_buffer.insert_text(text)

        keys.add("enter", filter=typing)(self._enter)
        keys.add("escape", *_SHIFT_ENTER, filter=typing)(lambda event: insert(event, "\n"))
        keys.add("escape", "enter", filter=typing)(lambda event: insert(event, "\n"))
        keys.add("c-j", filter=typing)(lambda event: insert(event, "\n"))
        keys.add(Keys.BracketedPaste)(lambda event: insert(event, editor.fold(event.data)))
        keys.add("escape", filter=typing)(lambda _: self._escape())
        keys.add("c-c", filter=typing)(lambda _: self._control_c())
        keys.add("c-d", filter=empty & ~asking)(lambda _: self.close())
        keys.add("c-o")(lambda _: self.occupant.on_key("unfold"))
        keys.add("s-tab", filter=~asking & ~has_completions)(lambda _: self.occupant.on_key("plan"))
        waiting = Condition(lambda: self._is_waiting) & typing
        keys.add("c-g", filter=waiting)(lambda _: self._stop_waiting())
        keys.add("c-g", filter=typing & ~waiting & ~asking)(lambda _: self.occupant.on_key("edit"))
        keys.add("up", filter=asking)(lambda _: self._move(-1))
        keys.add("down", filter=asking)(lambda _: self._move(1))
        if sys.platform != "win32":
            keys.add("c-z")(lambda event: event.app.suspend_to_background())
        return keys

    def _move(self, step: int) -> None:
        if self._dialog:
            self._dialog.move(step)

    def _enter(self, event: KeyPressEvent) -> None:
        buffer, occupant = event.current_buffer, self.occupant
        try:
            if event.data.startswith("\x1b[27;"):  # The library takes it for a plain Enter.
                buffer.insert_text("\n")
            elif buffer.document.text_before_cursor.endswith("\\"):
                buffer.delete_before_cursor()
                buffer.insert_text("\n")
            elif self._dialog and self._dialog.fits_nothing:
                self._leave_picker(self._dialog, occupant)
            elif self._dialog:
                self._dialog.accept(self.editor.take(buffer))
            elif buffer.text.strip():
                self.editor.complete_a_sole_command()
                occupant.submit(self.editor.take(buffer))
        except TooLongError as error:
            self.print(styled(str(error), "red"))

    def _leave_picker(self, dialog: Dialog, occupant: Occupant | None = None) -> None:
        """A command or a sentence was meant for the prompt. One word stays, to be corrected."""
        if occupant and dialog.buffer.text.startswith("/"):
            occupant.submit(self.editor.take(dialog.buffer))
        elif " " in dialog.buffer.text.strip():
            self.editor.give_back(self.editor.take(dialog.buffer))
        elif occupant:
            return
        dialog.close(None)

    def _escape(self) -> None:
        if self._dialog and self._dialog.fits_nothing:
            self._leave_picker(self._dialog)
        elif self._dialog:
            self._dialog.close(None)
        elif self.editor.buffer.complete_state:
            self.editor.buffer.cancel_completion()
        elif not self.occupant.interrupt():
            self.occupant.on_key("take back")

    def _control_c(self) -> None:
        if self.occupant.interrupt():
            return
        if self.editor.buffer.text:
            self.editor.buffer.reset()
        elif time.monotonic() < self._leaving_until:
            self.close()
        else:
            self._leaving_until = time.monotonic() + 3


def _text(lines: Callable[[], list[str]]) -> Window:
    return Window(FormattedTextControl(lambda: ANSI("\n".join(lines()))), dont_extend_height=True)


def _input(control: BufferControl) -> Window:
    return Window(
        control,
        height=Dimension(min=1, max=12),
        dont_extend_height=True,
        wrap_lines=True,
        get_line_prefix=lambda line, wraps: [("class:prompt", "  " if line or wraps else "> ")],
    )
