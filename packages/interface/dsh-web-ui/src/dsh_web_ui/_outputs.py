"""What commands print, as they print it. The model's own reading of it is not disturbed."""

from collections.abc import Callable, Iterator
from typing import Literal

import anyio

from dsh_agent import Agent
from dsh_jobs import Job, Jobs
from dsh_kernel import DshError
from dsh_shell import CommandStarted, Running
from dsh_transcript import TRANSCRIPT, Result
from dsh_web_ui._colours import terminal_nodes
from dsh_web_ui._entries import outcome_of
from dsh_web_ui._outbox import Update

_MOST_CHARACTERS, _MOST_LINES, _MOST_KEPT = 40_000, 500, 50
_READ_SECONDS = 5
_STREAMS: tuple[Literal["stdout", "stderr"], ...] = ("stdout", "stderr")


class _Output:
    """The end of one command's output."""

    def __init__(self, session: str, call: int, running: Running) -> None:
        self.session, self.call = session, call
        self.running: Running | None = running
        self.job: Job | None = None
        self.has_result = self.is_redundant = False
        self.text, self._is_cut = "", False
        self._offsets = dict.fromkeys(_STREAMS, 0)

    @property
    def is_over(self) -> bool:
        return self.job.over if self.job else self.has_result

    async def read(self, running: Running) -> None:
        try:
            with anyio.move_on_after(_READ_SECONDS):
                for stream, offset in self._offsets.items():
                    new = await running.collected(stream, offset)
                    self._offsets[stream] = new.next_offset
                    self._is_cut |= bool(new.omitted)
                    self._keep(new.tail if new.omitted else self.text + new.head)
        except DshError:  # A remote world forgets a command that has ended.
            if self.job and self.job.work.final_output:
                self._keep(self.job.work.final_output)

    def _keep(self, text: str) -> None:
        self.text = "\n".join(text[-_MOST_CHARACTERS:].split("\n")[-_MOST_LINES:])
        self._is_cut |= len(self.text) < len(text)

    def as_update(self) -> Update:
        nodes = [] if self.is_redundant else terminal_nodes(self.text.removesuffix("\n"))
        place = {"session": self.session, "call": self.call}
        return {"type": "output", **place, "nodes": nodes, "isCut": self._is_cut}


class Outputs:
    """Those of an agent and its subagents. The log holds no job's output, nor a stopped one's."""

    def __init__(self, broadcast: Callable[[Update], None]) -> None:
        self._broadcast = broadcast
        self._outputs: dict[tuple[str, int], _Output] = {}

    @property
    def are_live(self) -> bool:
        return any(output.running for output in self._outputs.values())

    def so_far(self) -> Iterator[Update]:
        return (output.as_update() for output in self._outputs.values() if output.text)

    def call_of(self, job: Job) -> int | None:
        return next((each.call for each in self._outputs.values() if each.job is job), None)

    def on_start(self, started: CommandStarted) -> None:
        session, calls = started.session.id, started.session.project(TRANSCRIPT).running
        if call := next((each for each in reversed(calls) if each.id == started.call_id), None):
            self._outputs[session, call.seq] = _Output(session, call.seq, started.running)

    def on_result(self, agent: Agent, result: Result) -> None:
        if result.call and (output := self._outputs.get((agent.id, result.call.seq))):
            jobs = each.list(agent) if (each := agent.scope.find(Jobs)) else ()
            output.job = next((job for job in jobs if job.id == result.meta.get("jobId")), None)
            output.has_result = True
            output.is_redundant = not output.job and outcome_of(result) != "stopped"

    async def read(self, *, is_wanted: bool) -> bool:
        """Whether anything was new. While no page is open, only what has ended is read."""
        news = False
        for key, output in list(self._outputs.items()):
            if (running := output.running) and (is_wanted or output.is_over):
                before, is_over = output.text, output.is_over
                await output.read(running)
                if is_over:
                    output.running = None
                    # The result has the same text, but for its colours.
                    output.is_redundant &= "\x1b[" not in output.text
                    if output.is_redundant:
                        del self._outputs[key]
                if is_over or output.text != before:
                    news = True
                    if before or not output.is_redundant:
                        self._broadcast(output.as_update())
        for key in [key for key, each in self._outputs.items() if not each.running][:-_MOST_KEPT]:
            del self._outputs[key]
        return news
