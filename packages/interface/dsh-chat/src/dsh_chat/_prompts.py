"""What an agent asks of the person: approvals and questions."""

from typing_extensions import override

from dsh_approval import Answer, ApprovalRequest
from dsh_chat._dialog import Dialog
from dsh_chat._formatting import diff_lines, styled
from dsh_chat._screen import Screen
from dsh_kernel import Next
from dsh_question import Question, Respondent
from dsh_slash import Choice

_VERDICTS = (
    Choice("y", "[y] Yes, once"),
    Choice("a", "[a] Yes, and the same again in this session"),
    Choice("n", "[n] No", "or type why not"),
)
_KEEP = Choice("keep", "[keep] Yes, always here", "also unattended, and after its files change")


class Person(Respondent):
    def __init__(self, screen: Screen) -> None:
        self._screen = screen

    @override
    async def answer(self, question: Question) -> str | None:
        choices = [Choice(option, option) for option in question.options]
        dialog = Dialog("Your answer", choices, "↑↓ or type, then Enter · Esc declines")
        return await self._screen.ask(dialog, "", styled(question.text, "yellow"))

    async def approve(self, request: ApprovalRequest, _: Next[ApprovalRequest, Answer]) -> Answer:
        choices = [*_VERDICTS, _KEEP] if request.can_keep else _VERDICTS
        dialog = Dialog("Allow this?", choices, "↑↓ or type, then Enter · Esc interrupts")
        said = await self._screen.ask(dialog, "", *_request_lines(request))
        match said and said.lower():
            case None:
                request.agent.cancel("user")
                return Answer("cancelled")
            case "y" | "yes":
                return self._allow("once")
            case "a" | "always":
                return self._allow("for the session", remember=True)
            case "keep" if request.can_keep:
                return self._allow("here until `dsh approvals` revokes it", keep=True)
            case word:
                return Answer("rejected", note=None if word in ("n", "no") else said)

    def _allow(self, extent: str, *, remember: bool = False, keep: bool = False) -> Answer:
        self._screen.print(styled(f"  allowed {extent}", "dim"))
        return Answer("allowed-once", remember=remember, keep=keep)


def _request_lines(request: ApprovalRequest) -> list[str]:
    """All of it: nothing that is being approved is folded or cut."""
    rows = request.details.rstrip("\n").split("\n")
    body = diff_lines(rows) if request.is_diff else [f"  │ {styled(row)}" for row in rows]
    reason = " ".join(request.reason.split())
    return [styled(f"{request.tool_name} needs your approval. {reason}", "yellow"), *body]
