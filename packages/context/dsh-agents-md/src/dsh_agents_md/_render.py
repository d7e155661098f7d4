"""The messages that carry the files, within one budget."""

import re
from collections.abc import Iterator, Sequence

from dsh_agents_md._found import Found
from dsh_agents_md._log import CONTEXTS

BUDGET_BYTES = 65_536

_OPENINGS = (
    "Follow these instructions from the user's and the project's files. Later files win.",
    "Follow these instructions too, each for the files in and below its directory.",
)


def _reminder(text: str) -> str:
    escaped = re.sub(r"<(?=\s*/\s*system-reminder)", "&lt;", text, flags=re.IGNORECASE)
    return f"<system-reminder>\n{escaped}\n</system-reminder>"


WITHDRAWN = {
    context: _reminder(f"The instruction files {where} are gone, and no longer apply.")
    for context, where in zip(CONTEXTS, ("of the project", "of subdirectories"), strict=True)
}


def reminders(standing: Sequence[Found], nested: Sequence[Found]) -> list[str | None]:
    parts = list(_within_budget([*standing, *nested]))
    groups = (parts[: len(standing)], parts[len(standing) :])
    replaces = " They replace any earlier copy."
    return [
        _reminder("\n\n".join([opening + replaces, *group])) if group else None
        for opening, group in zip(_OPENINGS, groups, strict=True)
    ]


def _within_budget(files: Sequence[Found]) -> Iterator[str]:
    """Imports are dropped first, then the broadest. The nearest is cut if it is too long alone."""
    remaining = sum(len(file.text.encode()) for file in files if not file.is_import)
    spare = BUDGET_BYTES - remaining
    for file in files:
        data = file.text.encode()
        if len(data) <= spare if file.is_import else remaining <= BUDGET_BYTES:
            yield f"From {file.path}:\n\n{file.text}"
            spare -= len(data) * file.is_import
        elif file is files[-1]:
            start = data[:BUDGET_BYTES].decode(errors="ignore")
            yield f"From {file.path}:\n\n{start}\n\n(Truncated for length. Read it for the rest.)"
        else:
            yield f"({file.path} is left out for length. Read it if you need it.)"
        remaining -= 0 if file.is_import else len(data)
