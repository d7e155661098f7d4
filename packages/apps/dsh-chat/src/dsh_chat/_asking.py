"""What an agent asks of the person: approvals and questions."""

import json

from typing_extensions import override

from dsh_approval import Answer, ApprovalRequest
from dsh_chat._dialog import Dialog
from dsh_chat._looks import diff_lines, styled
from dsh_chat._screen import Screen
from dsh_kernel import Next
from dsh_question import Question, Respondent
from dsh_slash import Choice

_VERDICTS = (
    Choice("y", "Yes, once", "y"),
    Choice("a", "Yes, and the same again in this session", "a"),
    Choice("n", "No", "n, or type why not"),
)


class Person(Respondent):
    def __init__(self, screen: Screen) -> None:
        self._screen = screen

    @override
    async def answer(self, question: Question) -> str | None:
        choices = [Choice(option, option) for option in question.options]
        dialog = Dialog("Your answer", choices, "↑↓ or type, then Enter · Esc declines")
        return await self._screen.ask(dialog, "", styled(question.text, "yellow"))

    async def approve(self, request: ApprovalRequest, _: Next[ApprovalRequest, Answer]) -> Answer:
        dialog = Dialog("Allow this?", _VERDICTS, "↑↓ or type, then Enter · Esc interrupts")
        said = await self._screen.ask(dialog, "", *_request_lines(request))
        if said is None:
            request.agent.cancel("user")
            return Answer("cancelled")
        if (word := said.lower()) in ("y", "yes", "a", "always"):
            remember = word.startswith("a")
            self._screen.print(
                styled(f"  allowed {'for the session' if remember else 'once'}", "dim")
            )
            return Answer("allowed-once", remember=remember)
        return Answer("rejected", note=None if word in ("n", "no") else said)


def _request_lines(request: ApprovalRequest) -> list[str]:
    """All of it: nothing that is being approved is folded or cut."""
    details = request.preview or json.dumps(dict(request.arguments), indent=2, ensure_ascii=False)
    rows = details.rstrip("\n").split("\n")
    body = diff_lines(rows) if details.startswith("--- ") else [f"  │ {styled(r)}" for r in rows]
    reason = " ".join(request.reason.split())
    return [styled(f"{request.tool_name} needs your approval. {reason}", "yellow"), *body]
