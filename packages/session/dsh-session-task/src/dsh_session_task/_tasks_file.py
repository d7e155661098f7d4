"""A folder of tasks. It only grows, and a task that fails to be made leaves nothing in it."""

import json
import os
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from dsh_kernel import DshError, decode_text

TASKS = "tasks.jsonl"


@contextmanager
def drafting(folder: Path, name: str) -> Iterator[Path]:
    """An empty folder for the task's files. Raises `INVALID_OUTPUT`."""
    if not re.fullmatch(r"\w[\w.-]{0,99}", name) or name == TASKS:
        problem = "A task's name has up to 100 letters, digits, dots and dashes"
        raise DshError("INVALID_OUTPUT", f"{problem}. Give another with --name.")
    is_new = not os.path.lexists(folder)
    try:
        folder.mkdir(0o700, parents=True, exist_ok=True)
        _require_room(folder, name)
        with TemporaryDirectory(prefix=".draft-", dir=folder) as scratch:
            (draft := Path(scratch, name)).mkdir(0o700)
            yield draft
    except OSError as error:
        problem = f"Cannot write the task in {folder}: {error.strerror or error}"
        raise DshError("INVALID_OUTPUT", f"{problem}. Name another folder with --into.") from None
    finally:
        with suppress(OSError):
            if is_new:
                folder.rmdir()


def publish(draft: Path, folder: Path, task: Mapping[str, object]) -> None:
    """The rename claims the name, and one write adds the line, so commands may run at once."""
    before = _require_room(folder, draft.name)
    line = json.dumps(task, ensure_ascii=False).encode(errors="backslashreplace") + b"\n"
    place = draft.rename(folder / draft.name)
    try:
        with open(folder / TASKS, "ab", opener=lambda at, flags: os.open(at, flags, 0o600)) as file:
            file.write(b"\n" + line if before and not before.endswith(b"\n") else line)
    except OSError:
        place.rename(draft)
        raise


def _require_room(folder: Path, name: str) -> bytes:
    """Gives the tasks file as it is."""
    path = folder / TASKS
    data = path.read_bytes() if path.exists() else b""
    text = decode_text(data)
    if b"\0" in data or text.lstrip().startswith("["):
        problem = f"A line can be added only to JSON lines in UTF-8, which {path} is not"
        raise DshError("INVALID_OUTPUT", f"{problem}. Name another folder with --into.")
    if os.path.lexists(folder / name) or name in map(_id_of, re.split("[\r\n]", text)):
        problem = f"{folder} has a task named {name} already"
        raise DshError("INVALID_OUTPUT", f"{problem}. Give this one another name with --name.")
    return data


def _id_of(line: str) -> str | None:
    with suppress(ValueError, LookupError, TypeError, RecursionError):
        return str(json.loads(line.lstrip("\ufeff"))["id"])
    return None
