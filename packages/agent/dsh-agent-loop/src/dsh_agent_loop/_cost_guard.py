import math
from collections.abc import Iterator
from typing import NamedTuple

from dsh_agent import Agent, AgentRegistry, PlannedRequest
from dsh_agent_loop._limits import LoopConfig
from dsh_kernel import DshError, Next
from dsh_llm import CallConfig, Llm
from dsh_session import SPENDING


class CostGuard(NamedTuple):
    """Lets no request go out that a cost limit could not count, or that a parent cannot afford."""

    config: LoopConfig
    agents: AgentRegistry

    async def check(
        self, planned: PlannedRequest, rest: Next[PlannedRequest, CallConfig]
    ) -> CallConfig:
        model, agent = await rest(planned), planned.agent
        limits = {each: self.config.max_cost_of(each) for each in self._with_ancestors(agent)}
        if min(limits.values()) == math.inf:
            return model
        if not (await agent.scope.get(Llm).discover(model)).price:
            message = (
                f"A cost limit needs a price, and {model.route} has none. In its provider's slot, "
                f'set models."{model.model}".price = {{ input = ..., output = ... }}, in dollars '
                "for a million tokens."
            )
            raise DshError("UNKNOWN_PRICE", message)
        for payer, limit in limits.items():
            spent = payer.session.project(SPENDING).turn
            if spent.has_unknown_cost:
                message = (
                    "The cost limit cannot be kept: a call in this turn reported no usage, or went "
                    "to a model with no price. Limit tokens or steps instead."
                )
                raise DshError("UNKNOWN_COST", message)
            if payer is not agent and (spent.cost or 0) >= limit:
                raise DshError("COST_LIMIT_REACHED", "The parent's turn has used up its max-cost.")
        return model

    def _with_ancestors(self, agent: Agent | None) -> Iterator[Agent]:
        while agent:
            yield agent
            header = agent.session.header
            agent = (
                self.agents.get(header.parent_session or "") if header.delegation_depth else None
            )
