"""The ask_user tool, offered only where somebody can answer."""

import math
from collections.abc import AsyncIterator
from typing import Annotated

from pydantic import Field

from dsh_agent import AGENT_CREATED, Agent
from dsh_kernel import Events, Mount, Next, plugin
from dsh_question import Question, Respondent
from dsh_session import Session
from dsh_tools import Arguments, Invocation, ToolArgs, Tools, ToolTraits, tool

__all__ = ["tool_question"]

_TRAITS = ToolTraits(read_only=True, subject="question")


def _only_question(questions: object, _: Arguments) -> Arguments:
    match questions:
        case [{"question": question, **rest}] if not rest.get("multiSelect"):
            options = rest.get("options")
            listed = [_option(each) for each in options] if isinstance(options, list) else options
            return {"question": question, "options": listed}
    raise ValueError("ask one question with one answer at a time, as question and options")


def _option(option: object) -> object:
    if isinstance(option, dict):
        return ": ".join(str(option[key]) for key in ("label", "description") if option.get(key))
    return option


class QuestionArgs(ToolArgs, spellings={"questions": _only_question}):
    question: str = Field(min_length=1, max_length=2000)
    options: list[Annotated[str, Field(min_length=1, max_length=200)]] | None = Field(
        default=None, max_length=8, description="Likely answers, the best first."
    )


@plugin
async def _offer_question_tool(
    tools: Tools, session: Session, respondent: Respondent
) -> AsyncIterator[None]:
    async def ask_user(args: QuestionArgs, call: Invocation) -> str:
        """Ask the user one question and wait. Only for a choice that is theirs to make."""
        question = Question(call.agent, call.call_id, args.question, tuple(args.options or ()))
        return await respondent.answer(question) or "The user declined to answer."

    if session.header.delegation_depth:
        # A subagent inherits its parent's tools, but nobody is talking to it.
        with tools.restrict(deny=["ask_user"]):
            yield
    else:
        with tools.register(tool(ask_user, timeout=math.inf, traits=_TRAITS)):
            yield


@plugin
async def tool_question(events: Events) -> AsyncIterator[None]:
    async def equip(agent: Agent, rest: Next[Agent, None]) -> None:
        if agent.scope.find(Respondent):
            await agent.scope.mount(Mount("ask-user", _offer_question_tool))
        await rest(agent)

    with events.around(AGENT_CREATED, equip):
        yield
