"""A Jupyter notebook as a person sees it: cells and their output, without the encoded images."""

import json
import re
from collections.abc import Iterator

from pydantic import BaseModel, ConfigDict, ValidationError

_MAX_OUTPUT_CHARS = 2000
_COLOUR = r"\x1b\[[0-9;]*m"

_Lines = str | list[str]


class _Part(BaseModel):
    model_config = ConfigDict(defer_build=True)


class _Output(_Part):
    text: _Lines = ""
    data: dict[str, object] = {}
    ename: str = ""
    evalue: str = ""
    traceback: list[str] = []


class _Cell(_Part):
    cell_type: str
    source: _Lines = ""
    outputs: list[_Output] = []


class _Notebook(_Part):
    cells: list[_Cell]


def notebook_lines(text: str) -> list[str] | None:
    """`None` if it is no notebook, as in a merge conflict."""
    try:
        cells = _Notebook.model_validate(json.loads(text)).cells
    except (ValueError, ValidationError, RecursionError):
        return None
    return [line for number, cell in enumerate(cells, 1) for line in _shown(number, cell)]


def _shown(number: int, cell: _Cell) -> Iterator[str]:
    yield f"[cell {number}: {cell.cell_type}]"
    yield from "".join(cell.source).splitlines()
    for output in cell.outputs:
        plain = output.data.get("text/plain")
        shown = "".join(map(str, plain)) if isinstance(plain, str | list) else "".join(output.text)
        if output.ename:
            shown = "\n".join(output.traceback) or f"{output.ename}: {output.evalue}"
        others = [kind for kind in output.data if kind != "text/plain"]
        yield f"[output{', also as ' if others else ''}{', '.join(others)}]"
        shown, half = re.sub(_COLOUR, "", shown), _MAX_OUTPUT_CHARS // 2
        if (excess := len(shown) - _MAX_OUTPUT_CHARS) > 0:
            shown = f"{shown[:half]}\n[{excess} characters left out]\n{shown[-half:]}"
        yield from shown.splitlines()
