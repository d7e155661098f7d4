"""Patterns of paths, as in .gitignore, judged in the agent's world."""

import posixpath
import re
import warnings
from collections.abc import Iterable, Sequence
from fnmatch import fnmatchcase
from typing import NamedTuple

from dsh_fs import FileSystem
from dsh_sandbox import MODES, Policy, SandboxPolicy
from dsh_tools import Invocation

_WILD = re.compile(r"[*?\[\\]")
_SPELLINGS = re.compile(r"\\(.)|\[[!^]?+\]?+[^\]]*\]|(\[)")


class PathPattern(NamedTuple):
    start: str
    """`/`, `~` or `.`, the workspace."""
    literal: str
    """The directories before the first wildcard, or the whole path if there is none."""
    glob: str
    floats: bool = False
    """Whether it is a name at any depth."""
    may_be_absolute: bool = False
    """`/etc` is the workspace's `etc`, but whoever forbids it may well mean the machine's."""


def path_pattern(text: str) -> PathPattern:
    if text.startswith("!"):
        raise ValueError("a rule has no exceptions, so it cannot start with !")
    if re.search(r"\{.*,.*\}", text):
        raise ValueError("braces are not expanded. Write one rule for each")
    if re.search(r"\\(?![*?\[\] ])|^[A-Za-z]:/", text):
        raise ValueError("write / between directories, and //c/ for the drive C:")
    if re.match(r"~[^/]|\$", text):
        raise ValueError("variables and ~user are not expanded. Write ~/ or //")
    if text.count("*") > 12 or re.search(r"(?<!\\)\[[^\]]*$", text):
        raise ValueError("it has more than 12 of *, or a [ that is not closed")
    start = "/" if text.startswith("//") else "~" if text.startswith("~") else "."
    names = [name for name in text.removeprefix("~").split("/") if name not in ("", ".")]
    count = next((n for n, name in enumerate(names) if _WILD.search(name)), len(names))
    if ".." in names[count:]:
        raise ValueError(".. cannot follow a wildcard")
    is_name = start == "." and "/" not in text.rstrip("/") and names not in ([], [".."])
    pattern = PathPattern(
        start,
        "/".join(names[:count]),
        "/".join(names[count:]),
        floats=is_name or text.startswith("**/"),
        may_be_absolute=start == "." and text.startswith("/"),
    )
    if "[" in text:
        try:
            _check_sets(pattern.glob)
        except (ValueError, re.error):
            raise ValueError("its [...] is not a set of characters") from None
    return pattern


class Place(NamedTuple):
    named: str
    """As it was written, made absolute."""
    real: str


