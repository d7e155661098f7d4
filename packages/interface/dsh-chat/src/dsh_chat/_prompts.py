"""What an agent asks of the person: approvals and questions."""

from collections.abc import Sequence

from typing_extensions import override

from dsh_agent import Agent
from dsh_approval import Answer, ApprovalRequest, Offer
from dsh_chat._dialog import Dialog
from dsh_chat._formatting import diff_lines
from dsh_chat._screen import Screen
from dsh_chat._style import styled
from dsh_chat.settings import ChatConfig
from dsh_kernel import DshError, Next
from dsh_launch import Launch
from dsh_question import Question, Respondent
from dsh_slash import Choice

_LETTERS = {"once": "y", "session": "a"}
_SYNONYMS = {"yes": "y", "always": "a", "no": "n"}


class Person(Respondent):
    def __init__(self, screen: Screen, config: ChatConfig) -> None:
        self._screen = screen
        self._config = config

    def call(self, text: str) -> None:
        """They may be in another window."""
        how = self._config.notify
        self._screen.notify(text, bell=how in ("both", "bell"), desktop=how in ("both", "desktop"))

    async def edit(self, text: str, agent: Agent) -> str | None:
        from dsh_chat._outside import in_own_editor

        try:
            return await in_own_editor(text, agent.scope.get(Launch).secret_names)
        except DshError as error:
            self._screen.print(styled(str(error), "red"))
            return None

    @override
    async def revise(self, draft: Question) -> str | None:
        return await self.edit(draft.text, draft.agent)

    @override
    async def answer(self, question: Question) -> str | None:
        choices = [Choice(option, option) for option in question.options]
        dialog = Dialog("Your answer", choices, "↑↓ or type, then Enter · Esc declines")
        self.call("The agent has a question.")
        return await self._screen.ask(dialog, "", styled(question.text, "yellow"))

    async def approve(self, request: ApprovalRequest, _: Next[ApprovalRequest, Answer]) -> Answer:
        offers = {_LETTERS.get(offer.name, offer.name): offer for offer in request.offers}
        yes = [_choice(*each, request) for each in offers.items()]
        self.call(f"{request.tool_name} needs your approval.")
        no = Choice("n", "[n] No", "" if request.between_turns else "or type why not")
        while True:
            said = await self._put(request, [*yes[:2], no, *yes[2:]])
            if said is None:
                if request.agent.status == "running":
                    request.agent.cancel("user")
                return Answer("cancelled")
            word = _SYNONYMS.get(said.lower(), said.lower())
            if offer := offers.get(word):
                undo = " · `dsh approvals` revokes it" if offer.answer.keep else ""
                self._screen.print(styled(f"  allowed {offer.extent}{undo}", "dim"))
                return offer.answer
            if word == "n" or not request.between_turns:
                return Answer("rejected", note=None if word == "n" else said)
            # The question came unbidden, so this was probably meant as a message.
            self._screen.editor.give_back(said)

    async def _put(self, request: ApprovalRequest, choices: Sequence[Choice]) -> str | None:
        escape = "interrupts" if request.agent.status == "running" else "declines"
        dialog = Dialog("Allow this?", choices, f"↑↓ or type, then Enter · Esc {escape}")
        lines = _request_lines(request)
        return await self._screen.ask(dialog, "", *lines, unprompted=request.between_turns)


def _choice(word: str, offer: Offer, request: ApprovalRequest) -> Choice:
    detail = "also unattended" if offer.answer.keep else ""
    if offer.answer.keep and not request.portable:
        detail += ", and after its files change"
    return Choice(word, f"[{word}] Yes, {offer.extent}", detail)


def _request_lines(request: ApprovalRequest) -> list[str]:
    """All of it: nothing that is being approved is folded or cut."""
    rows = request.details.rstrip("\n").split("\n")
    body = diff_lines(rows) if request.is_diff else [f"  │ {styled(row)}" for row in rows]
    reason = " ".join(request.reason.split())
    return [styled(f"{request.tool_name} needs your approval. {reason}", "yellow"), *body]
