"""A tool's call and its result, described by the tool's traits."""

from collections.abc import Mapping
from typing import NamedTuple

from pydantic import JsonValue
from pydantic_core import from_json

from dsh_kernel import unpacks_first
from dsh_llm import Message
from dsh_session import ToolFailure, ToolTraits

_UNDECLARED = ToolTraits()
_BEFORE_TRAITS = {
    name: traits
    for names, traits in [
        ("read read_image", ToolTraits(kind="read", read_only=True, subject="file_path")),
        ("write edit", ToolTraits(kind="edit", subject="file_path")),
        ("glob grep", ToolTraits(kind="search", read_only=True, subject="pattern")),
        ("lsp", ToolTraits(kind="search", read_only=True, subject="file_path")),
        ("bash pwsh", ToolTraits(kind="execute", subject="command")),
        ("terminal_send", ToolTraits(kind="execute", subject="text")),
        ("web_fetch", ToolTraits(kind="fetch", read_only=True, subject="url")),
        ("web_search", ToolTraits(kind="fetch", read_only=True, subject="queries")),
        ("subagent", ToolTraits(kind="delegate", subject="description")),
        ("todo_write", ToolTraits(kind="plan", read_only=True)),
    ]
    for name in names.split()
}
"""For logs and tools that are older than traits. A new tool declares its own."""

_TELLING = (
    *("command", "pattern", "file_path", "url", "query"),
    *("question", "description", "name", "code"),
)


def traits_of(name: str, declared: ToolTraits | None) -> ToolTraits:
    """What a tool declares, or else what its name meant before tools declared anything."""
    if declared and (declared.kind != "other" or declared.read_only or declared.subject):
        return declared
    return _BEFORE_TRAITS.get(name, _UNDECLARED)


def call_gist(arguments: str, traits: ToolTraits = _UNDECLARED) -> str:
    """A call's subject. Without one, the argument that seems to say most, or else all of them."""
    parsed = _parsed(arguments)
    if not isinstance(parsed, dict):
        return arguments
    if (subjects := traits.subjects(parsed)) or traits.kind == "plan":
        return ", ".join(subjects)
    everything = ", ".join(f"{name}: {value}" for name, value in parsed.items())
    return str(next((parsed[name] for name in _TELLING if name in parsed), everything))


def _parsed(arguments: str) -> JsonValue:
    try:
        parsed: JsonValue = from_json(arguments, allow_inf_nan=False)
    except (TypeError, ValueError):
        return arguments
    return parsed


@unpacks_first(5)
class Call(NamedTuple):
    seq: int
    id: str
    """The model's own. Some models use one id again and again, so tell calls apart by `seq`."""
    name: str
    arguments: str
    """From the model, so they may not be JSON."""
    traits: ToolTraits
    parent: int | None = None
    """The `seq` of the call that made this one, if the model did not make it itself."""

    @property
    def parsed(self) -> JsonValue:
        """The arguments as a value, or their text if they are not JSON."""
        return _parsed(self.arguments)

    @property
    def gist(self) -> str:
        return call_gist(self.arguments, self.traits)

    @property
    def paths(self) -> tuple[str, ...]:
        """The files that it names, as the model wrote them."""
        if not isinstance(arguments := self.parsed, dict):
            return ()
        if self.traits.kind in ("read", "edit"):
            return self.traits.subjects(arguments)
        return (path,) if isinstance(path := arguments.get("file_path"), str) else ()


class Result(NamedTuple):
    seq: int
    call: Call | None
    """`None` if a crash came before the call started."""
    message: Message
    error: ToolFailure | None
    meta: Mapping[str, JsonValue]

    @property
    def failed(self) -> bool:
        """Whether the tool failed, or the command that it ran."""
        return bool(self.error or self.meta.get("exitCode"))

    @property
    def is_output(self) -> bool:
        """Whether the text is a command's output, whose end says most."""
        return "exitCode" in self.meta or bool(self.call and self.call.traits.kind == "execute")

    @property
    def diff(self) -> str:
        """The change to a file, or nothing."""
        return diff if isinstance(diff := self.meta.get("diff"), str) else ""

    @property
    def file(self) -> str | None:
        """The real path of the file that was read or changed."""
        return file if isinstance(file := self.meta.get("file"), str) else None
