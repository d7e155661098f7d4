"""Asking the person at the terminal whether an action may go ahead."""

import os
import sys
from contextlib import AbstractContextManager, nullcontext

import anyio
from anyio import to_thread

from dsh_agent import Agent
from dsh_approval import APPROVAL_REQUEST, Answer, ApprovalRequest
from dsh_command import Style, note
from dsh_kernel import Next

_QUESTION = "Allow? [y] {}, [n] no, or type why not:"
_KEPT = "What you keep holds in unattended runs too{}. `dsh approvals` revokes it."
_WORDS = {"y": "once", "yes": "once", "a": "session", "always": "session"}
_DIFF_STYLES: dict[str, Style] = {"+": "green", "-": "red"}


def has_a_terminal() -> bool:
    return bool(sys.stdin and sys.stdin.isatty() and sys.stderr.isatty())


def asking_at_the_terminal(agent: Agent) -> AbstractContextManager[None]:
    """Without a terminal nobody answers, and so whatever needs approval is denied."""
    if not has_a_terminal():
        return nullcontext()
    one_at_a_time = anyio.Lock()

    async def ask(request: ApprovalRequest, _: Next[ApprovalRequest, Answer]) -> Answer:
        async with one_at_a_time:
            _show(request)
            yes = "yes" if request.only_once else f"once, [a] {request.offers[1].extent}"
            try:
                return _interpret(await read_answer(_QUESTION.format(yes)), request)
            except anyio.get_cancelled_exc_class():
                note("The question is withdrawn.", "dim")
                raise

    return agent.events.around(APPROVAL_REQUEST, ask)


def _show(request: ApprovalRequest) -> None:
    note(f"{request.tool_name} needs your approval. {request.reason}", "yellow")
    is_diff = request.is_diff
    for line in request.details.split("\n"):
        note(f"  | {line}", _DIFF_STYLES.get(line[:1]) if is_diff else None)
    if lasting := [offer for offer in request.offers if offer.answer.keep]:
        for offer in lasting:
            note(f"[{offer.name}] allows {'' if offer.answer.as_prefix else 'this '}{offer.extent}")
        note(_KEPT.format("" if request.portable else ", and after the files that it uses change"))


async def read_answer(question: str) -> str:
    if sys.platform == "win32":
        note(question, "bold")
        return await to_thread.run_sync(sys.stdin.readline, abandon_on_cancel=True)
    import termios

    # Keys pressed before the question was shown are not an answer to it.
    termios.tcflush(sys.stdin, termios.TCIFLUSH)
    note(question, "bold")
    await anyio.wait_readable(sys.stdin)
    return os.read(sys.stdin.fileno(), 4096).decode(errors="replace")


def _interpret(line: str, request: ApprovalRequest) -> Answer:
    word = line.strip().lower()
    for offer in request.offers:
        if offer.name == _WORDS.get(word) or (offer.answer.keep and offer.name == word):
            return offer.answer
    return Answer("rejected", note=None if word in ("", "n", "no") else line.strip())
