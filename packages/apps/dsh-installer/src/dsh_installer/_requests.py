"""From what the user typed to requirements for uv."""

import re
import tomllib
from contextlib import suppress
from difflib import get_close_matches
from pathlib import Path
from urllib.parse import urlsplit
from urllib.request import url2pathname

from dsh_installer._environment import UMBRELLA, InstallError, name_in
from dsh_installer._shipped import Shipped

_GIT_URL = re.compile(r"(git\+)?(https?|ssh|git|file)://.+")
_SCP_ADDRESS = re.compile(r"([\w.-]+@[\w.-]+):(?!//)/?(\S+)")
_NAME = re.compile(r"[A-Za-z0-9][\w.-]*")
_REQUIREMENT = re.compile(rf"{_NAME.pattern}(\[[\w.,-]+\])?([<>=!~]=?[\w.*+!,<>=~-]+)?")


def requirement_for(word: str, shipped: Shipped) -> str:
    if url := url_for(word):
        if url.startswith("file:"):
            _check(path_in(url))
        return url
    if word in shipped.extras:
        return f"{UMBRELLA}[{word}]"
    if _NAME.fullmatch(word) and (holder := shipped.holder_of(name_in(word))):
        return holder
    # A bare word may be a slip of the hand, and so it never goes to an index.
    if _REQUIREMENT.fullmatch(word) and not _NAME.fullmatch(word):
        return word
    known = [*shipped.extras, *(name.removeprefix("dsh-") for name in shipped.paths)]
    close = "".join(f' Did you mean "{each}"?' for each in get_close_matches(word, known, 1, 0.65))
    raise InstallError(
        f'dsh ships no extra or plugin named "{word}".{close} Write a folder as ./NAME, '
        "and a package from an index with its version, as NAME==1.0."
    )


def url_for(word: str) -> str | None:
    """Of the repository, folder or file that the word stands for, if it is not a name."""
    if found := _SCP_ADDRESS.fullmatch(word):
        return f"git+ssh://{found[1]}/{found[2]}"
    if _GIT_URL.fullmatch(word):
        url = word.replace(" ", "%20")
        path = path_in(url)
        is_folder = url.startswith("file:") and "#" not in url and path.is_dir()
        if is_folder and not any((path / name).exists() for name in (".git", "HEAD")):
            return path.resolve().as_uri()
        return url if url.startswith("git+") or path.suffix == ".whl" else f"git+{url}"
    if word.startswith((".", "~")) or word.endswith((".py", ".whl")) or re.search(r"[/\\]", word):
        return Path(word).expanduser().resolve().as_uri()
    return None


def path_in(url: str) -> Path:
    """Without the revision that a git URL may end in."""
    try:
        path = urlsplit(url).path
    except ValueError as error:
        raise InstallError(f"{url} is not a valid URL: {error}") from None
    return Path(url2pathname(path.partition("@")[0] if url.startswith("git+") else path))


def _check(path: Path) -> None:
    if not path.exists():
        raise InstallError(f"There is nothing at {path}.")
    if path.suffix == ".py":
        raise InstallError(f'A single file needs no install. In a profile, write: use = "{path}"')
    if path.is_dir() and not any((path / name).exists() for name in ("pyproject.toml", "setup.py")):
        raise InstallError(f"{path} is not a Python project: it has no pyproject.toml.")


def private_names(project: Path) -> set[str]:
    """Those for which a project, or its workspace, has a source other than the usual index."""
    names: set[str] = set()
    for folder in (project, *project.parents) if project.is_dir() else ():
        # uv explains a project that is malformed.
        with suppress(OSError, ValueError, LookupError, TypeError):
            uv = tomllib.loads((folder / "pyproject.toml").read_text("utf-8"))["tool"]["uv"]
            if folder == project or "workspace" in uv:
                names.update(map(name_in, uv["sources"]))
    return names
