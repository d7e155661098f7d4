"""An agent's lists of tools, from Claude Code's names to ours."""

from collections.abc import Collection, Iterator
from fnmatch import fnmatchcase

from dsh_subagent import ToolFilter
from dsh_subagent_files._definition import Definition

_DELEGATING = ("subagent", "send_message", "interrupt_agent", "list_agents")
_OURS = {
    "agent": _DELEGATING,
    "askuserquestion": ("ask_user",),
    "bash": ("bash", "pwsh", "job_output", "job_kill", "job_list"),
    "bashoutput": ("job_output",),
    "edit": ("edit",),
    "exitplanmode": ("exit_plan_mode",),
    "glob": ("glob",),
    "grep": ("grep",),
    "killbash": ("job_kill",),
    "killshell": ("job_kill",),
    "listmcpresourcestool": ("list_mcp_resources", "list_mcp_resource_templates"),
    "ls": ("glob",),
    "lsp": ("lsp",),
    "multiedit": ("edit",),
    "notebookedit": (),
    "notebookread": ("read",),
    "powershell": ("pwsh", "job_output", "job_kill", "job_list"),
    "read": ("read", "read_image"),
    "readmcpresourcetool": ("read_mcp_resource",),
    "sendmessage": ("send_message",),
    "skill": ("skill",),
    "task": _DELEGATING,
    "taskoutput": ("job_output",),
    "taskstop": ("job_kill",),
    "todowrite": ("todo_write",),
    "webfetch": ("web_fetch",),
    "websearch": ("web_search",),
    "write": ("write",),
}
# Whoever takes one of these away means the others too.
_DOES_THE_SAME = {
    "bash": ("terminal_open", "terminal_send", "run_code"),
    "edit": ("apply_patch",),
    "write": ("apply_patch",),
    "subagent": ("subagent_*", "ralph"),
}


def tool_filter(agent: Definition, offered: Collection[str]) -> ToolFilter:
    """`offered` are the parent's tools."""
    deny = {name for each in agent.disallowed for name in _ours(each.partition("(")[0], offered)}
    alike = [each for name in deny for each in _DOES_THE_SAME.get(name, ())]
    deny.update(name for each in alike for name in _ours(each, offered))
    allow = None
    if agent.tools is not None and "*" not in agent.tools:
        allow = {name for each in agent.tools if "(" not in each for name in _ours(each, offered)}
        if {"edit", "write"} <= allow:
            allow.add("apply_patch")
    elif any("*" in _pattern(each) for each in agent.disallowed if "(" not in each):
        # A tool that comes later might fit the pattern, so none that comes later is kept.
        allow = set(offered) - {"search_mcp_tools"}
    return ToolFilter(None if allow is None else tuple(sorted(allow)), tuple(sorted(deny)))


def complaints(agent: Definition, offered: Collection[str]) -> Iterator[str]:
    for each in (*(agent.tools or ()), *agent.disallowed):
        name, bracket, _ = each.partition("(")
        if bracket and each in agent.disallowed:
            yield f"{each} takes away all of {name}. To forbid only a part, write it under [rules]"
        elif bracket:
            yield f"{each} gives no tool. Write {name}, and limit it under [rules]"
        elif name.lower() not in _OURS and not any(n in offered for n in _ours(name, offered)):
            yield f"{name} names no tool of this profile"


def _ours(name: str, offered: Collection[str]) -> Collection[str]:
    if "*" in (pattern := _pattern(name)):
        return [each for each in offered if fnmatchcase(each, pattern)]
    return _OURS.get(name.lower(), (name,))


def _pattern(name: str) -> str:
    """`mcp__github` stands for all the tools of that server."""
    return f"{name}__*" if name.startswith("mcp__") and name.count("__") == 1 else name
