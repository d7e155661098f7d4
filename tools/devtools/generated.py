"""Writing generated text, or checking that it is current."""

import re
from collections.abc import Iterable, Mapping
from pathlib import Path


def with_block(text: str, name: str, body: str) -> str:
    """Replace what stands between the `# BEGIN name` and `# END name` lines, or `<!--` ones."""
    block = re.compile(rf"(?ms)(^(?:#|<!--) BEGIN {name}[^\n]*\n).*(^(?:#|<!--) END {name}\b)")
    return block.sub(lambda found: found[1] + body + found[2], text)


def toml_list(key: str, values: Iterable[str]) -> str:
    lines = "".join(f'    "{value}",\n' for value in values)
    return f"{key} = [\n{lines}]\n" if lines else f"{key} = []\n"


def stale(files: Mapping[Path, str]) -> list[Path]:
    return [
        path
        for path, text in files.items()
        if not path.exists() or path.read_text(encoding="utf-8") != text
    ]


def write(files: Mapping[Path, str]) -> None:
    for path in stale(files):
        path.write_text(files[path], encoding="utf-8", newline="\n")
