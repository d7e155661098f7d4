"""The command by which a session judged its own work."""

import re
import shlex
from collections.abc import Callable, Sequence
from typing import Literal, NamedTuple

from dsh_goal import GoalChecked, GoalDropped, GoalSet
from dsh_transcript import Entry, Other, Result

_WORD = r"""(?:'[^']*'|"(?:\\.|[^"\\])*+"|\\[\s\S]|\d?>&\d|&>|[^'"\\;&|\n])"""
_PIECE = re.compile(rf"({_WORD}*+)(&&|\|\||\|&?|[;&\n]|\Z)")
_LAUNCHERS = re.compile(
    r"""(?:(?:\w+=(?:'[^']*'|"[^"]*"|[^\s'"])*+|env|time|timeout\s+\S+|npx|bunx|bundle\s+exec
    |(?:uv|poetry|pdm|hatch|pipenv|pixi)\s+run(?:\s+--with\s+\S+|\s+--?[\w=-]+)*+)\s+)*+
    (?:\S*/(?=[^/\s]+(?:\s|$)))?""",
    re.VERBOSE,
)
_RUNNER = re.compile(
    r"""(?:py\.?test|tox|nox|jest|vitest|mocha|rspec|phpunit|ctest|bats|prove
    |python[\d.]*(?:\s+-[A-Zbu]\S*)*\s+(?:-m\s+(?:pytest|unittest|doctest)|manage\.py\s+test)
    |(?:npm|pnpm|yarn|bun)\s+(?:run\s+)?test[\w:-]*|node\s+--test|cargo\s+nextest
    |(?:cargo|go|deno|dotnet|swift|mix|dart|flutter|bazel|sbt|stack|cabal|rake|rails)\s+test
    |(?:make|just|mvnw?|gradlew?)(?:\s+\S+)*?\s+(?:tests?|check|verify)
    |(?:(?:python[\d.]*|node|ruby|bash|sh)\s+(?:\S*/)?)?
     (?:(?:test|check|run[_-]?test)[\w-]*|[\w-]+[._]test)\.(?:py|[cm]?js|rb|sh)
    )(?:\s|$)""",
    re.VERBOSE,
)
_PREPARES = re.compile(
    r"(?:cd|source|\.|export|make|cmake|tsc|(?:npm|pnpm|yarn)\s+(?:run\s+)?build)(?:\s|$)"
)
_RUNS_NOTHING = re.compile(r"\s(?:--version|--help|-h|--collect-only|--co|--list|--no-run)(?:\s|$)")
_REDIRECTION = re.compile(r"(?:\s(?:\d?>&\d|(?:\d|&)?>>?\s?[^\s'\"]+))+$")
_MAX_SCRIPT = 4000


class Check(NamedTuple):
    command: str
    origin: Literal["--verify", "the session's goal", "the session's last test run"]


def found_check(
    whole: Sequence[Entry], chosen: Sequence[Entry], relative: Callable[[str], str]
) -> Check | None:
    """The goal that held in the chosen turns, or else their last test command that succeeded."""
    if goal := _goal(whole, chosen):
        return Check(relative(goal), "the session's goal")
    for entry in reversed(chosen):
        if not (isinstance(entry, Result) and entry.call and entry.meta.get("exitCode") == 0):
            continue
        if isinstance(arguments := entry.call.parsed, dict):
            script, folder = arguments.get("command"), arguments.get("workdir")
            entering = f"cd {shlex.quote(relative(folder))} && " if isinstance(folder, str) else ""
            if isinstance(script, str) and (command := tests_in(entering + relative(script))):
                return Check(command, "the session's last test run")
    return None


def _goal(whole: Sequence[Entry], chosen: Sequence[Entry]) -> str | None:
    standing = held = None
    inside = {entry.seq for entry in chosen}
    for entry in whole:
        match entry:
            case Other(record=GoalSet(command=command)):
                standing = command
            case Other(record=GoalChecked(passed=True)):
                standing = None
            case Other(record=GoalDropped()):
                standing = None
            case _ if entry.seq in inside:
                held = standing or held
    return held


def tests_in(script: str) -> str | None:
    """Only the commands that run tests, and what those need.

    A filter after them would hide their exit status, and an edit before them may be the answer.
    """
    if len(script) > _MAX_SCRIPT or re.search(r"<<|\$\(|`", script):
        return None
    kept: list[str] = []
    position = tests_end = 0
    while position < len(script):
        if not (piece := _PIECE.match(script, position)):
            return None
        position, command = piece.end(), _REDIRECTION.sub("", piece[1].strip())
        program = _LAUNCHERS.sub("", command, count=1)
        if _RUNNER.match(program) and not _RUNS_NOTHING.search(program):
            kept.append(command)
            tests_end = len(kept)
        elif _PREPARES.match(command) and not re.fullmatch(r"cd\s+['\"]?\./?['\"]?", command):
            kept.append(command)
    return " && ".join(kept[:tests_end]) or None
