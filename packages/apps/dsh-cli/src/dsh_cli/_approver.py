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

_QUESTION = "Allow? [y] once, [a] always in this session, [n] no, or type why not:"
_KEEP = (
    "[keep] allows this exact call in this workspace from now on, also in unattended runs and "
    "after the files that it uses have changed. `dsh approvals` revokes it."
)
_DIFF_STYLES: dict[str, Style] = {"+": "green", "-": "red"}


def asking_at_the_terminal(agent: Agent) -> AbstractContextManager[None]:
    """Without a terminal nobody answers, and so whatever needs approval is denied."""
    if not (sys.stdin and sys.stdin.isatty() and sys.stderr.isatty()):
        return nullcontext()
    one_at_a_time = anyio.Lock()

    async def ask(request: ApprovalRequest, _: Next[ApprovalRequest, Answer]) -> Answer:
        async with one_at_a_time:
            _show(request)
            return _interpret(await _ask(), can_keep=request.can_keep)

    return agent.events.around(APPROVAL_REQUEST, ask)


def _show(request: ApprovalRequest) -> None:
    note(f"{request.tool_name} needs your approval. {request.reason}", "yellow")
    is_diff = request.is_diff
    for line in request.details.split("\n"):
        note(f"  | {line}", _DIFF_STYLES.get(line[:1]) if is_diff else None)
    if request.can_keep:
        note(_KEEP)


async def _ask() -> str:
    if sys.platform == "win32":
        note(_QUESTION, "bold")
        return await to_thread.run_sync(sys.stdin.readline, abandon_on_cancel=True)
    import termios

    # Keys pressed before the question was shown are not an answer to it.
    termios.tcflush(sys.stdin, termios.TCIFLUSH)
    note(_QUESTION, "bold")
    await anyio.wait_readable(sys.stdin)
    return os.read(sys.stdin.fileno(), 4096).decode(errors="replace")


def _interpret(line: str, *, can_keep: bool) -> Answer:
    word = line.strip().lower()
    if can_keep and word == "keep":
        return Answer("allowed-once", keep=True)
    if word in ("y", "yes", "a", "always"):
        return Answer("allowed-once", remember=word.startswith("a"))
    return Answer("rejected", note=None if word in ("", "n", "no") else line.strip())
