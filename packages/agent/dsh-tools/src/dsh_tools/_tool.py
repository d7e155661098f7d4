import inspect
from collections.abc import Awaitable, Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, NamedTuple, Self, get_type_hints

from pydantic import JsonValue

from dsh_agent import Agent
from dsh_llm import ImageRef, Message, ToolSpec
from dsh_session import ToolTraits
from dsh_tools._arguments import ToolArgs, parameters_of, parse_arguments
from dsh_tools._spellings import Arguments, respell

_UNDECLARED = ToolTraits.model_construct()


class Part(NamedTuple):
    """A call of another tool that would do some of the same work."""

    name: str
    arguments: Arguments


@dataclass(frozen=True, slots=True)
class Invocation:
    """One call of a tool."""

    agent: Agent
    call_id: str
    name: str
    arguments: Mapping[str, JsonValue]
    traits: ToolTraits = _UNDECLARED
    split: Callable[[Arguments], Sequence[Part]] | None = None
    """The tool's `split`."""
    whole: "Invocation | None" = None
    """The call of which this is a part. Policies judge a part, but it never runs by itself."""
    parent: "Invocation | None" = None
    """The running call that made this one, if the model did not make it itself."""

    @property
    def parts(self) -> "list[Invocation]":
        """The calls of other tools that this one amounts to, if its tool says so."""
        parts = self.split(self.arguments) if self.split else ()
        return [
            Invocation(self.agent, self.call_id, *part, whole=self, parent=self.parent)
            for part in parts
        ]

    @property
    def subject(self) -> str | None:
        """What the call acts on, such as a command or a path, if the tool declares that."""
        value = self.arguments.get(self.traits.subject or "")
        return value if isinstance(value, str) else None


@dataclass(frozen=True, slots=True)
class ToolResult:
    text: str
    images: tuple[ImageRef, ...] = ()
    meta: dict[str, JsonValue] | None = None
    """Facts for interfaces, such as `exitCode` or `diff`. Logged, but hidden from the model."""
    error_code: str | None = None
    context: tuple[Message, ...] = ()
    """Messages to add after the step's last result."""
    ends_turn: bool = False
    fit: "Callable[[ToolResult], Awaitable[ToolResult]] | None" = field(
        default=None, compare=False, repr=False
    )
    """The tool's own way to shorten it. It runs after every listener has seen the whole."""

    @classmethod
    def error(cls, code: str, message: str) -> Self:
        return cls(f"Error: {message}", error_code=code)


@dataclass(frozen=True, slots=True)
class Tool:
    spec: ToolSpec
    execute: Callable[[Invocation], Awaitable[ToolResult | str]]
    """An exception becomes an error result. A `DshError` keeps its code."""
    timeout: float | None = None
    """Seconds. `None` takes the pipeline's default, and `math.inf` is for a tool with its own."""
    concurrent: bool | Callable[[Invocation], bool] = False
    """Whether a call may overlap its neighbours."""
    traits: ToolTraits = _UNDECLARED
    respell: Callable[[Arguments], Arguments] | None = None
    """Gives the arguments under their own names, before any policy sees them."""
    split: Callable[[Arguments], Sequence[Part]] | None = None
    """For a tool that does the work of others. A call needs them, and passes their policy."""
    gives_way: bool = False
    """Whether another tool of this name takes its place, instead of clashing with it."""


def tool(
    function: Callable[..., Awaitable[ToolResult | str]],
    *,
    name: str | None = None,
    description: str | None = None,
    timeout: float | None = None,
    concurrent: bool | Callable[[Invocation], bool] = False,
    without: Collection[str] = (),
    traits: ToolTraits = _UNDECLARED,
) -> Tool:
    """Make a tool of `async def name(args: SomeModel)`, or `(args: SomeModel, call: Invocation)`.

    Its docstring is the description. `without` hides optional arguments from the model.
    """
    model, takes_call = _signature(function)

    async def execute(call: Invocation) -> ToolResult | str:
        arguments = parse_arguments(model, call.arguments, without)
        return await (function(arguments, call) if takes_call else function(arguments))

    paragraphs = (description or inspect.getdoc(function) or "").split("\n\n")
    spec = ToolSpec(
        name=name or function.__name__,
        description="\n".join(" ".join(paragraph.split()) for paragraph in paragraphs),
        parameters=parameters_of(model, without),
    )
    made = Tool(spec, execute, timeout, concurrent, traits)
    return replace(made, respell=partial(respell, model)) if issubclass(model, ToolArgs) else made


def _signature(function: Callable[..., object]) -> tuple[Any, bool]:
    """The model of its arguments, and whether it takes the call too."""
    # A plain function needs no general introspection, which a batch would repeat for each attempt.
    if inspect.isfunction(function) and not vars(function) and function.__code__.co_argcount:
        model = function.__annotations__.get(function.__code__.co_varnames[0])
        if isinstance(model, type):
            return model, function.__code__.co_argcount > 1
    first, *rest = inspect.signature(function).parameters
    return get_type_hints(function)[first], bool(rest)
