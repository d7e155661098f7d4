"""The `subagent` tool, for one provider."""

from collections.abc import AsyncIterator, Iterator
from contextlib import ExitStack, nullcontext

from dsh_agent import AGENT_CREATED, AGENT_DISPOSED, Agent
from dsh_jobs import Jobs
from dsh_kernel import DshError, Events, Next, Slot, plugin, task_group
from dsh_launch import NOTICE, Finding, answer_checkup
from dsh_subagent import CAPABILITIES, PROVIDERS_CHANGED, Provider, Subagents
from dsh_system_prompt import SystemPrompt
from dsh_tool_subagent._background import Background
from dsh_tool_subagent._roles import Announcer
from dsh_tool_subagent._tool import SubagentToolConfig, subagent_tool, takes_roles, tool_name
from dsh_tools import Tools

__all__ = ["SubagentToolConfig", "tool_subagent"]


class Offer:
    """Keeps the tool on offer for exactly as long as its provider is there."""

    def __init__(self, config: SubagentToolConfig, tools: Tools, background: Background) -> None:
        self._config = config
        self._tools = tools
        self._background = background
        self._subagents = background.subagents
        self._provider: Provider | None = None
        self._clash: str | None = None
        self._has_roles = False
        self.registration = ExitStack()

    def refresh(self, _: None = None) -> None:
        provider = self._subagents.providers.get(self._config.provider)
        if provider is not self._provider:
            self._register(provider)

    def show_roles(self) -> None:
        """`subagent_type` costs tokens, so it is offered only once there is something to name."""
        if not self._has_roles:
            self._has_roles = True
            self._register(self._provider)

    def _register(self, provider: Provider | None) -> None:
        self.registration.close()
        self._provider, self._clash = provider, None
        if provider and not any(self.problems()):
            tool = subagent_tool(
                self._config, provider, self._background, has_roles=self._has_roles
            )
            try:
                self.registration.enter_context(self._tools.register(tool))
            except DshError as error:
                self._clash = f"{str(error).rstrip('.')}. Set another name."

    def problems(self) -> Iterator[str]:
        name = self._config.provider
        if self._clash:
            yield self._clash
        if self._provider is None:
            known = ", ".join(self._subagents.providers) or "none"
            yield f'there is no provider "{name}". The profile has: {known}.'
            return
        for lacking in sorted(CAPABILITIES - self._provider.capabilities):
            if getattr(self._config, lacking) is not None:
                yield f'the provider "{name}" takes no {lacking}. Remove that setting.'


@plugin
async def tool_subagent(
    config: SubagentToolConfig,
    tools: Tools,
    subagents: Subagents,
    jobs: Jobs | None,
    events: Events,
    slot: Slot,
    prompt: SystemPrompt | None = None,
) -> AsyncIterator[None]:
    # Not at once: the provider's slot may start after this one.
    async def warn(agent: Agent, rest: Next[Agent, None]) -> None:
        for problem in () if agent.session.header.delegation_depth else offer.problems():
            events.emit(NOTICE, f"[{slot}] offers no tool: {problem}")
        await rest(agent)

    async def examine() -> list[Finding]:
        return [Finding("failed", slot, "It offers no tool", each) for each in offer.problems()]

    async with task_group() as tasks:
        offer = Offer(config, tools, Background(subagents, jobs, tasks))
        offer.refresh()
        context = f"{slot}-roles"
        announcer = Announcer(context, tool_name(config), offer.show_roles)
        announcing = prompt if takes_roles(config) else None
        with (
            offer.registration,
            announcing.context(context, announcer.describe) if announcing else nullcontext(),
            events.on(AGENT_DISPOSED, announcer.forget),
            events.on(PROVIDERS_CHANGED, offer.refresh),
            events.around(AGENT_CREATED, warn),
            answer_checkup(events, examine),
        ):
            yield
