"""The usual slash commands. Each finds its services when it runs, so all of those are optional."""

from collections.abc import AsyncIterator
from contextlib import ExitStack

from dsh_kernel import plugin
from dsh_slash import SlashCommand, SlashCommands
from dsh_slash_builtin._changes import show_changes
from dsh_slash_builtin._models import log_in, pick_model
from dsh_slash_builtin._reports import show_agents, show_cost, show_help, show_jobs, show_skills
from dsh_slash_builtin._sessions import compact, fork, leave, resume, start_anew
from dsh_slash_builtin._switches import choose_permission

__all__ = ["slash_builtin"]

_COMMANDS = (
    SlashCommand("help", "list the commands", show_help),
    SlashCommand("model", "choose the model", pick_model, "[NAME [EFFORT]]"),
    SlashCommand("login", "store a vendor's key", log_in, "[PROVIDER]"),
    SlashCommand("permission", "choose what needs no approval", choose_permission, "[MODE]"),
    SlashCommand("compact", "summarise the history", compact, "[WHAT TO KEEP]", needs_idle=True),
    SlashCommand("resume", "go to an earlier session", resume, "[ID]", needs_idle=True),
    SlashCommand("fork", "go on in a copy of this session", fork, needs_idle=True),
    SlashCommand("new", "start a new session", start_anew, needs_idle=True),
    SlashCommand("jobs", "list background jobs, or stop one", show_jobs, "[kill ID]"),
    SlashCommand("agents", "list this session's subagents", show_agents),
    SlashCommand("skills", "list the skills", show_skills),
    SlashCommand("cost", "show what this session has used", show_cost),
    SlashCommand("diff", "show the uncommitted changes", show_changes),
    SlashCommand("quit", "leave; the session is kept", leave),
)


@plugin
async def slash_builtin(commands: SlashCommands) -> AsyncIterator[None]:
    with ExitStack() as registered:
        for command in _COMMANDS:
            registered.enter_context(commands.register(command))
        yield
