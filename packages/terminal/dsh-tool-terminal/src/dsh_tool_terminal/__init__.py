"""The tools that drive interactive programs."""

import math
from collections.abc import AsyncIterator, Sequence
from contextlib import ExitStack
from dataclasses import replace
from typing import Any

from pydantic import Field
from typing_extensions import override

from dsh_jobs import Ending, Jobs, Work
from dsh_kernel import DshError, Events, plugin
from dsh_subprocess import TerminalSignal
from dsh_terminal import BACKENDS_CHANGED, Input, TerminalBackend, Terminals, TerminalSession
from dsh_tool_terminal._rendering import bounded, news, screen, state, waited
from dsh_tools import Invocation, Tool, ToolArgs, ToolResult, Tools, ToolTraits, tool

__all__ = ["tool_terminal"]

_LONGEST_WAIT = 600

_OPENS = ToolTraits(kind="execute")
_TYPES = ToolTraits(kind="execute", subject="text")
_WATCHES = ToolTraits(read_only=True, subject="session_id")
_CONTROLS = ToolTraits(subject="session_id")


class OpenArgs(ToolArgs, spellings={"workdir": "cwd"}):
    name: str | None = Field(default=None, max_length=80)
    cwd: str | None = None
    type: str | None = None


class SessionArgs(ToolArgs):
    session_id: str


class SendArgs(SessionArgs, spellings={"timeout": "timeout_ms", "yield_time_ms": "timeout_ms"}):
    text: str = Field(default="", max_length=100_000)
    submit: bool | None = Field(
        default=None, description="Press Enter after text. The default, unless there are keys."
    )
    keys: list[str] | None = Field(
        default=None, max_length=1000, description="Pressed after text: ctrl-c, up, escape, f1…"
    )
    rows: int | None = None
    columns: int | None = None
    timeout_ms: int = Field(default=30_000, gt=0)
    run_in_background: bool | None = None

    @property
    def typed(self) -> Input:
        submit = bool(self.text and not self.keys) if self.submit is None else self.submit
        text = self.text.removesuffix("\n").removesuffix("\r") if submit else self.text
        return Input(text, [*(["enter"] if submit else []), *(self.keys or ())])


class ReadArgs(SessionArgs):
    offset: int = Field(default=0, ge=0, description="Lines to skip, from the newest.")
    count: int = Field(default=500, gt=0)
    screen: bool | None = Field(default=None, description="Show the screen instead.")


class SignalArgs(SessionArgs):
    signal: TerminalSignal


class SendWork(Work):
    kind = "terminal"

    def __init__(self, session: TerminalSession, typed: Input) -> None:
        self.label = f"{session.id}: {' '.join(typed.text[:100].split())}"
        self._session = session
        self._typed = typed

    @override
    async def run(self) -> Ending:
        pause = await self._session.send(self._typed, math.inf, patient=True)
        return Ending("completed", waited(pause))

    @override
    async def read(self) -> str:
        return news(self._session)


