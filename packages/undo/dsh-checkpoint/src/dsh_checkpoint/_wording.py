"""Paths and diffs, cut to what a person will read."""

from collections.abc import Sequence

_MOST_LINES, _LEAST_LINES_A_FILE, _MOST_COLUMNS = 300, 20, 300


def shown(path: str) -> str:
    return path if path.isprintable() else ascii(path)


def some(paths: Sequence[str]) -> str:
    more = f" and {len(paths) - 8:,} more" if paths[8:] else ""
    return ", ".join(map(shown, paths[:8])) + more


def excerpt(diffs: Sequence[str]) -> str:
    """The files share the lines, so that a long one does not hide the rest."""
    lines: list[str] = []
    for number, diff in enumerate(diffs):
        if (room := _MOST_LINES - len(lines)) < _LEAST_LINES_A_FILE:
            return "\n".join([*lines, f"... diffs not shown: {len(diffs) - number:,}"])
        share, own = max(_LEAST_LINES_A_FILE, room // (len(diffs) - number)), diff.split("\n")
        lines += (f"{e[:_MOST_COLUMNS]}..." if e[_MOST_COLUMNS:] else e for e in own[:share])
        if own[share:]:
            lines.append(f"... lines not shown: {len(own) - share:,}")
    return "\n".join(lines)
