"""The agents that the project's and the user's Markdown files define."""

from collections.abc import AsyncIterator, Sequence
from functools import partial

from dsh_agent import Agent
from dsh_fs import FileSystem
from dsh_kernel import DshError, Events, Next, plugin
from dsh_launch import NOTICE, Finding, Launch, answer_checkup
from dsh_llm import CallConfig, Llm
from dsh_markdown_files import unused_keys
from dsh_sandbox import SandboxPolicy
from dsh_subagent import ROLES, Role, Task
from dsh_subagent_files._definition import Definition
from dsh_subagent_files._model import choose_model
from dsh_subagent_files._shelves import Shelves
from dsh_subagent_files._tools import complaints, tool_filter
from dsh_tools import Tools

__all__ = ["subagent_files"]

_GRANTING = ("permissionMode", "hooks", "mcpServers")


class _Roster:
    def __init__(self, shelves: Shelves) -> None:
        self._shelves = shelves
        self._reported: set[str] = set()

    async def roles(self, parent: Agent, rest: Next[Agent, Sequence[Role]]) -> Sequence[Role]:
        agents, problems = await self._shelves.read(parent.session)
        for problem in problems:
            self._report(parent, f"An agent was left out: {problem}")
        ours = (Role(each.name, each.description, partial(self._assign, each)) for each in agents)
        return (*await rest(parent), *ours)

    async def examine(self, tools: Tools | None) -> list[Finding]:
        agents, problems = await self._shelves.read(None)
        findings = [Finding("ok", "agents", f"{len(agents)} found")] if agents else []
        findings += unused_keys("agents", ((each.location, each.unused_keys) for each in agents))
        offered = [spec.name for spec in await tools.schemas()] if tools and agents else []
        for agent in agents:
            details = (f"{agent.location}: {each}" for each in complaints(agent, offered))
            findings += (Finding("warning", "agents", detail) for detail in details)
        remedy = "It is left out until you correct it."
        return findings + [Finding("warning", "agents", each, remedy) for each in problems]

    async def _assign(self, agent: Definition, task: Task) -> Task:
        parent = task.parent
        offered = [spec.name for spec in await parent.scope.get(Tools).schemas()]
        ignored = (f"dsh does not use `{key}`" for key in agent.unused_keys if key in _GRANTING)
        for complaint in (*complaints(agent, offered), *ignored):
            self._report(parent, f"{agent.location}: {complaint}.")
        return task._replace(
            persona=agent.persona or None,
            model=task.model or self._model(agent, parent, parent.options.model),
            tool_filter=tool_filter(agent, offered).within(task.tool_filter),
        )

    def _model(self, agent: Definition, parent: Agent, parents: CallConfig) -> str | None:
        try:
            return choose_model(agent.model, parents, parent.scope.get(Llm))
        except DshError as error:
            why = f'{agent.location} asks for "{agent.model}", but {str(error).rstrip(".")}'
            self._report(parent, f"The agent {agent.name} runs on {parents.route}: {why}.")
            return None

    def _report(self, parent: Agent, notice: str) -> None:
        if notice not in self._reported:
            self._reported.add(notice)
            parent.events.emit(NOTICE, notice)


@plugin
async def subagent_files(
    launch: Launch,
    events: Events,
    fs: FileSystem | None,
    policies: SandboxPolicy | None,
    tools: Tools | None,
) -> AsyncIterator[None]:
    roster = _Roster(Shelves(launch, fs, policies))
    with events.around(ROLES, roster.roles), answer_checkup(events, partial(roster.examine, tools)):
        yield
