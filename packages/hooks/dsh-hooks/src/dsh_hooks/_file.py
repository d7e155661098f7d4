"""The hooks file. One that cannot be understood is an error, as it may hold a guard."""

import json
import re
import shlex
from collections.abc import Callable, Iterator, Sequence
from difflib import get_close_matches
from fnmatch import fnmatchcase
from pathlib import Path
from typing import NamedTuple

from pydantic import BaseModel, Field, ValidationError

from dsh_hooks._dialect import Dialect, ToolView
from dsh_kernel import DshError, parse_loose_json

GUARDS = ("PreToolUse", "UserPromptSubmit")
EVENTS = (*GUARDS, "SessionStart", "PostToolUse", "Stop", "SubagentStart", "SubagentStop")
MAX_FILE_BYTES = 1 << 20


class _Handler(BaseModel):
    type: str = "command"
    command: str = ""
    args: list[str] | None = None
    timeout: float = Field(default=600, gt=0)
    condition: str | None = Field(default=None, alias="if")
    background: bool = Field(default=False, alias="async")


class _Group(BaseModel):
    matcher: str | None = None
    hooks: list[_Handler]


class _File(BaseModel):
    hooks: dict[str, list[_Group]] = {}
    disabled: bool = Field(default=False, alias="disableAllHooks")


class Hook(NamedTuple):
    event: str
    matcher: re.Pattern[str] | None
    condition: str | None
    command: str
    timeout: float
    background: bool

    @property
    def guards(self) -> bool:
        return self.event in GUARDS and not self.background

    def matches(self, names: Sequence[str]) -> bool:
        """An event with no names has nothing to match, so its matcher is ignored."""
        return not (self.matcher and names) or any(map(self.matcher.search, names))

    def admits(self, tool: ToolView) -> bool:
        """`if`, as in `Bash(git push *)`. Where it is in doubt, the hook runs."""
        if not (rule := re.fullmatch(r"(\w+)(?:\((.*)\))?", self.condition or "")):
            return True
        if rule[1] not in tool.names and (rule[1], tool.name) != ("Edit", "Write"):
            return False
        # A file tool may have an argument named `command`, which must not hide its path.
        is_file_tool = tool.name.lower() in ("read", "write", "edit")
        subject = (not is_file_tool and tool.input.get("command")) or tool.input.get("file_path")
        if not (rule[2] and isinstance(subject, str)) or re.search(r"[$`\\]", subject):
            return True
        pattern = re.sub(r"[ :]\*$", "*", rule[2].lstrip("~./")).replace("**/", "*")
        return fnmatchcase(" ".join(re.sub("[\"']", "", subject).split()), f"*{pattern}*")


def read_hooks(
    path: Path, dialect: Dialect, notify: Callable[[str], None], text: str | None = None
) -> list[Hook]:
    try:
        text = _read(path) if text is None else text
        file = _File.model_validate(parse_loose_json(text, _without_repeats))
        hooks = [] if file.disabled else list(_hooks(file, dialect, notify))
    except OSError as error:
        problem = f"it cannot be read ({error.strerror})"
    except ValidationError as error:
        first = error.errors()[0]
        message = "expected an object" if first["type"] == "model_type" else first["msg"]
        problem = f"{'.'.join(map(str, first['loc']))}: {message}".removeprefix(": ")
    except (ValueError, RecursionError) as error:
        problem = str(error)
    else:
        if not hooks:
            notify(f"{path} {'disables all hooks' if file.disabled else 'has no hooks to run'}.")
        return hooks
    raise DshError("INVALID_HOOKS", f"{path}: {problem}. Fix the file, or remove the slot.")


def _read(path: Path) -> str:
    with path.open("rb") as file:
        data = file.read(MAX_FILE_BYTES + 1)
    if len(data) > MAX_FILE_BYTES:
        raise ValueError("it is larger than 1 MiB")
    try:
        return data.decode(json.detect_encoding(data))
    except UnicodeDecodeError:
        raise ValueError("it is not Unicode text. Save it as UTF-8") from None


def _without_repeats(pairs: list[tuple[str, object]]) -> dict[str, object]:
    found: dict[str, object] = {}
    for key, value in pairs:
        if key in found and key in (*EVENTS, "hooks"):
            raise ValueError(f'"{key}" appears twice, so the first would be lost')
        found[key] = value
    return found


def _hooks(file: _File, dialect: Dialect, notify: Callable[[str], None]) -> Iterator[Hook]:
    for event, groups in file.hooks.items():
        if event not in EVENTS:
            if meant := get_close_matches(event.lower(), [e.lower() for e in GUARDS], 1, 0.85):
                right = next(each for each in GUARDS if each.lower() == meant[0])
                raise ValueError(f'"{event}" is not an event. Write "{right}"')
            notify(f"{event} hooks do not run: dsh has no such event.")
            continue
        for group in groups:
            matcher = _matcher(group.matcher, dialect)
            for each in group.hooks:
                if each.type != "command":
                    notify(f'A {event} hook of type "{each.type}" does not run: only commands do.')
                    continue
                if not each.command.strip():
                    raise ValueError(f'a {event} hook has no "command"')
                command = _command(each)
                yield Hook(event, matcher, each.condition, command, each.timeout, each.background)


def _matcher(text: str | None, dialect: Dialect) -> re.Pattern[str] | None:
    text = (text or "").strip()
    try:
        return None if text in ("", "*") else dialect.matcher(text)
    except (re.error, OverflowError) as error:
        raise ValueError(f'the matcher "{text}" is not a regular expression: {error}') from None


def _command(handler: _Handler) -> str:
    """With `args`, each word stays one word, and only `${NAME}` is expanded."""
    if handler.args is None:
        return handler.command
    return " ".join(
        "".join(
            f'"{part}"' if n % 2 else shlex.quote(part)
            for n, part in enumerate(re.split(r"(\$\{\w+\})", word))
        )
        for word in (handler.command, *handler.args)
    )
