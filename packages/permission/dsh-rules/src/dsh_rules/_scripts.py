"""What a call of a tool that executes would run."""

import re

from dsh_bash_syntax import Script, program_name, read_script
from dsh_tools import Invocation

_HARMLESS_KEYS = ("enter", "ctrl-c", "ctrl-d", "ctrl-z", "ctrl-l")
_LINE_EDITING = re.compile(r"[\x00-\x09\x0b-\x1f\x7f]|![^\s=]|^\^|\\$", re.MULTILINE)
_SIMPLE_POWERSHELL = re.compile(
    r"""(?:[\w \t\n./\\:=+*~;|-]|&&|'[\w ./\\:=*-]*'(?!')|"[\w ./:=*-]*"(?!"))*+"""
)
_POWERSHELL_RUNNERS = (
    *("iex", "invoke-expression", "icm", "invoke-command", "start", "saps", "start-process"),
    *("sal", "set-alias", "nal", "new-alias", "."),
)
_ALIASES = {
    "remove-item": ("rm", "ri", "del", "erase", "rd", "rmdir"),
    "move-item": ("mv", "mi", "move"),
    "copy-item": ("cp", "cpi", "copy"),
    "rename-item": ("ren", "rni"),
    "new-item": ("ni", "md", "mkdir"),
    "get-content": ("cat", "gc", "type"),
    "add-content": ("ac",),
    "clear-content": ("clc",),
    "get-childitem": ("ls", "dir", "gci"),
    "set-location": ("cd", "sl", "chdir"),
    "stop-process": ("kill", "spps"),
    "invoke-webrequest": ("iwr", "curl", "wget"),
    "invoke-restmethod": ("irm",),
}


def cmdlet_of(word: str) -> str | None:
    """The PowerShell command that this names, if it does not name a program."""
    name = program_name(word)
    known = next((cmdlet for cmdlet, aliases in _ALIASES.items() if name in aliases), None)
    return known or (name if name in _ALIASES or re.match(r"[A-Z]\w+-[A-Z]", word) else None)


def script_of(call: Invocation) -> Script:
    if call.traits.interpreter:
        return read_script(f"{call.traits.interpreter} program")
    if call.traits.subject is None and call.name != "terminal_open":
        return Script((), "the tool does not say what it runs")
    text = "\n".join(call.traits.subjects(call.arguments))
    if call.name == "pwsh":
        return _powershell(text)
    return _typed(text, call) if call.traits.subject == "text" else read_script(text)


def _typed(text: str, call: Invocation) -> Script:
    """A terminal's line can be put together over several calls, or fetched from its history."""
    script, given = read_script(text), call.arguments.get("keys") or []
    keys = [str(key).lower() for key in given] if isinstance(given, list) else [""]
    submit = call.arguments.get("submit")
    is_entered = text.endswith("\n") or keys[:1] == ["enter"] or submit is True
    is_whole = not text or is_entered or (submit is None and not keys)
    if is_whole and set(keys) <= set(_HARMLESS_KEYS) and not _LINE_EDITING.search(text):
        return script
    return script._replace(doubt="it is not a whole line, or it edits one")


def _powershell(text: str) -> Script:
    """There is no parser for it here. The simplest scripts mean the same in bash."""
    script = read_script(text.replace("\\", "/"))
    is_simple = _SIMPLE_POWERSHELL.fullmatch(text) and not any(
        program_name(part.words[0]) in _POWERSHELL_RUNNERS for part in script.parts
    )
    doubt = script.doubt if is_simple else "dsh reads only the simplest PowerShell"
    # With effects, it fits no pattern that allows.
    return script._replace(doubt=doubt, has_effects=True)
