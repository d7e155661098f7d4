"""The file of keys. No message quotes it, and a damaged one is never written over."""

import json
import os
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from dsh_credentials import checked_key
from dsh_kernel import DshError
from dsh_private_file import locked, write_whole

_VERSION = 1
_MAX_BYTES = 1 << 20


class Entry(NamedTuple):
    address: str
    key: str | None = None
    command: str | None = None
    path: str | None = None
    """The command's PATH."""

    def __repr__(self) -> str:  # type: ignore[explicit-override]
        return f"Entry({self.address})"


def read_entries(path: Path) -> dict[str, Entry]:
    try:
        with path.open("rb") as file:
            mode, data = os.fstat(file.fileno()).st_mode, file.read(_MAX_BYTES + 1)
        entries = _parse(data)
    except (FileNotFoundError, NotADirectoryError):
        return {}
    except OSError as error:
        raise _unreadable(f"{path} cannot be read: {error.strerror}.") from None
    except (ValueError, RecursionError) as error:
        why = "it is not Unicode text" if isinstance(error, UnicodeError) else error
        remedy = "Correct it, or move it away and run `dsh login` again."
        raise _unreadable(f"{path} is damaged ({why}), and was left as it is. {remedy}") from None
    if os.name == "posix" and mode & 0o077:
        raise _unreadable(f"Other users can open {path}, so it is not used. Run: chmod 600 {path}")
    return entries


def _parse(data: bytes) -> dict[str, Entry]:
    if len(data) > _MAX_BYTES:
        raise ValueError("it is larger than 1 MiB")
    match json.loads(data):
        case {"version": int(version)} if version > _VERSION:
            raise ValueError(f"its format {version} needs a newer dsh")
        case {"version": int(), "keys": dict(keys)}:
            return {name: _entry(name, fields) for name, fields in keys.items()}
    raise ValueError('it lacks "version" or "keys"')


def _entry(name: str, fields: object) -> Entry:
    match fields:
        case {"address": str(address), "command": str(command), **rest} if command:
            path = rest.get("path")
            return Entry(address, command=command, path=path if isinstance(path, str) else None)
        case {"address": str(address), "key": str(key)}:
            try:
                return Entry(address, key=checked_key(key))
            except DshError:
                pass
    raise ValueError(f'{name!a:.40} needs an "address", and a "key" or a "command"')


def replace_entry(
    path: Path,
    name: str,
    entry: Entry | None,
    only_if: Callable[[Entry | None], bool] = lambda _: True,
) -> bool:
    try:
        with locked(path):
            entries = read_entries(path)
            if not only_if(entries.get(name)):
                return False
            keys = {
                each: {field: value for field, value in kept._asdict().items() if value}
                for each, kept in {**entries, name: entry}.items()
                if kept
            }
            write_whole(path, json.dumps({"version": _VERSION, "keys": keys}, indent=2))
            return True
    except OSError as error:
        reason = error.strerror or "another process holds its lock"
        message = f"{path} cannot be written: {reason}. Check DSH_HOME."
        raise DshError("CREDENTIALS_UNWRITABLE", message) from None


def _unreadable(message: str) -> DshError:
    return DshError("CREDENTIALS_UNREADABLE", message)
