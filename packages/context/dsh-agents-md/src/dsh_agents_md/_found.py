"""An instruction file, and the files that it imports with `@path`."""

from collections.abc import Awaitable, Callable, Sequence
from pathlib import PurePath
from typing import NamedTuple

from dsh_markdown_files import Mentioned, is_a_path, mentions

MAX_HOPS = 5
MAX_IMPORTS = 100


class Found(NamedTuple):
    path: PurePath
    text: str
    real: PurePath
    is_nested: bool = False
    """Whether it applies only since the agent touched a file."""
    is_import: bool = False


async def with_imports(
    files: Sequence[Found],
    read_mentions: Callable[[Found], Awaitable[Sequence[Mentioned]]],
    warn: Callable[[str], None],
) -> list[Found]:
    """Each file comes once, and after those that it imports, so that its own words win."""
    seen = {file.real for file in files}
    most = len(seen) + MAX_IMPORTS

    async def expanded(file: Found, hops: int) -> list[Found]:
        # An import such as a source file is sent as it is: its `@` means something else.
        if file.is_import and file.real.suffix.lower() not in (".md", ".mdc", ".markdown", ""):
            return [file]
        if hops == MAX_HOPS or len(seen) >= most:
            if any(map(is_a_path, mentions(file.text))):
                limits = f"{MAX_HOPS} deep, and {MAX_IMPORTS} in all"
                warn(f"The imports of {file.path} were left out: dsh follows them {limits}")
            return [file]
        found = []
        for path, text in await read_mentions(file):
            if text and path not in seen:
                seen.add(path)
                found += await expanded(Found(path, text, path, file.is_nested, True), hops + 1)
        return [*found, file]

    return [each for file in files for each in await expanded(file, 0)]
