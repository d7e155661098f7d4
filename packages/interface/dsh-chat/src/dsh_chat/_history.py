"""What was typed in earlier chats."""

import json
import logging
import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from prompt_toolkit.history import History
from typing_extensions import override

_LONGEST = 10_000
_READ_BYTES = 256 << 10


class PromptHistory(History):
    """One JSON string a line, owner-only. Several chats may append at once."""

    def __init__(self, path: Path) -> None:
        super().__init__()
        self.path = path

    @override
    def load_history_strings(self) -> Iterator[str]:
        lines: list[bytes] = []
        with suppress(OSError), self.path.open("rb") as file:
            file.seek(max(file.seek(0, os.SEEK_END) - _READ_BYTES, 0))
            lines = file.read().splitlines()
        for line in reversed(lines):
            with suppress(ValueError, RecursionError):
                if isinstance(text := json.loads(line), str):
                    yield text

    @override
    def store_string(self, string: str) -> None:
        if len(string) > _LONGEST or string.lstrip().startswith("/login "):  # It may hold a key.
            return
        try:
            self.path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            with open(self.path, "ab", opener=lambda p, flags: os.open(p, flags, 0o600)) as file:
                file.write(json.dumps(string).encode() + b"\n")
        except OSError as error:
            logging.getLogger("dsh").warning("%s cannot be written: %s", self.path, error.strerror)
