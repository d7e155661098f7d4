"""SKILL.md as people write it: YAML where that works, and `key: value` lines where it does not."""

import re
from pathlib import PurePath

import yaml

from dsh_kernel import well_formed
from dsh_skill import NAME_PATTERN, Broken, Skill

_MAX_HEADER_CHARS = 16_384
_MAX_BRACKETS = 200
"""PyYAML takes quadratic time in their depth."""
_KEYS = ("name", "description", "disable-model-invocation", "user-invocable")
_FLAGS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}


class _UnusableError(Exception):
    def __init__(self, line: int, reason: str) -> None:
        super().__init__(f"line {line}: {reason}")


def parse_skill(text: str, path: PurePath) -> Skill | Broken:
    try:
        return _parse(re.split(r"\r\n?|\n", text), path)
    except _UnusableError as error:
        return Broken(str(path), str(error))


def _parse(lines: list[str], path: PurePath) -> Skill:
    start = next((n for n, line in enumerate(lines) if line.strip()), 0)
    fences = [n for n, line in enumerate(lines) if line.rstrip() == "---"]
    if fences[:1] != [start]:
        raise _UnusableError(start + 1, "a skill starts with ---, a description, and --- again")
    if len(fences) < 2:
        raise _UnusableError(start + 1, "the front matter is never closed with ---")
    # Blank lines stand in for the opening, so that the line numbers stay true.
    header = [""] * (start + 1) + lines[start + 1 : fences[1]]
    if sum(map(len, header)) + len(header) > _MAX_HEADER_CHARS:
        raise _UnusableError(start + 1, f"the front matter is over {_MAX_HEADER_CHARS} characters")
    fields = _strictly(header) or _leniently(header)

    def fault(key: str, reason: str) -> _UnusableError:
        found = (n for n, line in enumerate(header) if line.startswith(key))
        return _UnusableError(next(found, start) + 1, f"`{key}` {reason}")

    def flag(key: str, default: str) -> bool:
        if (
            value := _FLAGS.get(fields.get(key, default).partition("#")[0].strip().lower())
        ) is None:
            raise fault(key, "must be true or false")
        return value

    names = (fields.get("name", ""), path.parent.name if path.name == "SKILL.md" else path.stem)
    if not (name := next((each for each in names if re.fullmatch(NAME_PATTERN, each)), None)):
        raise fault("name", "must be up to 64 letters, digits and hyphens")
    if not (description := " ".join(fields.get("description", "").split())):
        raise fault("description", "is missing. Say when the skill should be used")
    return Skill(
        name,
        well_formed(description),
        "\n".join(lines[fences[1] + 1 :]).strip(),
        str(path),
        for_model=not flag("disable-model-invocation", "false"),
        for_user=flag("user-invocable", "true"),
    )


def _strictly(header: list[str]) -> dict[str, str] | None:
    text = "\n".join(header)
    if text.count("[") + text.count("{") > _MAX_BRACKETS:
        return None
    try:
        # This loader makes only strings, lists and dicts, so `name: no` stays a name.
        loaded = yaml.load(text, yaml.BaseLoader)
    except (yaml.YAMLError, OverflowError, RecursionError, ValueError):
        return None
    fields = {key: loaded[key] for key in _KEYS if isinstance(loaded, dict) and key in loaded}
    return fields if all(isinstance(value, str) for value in fields.values()) else None


def _leniently(header: list[str]) -> dict[str, str]:
    fields: dict[str, str] = {}
    key = None
    for number, line in enumerate(header, 1):
        if found := re.match(r"([\w-]+)[ \t]*:(.*)", line):
            key, value = found[1], found[2].strip()
            fields[key] = "" if re.fullmatch(r"[>|][-+]?", value) else value
        elif key and line.startswith((" ", "\t", "- ")):
            fields[key] += f" {line.strip()}"
        elif line.strip() and not line.startswith("#"):
            raise _UnusableError(number, "expected `key: value`")
    return {key: re.sub(r"""^(["'])(.*)\1$""", r"\2", text.strip()) for key, text in fields.items()}
