"""One turn: ask, act, and repeat until the model has nothing more to do."""

from dataclasses import dataclass

from dsh_agent import PRE_STEP, TURN_STOPPING, Agent, PreStep, Rejected
from dsh_agent_loop._inbox import Inbox
from dsh_agent_loop._limits import CUT_OFF, Budget
from dsh_agent_loop._model_call import ModelCaller
from dsh_llm import Message, Source, Text
from dsh_session import HISTORY, StepEnded, StepStarted, SystemMessage, TurnReason, UserMessage
from dsh_system_prompt import Prompt, SystemPrompt
from dsh_tools import Tools


@dataclass
class Turn:
    agent: Agent
    number: int
    inbox: Inbox
    model: ModelCaller
    budget: Budget
    step: int = 0
    answer_was_cut: bool = False

    async def run(self) -> TurnReason:
        agent = self.agent
        while not (limit := self.budget.exhausted(self.step)):
            self.step += 1
            claimed = self.inbox.claim(new_turn=self.step == 1)
            proposal = PreStep(agent, self.number, self.step, claimed)
            messages = await agent.events.run(PRE_STEP, proposal, _enter)
            if isinstance(messages, Rejected):
                return TurnReason(kind="blocked", reason=messages.reason)

            prompt = await agent.scope.get(SystemPrompt).assemble(agent)
            agent.session.append(StepStarted(turn=self.number, step=self.step))
            try:
                self._log_input(prompt, messages)
                has_more_to_do = await self._ask_and_act()
            finally:
                agent.session.append(StepEnded(turn=self.number, step=self.step))

            if not (has_more_to_do or self.inbox.waiting("next-step")):
                with self.inbox.stopping():
                    await agent.events.run(TURN_STOPPING, agent, _stop)
                if not self.inbox.waiting("next-step"):
                    return TurnReason(kind="max-tokens" if self.answer_was_cut else "completed")
        return limit

    def _log_input(self, prompt: Prompt, messages: tuple[Message, ...]) -> None:
        session = self.agent.session
        if prompt.system != session.project(HISTORY).system:
            source = Source(kind="plugin", name="system-prompt")
            system = Message(role="system", content=(Text(text=prompt.system),), source=source)
            session.append(SystemMessage(turn=self.number, step=self.step, message=system))
        for message in (*messages, *prompt.context):
            session.append(UserMessage(message=message))

    async def _ask_and_act(self) -> bool:
        request, answer = await self.model.ask(self.number, self.step)
        if answer.usage is None:
            self.budget.note_unmetered(request)
        cut = answer.finish == "max-tokens"
        if not (calls := answer.message.tool_calls):
            self.answer_was_cut |= cut
            return False
        tools = self.agent.scope.get(Tools)
        batch = await tools.execute(self.agent, calls, refusal=CUT_OFF if cut else None)
        self.budget.note_results(batch.results)
        return not batch.ends_turn


async def _enter(proposal: PreStep) -> tuple[Message, ...] | Rejected:
    return proposal.messages


async def _stop(_: Agent) -> None:
    pass
