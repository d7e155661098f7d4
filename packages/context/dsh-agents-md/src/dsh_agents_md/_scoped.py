"""The files of `.claude/rules`. One with `paths` waits until the agent touches such a file."""

import math
import re
import warnings
from collections.abc import Collection
from pathlib import PurePath

from dsh_agents_md._found import Found
from dsh_markdown_files import Document

FOLDER = ".claude/rules"
_GLOB = r"""(?:\{[^{}]*\}|\[[^\[\],"']*\]|[^\s,"'])+"""
_MAX_STARS = 8
_MAX_STEPS = 10**7


def applying(rule: Document, root: PurePath, touched: Collection[PurePath]) -> Found | None:
    real = type(root)(rule.directory or rule.path.parent, rule.path.name)
    listed = re.sub(r"^\[(.*)\]$", r"\1", rule.plain("paths"))
    if not (globs := [each for each in re.findall(_GLOB, listed) if each != "-"]):
        return Found(rule.path, rule.body, real) if rule.body else None
    inside = [each.relative_to(root).as_posix() for each in touched if each.is_relative_to(root)]
    if not (inside and any(_fits(glob, inside) for glob in globs)):
        return None
    text = f"(This is for the project's files that match `{'`, `'.join(globs)}`.)\n\n{rule.body}"
    return Found(rule.path, text, real, is_nested=True)


def _fits(pattern: str, paths: Collection[str]) -> bool:
    """A pattern that is too costly to try counts as fitting."""
    from bracex import ExpansionLimitException, expand
    from pathspec import GitIgnoreSpec

    if pattern.count("*") > _MAX_STARS:
        return True
    try:
        globs = expand(pattern.removeprefix("./"), limit=100)
        with warnings.catch_warnings(action="ignore"):  # Of what `[[` may come to mean in `re`.
            spec = GitIgnoreSpec.from_lines(globs)
    except (ExpansionLimitException, ValueError, re.error):
        return True
    return any(
        sum(_steps(glob, path) for glob in globs) > _MAX_STEPS or spec.match_file(path)
        for path in paths
    )


def _steps(glob: str, path: str) -> int:
    """At worst, matching tries every way to share the path among the stars."""
    names, parts = path.split("/"), glob.split("/")
    longest, leaps = max(map(len, names)), parts.count("**") + (len(parts) == 1)
    choices = (part.count("*") - 1 for part in parts if "*" in part and part != "**")
    ways = math.prod(math.comb(longest + count, count) for count in choices)
    return ways * longest * math.comb(len(names) + leaps, leaps)
