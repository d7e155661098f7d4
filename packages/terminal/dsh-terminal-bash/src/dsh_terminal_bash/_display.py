"""Reads a terminal's bytes, for a transcript, a screen, and the shell's prompt marks."""

import codecs
import os
import re
from typing import NamedTuple

from dsh_terminal_bash._grid import Grid
from dsh_terminal_bash._transcript import Transcript

_TOKEN = re.compile(
    r"""(?P<lines>(?<=\n) (?:
        (?: [^\x00-\x08\x0a-\x1f\x7f-\x9f]{1,100}+ | \x1b\[[0-9;]{0,64}m ){0,40}+ \r\n
    )++)
    | (?P<text>[^\x00-\x08\x0a-\x1f\x7f-\x9f]{1,4096})
    | \x1b\[ (?P<parameters>[0-?]{0,64}) [ -/]{0,4} (?P<command>[@-~])
    | \x1b[\]PX^_k] (?P<string>[^\x07\x1b\n]{0,4096}) (?:\x07|\x1b\\)
    | (?P<unfinished>\x1b (?:\[[ -?]{0,68} | [\]PX^_k][^\x07\x1b\n]{0,4096}\x1b? | [ -/]{0,4}) \Z)
    | \x1b [ -/]{0,4} [0-~]
    | .""",
    re.VERBOSE | re.DOTALL,
)
_COLOUR = re.compile(r"\x1b\[[0-9;]*m")
_DRAWN = frozenset(["\r", "\n", "\b", *(f"\x1b{letter}" for letter in "78DEMc")])
_FULL_SCREEN = {"47", "1047", "1049"}


class Prompt(NamedTuple):
    serial: str
    """A prompt that is only redrawn keeps it."""
    code: int


class Display:
    def __init__(self, rows: int, columns: int) -> None:
        self.transcript = Transcript(columns)
        self.grid = self._main = Grid(rows, columns, scrolls=True)
        self.application_keys = self.takes_pastes = False
        self.prompt: Prompt | None = None
        """The latest one."""
        self.at_prompt = False
        """Whether no text has followed it."""
        self.token = os.urandom(6).hex()
        """What tells the prompt's marks from those in a program's output."""
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")
        self._unfinished = ""

    @property
    def full_screen(self) -> bool:
        return self.grid is not self._main

    def resize(self, rows: int, columns: int) -> None:
        self.transcript.columns = columns
        for grid in {self.grid, self._main}:
            grid.resize(rows, columns)

    def feed(self, data: bytes) -> bytes:
        """Gives the answer, if the program asked where the cursor is."""
        text, self._unfinished = self._unfinished + self._decoder.decode(data), ""
        answer = b""
        for token in _TOKEN.finditer(text):
            match token.lastgroup:
                case "lines":
                    self._lines(_COLOUR.sub("", token[0]))
                case "text":
                    self._text(token[0])
                case "command" if token[0] == "\x1b[6n":
                    answer = answer or b"\x1b[%d;%dR" % self.grid.cursor()
                case "command":
                    self._command(token[0], token["parameters"], token["command"])
                case "string":
                    self._string(token["string"])
                case "unfinished":
                    self._unfinished = token[0]
                case _ if token[0] in _DRAWN:
                    self._control(token[0])
        return answer

    def _lines(self, text: str) -> None:
        """A flood is mostly plain lines, which are far cheaper in bulk."""
        lines = text.split("\r\n")[:-1]
        self.at_prompt = self.at_prompt and not any(lines)
        for start in range(0, len(text), 4096):
            self.grid.feed(text[start : start + 4096])
        if not self.full_screen:
            self.transcript.write_lines(lines)

    def _text(self, text: str) -> None:
        self.at_prompt = False
        self.grid.feed(text)
        if not self.full_screen:
            self.transcript.write(text)

    def _control(self, control: str) -> None:
        self.grid.feed(control)
        if self.full_screen:
            return
        match control:
            case "\n":
                self.transcript.newline()
            case "\r":
                self.transcript.to_column(0)
            case "\b":
                self.transcript.move(-1)
            case "\x1bM":
                self.transcript.up(1)

    def _command(self, sequence: str, parameters: str, command: str) -> None:
        if parameters.startswith("?") and command in "hl":
            self._set_modes(set(parameters[1:].split(";")), command == "h")
        elif command != "m" and re.fullmatch(r"\x1b\[[0-9;]*.", sequence):
            self.grid.feed(sequence)
            if not self.full_screen:
                self._edit(command, int(parameters.partition(";")[0] or 0))

    def _edit(self, command: str, number: int) -> None:
        match command:
            case "A":
                self.transcript.up(number or 1)
            case "C" | "D":
                self.transcript.move((number or 1) * (1 if command == "C" else -1))
            case "G":
                self.transcript.to_column((number or 1) - 1)
            case "H":
                self.transcript.newline()
            case "K" if number != 1:
                self.transcript.erase(whole_row=number == 2)
            case "J" if number == 0:
                self.transcript.erase(below=True)

    def _set_modes(self, modes: set[str], on: bool) -> None:
        if "1" in modes:
            self.application_keys = on
        if "2004" in modes:
            self.takes_pastes = on
        if modes & _FULL_SCREEN:
            self.grid = Grid(*self._main.size, scrolls=False) if on else self._main

    def _string(self, string: str) -> None:
        if string == f"133;A;{self.token}":
            # A full-screen program that was killed never gave the screen back.
            self.grid = self._main
        elif mark := re.fullmatch(rf"133;D;([0-9]{{1,3}});{self.token};(.*)", string):
            self.prompt, self.at_prompt = Prompt(mark[2], int(mark[1])), True
