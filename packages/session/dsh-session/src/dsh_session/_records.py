"""The events that every loop writes. Turns and steps count from 1."""

from collections.abc import Mapping
from functools import lru_cache
from typing import ClassVar, Literal, Self

from pydantic import Field, JsonValue
from typing_extensions import override

from dsh_kernel import Value
from dsh_llm import Block, CallConfig, Failure, Message, Source, ToolCall, ToolSpec, Usage
from dsh_session._events import Record

InboxTarget = Literal["next-turn", "next-step"]
TurnEnding = Literal[
    "completed", "max-tokens", "limit", "blocked", "aborted", "error", "interrupted"
]
"""`interrupted` is written on resume, for a turn whose process died."""


class _Essential(Record):
    ignorable: ClassVar[bool] = False


class _InStep(_Essential):
    turn: int
    step: int


class InboxSpliced(_Essential):
    """Input was queued, taken by the agent, or withdrawn (with an `outcome`)."""

    type = "agent/inbox/spliced"
    target: InboxTarget
    start: int
    removed_count: int | None = None
    inserted: tuple[Message, ...] = ()
    outcome: Literal["canceled"] | None = None

    def apply(self, queues: dict[InboxTarget, list[Message]]) -> list[Message]:
        """Make the change in `queues`, which may start empty, and give what it took out."""
        queue = queues.setdefault(self.target, [])
        span = slice(self.start, self.start + (self.removed_count or 0))
        removed, queue[span] = queue[span], self.inserted
        return removed


class TurnStarted(_Essential):
    """The agent begins to work on queued input."""

    type = "turn/start"
    turn: int


class TurnReason(Value):
    kind: TurnEnding
    reason: str | None = None
    """Who aborted, which limit was reached, or why the input was blocked."""
    error: Failure | None = None


class TurnEnded(_Essential):
    """The turn is over, for the `reason` given. Every turn that starts gets one."""

    type = "turn/end"
    turn: int
    reason: TurnReason


class StepStarted(_InStep):
    """A step begins: one answer from the model, and the tool calls in it."""

    type = "step/start"


class StepEnded(_InStep):
    """The step is over, and each of its calls has a result."""

    type = "step/end"


class UserMessage(_Essential):
    """A prompt, context from a plugin or a summary enters the model's history."""

    type = "user/message"
    message: Message

    @override
    def to_data(self) -> object:
        return self.message

    @classmethod
    @override
    def from_data(cls, data: object) -> Self:
        return cls.model_validate({"message": data})


class SystemMessage(_InStep):
    """The system prompt from here on. It is logged only when it changes."""

    type = "system/message"
    message: Message


class AssistantMessage(_InStep):
    """The model's answer, or as much of it as had arrived when it was `interrupted`."""

    type = "assistant/message"
    message: Message
    usage: Usage | None = None
    interrupted: bool | None = None
    finish: Literal["stop", "tool-calls", "max-tokens"] | None = None


class AssistantAttempt(_InStep):
    """A model call that failed. What it had delivered never enters the history."""

    type = "assistant/attempt"
    failure: Failure
    content: tuple[Block, ...] = ()


class RetryScheduled(Record):
    """A failed model call will be repeated after a wait."""

    type = "llm/retry"
    retry: int
    delay_ms: int
    failure: Failure


class RetryStarted(Record):
    """The wait is over, and the model is asked again."""

    type = "llm/retry-started"
    retry: int


class FellBack(Record):
    """The model `failed` could not answer, so `model` finishes the turn."""

    type = "llm/fallback"
    failed: str
    model: str
    code: str


class UsageCharged(Record):
    """Tokens spent for this session on no message of its own, as by a summary or a subagent."""

    type = "usage/charged"
    purpose: str
    provider: str
    model: str
    usage: Usage

    @classmethod
    def of(cls, purpose: str, call: CallConfig, usage: Usage) -> Self:
        return cls(purpose=purpose, provider=call.provider, model=call.model, usage=usage)


