"""An agent's approvals and questions. They belong to the session, so they outlast any page."""

import json
import secrets
from collections.abc import Callable

import anyio
from typing_extensions import override

from dsh_approval import Answer, ApprovalRequest, Offer
from dsh_command import printable
from dsh_kernel import DshError, Next
from dsh_question import Question, Respondent
from dsh_web_ui._markdown import markdown_nodes
from dsh_web_ui._outbox import Update

_CHOICES = {"keep": "always"}
"""Where the page's protocol has its own name for an offer."""
_LABELS = {
    "once": "Allow once",
    "session": "Allow for this session",
    "keep": "Always allow here",
    "everywhere": "Always allow in every project",
}


class _Prompt:
    def __init__(self, shown: Update) -> None:
        self.shown = shown
        self.answered = anyio.Event()
        self.choice = self.text = ""


class Prompts(Respondent):
    def __init__(self, on_change: Callable[[], None] = lambda: None) -> None:
        self._on_change = on_change
        self._open: dict[str, _Prompt] = {}

    @property
    def ids(self) -> list[str]:
        return list(self._open)

    def as_update(self) -> Update:
        prompts = [{"id": key, **prompt.shown} for key, prompt in self._open.items()]
        return {"type": "prompts", "prompts": prompts}

    def reply(self, prompt_id: str, choice: str, text: str) -> None:
        prompt = self._open.get(prompt_id)
        if prompt is None or prompt.answered.is_set():
            raise DshError("ALREADY_ANSWERED", "That was answered in another tab, or withdrawn.")
        prompt.choice, prompt.text = choice, text
        prompt.answered.set()

    async def approve(self, request: ApprovalRequest, _: Next[ApprovalRequest, Answer]) -> Answer:
        arguments = json.dumps(request.essential_arguments, indent=2, ensure_ascii=False)
        offers = {_CHOICES.get(offer.name, offer.name): offer for offer in request.offers}
        prompt = await self._ask(
            kind="approval",
            tool=request.tool_name,
            text=printable(request.reason),
            preview=printable(request.preview or arguments),
            arguments=printable(arguments),
            isDiff=request.is_diff,
            bySubagent=bool(request.agent.session.header.delegation_depth),
            canKeep=request.can_keep,
            offers=[
                {"choice": key, "label": _label(each, request)} for key, each in offers.items()
            ],
        )
        if offer := offers.get(prompt.choice):
            return offer.answer
        return Answer("rejected", note=prompt.text or None)

    @override
    async def answer(self, question: Question) -> str | None:
        text, nodes = question.text, markdown_nodes(question.text)
        prompt = await self._ask(kind="question", text=text, nodes=nodes, options=question.options)
        return prompt.text or None

    @override
    async def revise(self, draft: Question) -> str | None:
        return (await self._ask(kind="draft", text=draft.text)).text or None

    async def _ask(self, **shown: object) -> _Prompt:
        key = secrets.token_hex(8)
        prompt = self._open[key] = _Prompt(shown)
        self._on_change()
        try:
            await prompt.answered.wait()
            return prompt
        finally:
            del self._open[key]
            self._on_change()


def _label(offer: Offer, request: ApprovalRequest) -> str:
    names_the_host = offer.name == "session" and request.tool_name == "network"
    label = None if names_the_host else _LABELS.get(offer.name)
    return label or printable(f"Allow {offer.extent}")
