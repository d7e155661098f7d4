"""What a program sends: one JSON object a line. The program can write anything there."""

from collections.abc import Iterator
from typing import NamedTuple

from pydantic_core import from_json

from dsh_kernel import DshError

MAX_FRAME_BYTES = 16 << 20
MAX_NAME_CHARS = 200


class Ready(NamedTuple):
    """The interpreter works, and the program is about to start."""


class Called(NamedTuple):
    id: int
    name: str
    arguments: str


class Cancelled(NamedTuple):
    id: int


Frame = Ready | Called | Cancelled


class FrameReader:
    """`Ready` comes first and once. Calls count from 1, so that none can be sent twice."""

    def __init__(self, max_bytes: int = MAX_FRAME_BYTES) -> None:
        self.is_ready = False
        self._max_bytes = max_bytes
        self._line = bytearray()
        self._calls = 0

    def feed(self, data: bytes) -> Iterator[Frame]:
        """The frames that `data` completes. Raises `PROGRAM_PROTOCOL` at the first bad one."""
        *ends, rest = data.split(b"\n")
        for end in ends:
            self._add(end)
            line, self._line = self._line, bytearray()
            yield self._parsed(line)
        self._add(rest)

    def _add(self, data: bytes) -> None:
        if len(self._line) + len(data) > self._max_bytes:
            raise _broken(f"one call was over {self._max_bytes:,} bytes. Send less at a time")
        self._line += data

    def _parsed(self, line: bytearray) -> Frame:
        try:
            fields = from_json(line, allow_inf_nan=False)
        except ValueError:
            fields = None
        match fields:
            case {"ready": True} if not self.is_ready:
                self.is_ready = True
                return Ready()
            case {"call": number, "name": str(name), "arguments": str(arguments)} if (
                self.is_ready
                and type(number) is int
                and number == self._calls + 1
                and len(name) <= MAX_NAME_CHARS
            ):
                self._calls = number
                return Called(number, name, arguments)
            case {"cancel": number} if type(number) is int and 0 < number <= self._calls:
                return Cancelled(number)
        raise _broken(
            f"it wrote {bytes(line[:60])!r} to the channel of its calls. "
            "Call tools only through `tools`, and leave alone descriptors that you did not open"
        )


def _broken(why: str) -> DshError:
    return DshError("PROGRAM_PROTOCOL", f"the program was stopped: {why}.")
