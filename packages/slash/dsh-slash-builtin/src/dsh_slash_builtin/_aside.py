"""/btw. It repeats the session's request, which the vendor has cached, and logs only the cost."""

from collections.abc import Sequence

from dsh_kernel import DshError
from dsh_llm import Llm, LlmError, Message, Request, Text, Usage
from dsh_session import HISTORY, UsageCharged
from dsh_slash import Frontend
from dsh_tools import Tools

_OPENING = "A side question. Answer briefly from what you know by now, and call no tool."


async def ask_aside(frontend: Frontend, question: str) -> None:
    if not question:
        raise DshError("INVALID_ARGS", "Write the question after /btw.")
    agent = frontend.agent
    history, model = agent.session.project(HISTORY), agent.options.model
    messages = (*_answered(history.messages), Message.from_user(f"{_OPENING}\n\n{question}"))
    tools = await agent.scope.get(Tools).schemas()

    def charge(usage: Usage | None) -> None:
        if usage:
            agent.session.append(UsageCharged.of("aside", model, usage))

    try:
        request = Request(model, messages, history.system, tools, agent.id, "aside")
        reply = await agent.scope.get(Llm).stream(request)
    except LlmError as error:
        charge(error.usage)
        raise
    charge(reply.usage)
    answer = "".join(block.text for block in reply.content if isinstance(block, Text)).strip()
    frontend.show(answer or "The model would need its tools for that. Send it as a message.")


def _answered(messages: Sequence[Message]) -> Sequence[Message]:
    """Without a step whose calls are still running, which vendors would refuse."""
    for index in reversed(range(len(messages))):
        if messages[index].role == "assistant":
            results = sum(each.role == "tool" for each in messages[index:])
            return messages[:index] if results < len(messages[index].tool_calls) else messages
    return messages
