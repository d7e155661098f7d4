"""Finding a profile's files, and reading them from the oldest ancestor on."""

import os
import re
import tomllib
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from dsh_kernel import DshError, decode_text
from dsh_profile._suggestions import suggestion

MAX_BYTES = 1 << 20
MAX_DEPTH = 32
MAX_VALUES = 10_000

_LONG_KEY = r"""(?:\.[ \t]*+(?:[\w-]++|"(?:[^"\\\n]|\\.){0,200}+"|'[^'\n]{0,200}+')[ \t]*+){200}"""


class ProfileError(DshError):
    def __init__(self, *problems: str) -> None:
        super().__init__("INVALID_PROFILE", "\n".join(problems))


class Setting(NamedTuple):
    value: Any
    origin: str
    """The file that set it, or the flag."""
    base: Path
    """Where a relative path in it starts."""
    carried: bool = False
    """It was written for a plugin that has since been replaced."""


class Folders(NamedTuple):
    """Where profiles are found by name. The workspace is never one of them."""

    user: Path
    shipped: Path

    def named(self) -> dict[str, Path]:
        found = (path for folder in (self.shipped, self.user) for path in folder.glob("*.toml"))
        return dict(sorted({path.stem: path for path in found}.items()))


def find_profile(name: str, folders: Folders, extended_by: Path | None = None) -> Path:
    where = f"{extended_by}: extends: " if extended_by else ""
    is_bundle = extended_by and name.startswith("bundles/")
    if name.endswith(".toml") or (("/" in name or os.sep in name) and not is_bundle):
        path = (extended_by.parent if extended_by else Path()) / os.path.expanduser(name)
        if not os.path.isfile(path):
            raise ProfileError(f"{where}There is no profile file at {path}.")
        return path.resolve()
    # Shipped first, so that the user's own "default" can extend the one that it hides.
    for folder in reversed(folders) if extended_by else folders:
        if os.path.isfile(path := folder / f"{name}.toml"):
            return path.resolve()
    bundles = (f"bundles/{path.stem}" for path in folders.shipped.glob("bundles/*.toml"))
    hint = suggestion(name, bundles if is_bundle else folders.named())
    raise ProfileError(f'{where}No profile is named "{name}". {hint}')


def read_layers(path: Path, folders: Folders) -> Iterator[tuple[Path, dict[str, Any]]]:
    """Each file once, so that a shared ancestor cannot undo an earlier bundle."""
    seen: set[Path] = set()

    def visit(path: Path, chain: tuple[Path, ...]) -> Iterator[tuple[Path, dict[str, Any]]]:
        if path in chain or len(chain) > MAX_DEPTH:
            problem = "in a circle" if path in chain else f"more than {MAX_DEPTH} deep"
            raise ProfileError(f"{chain[-1]}: extends: profiles extend each other {problem}.")
        if path in seen:
            return
        seen.add(path)
        document = read_toml(path, is_shipped=path.is_relative_to(folders.shipped))
        parents = document.pop("extends", [])
        for parent in parents if isinstance(parents, list) else [parents]:
            if not isinstance(parent, str):
                raise ProfileError(f"{path}: extends: must be a name, a path, or a list of them.")
            yield from visit(find_profile(parent, folders, path), (*chain, path))
        yield path, document

    return visit(path, ())


def read_toml(path: Path, *, is_shipped: bool) -> dict[str, Any]:
    try:
        with path.open("rb") as file:
            data = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise ProfileError(f"{path}: cannot be read: {error.strerror}.") from None
    if len(data) > MAX_BYTES:
        raise ProfileError(f"{path}: a profile may hold at most {MAX_BYTES:,} bytes.")
    try:
        # Our own files are UTF-8, so a launch need not load the library that detects encodings.
        text = data.decode() if is_shipped else decode_text(data)
        document = _parse(text.replace("\r\n", "\n").replace("\r", "\n"))
    except RecursionError:
        raise ProfileError(f"{path}: values are nested more than {MAX_DEPTH} deep.") from None
    except OverflowError:
        raise ProfileError(f"{path}: a profile may hold at most {MAX_VALUES:,} values.") from None
    except ValueError as error:
        raise ProfileError(f"{path}: this is not valid TOML: {error}.") from None
    return document


def _parse(text: str) -> dict[str, Any]:
    """Raises `RecursionError` for what is too deep, and `OverflowError` for too many values."""
    # tomllib takes quadratic time and memory in the parts of a dotted key.
    if text.count(".") > 200 and re.search(_LONG_KEY, text):
        raise RecursionError
    document = tomllib.loads(text)
    if _count(document) > MAX_VALUES:
        raise OverflowError
    return document


def _count(value: object, depth: int = 0) -> int:
    if depth > MAX_DEPTH:
        raise RecursionError
    if not isinstance(value, dict | list):
        return 1
    members = value.values() if isinstance(value, dict) else value
    return 1 + sum(_count(member, depth + 1) for member in members)


class Typed(NamedTuple):
    """A value from the command line, where `8080` may be meant as a number or as text."""

    value: object
    text: str


def parse_assignment(assignment: str) -> tuple[str, object]:
    """Read `slot.key=value`. The value is TOML if it can be, and otherwise plain text."""
    key, equals, text = assignment.partition("=")
    if not (equals and key.strip()):
        raise ProfileError(f"--set {assignment}: write it as SLOT.KEY=VALUE.")
    try:
        [value] = _parse(f"value = {text}").values()
    except (OverflowError, RecursionError, ValueError):
        value = text
    return key.strip(), value if isinstance(value, str | list | dict) else Typed(value, text)