class Paths:
    """The paths of one call, and those that the patterns name, resolved in one round trip."""

    def __init__(self, fs: FileSystem, call: Invocation) -> None:
        self._fs = fs
        self._call = call
        self._real: dict[str, str] = {}

    async def resolve(self, paths: Sequence[str], patterns: Iterable[PathPattern]) -> list[Place]:
        bases = (base for pattern in patterns for base in _bases(pattern))
        wanted = list(dict.fromkeys([".", "~", "/", *bases, *paths]))
        named = {each: self._fs.absolute(each, self._call.agent.session.cwd) for each in wanted}
        entries = await self._fs.stat_all(list(named.values()), policy=await self._policy())
        self._real = {key: self._posix(e.path) for key, e in zip(wanted, entries, strict=True)}
        home = self._real["~"]
        spelt = (re.sub("^~(?=/|$)", lambda _: home, self._posix(named[each])) for each in paths)
        return [Place(_tidy(a), self._real[b]) for a, b in zip(spelt, paths, strict=True)]

    def allows(self, pattern: PathPattern, place: Place) -> bool:
        """No link in the pattern is followed: the agent may have made it."""
        if pattern.floats:
            return _is_under(self._real["."], _anywhere(pattern), place.real)
        return _is_under(self._spelt(pattern), pattern.glob, place.real)

    def forbids(self, pattern: PathPattern, place: Place) -> bool:
        """By either name, and whatever the case, since some disks ignore it."""
        bases = [self._spelt(pattern), *(self._real[base] for base in _bases(pattern))]
        if pattern.may_be_absolute:
            bases.append(f"/{pattern.literal}")
        glob = re.sub(r"(^|/)\*$", r"\1**", pattern.glob.lower())  # `a/*` forbids `a/b/c` too.
        for path in (*place, *self._in_the_checkout(place.real)):
            if any(_is_under(base.lower(), glob, path.lower()) for base in bases):
                return True
        for path in place:
            # The directories that hold the workspace are not what a floating name means.
            shared = posixpath.commonpath(["/" + self._real["."], "/" + path])
            if pattern.floats and _is_under(
                shared.lower(), _anywhere(pattern).lower(), path.lower()
            ):
                return True
        return False

    def _in_the_checkout(self, path: str) -> list[str]:
        """What is forbidden in the user's checkout is forbidden in a worktree or a copy of it."""
        header = self._call.agent.session.header
        if not (header.worktree and header.cwd and _is_under(header.cwd, "", path)):
            return []
        return [header.worktree.checkout + path[len(header.cwd) :]]

    def _spelt(self, pattern: PathPattern) -> str:
        start = "/" if pattern.start == "/" else self._real[pattern.start]
        return _tidy(f"{start}/{pattern.literal}")

    def _posix(self, path: str) -> str:
        if self._fs.cwd.startswith("/"):
            return path
        return re.sub("^([A-Za-z]):", lambda drive: f"/{drive[1].lower()}", path.replace("\\", "/"))

    async def _policy(self) -> Policy | None:
        """That of the call, so that a path is seen as the tool will see it. Nothing is read."""
        agent, wider = self._call.agent, self._call.arguments.get("sandbox_permissions")
        if self._fs.sandbox_mode is None or not (policies := agent.scope.find(SandboxPolicy)):
            return None
        return await policies.resolve(agent.session, next((m for m in MODES if m == wider), None))


def _bases(pattern: PathPattern) -> list[str]:
    own = posixpath.join(pattern.start, pattern.literal)
    return [own, f"/{pattern.literal}"] if pattern.may_be_absolute else [own]


def _anywhere(pattern: PathPattern) -> str:
    return "/".join(filter(None, ["**", pattern.literal, pattern.glob]))


def _tidy(path: str) -> str:
    return posixpath.normpath("/" + path.lstrip("/"))


def _is_under(base: str, glob: str, path: str) -> bool:
    inside = base.rstrip("/") + "/"
    if not glob:
        return f"{path}/".startswith(inside)
    return path.startswith(inside) and _leads_to(glob.split("/"), path[len(inside) :].split("/"))


def _leads_to(globs: list[str], names: list[str]) -> bool:
    """Name by name. One regular expression would backtrack, for hours on a path chosen for it."""
    reached: Sequence[int] = [0] if any(names) else []
    for glob in globs:
        ahead = [count for count in reached if count < len(names)]
        if glob == "**":
            reached = range(ahead[0], len(names)) if ahead else []
        else:
            plain = _SPELLINGS.sub(_for_fnmatch, glob)
            reached = [count + 1 for count in ahead if fnmatchcase(names[count], plain)]
    # What lies inside a match is matched too, but `a/*` stops at the names in `a`.
    return len(names) in reached if globs[-1] == "*" else bool(reached)


def _for_fnmatch(found: re.Match[str]) -> str:
    if plain := found[1] or found[2]:
        return f"[{plain}]"
    return f"[!{found[0][2:]}" if found[0].startswith("[^") else found[0]


def _check_sets(glob: str) -> None:
    from pathspec.patterns.gitignore.basic import GitIgnoreBasicPattern

    regex, _ = GitIgnoreBasicPattern.pattern_to_regex(f"/{glob}")
    if regex is None:
        raise ValueError(glob)
    with warnings.catch_warnings(action="ignore"):  # Of what `[[` may come to mean in `re`.
        re.compile(regex)
