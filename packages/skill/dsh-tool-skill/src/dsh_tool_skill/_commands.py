"""The message that a Markdown command becomes."""

import re
from functools import partial

from dsh_agent import Agent
from dsh_fs import FileSystem, FsError
from dsh_launch import NOTICE
from dsh_llm import Message
from dsh_markdown_files import Mentioned, MentionReader, Project, mentions
from dsh_sandbox import SandboxPolicy
from dsh_skill import Catalog, Command, Skill
from dsh_tool_skill._arguments import filled
from dsh_tool_skill._render import enclosed

MAX_ATTACHED_CHARS = 131_072

_OPENING = "The user's message calls a saved command. Do as its text says."
_NOT_RUN = (
    "The shell commands marked with ! have not been run. "
    "Run them first, and read their output as if it stood in their place."
)


def command_named(name: str, catalog: Catalog) -> tuple[Skill, Command] | None:
    """By its name, or else by its full name, which reaches one that is shadowed."""
    if skill := catalog.skills.get(name):
        return (skill, skill.command) if skill.command and skill.for_user else None
    for skill in sorted([*catalog.skills.values(), *catalog.shadowed], key=lambda each: each.rank):
        if skill.command and skill.command.full_name == name and skill.for_user:
            return skill, skill.command
    return None


async def command_message(agent: Agent, skill: Skill, command: Command, typed: str) -> Message:
    text = filled(skill.body, typed, command.parameters)
    # Only a call by the model passes the sandbox, the rules and the hooks.
    notes = [_OPENING, *([_NOT_RUN] if re.search(r"(?<!\S)!`|```!", skill.body) else [])]
    parts = [enclosed("command", f' name="{skill.name}"', f"{' '.join(notes)}\n\n{text}")]
    room = MAX_ATTACHED_CHARS
    for path, content in await _mentioned(agent, text, skill.location):
        if len(content) > room:
            parts.append(f"({path} is left out for length. Read it if you need it.)")
        else:
            parts.append(enclosed("file", f' path="{path}"', content))
            room -= len(content)
    return Message.from_plugin("command", "\n\n".join(parts))


async def _mentioned(agent: Agent, text: str, source: str) -> list[Mentioned]:
    if not (mentions(text) and (fs := agent.scope.find(FileSystem))):
        return []
    warn = partial(agent.events.emit, NOTICE)
    try:
        root, policy = await Project(fs, agent.scope.find(SandboxPolicy)).locate(agent.session)
        return await MentionReader(agent, fs, warn).read(text, source, root, root, policy)
    except FsError as error:
        warn(f"The files that {source} names were left out: {error}")
        return []
