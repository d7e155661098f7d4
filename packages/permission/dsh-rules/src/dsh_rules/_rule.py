"""From the text of a rule to what it binds."""

import re
from typing import Literal, NamedTuple

from dsh_rules._commands import CommandPattern, command_patterns
from dsh_rules._paths import PathPattern, path_pattern
from dsh_rules._wildcards import fits
from dsh_tools import ToolTraits

MAX_LENGTH = 1000

_FORM = re.compile(r"([A-Za-z0-9_*-]+)\s*(?:\((.*)\))?", re.DOTALL)
_ARGUMENT = re.compile(r"([a-z]\w*)\s*:\s*(?!//)(.+)")
_DOMAIN = re.compile(r"[\w*-]+(\.[\w*-]+)*|[0-9a-f:]*:[0-9a-f]*:[0-9a-f:]*")

Kind = Literal["execute", "read", "edit", "delegate"]

_KINDS: dict[str, Kind] = {
    "bash": "execute",
    **dict.fromkeys(("read", "notebookread"), "read"),
    **dict.fromkeys(("edit", "write", "multiedit", "notebookedit"), "edit"),
    **dict.fromkeys(("agent", "task", "subagent"), "delegate"),
}
_NAMES = {
    **{name: name for name in ("grep", "glob", "skill", "lsp", "pwsh", "web_fetch", "web_search")},
    "askuserquestion": "ask_user",
    "bashoutput": "job_output",
    "exitplanmode": "exit_plan_mode",
    "killshell": "job_kill",
    "ls": "glob",
    "powershell": "pwsh",
    "sendmessage": "send_message",
    "taskoutput": "job_output",
    "taskstop": "job_kill",
    "todowrite": "todo_write",
    "webfetch": "web_fetch",
    "websearch": "web_search",
    # Claude Code's alone, so that a list from there loads.
    **{name: name for name in ("cd", "enterplanmode", "enterworktree", "monitor", "slashcommand")},
}
_COMMAND_ARGUMENTS = (
    *("description", "run_in_background", "sandbox_grants", "sandbox_permissions"),
    *("timeout_ms", "workdir", "dangerouslyDisableSandbox"),
)
_FULL_ACCESS = ("sandbox_permissions", "danger-full-access")


class Rule(NamedTuple):
    """At most one of `commands`, `path`, `domain`, `subject` and `argument` is set."""

    text: str
    tool: str
    """In lower case, perhaps with wildcards. It counts only if there is no `kind`."""
    kind: Kind | None = None
    commands: tuple[CommandPattern, ...] = ()
    """Each must fit some part of the script."""
    path: PathPattern | None = None
    domain: str | None = None
    subject: str | None = None
    argument: tuple[str, str] | None = None
    """A name, and a pattern for its value."""

    @property
    def has_pattern(self) -> bool:
        return bool(self.commands or self.path or self.domain or self.subject or self.argument)

    @property
    def may_be_misspelt(self) -> bool:
        return not (self.kind or self.tool in _NAMES.values() or self.tool.startswith("mcp__"))

    def binds(self, name: str, traits: ToolTraits) -> bool:
        if self.kind is None:
            return fits(self.tool, name.lower())
        asks_about_a_file = (traits.kind, traits.subject) == ("search", "file_path")
        return self.kind == ("read" if asks_about_a_file else traits.kind)


def parse_rule(text: str, *, allows: bool) -> Rule:
    """Raises `ValueError`, in words for whoever wrote the profile."""
    try:
        return _parse(text.strip(), allows)
    except ValueError as error:
        raise ValueError(f"{text[:200]!r} is not a rule: {error}") from None


def _parse(text: str, allows: bool) -> Rule:
    if len(text) > MAX_LENGTH:
        raise ValueError(f"it has more than {MAX_LENGTH} characters. Use * for the rest")
    if not (form := _FORM.fullmatch(text)):
        raise ValueError("write a tool's name, or one with a pattern, as in bash(git push *)")
    name, pattern = form[1].lower(), form[2] and form[2].strip()
    if pattern == "":
        raise ValueError(f"its pattern is empty. For every call, write {form[1]} alone")
    if pattern and re.search(r"[\x00-\x08\x0a-\x1f]", pattern):
        raise ValueError("it holds a line break or a control character")
    if form[1][0].isupper() and name not in _KINDS and name not in _NAMES:
        raise ValueError(f"there is no tool {form[1]}. Write a plugin's tool in lower case")
    if allows and "*" in name and not re.match(r"mcp__[^*]+__", name):
        raise ValueError("an allow rule names its tool, or its server, as in mcp__git__*")
    if name.startswith("mcp__"):
        if pattern not in (None, "*"):
            raise ValueError("a rule for an MCP tool takes no pattern")
        is_server = "__" not in name.removeprefix("mcp__") and "*" not in name
        return Rule(text, f"{name}__*" if is_server else name)
    rule = Rule(text, _NAMES.get(name, name), _KINDS.get(name))
    return rule if pattern in (None, "*") else _with_pattern(rule, pattern, allows)


def _with_pattern(rule: Rule, pattern: str, allows: bool) -> Rule:
    runs = rule.kind == "execute" or rule.tool in ("pwsh", "terminal_send")
    if rule.tool == "skill":
        return rule._replace(subject=re.sub(r"^skill:|[ :]\*$", "", pattern))
    if argument := _argument(pattern, runs):
        if allows:
            raise ValueError("one argument does not make a call safe. Only ask and deny take this")
        return rule._replace(argument=argument)
    if runs:
        commands = command_patterns(pattern)
        if allows and len(commands) > 1:
            raise ValueError("an allow rule names one command. Write one rule for each")
        return rule._replace(commands=commands)
    if rule.kind in ("read", "edit") or rule.tool in ("grep", "glob", "read_image", "lsp"):
        return rule._replace(kind=rule.kind or "read", path=path_pattern(pattern))
    if rule.kind == "delegate":
        return rule._replace(argument=("subagent_type", pattern))
    if rule.tool == "web_fetch":
        domain = host_name(pattern.removeprefix("domain:").strip())
        if not (pattern.startswith("domain:") and domain and _DOMAIN.fullmatch(domain)):
            raise ValueError("write domain:example.com, or domain:*.example.com")
        return rule._replace(domain=domain)
    return rule._replace(subject=pattern)


def _argument(pattern: str, runs: bool) -> tuple[str, str] | None:
    """Of `name:value`. In `git:*`, the colon means otherwise."""
    if not (found := _ARGUMENT.fullmatch(pattern)):
        return None
    name, value = found.groups()
    if name in ("command", "file_path", "path", "url") and value != "*":
        raise ValueError(f"leave out {name}: from its pattern")
    if name == "dangerouslyDisableSandbox":
        return _FULL_ACCESS
    return (name, value) if name in _COMMAND_ARGUMENTS or not (runs or name == "domain") else None


def host_name(text: str) -> str | None:
    """As a resolver would get it."""
    from encodings.idna import nameprep

    try:
        # The codec measures a label only after encoding it, which takes quadratic time.
        if any(len(nameprep(label)) > 63 for label in re.split("[.\u3002\uff0e\uff61]", text)):
            return None
        return text.encode("idna").decode().lower().rstrip(".")
    except UnicodeError:
        return None
