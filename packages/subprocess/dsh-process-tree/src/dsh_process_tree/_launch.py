from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from dsh_process_tree._terminal import Size


class Launch(NamedTuple):
    """A checked spawn, as each operating system's `Tree` gets it."""

    program: str
    argv: Sequence[str]
    cwd: str
    env: Mapping[str, str]
    piped: Sequence[int]
    """Those of descriptors 0 to 3 whose other end we keep."""
    terminal: Size | None
    is_runner: bool = False
    """Whether it keeps the promises of `dsh_subprocess.Runner`."""
