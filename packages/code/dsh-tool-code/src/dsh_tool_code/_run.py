"""One call of `run_code`: the program's calls, its limits, and what the model is told."""

from contextlib import ExitStack

import anyio
from pydantic import JsonValue

from dsh_code import CodeRunner, Ended, Program, Reply
from dsh_kernel import DshError, PausableDeadline
from dsh_llm import Message
from dsh_session import SESSION_EVENT, Appended
from dsh_tool_code._config import CodeConfig
from dsh_tools import Invocation, ToolResult, Tools

_DENIED = (
    "[sandbox: it may have refused the program something. A program gets no wider sandbox, but a "
    "tool that it calls can ask for one]"
)


class Run:
    def __init__(self, call: Invocation, config: CodeConfig) -> None:
        self._agent, self._config = call.agent, config
        # The agent's own, so that a subagent's program has only the subagent's tools.
        self._inner = call.agent.scope.get(Tools).within(call)
        self._clock = PausableDeadline(config.timeout)
        self._pool = anyio.Semaphore(config.max_parallel, fast_acquire=True)
        self._questions: list[ExitStack] = []
        self._failure: DshError | None = None
        self._printed: list[str] = []
        self._calls = self._ended_calls = self._failed_calls = 0
        self._argument_chars = self._output_chars = 0
        self._context: dict[str, Message] = {}
        self._ends_turn = False

    async def result(self, runner: CodeRunner, code: str) -> ToolResult:
        ended, program = None, Program(code, self._call, self._print, self._agent.session)
        try:
            with self._agent.events.on(SESSION_EVENT, self._follow_questions), self._clock.scope:
                ended = await runner.run(program)
        except DshError as error:
            self._failure = error
        failure = self._failure or self._failure_of(ended)
        lines = ["".join(self._printed).removesuffix("\n")]
        if stopped := self._calls - self._ended_calls:  # The program may not know, and say "done".
            lines.append(f"[{stopped} of its {self._calls} calls were stopped before they ended]")
        if failure:
            stands = " What its calls had done by then stays done." if self._calls else ""
            lines += [_DENIED if ended and ended.denied else "", f"Error: {failure}{stands}"]
        meta: dict[str, JsonValue] = {"calls": self._calls, "failedCalls": self._failed_calls}
        return ToolResult(
            "\n".join(filter(None, lines)) or "(no output)",
            meta=meta,
            error_code=failure.code if failure else None,
            context=tuple(self._context.values()),
            ends_turn=self._ends_turn,
        )

    async def _call(self, name: str, arguments: str) -> Reply:
        config = self._config
        self._argument_chars += len(arguments)
        if self._calls >= config.max_calls:
            self._stop(f"made over {config.max_calls:,} calls. Split the work", "max_calls")
        elif self._argument_chars > config.max_argument_chars:
            why = f"sent over {config.max_argument_chars:,} characters to tools. Split the work"
            self._stop(why, "max_argument_chars")
        if self._failure:
            await anyio.sleep_forever()
        self._calls += 1
        with self._clock.paused():
            async with self._pool:
                result = await self._inner(name, arguments)
        self._ended_calls += 1
        self._failed_calls += result.error_code is not None
        self._ends_turn |= result.ends_turn
        # A hook's words are for the model, but once is enough.
        self._context |= {message.text: message for message in result.context}
        return Reply(result.text, result.error_code)

    def _print(self, text: str) -> None:
        limit = self._config.max_output_chars
        if (room := limit - self._output_chars) > 0:
            self._printed.append(text[:room])
        self._output_chars += len(text)
        if self._output_chars > limit:
            self._stop(f"printed over {limit:,} characters. Print less", "max_output_chars")

    def _follow_questions(self, appended: Appended) -> None:
        """The program's own connection to a new host waits for a person too."""
        if appended.session is not self._agent.session:
            return
        # From the log, as an approver need not pass a request on to later listeners.
        if appended.event.type == "approval/asked":
            self._questions.append(ExitStack())
            self._questions[-1].enter_context(self._clock.paused())
        elif appended.event.type == "approval/decided" and self._questions:
            self._questions.pop().close()

    def _stop(self, why: str, setting: str) -> None:
        message = f"the program was stopped, as it {why}. tool-code.{setting} sets the limit."
        self._failure = self._failure or DshError("PROGRAM_LIMIT", message)
        self._clock.scope.cancel()

    def _failure_of(self, ended: Ended | None) -> DshError | None:
        if ended is None:
            return DshError(
                "TOOL_TIMEOUT",
                f"the program was stopped after {self._config.timeout:g} s of its own time. "
                "Run long work as a command. tool-code.timeout sets the limit.",
            )
        if ended.code == 0:
            return None
        how = f"was killed by {ended.signal}" if ended.signal else f"exited with {ended.code}"
        return DshError("PROGRAM_FAILED", f"the program {how}.")
