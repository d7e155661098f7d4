"""Adds a server to the user's profile, or takes one out, and changes nothing else in it."""

import codecs
import os
import re
import stat
import tomllib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from difflib import SequenceMatcher
from pathlib import Path
from typing import Any

import tomlkit
from tomlkit.exceptions import TOMLKitError

from dsh_kernel import DshError, decode_text
from dsh_private_file import locked, write_whole
from dsh_profile import Folders, Profile, load_profile, suggestion

_RESERVED = ("extends", "description", "model")


class ProfileFile:
    """A name means the user's file of that name, which may hide a shipped one."""

    def __init__(self, name: str, folders: Folders) -> None:
        is_path = name.endswith(".toml") or "/" in name or os.sep in name
        named = Path(name).expanduser() if is_path else folders.user / f"{name}.toml"
        self.path = named.resolve()  # A link into the user's dotfiles stays a link.
        if self.path.is_relative_to(folders.shipped.resolve()):
            message = f"{self.path} is one of dsh's own profiles. Name one of yours with --profile."
            raise DshError("INVALID_PROFILE", message)
        self._folders = folders
        is_shipped = not is_path and (folders.shipped / f"{name}.toml").is_file()
        self._parent = name if is_shipped else "default"

    def add(self, name: str, settings: Mapping[str, object]) -> None:
        with self._editing():
            profile, text = self._read()
            if name in profile.slots or name in _RESERVED:
                is_server = name in _servers(profile)
                remedy = f"`dsh mcp remove {name}` removes it" if is_server else "Pick another name"
                what = "a server" if is_server else "a slot or a key"
                raise DshError(
                    "DUPLICATE_SLOT", f'The profile has {what} named "{name}". {remedy}.'
                )
            table = tomlkit.table()
            table.update({key: _inline(value) for key, value in settings.items()})
            newline = "\r\n" if "\r\n" in text else "\n"
            gap = newline * (2 - text.endswith("\n") - text.endswith(newline * 2)) if text else ""
            edited = text + gap + tomlkit.dumps({name: table}).replace("\n", newline)
            self._write(edited, _parsed(text) | {name: settings}, keep_mode=False)

    def remove(self, name: str) -> None:
        with self._editing():
            profile, text = self._read()
            if name not in (servers := _servers(profile)):
                hint = f"{suggestion(name, servers)} " if servers else ""
                message = (
                    f'{self.path} has no MCP slot "{name}". {hint}`dsh mcp list` shows the file '
                    "of each server: pass a profile as --profile, and edit a JSON file by hand."
                )
                raise DshError("INVALID_SERVER", message)
            if (origin := profile.slots[name]["use"].origin) != str(self.path):
                message = f'"{name}" comes from {origin}. Pass that file as --profile.'
                raise DshError("INVALID_SERVER", message)
            (document := tomlkit.parse(text)).remove(name)
            expected = {key: value for key, value in _parsed(text).items() if key != name}
            self._write(_with_comments_of(text, document.as_string()), expected, keep_mode=True)

    @contextmanager
    def _editing(self) -> Iterator[None]:
        try:
            with locked(self._folders.user):
                yield
        except OSError as error:
            raise self._unchanged(error.strerror or "another process holds its lock") from None
        except (TOMLKitError, ValueError) as error:
            raise self._unchanged(str(error)) from None

    def _read(self) -> tuple[Profile, str]:
        if self.path.exists():
            return load_profile(str(self.path), self._folders), decode_text(self.path.read_bytes())
        parent = load_profile(str(self._folders.shipped / f"{self._parent}.toml"), self._folders)
        return parent, tomlkit.dumps({"extends": self._parent})

    def _write(self, text: str, expected: Mapping[str, object], *, keep_mode: bool) -> None:
        """A new server may bring a key, so the file is then the owner's alone."""
        if _parsed(text) != expected:
            raise self._unchanged("the edit would change other settings too")
        mode = stat.S_IMODE(self.path.stat().st_mode) if keep_mode else None
        if self.path.exists() and self.path.read_bytes().startswith(codecs.BOM_UTF8):
            text = f"\ufeff{text}"
        # It is written as text, which on Windows would double each carriage return.
        write_whole(self.path, text.replace(os.linesep, "\n").removesuffix("\n"))
        if mode is not None:
            self.path.chmod(mode)

    def _unchanged(self, reason: str) -> DshError:
        message = f"{self.path} was not changed: {reason}. Edit it by hand."
        return DshError("PROFILE_UNWRITABLE", message)


def _servers(profile: Profile) -> list[str]:
    uses = {name: slot["use"].value for name, slot in profile.slots.items()}
    return [name for name, use in uses.items() if use in ("mcp", "dsh-mcp")]


def _parsed(text: str) -> dict[str, Any]:
    return tomllib.loads(text)


def _inline(value: object) -> object:
    if not isinstance(value, dict):
        return value
    table = tomlkit.inline_table()
    table.update({key: _inline(member) for key, member in value.items()})
    return table


def _with_comments_of(before: str, after: str) -> str:
    """tomlkit drops a table with all that follows it, such as the next table's comment."""
    old, new = (re.split(r"(?<=\n)", text) for text in (before, after))
    parts = []
    for kind, start, end, *span in SequenceMatcher(None, old, new, autojunk=False).get_opcodes():
        if kind != "equal":
            parts += re.findall(r"(?m)^[ \t]*#.*\n?(?:\r?\n)?", "".join(old[start:end]))
        parts += new[slice(*span)]
    text = "".join(parts)
    return re.sub(r"(\r?\n)(?:\r?\n)+\Z", r"\1", text)