class ToolTraits(Value):
    """What a tool is, so that no policy or interface has to know tools by name."""

    kind: Literal["read", "search", "edit", "execute", "fetch", "delegate", "plan", "other"] = (
        "other"
    )
    read_only: bool = False
    """Whether a call leaves files, processes and services as they were."""
    subject: str | None = None
    """The argument that says what a call acts on. Its value is a text or a list of texts.

    For `read` and `edit` it is a file's path, and for `execute` the command.
    """
    external: bool = Field(default=False, exclude_if=lambda value: not value)
    """Whether it hands the work to another program, whose own calls no policy here sees."""
    interpreter: str | None = Field(default=None, exclude_if=lambda value: value is None)
    """For `execute`: it runs a program with this command, confined whenever the shell's are.

    Rules and plan mode then take a call for that command, and do not read the program.
    """

    def subjects(self, arguments: Mapping[str, JsonValue]) -> tuple[str, ...]:
        """What a call with these arguments acts on. They may not have been validated yet."""
        value = arguments.get(self.subject) if self.subject else None
        values = value if isinstance(value, list) else [value]
        return tuple(each for each in values if isinstance(each, str))


class ToolCalled(_InStep):
    """A call is about to be checked and run. It is on disk before the tool starts."""

    type = "tool/call"
    call_id: str
    name: str
    arguments: str
    """Under the tool's own names. The assistant's message has them as the model wrote them."""
    traits: ToolTraits | None = None
    """Absent for an unknown tool, and in logs that are older than this field."""


CRASH_CODES = ("TOOL_NOT_STARTED", "TOOL_OUTCOME_UNKNOWN")
"""Of the results that a resume gives to the calls which a crash left open."""
UNFINISHED_CODES = ("ABORTED", "ABORTED_BEFORE_DISPATCH", *CRASH_CODES)
"""Of calls that were interrupted or never began, and so have no outcome of their own."""


class ToolFailure(Value):
    name: str
    code: str


@lru_cache
def _tool_source(name: str) -> Source:
    return Source(kind="tool", name=name)


class ToolReturned(_InStep):
    """The one result of a call, also if it was refused or interrupted."""

    type = "tool/result"
    message: Message
    error: ToolFailure | None = None
    meta: dict[str, JsonValue] | None = None
    """Facts for interfaces, such as an exit code or a diff. The model never sees them."""

    @classmethod
    def answering(
        cls,
        call: ToolCall,
        turn: int,
        step: int,
        content: tuple[Block, ...],
        error_code: str | None = None,
        meta: dict[str, JsonValue] | None = None,
    ) -> Self:
        message = Message(
            role="tool",
            content=content,
            source=_tool_source(call.name),
            tool_call_id=call.id,
            is_error=error_code is not None,
        )
        error = ToolFailure(name=call.name, code=error_code) if error_code else None
        return cls(turn=turn, step=step, message=message, error=error, meta=meta)


class InnerCalled(ToolCalled):
    """A running tool makes a call of its own. `parent` is the `seq` of the outer call."""

    type = "tool/inner-call"
    ignorable: ClassVar[bool] = True
    parent: int


class InnerReturned(ToolReturned):
    """The one result of an inner call. It never enters the model's history."""

    type = "tool/inner-result"
    ignorable: ClassVar[bool] = True
    parent: int


class MessageShortened(_Essential):
    """Takes the place of the one message that its event `replaces`. Nothing new has happened."""

    type = "history/shorten"
    message: Message


class HistoryRewound(_Essential):
    """The model's history becomes what it was just after the event `to`.

    Naming a `turn/start` undoes that turn, and naming the event before a rewind redoes it.
    Turn numbers, usage, permissions and the inbox carry on.
    """

    type = "history/rewind"
    to: int = Field(ge=0)


class RequestHeader(Value):
    config: CallConfig
    tools: tuple[ToolSpec, ...]


class RequestHeaderChanged(_Essential):
    """The model and tools of the requests from here on. Each start or resume logs it again."""

    type = "request/header"
    header: RequestHeader
    reason: Literal["initial", "resume", "change"]


class ModelChosen(Record):
    """A person chose the model for the steps to come."""

    type = "model/choice"
    config: CallConfig


class DirectoryChanged(_Essential):
    """Relative paths start at `cwd` from here on. Permissions do not move with it."""

    type = "working-directory/change"
    cwd: str


class WorkspaceMoved(Record):
    """The session's workspace was `previous` until here. The header names the present one."""

    type = "workspace/move"
    previous: str | None = None
    cwd: str


class ProfileChanged(Record):
    """Plugins were swapped while the session was open."""

    type = "profile/swap"
    slots: tuple[str, ...]
