"""What the front matter of a skill or a command means."""

import re
from pathlib import PurePath

from dsh_markdown_files import Document, DocumentError, parse_document
from dsh_skill import COMMAND_PATTERN, NAME_PATTERN, Broken, Command, Skill

_KEYS = ("name", "description", "argument-hint", "disable-model-invocation", "user-invocable")
_MAX_SUMMARY_CHARS = 100


def parse_skill(text: str, path: PurePath) -> Skill | Broken:
    try:
        return as_skill(parse_document(text, path))
    except DocumentError as error:
        return Broken(str(path), str(error))


def as_skill(file: Document) -> Skill:
    path = file.path
    if not file.header:
        raise DocumentError(1, "a skill starts with ---, a description, and --- again")
    names = (
        file.fields.get("name", ""),
        path.parent.name if path.name == "SKILL.md" else path.stem,
    )
    if not (name := next((each for each in names if re.fullmatch(NAME_PATTERN, each)), None)):
        raise file.fault("name", "must be up to 64 letters, digits and hyphens")
    if not (description := file.line("description")):
        raise file.fault("description", "is missing. Say when the skill should be used")
    return Skill(
        name,
        description,
        file.body,
        str(path),
        for_model=not file.flag("disable-model-invocation", default=False),
        for_user=file.flag("user-invocable", default=True),
        argument_hint=file.line("argument-hint"),
        unused_keys=file.keys_besides(*_KEYS),
    )


def as_command(file: Document, folder: PurePath) -> Skill:
    parts = file.path.relative_to(folder).with_suffix("").parts
    if not re.fullmatch(COMMAND_PATTERN, parts[-1]):
        raise DocumentError(1, "its name cannot be typed. Use only letters, digits, - _ and .")
    if not file.body:
        raise DocumentError(len(file.header) + 1, "it has no text. Write the prompt in it")
    opening = file.body.partition("\n")[0].strip("# \t")[:_MAX_SUMMARY_CHARS]
    return Skill(
        parts[-1],
        file.line("description") or opening,
        file.body,
        str(file.path),
        for_model=False,
        for_user=file.flag("user-invocable", default=True),
        argument_hint=file.line("argument-hint"),
        unused_keys=file.keys_besides(*_KEYS, "arguments"),
        command=Command(":".join(parts), tuple(re.findall(r"\w[\w-]*", file.plain("arguments")))),
    )
