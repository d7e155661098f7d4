"""The JSON values of a tasks file, each with its line, however an editor saved them."""

import io
import json
import re
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from dsh_kernel import DshError, decode_text, text_encoding

MAX_LINE = 16 << 20
MAX_ARRAY = 512 << 20
_BETWEEN = re.compile(r"[\s,]*")


def entries(path: Path) -> Iterator[tuple[int, str]]:
    """Lines are read one at a time. A file that is one array is read whole."""
    with path.open("rb") as raw:
        # Its first bytes give the width of a character. Joined files may differ in all else.
        encoding = text_encoding(raw.peek(4)[:4])
        with io.TextIOWrapper(raw, encoding, "surrogateescape") as file:

            def decoded(part: str) -> str:
                return decode_text(part.encode(encoding, "surrogateescape"))

            first = True
            for number, line in enumerate(iter(partial(file.readline, MAX_LINE + 1), ""), 1):
                if not (text := decoded(line).strip()):
                    continue
                if first and re.match(r"\[\s*({|$)", text):
                    yield from _members(path, decoded(line + file.read(MAX_ARRAY)), number)
                    return
                if len(line) > MAX_LINE:
                    problem = "the line is over 16 MiB. Put the material in the workspace."
                    raise DshError("INVALID_TASKS", f"{path}:{number}: {problem}")
                first = False
                yield number, text


def _members(path: Path, text: str, number: int) -> Iterator[tuple[int, str]]:
    decoder, counted, end = json.JSONDecoder(), 0, text.index("[") + 1
    while (gap := _BETWEEN.match(text, end)) and text[gap.end() : gap.end() + 1] != "]":
        start = gap.end()
        number, counted = number + text.count("\n", counted, start), start
        try:
            end = decoder.raw_decode(text, start)[1]
        except (RecursionError, ValueError):
            problem = "this is not valid JSON, or the array is over 512 MiB."
            raise DshError("INVALID_TASKS", f"{path}:{number}: {problem}") from None
        yield number, text[start:end]
    if text[end:].strip().lstrip(", \t\n") != "]":
        raise DshError("INVALID_TASKS", f"{path}:{number}: something follows the array's end.")
