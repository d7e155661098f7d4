"""The default agent loop: ask the model, run its tools, repeat."""

from collections.abc import AsyncIterator
from dataclasses import dataclass, replace

from typing_extensions import override

from dsh_agent import REQUEST, AgentFactory, AgentOptions, AgentRegistry, Driver
from dsh_agent_loop._cost_guard import CostGuard
from dsh_agent_loop._driver import LoopDriver
from dsh_agent_loop._limits import LoopConfig
from dsh_kernel import Events, Scope, plugin
from dsh_llm import Llm
from dsh_session import Session
from dsh_system_prompt import SystemPrompt
from dsh_tools import Tools


@dataclass(frozen=True)
class AgentLoop(AgentFactory):
    config: LoopConfig

    @override
    def create_agent(self, scope: Scope, session: Session, options: AgentOptions) -> Driver:
        # Filled in here, so that subagents are held to the profile's limits as to the flags.
        options = replace(options, limits=self.config.filling(options.limits))
        return LoopDriver(scope, session, options, self.config)


@plugin
async def agent_loop(
    config: LoopConfig,
    agents: AgentRegistry,
    events: Events,
    _llm: Llm,
    _tools: Tools,
    _prompt: SystemPrompt,
) -> AsyncIterator[None]:
    """Each agent takes the last three from its own scope. Naming them has the plan check them."""
    with events.around(REQUEST, CostGuard(config, agents).check):
        async with agents.set_factory(AgentLoop(config)):
            yield
