"""The start of a command that is narrow enough to be approved for good."""

import re
from collections.abc import Sequence

from dsh_approval import ApprovalRequest
from dsh_approval_memory._grants import Grant

_SUBCOMMAND = re.compile(r"[a-z][\w:-]*", re.ASCII)
_RUNS_ANYTHING = (
    *("run", "exec", "x", "dlx", "shell", "env", "eval", "tool", "create", "init", "config"),
    *("node", "bisect", "submodule", "rebase", "alias", "api", "explore"),
)
# Programs whose first argument says what they will do. Each has the words that need one more.
_PROGRAMS: dict[str, tuple[str, ...]] = {
    **dict.fromkeys(("npm", "pnpm", "yarn", "bun"), ("run", "run-script")),
    **dict.fromkeys(("pip", "pip3", "poetry", "pdm", "conda", "mamba", "micromamba"), ()),
    **dict.fromkeys(("cargo", "rustup", "gem", "bundle", "composer", "dotnet", "swift", "mix"), ()),
    **dict.fromkeys(("make", "just", "mvn", "./mvnw", "gradle", "./gradlew", "bazel"), ()),
    **dict.fromkeys(("git", "brew", "apt", "apt-get", "terraform", "kubectl", "helm"), ()),
    "docker": ("compose", "image", "container", "buildx"),
    "gh": ("pr", "issue", "repo", "release", "run", "workflow", "auth"),
    "go": ("mod",),
    "uv": ("pip", "python"),
}
_DO_ONE_THING = (
    *("pytest", "unittest", "tox", "nox", "mypy", "ruff", "black", "pre-commit"),
    *("jest", "vitest", "playwright", "tsc", "eslint", "prettier", "rspec", "ctest"),
)
_OWN_SCRIPT = re.compile(r"(\./)?([\w-]+/)*[\w-]+\.sh|\./([\w-]+/)*[\w-]+", re.ASCII)
_RUNNER = re.compile(r"((uv|poetry|pdm) run|(pnpm|bundle) exec|npx|python[\d.]* -m) ")
# Models often end a command so. It only shortens the output.
_SHORTENED = re.compile(r"( 2>&1)?( ?\| ?(head|tail) (-n ?|-)\d{1,6})?\n?\Z")
_SAY_NOTHING_OF_RIGHTS = ("command", "description", "justification", "timeout_ms")


def prefix_grants(request: ApprovalRequest, exact: Grant) -> list[Grant]:
    """What would allow each command in the script. It is empty unless each has a prefix."""
    rights = {
        name: sorted(value, key=str) if isinstance(value, list) else value
        for name, value in request.arguments.items()
        if value and name not in _SAY_NOTHING_OF_RIGHTS
    }
    # The reason of a wider sandbox holds the model's words, and `rights` says all of it.
    cause = request.rule or (None if request.widens_sandbox else request.reason)
    return [
        exact.model_copy(update={"arguments": rights, "cause": cause, "prefix": prefix})
        for prefix in _prefixes(request)
    ]


def _prefixes(request: ApprovalRequest) -> list[str]:
    script = request.arguments.get("command")
    if not (request.tool_name == "bash" and isinstance(script, str)):
        return []
    from dsh_bash_syntax import read_script

    read = read_script(_SHORTENED.sub("", script, count=1))
    prefixes = dict.fromkeys(_prefix(part.words) for part in read.parts if not part.is_guess)
    return list(prefixes) if read.is_plain and "" not in prefixes else []


def _prefix(words: Sequence[str]) -> str:
    if runner := _RUNNER.match(" ".join(word.replace(" ", "_") for word in words)):
        inner = _own_prefix(words[runner[0].count(" ") :])
        return inner and runner[0] + inner
    return _own_prefix(words)


def _own_prefix(words: Sequence[str]) -> str:
    if (groups := _PROGRAMS.get(words[0])) is None:
        is_script = "/" in words[0] and _OWN_SCRIPT.fullmatch(words[0])
        return words[0] if is_script or words[0] in _DO_ONE_THING else ""
    end = 3 if words[1:] and words[1] in groups else 2
    if len(words) < end or not all(map(_SUBCOMMAND.fullmatch, words[1:end])):
        return ""
    return "" if words[end - 1] in _RUNS_ANYTHING else " ".join(words[:end])
