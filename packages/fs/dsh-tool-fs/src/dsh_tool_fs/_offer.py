"""Which agents are offered `apply_patch`."""

import re
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from dsh_agent import AGENT_DISPOSED, PRE_STEP, Agent, PreStep, StepInput
from dsh_kernel import Events, Next
from dsh_llm import CallConfig, ToolSpec
from dsh_tools import Tools


def learned_patches(model: CallConfig) -> bool:
    """OpenAI's models, whoever serves them. A replay may be of one."""
    is_openais = re.search(r"(?i)(^|[/.:])(gpt-|chatgpt|codex|o\d(-|$))", model.model)
    return bool(is_openais) or model.provider in ("openai-responses", "replay")


class PatchOffer:
    def __init__(self, ours: ToolSpec, *, to_all: bool) -> None:
        self._ours = ours
        self._to_all = to_all
        self._hiding: dict[str, ExitStack] = {}
        self._decided: dict[str, tuple[int, CallConfig]] = {}

    @contextmanager
    def listening(self, events: Events) -> Iterator[None]:
        try:
            with events.around(PRE_STEP, self._decide), events.on(AGENT_DISPOSED, self._forget):
                yield
        finally:
            for hiding in self._hiding.values():
                hiding.close()

    async def _decide(self, step: PreStep, rest: Next[PreStep, StepInput]) -> StepInput:
        agent, model = step.agent, step.agent.options.model
        if self._decided.get(agent.id) != (step.turn, model):
            self._forget(agent)
            tools = agent.scope.get(Tools)
            specs = {spec.name: spec for spec in await tools.schemas()}
            # Whoever took those two away meant the agent to change no files.
            may_change = {"edit", "write"} <= specs.keys()
            is_wanted = may_change and (self._to_all or learned_patches(model))
            self._decided[agent.id] = step.turn, model
            if specs.get("apply_patch") is self._ours and not is_wanted:
                self._hiding[agent.id] = ExitStack()
                self._hiding[agent.id].enter_context(tools.restrict(deny=["apply_patch"]))
        return await rest(step)

    def _forget(self, agent: Agent) -> None:
        self._decided.pop(agent.id, None)
        if hiding := self._hiding.pop(agent.id, None):
            hiding.close()
