"""The user's own files. They are on the harness's machine, whatever the agent's world is."""

import os
from collections.abc import Callable
from pathlib import Path, PurePath

import anyio.to_thread

from dsh_agents_md._found import Found, with_imports
from dsh_disk.formats import format_of
from dsh_disk.places import read_whole, reading
from dsh_launch import Launch
from dsh_markdown_files import Mentioned, is_a_path, mentions, tidied
from dsh_portable.errors import HostError

MAX_FILE_BYTES = 1 << 20


class UserFiles:
    def __init__(self, launch: Launch, warn: Callable[[str], None]) -> None:
        others = () if launch.isolated else (Path(os.path.expanduser("~/.claude/CLAUDE.md")),)
        self._paths = (*others, launch.home / "AGENTS.md")
        self._warn = warn

    async def find(self) -> list[Found]:
        found: dict[str, Found] = {}
        for path in self._paths:
            try:
                real, text = await _read(path)
                found[text] = Found(path, text, real)
            except HostError as error:
                if error.code not in ("FS_NOT_FOUND", "FS_NOT_DIRECTORY", "FS_NOT_REGULAR_FILE"):
                    self._warn(f"{path} was left out: {error}")
        present = [each for each in found.values() if each.text]
        return await with_imports(present, self._imports, self._warn)

    async def _imports(self, file: Found) -> list[Mentioned]:
        """No sandbox judges these, so only Markdown files beside the user's own are read."""
        found = []
        for name in filter(is_a_path, mentions(file.text)):
            path = Path(os.path.normpath(file.path.parent / os.path.expanduser(name)))
            why = "your own file may import only Markdown files in its folder"
            if any(path.is_relative_to(own.parent) for own in self._paths):
                try:
                    real, text = await _read(path)
                    if real.suffix.lower() == ".md":
                        found.append(Mentioned(path, text))
                        continue
                except HostError as error:
                    why = str(error)
            self._warn(f"@{name} in {file.path} was left out: {why}")
        return found


async def _read(path: Path) -> tuple[PurePath, str]:
    return await anyio.to_thread.run_sync(_read_here, str(path), abandon_on_cancel=True)


def _read_here(path: str) -> tuple[PurePath, str]:
    with reading(path, policy=None) as (real, file):
        data = read_whole(file, real, MAX_FILE_BYTES)
    return PurePath(real), tidied(format_of(data, real).shown(data))
