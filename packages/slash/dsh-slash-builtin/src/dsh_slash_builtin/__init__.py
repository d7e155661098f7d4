"""The usual slash commands. Each finds its services when it runs, so all of those are optional."""

from collections.abc import AsyncIterator
from contextlib import ExitStack

from dsh_kernel import DshError, plugin
from dsh_slash import Frontend, SlashCommand, SlashCommands
from dsh_slash_builtin._aside import ask_aside
from dsh_slash_builtin._changes import show_changes
from dsh_slash_builtin._context import show_context
from dsh_slash_builtin._models import log_in, pick_model
from dsh_slash_builtin._reports import (
    show_agents,
    show_cost,
    show_help,
    show_jobs,
    show_no_servers,
    show_skills,
    show_status,
)
from dsh_slash_builtin._sessions import compact, export, fork, leave, rename, resume, start_anew
from dsh_slash_builtin._switches import choose_permission
from dsh_slash_builtin._tasks import review, write_instructions

__all__ = ["slash_builtin"]

_COMMANDS = (
    SlashCommand("help", "list the commands", show_help),
    SlashCommand("model", "choose the model", pick_model, "[NAME [EFFORT]]"),
    SlashCommand("login", "store a vendor's key", log_in, "[PROVIDER]"),
    SlashCommand("permission", "choose what needs no approval", choose_permission, "[MODE]"),
    SlashCommand("compact", "summarise the history", compact, "[WHAT TO KEEP]", needs_idle=True),
    SlashCommand("resume", "go to an earlier session", resume, "[ID]", needs_idle=True),
    SlashCommand("fork", "go on in a copy of this session", fork, "[TASK]", needs_idle=True),
    SlashCommand("new", "start a new session", start_anew, "[TASK]", needs_idle=True),
    SlashCommand("jobs", "list background jobs, or stop one", show_jobs, "[kill ID]"),
    SlashCommand("agents", "list this session's subagents", show_agents),
    SlashCommand("skills", "list the skills", show_skills),
    SlashCommand("cost", "show what this session has used", show_cost),
    SlashCommand("diff", "show the uncommitted changes", show_changes),
    SlashCommand("quit", "leave; the session is kept", leave),
)
# Projects and plugins often have commands of these names.
_GIVING_WAY = (
    SlashCommand("init", "have the agent write AGENTS.md", write_instructions, "[NOTES]"),
    SlashCommand("review", "have the agent review changes", review, "[WHAT]"),
    SlashCommand("btw", "ask aside, outside the history", ask_aside, "QUESTION"),
    SlashCommand("context", "show what fills the window", show_context),
    SlashCommand("status", "show the session, its model and its limits", show_status),
    SlashCommand("mcp", "list the MCP servers", show_no_servers),
    SlashCommand("export", "write this session to a file", export, "[FILE]"),
    SlashCommand("rename", "give this session a title", rename, "TITLE"),
    SlashCommand("clear", "the same as /new", start_anew, "[TASK]", needs_idle=True),
    SlashCommand("exit", "the same as /quit", leave),
)


def _refusing_text(command: SlashCommand) -> SlashCommand:
    """`/diff looks wrong` is more likely a message, and must not be dropped."""

    async def run(frontend: Frontend, text: str) -> None:
        if text:
            remedy = "To send this as a message, begin with a space."
            raise DshError("INVALID_ARGS", f"/{command.name} takes nothing after it. {remedy}")
        await command.run(frontend, text)

    return command if command.arguments else command._replace(run=run)


@plugin
async def slash_builtin(commands: SlashCommands) -> AsyncIterator[None]:
    with ExitStack() as registered:
        for command in (*_COMMANDS, *(each._replace(gives_way=True) for each in _GIVING_WAY)):
            registered.enter_context(commands.register(_refusing_text(command)))
        yield
