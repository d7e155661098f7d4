"""The reference's tables: written for people, and read back by tools/api."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import fields, is_dataclass

Row = dict[str, str]


def code(*names: object) -> str:
    return ", ".join(f"`{name}`" for name in names)


def signature(arguments: Iterable[tuple[str, bool]]) -> str:
    """From each name, and whether it is required."""
    return code(*(name if required else f"{name}?" for name, required in arguments))


def field_names(kind: object) -> list[str]:
    """Of a dataclass, a named tuple or a pydantic model. Anything else has none."""
    if is_dataclass(kind):
        return [field.name for field in fields(kind)]
    return list(getattr(kind, "_fields", None) or getattr(kind, "model_fields", ()))


def table(columns: Sequence[str], rows: Iterable[Sequence[str]]) -> Iterator[str]:
    cells = [[" ".join(cell.split()).replace("|", r"\|") for cell in row] for row in rows]
    if cells:
        lines = [f"| {' | '.join(row)} |" for row in (columns, *cells)]
        yield "\n".join([lines[0], "|---" * len(columns) + "|", *lines[1:]])


def read(page: str) -> dict[str, dict[str, Row]]:
    """Each section's rows, under every name in their first cell."""
    sections: dict[str, dict[str, Row]] = {}
    chapter, rows = "", dict[str, Row]()
    for paragraph in page.strip().split("\n\n"):
        marks, _, title = paragraph.partition(" ")
        if marks == "##":
            chapter, rows = title, sections.setdefault(title, {})
        elif marks == "###":
            rows = sections.setdefault(f"{chapter}: {title}", {})
        elif marks == "|":
            columns, _, *body = (line[2:-2].split(" | ") for line in paragraph.splitlines())
            for cells in body:
                row = dict(zip(columns, cells, strict=True))
                rows.update((name, row) for name in names_in(cells[0]))
    return sections


def names_in(cell: str) -> list[str]:
    return re.findall("`([^`]+)`", cell)