class TerminalTools:
    def __init__(self, terminals: Terminals, jobs: Jobs | None) -> None:
        self._terminals = terminals
        self._jobs = jobs

    async def terminal_open(self, args: OpenArgs, call: Invocation) -> str:
        """Open an interactive bash that lasts between calls, for debuggers, REPLs and the like."""
        types = [backend.type for backend in self._terminals.list_backends()]
        is_default = args.type in ("bash", "shell") and args.type not in types
        kind = {"type": args.type} if args.type and not is_default else {}
        if kind and not types:
            raise DshError("NO_BACKEND", "There is one kind of terminal here, so leave out type.")
        session = await self._terminals.open(call.agent, name=args.name, cwd=args.cwd, **kind)
        return f"started terminal session {session.id}\n{news(session)}"

    async def terminal_send(self, args: SendArgs, call: Invocation) -> ToolResult:
        """Type in a terminal, after resizing it if asked, and get its output once it pauses.

        Only `wait: prompt` shows that a command has ended. Send nothing to wait longer.
        """
        session = self._terminals.get(call.agent, args.session_id)
        if args.rows is not None or args.columns is not None:
            await session.resize(args.rows, args.columns)
        if args.run_in_background:
            if self._jobs is None:
                raise DshError("INVALID_ARGS", "there are no jobs here; omit run_in_background")
            job = await self._jobs.start(call.agent, SendWork(session, args.typed))
            return ToolResult(f"started background job {job.id}", meta={"jobId": job.id})
        pause = await session.send(args.typed, min(args.timeout_ms, _LONGEST_WAIT * 1000) / 1000)
        ended = f"\n[session: {state(session)}]" if session.exit else ""
        text = f"{news(session) or '(no new output)'}\n[{waited(pause)}]{ended}"
        return ToolResult(text, meta={"waitReason": pause.reason, "exitCode": pause.code})

    async def terminal_read(self, args: ReadArgs, call: Invocation) -> str:
        """Read a terminal's earlier output."""
        session = self._terminals.get(call.agent, args.session_id)
        if args.screen:
            return screen(session)
        lines = session.scrollback()
        if (end := len(lines) - args.offset) <= 0:
            return f"[lines: none of {len(lines)}]"
        start = max(end - args.count, 0)
        return f"{bounded(lines[start:end])}\n[lines: {start + 1}-{end} of {len(lines)}]"

    async def terminal_signal(self, args: SignalArgs, call: Invocation) -> str:
        """Signal a terminal's foreground program."""
        await self._terminals.get(call.agent, args.session_id).signal(args.signal)
        return f"sent {args.signal}"

    async def terminal_close(self, args: SessionArgs, call: Invocation) -> str:
        """Close a terminal and end its programs."""
        session = self._terminals.get(call.agent, args.session_id)
        await session.close()
        return f"closed terminal session {session.id}"

    async def terminal_list(self, _: ToolArgs, call: Invocation) -> str:
        """List terminals."""
        lines = [
            " ".join(filter(None, [each.id, each.name and f"({each.name})", state(each)]))
            for each in self._terminals.list(call.agent)
        ]
        return "\n".join(lines) or "(no terminal sessions)"


def _open_tool(offered: TerminalTools, backends: Sequence[TerminalBackend]) -> Tool:
    """The model sees `type` only if there is a choice."""
    if len(backends) < 2:
        return tool(offered.terminal_open, without=["type"], traits=_OPENS)
    opens = tool(offered.terminal_open, traits=_OPENS)
    kinds = "; ".join(f"{each.type}: {each.description}" for each in backends)
    choice = {
        "type": "string",
        "enum": [each.type for each in backends],
        "description": f"The program, by default {backends[0].type}. {kinds}",
    }
    parameters: dict[str, Any] = dict(opens.spec.parameters)
    parameters["properties"] = {**parameters["properties"], "type": choice}
    return replace(opens, spec=opens.spec.model_copy(update={"parameters": parameters}))


@plugin
async def tool_terminal(
    tools: Tools, terminals: Terminals, jobs: Jobs | None, events: Events | None = None
) -> AsyncIterator[None]:
    offered = TerminalTools(terminals, jobs)
    hidden = [] if jobs else ["run_in_background"]
    registered = ExitStack()

    def offer_open(_: None = None) -> None:
        registered.close()
        registered.enter_context(tools.register(_open_tool(offered, terminals.list_backends())))

    with (
        registered,
        (events or Events()).on(BACKENDS_CHANGED, offer_open),
        tools.register(
            tool(offered.terminal_send, timeout=_LONGEST_WAIT + 60, without=hidden, traits=_TYPES)
        ),
        tools.register(tool(offered.terminal_read, traits=_WATCHES)),
        tools.register(tool(offered.terminal_signal, traits=_CONTROLS)),
        tools.register(tool(offered.terminal_close, traits=_CONTROLS)),
        tools.register(tool(offered.terminal_list, traits=_WATCHES)),
    ):
        offer_open()
        yield
