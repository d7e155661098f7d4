"""What `dsh run` shows on stderr while the agent works."""

import os
import shutil
import sys
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import anyio

from dsh_agent import MODEL_DELTA, Agent, ModelDelta
from dsh_command import note, one_line, paint
from dsh_kernel import task_group
from dsh_llm import ReasoningDelta, TextDelta, dollars
from dsh_network import HostDecided
from dsh_sandbox import SandboxPolicy
from dsh_session import SESSION_EVENT, SPENDING, Appended, TurnReason
from dsh_shell import Shell
from dsh_transcript import Answer, Call, Other, Result, StepStart, TurnEnd, entry_of

QUIET_SECONDS = 15
_ENDINGS = {"completed": "done", "error": "failed", "aborted": "interrupted"}
_QUESTIONS = {"approval/asked": 1, "approval/decided": -1}


class Progress:
    def __init__(self, agent: Agent) -> None:
        self._agent = agent
        self._began = self._last_activity = time.monotonic()
        self._spent = SPENDING.initial()
        self._steps = 0
        self._ending = TurnReason(kind="aborted")
        self._activity: str | None = None
        """What the model is doing, while it is the model that we wait for."""
        self._latest = ""
        self._flags: dict[str, str] = {}
        """For each host that a command was kept from, what would let it through."""
        self._questions = 0
        """While one is open, the line that rewrites itself would erase what is typed."""

    def on_delta(self, streamed: ModelDelta) -> None:
        if streamed.agent is self._agent:
            kind = type(streamed.delta)
            self._activity = "thinking" if kind is ReasoningDelta else "writing"
            self._latest = self._latest[-200:] + streamed.delta.text if kind is TextDelta else ""
            self._last_activity = time.monotonic()

    def on_event(self, appended: Appended) -> None:
        own = appended.session is self._agent.session
        indent = "    " * appended.session.header.delegation_depth
        self._note_network(appended.event.record)
        match entry_of(appended):
            case Call(name=name, gist=gist, parent=parent):
                indent += "    " * (parent is not None)
                note(f"{indent}> {one_line(f'{name} {gist}', _width())}", "cyan")
            case Result(call=call) as result:
                indent += "    " * (call is not None and call.parent is not None)
                outcome = one_line(_outcome(result), _width())
                note(f"{indent}  {outcome}", "red" if result.error else "dim")
            case StepStart() if own:
                self._steps += 1
                self._activity, self._latest = "waiting for the model", ""
                self._last_activity = time.monotonic()
            case Answer(message=message) if own:
                self._activity = None
                if message.tool_calls and message.text.strip():
                    note(message.text.strip())
            case TurnEnd(reason=reason) if own:
                self._activity, self._ending = None, reason
            case Other(record=record) if record.type == "race/start":
                self._activity = None  # The attempts report for themselves.
            case Other(record=record) if record.type in _QUESTIONS:
                self._questions += _QUESTIONS[record.type]
        if own:
            self._spent = SPENDING.apply(self._spent, appended.event)

    def _note_network(self, record: object) -> None:
        if isinstance(record, HostDecided):
            if record.flag:
                self._flags[record.host] = record.flag
            elif record.allowed:
                self._flags.pop(record.host, None)

    async def tick(self) -> None:
        """On a terminal, one line that rewrites itself. In a log, a line for each long silence."""
        live = sys.stderr.isatty() and os.environ.get("TERM") != "dumb"
        while True:
            await anyio.sleep(0.1 if live else QUIET_SECONDS / 3)
            quiet = time.monotonic() - self._last_activity
            if self._questions:
                continue
            if self._activity and live:
                seconds = f" ({quiet:.0f} s)" if quiet >= 2 else ""
                line = one_line(
                    f"{self._activity}{seconds} {self._latest[-_width() // 3 :]}", _width()
                )
                print(
                    f"\r\x1b[K{paint(line, 'dim', sys.stderr)}\r",
                    end="",
                    file=sys.stderr,
                    flush=True,
                )
            elif self._activity and quiet >= QUIET_SECONDS:
                note(f"still waiting for the model ({quiet:.0f} s)")

    def failed(self) -> None:
        """For a turn that ended well, but whose answer cannot be used."""
        self._ending = TurnReason(kind="error")

    def opening_line(self) -> str:
        agent = self._agent
        shell, policy = agent.scope.find(Shell), agent.scope.find(SandboxPolicy)
        mode = policy.mode(agent.session) if policy and shell and shell.sandbox_mode else None
        confinement = f"sandbox {mode}" if mode and mode != "danger-full-access" else "unconfined"
        return f"{agent.options.model.route} in {agent.session.cwd} ({confinement})"

    def closing_line(self) -> str:
        ending = _ENDINGS.get(
            self._ending.kind, f"stopped ({self._ending.reason or self._ending.kind})"
        )
        usage, cost = self._spent.session.usage, self._spent.session.cost
        cached = usage.cache_read_tokens
        return (
            f"{ending}: {self._steps} step{'s' * (self._steps != 1)}, "
            f"{usage.total_tokens:,} tokens{f' ({cached:,} cached)' if cached else ''}, "
            f"{'' if cost is None else dollars(cost) + ', '}"
            f"{time.monotonic() - self._began:.1f} s, {self._refused()}session {self._agent.id}"
        )

    def _refused(self) -> str:
        if not (hosts := list(self._flags)[:5]):
            return ""
        flags = " ".join(dict.fromkeys(self._flags[host] for host in hosts))
        more = f" and {len(self._flags) - 5} more" if len(self._flags) > 5 else ""
        return f"refused {', '.join(hosts)}{more} (to allow: {flags}), "


def _width() -> int:
    return max(shutil.get_terminal_size((160, 24)).columns - 4, 20)


def _outcome(result: Result) -> str:
    lines = [line for line in result.message.text.splitlines() if line.strip()]
    if result.error and result.call and result.call.traits.interpreter:
        lines = [line for line in lines if not line.startswith("[sandbox:")][-2:]
    if result.error or len(lines) <= 1:
        return " ".join(lines) or "(no output)"
    if result.is_output:
        return " ".join(lines[-2:] if result.failed else lines[-1:])
    return f"{len(lines)} lines"


@asynccontextmanager
async def showing_progress(agent: Agent) -> AsyncIterator[Progress]:
    progress = Progress(agent)
    note(progress.opening_line(), "dim")
    try:
        with (
            agent.events.on(SESSION_EVENT, progress.on_event),
            agent.events.on(MODEL_DELTA, progress.on_delta),
        ):
            async with task_group() as tasks:
                tasks.start_soon(progress.tick)
                yield progress
    finally:
        note(progress.closing_line(), "dim")
