"""A server's prompts as slash commands.

The line that the user typed is the message, and the prompt joins it as the step begins. So it
works in every interface, and what a server wrote never counts as the user's own words.
"""

import re
from collections.abc import Iterator, Sequence
from functools import partial

from dsh_agent import Agent, Rejected, StepInput
from dsh_kernel import DshError
from dsh_llm import Block, Image, Message, Source, Text
from dsh_mcp._calls import Caller
from dsh_mcp._names import by_command, is_named_after, tool_name
from dsh_mcp._results import Prompt, result_of
from dsh_mcp._server import Server
from dsh_profile import suggestion
from dsh_slash import Frontend, SlashCommand

_LINE = re.compile(r"/(mcp__[\w-]+)(?:\s+|$)")
_MAX_CHARS = 256 << 10


def commands_of(server: str, prompts: Sequence[Prompt]) -> Iterator[SlashCommand]:
    for name, prompt in by_command(server, prompts).items():
        summary = " ".join(prompt.description.split())[:200] or f"A prompt of {server}"
        yield SlashCommand(name, summary, partial(_send, name, prompt), _usage(prompt))


async def _send(name: str, prompt: Prompt, frontend: Frontend, typed: str) -> None:
    arguments_for(name, prompt, typed)
    frontend.agent.followup(Message.from_user(f"/{name} {typed}".strip()))


async def with_prompts(
    agent: Agent, messages: tuple[Message, ...], servers: Sequence[Server]
) -> StepInput:
    # A subagent's task is written by a model, and prompts are the user's to choose.
    if agent.session.header.delegation_depth:
        return messages
    expanded = []
    for message in messages:
        expanded.append(message)
        if message.source.kind == "user" and (line := _LINE.match(message.text)):
            try:
                if found := _named(line[1], servers):
                    server, prompt = found
                    arguments = arguments_for(line[1], prompt, message.text[line.end() :])
                    caller = Caller(agent, message.id)
                    expanded.append(await _fetched(server, prompt, arguments, caller))
            except DshError as error:
                return Rejected(str(error))
    return tuple(expanded)


def _named(command: str, servers: Sequence[Server]) -> tuple[Server, Prompt] | None:
    """Raises if it is a prompt that cannot be had: the model could only guess at its words."""
    for server in servers:
        prompts = by_command(server.name, server.catalogue.prompts)
        if command in prompts:
            return server, prompts[command]
        tools = (tool_name(server.name, each.name) for each in server.catalogue.tools)
        if is_named_after(command, server.name) and command not in tools:
            if server.state != "connected":
                raise DshError("MCP_UNAVAILABLE", f'MCP server "{server.name}" is {server.state}')
            hint = suggestion(command, prompts) if prompts else "It has none."
            message = f'MCP server "{server.name}" has no prompt /{command[:80]}. {hint}'
            raise DshError("UNKNOWN_COMMAND", message)
    return None


async def _fetched(
    server: Server, prompt: Prompt, arguments: dict[str, str], caller: Caller
) -> Message:
    answer = await server.answer(lambda link: link.get_prompt(prompt.name, arguments), caller)
    if sum(map(len, answer.texts)) > _MAX_CHARS:
        message = f'MCP server "{server.name}" sent a prompt of over {_MAX_CHARS:,} characters.'
        raise DshError("MCP_ERROR", message)
    result = await result_of(answer, caller.agent)
    text = Text(text=f"The user's command stands for this prompt:\n\n{result.text}")
    content: tuple[Block, ...] = (text, *(Image(attachment=each) for each in result.images))
    return Message(role="user", content=content, source=Source(kind="plugin", name="mcp-prompt"))


def arguments_for(command: str, prompt: Prompt, typed: str) -> dict[str, str]:
    """Words fill the arguments in order, or by `name=value`. The last takes all that remains."""
    found: dict[str, str] = {}
    rest = typed.strip()
    while rest and (unfilled := [name for name in prompt.arguments if name not in found]):
        name, equals, value = rest.partition("=")
        name, rest = (name, value) if equals and name in unfilled else (unfilled[0], rest)
        word, after = _first_word(rest)
        found[name], rest = (rest, "") if after and len(unfilled) == 1 else (word, after)
    if missing := [
        name for name, needed in prompt.arguments.items() if needed and name not in found
    ]:
        message = f"It needs {', '.join(missing)}. Type: /{command} {_usage(prompt)}"
        raise DshError("INVALID_ARGS", message)
    return found


def _first_word(text: str) -> tuple[str, str]:
    """Only a quote at its start counts, since prose has apostrophes and paths have backslashes."""
    found = re.match(r"""(?:"([^"]*)"|'([^']*)'|(\S*))(?:\s+|$)""", text)
    assert found
    return found[1] or found[2] or found[3] or "", text[found.end() :]


def _usage(prompt: Prompt) -> str:
    words = (n.upper() if needed else f"[{n.upper()}]" for n, needed in prompt.arguments.items())
    return " ".join(words)[:200]
