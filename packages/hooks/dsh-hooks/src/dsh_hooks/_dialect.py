"""What differs between products."""

import ntpath
import posixpath
import re
from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import NamedTuple

from pydantic import JsonValue

from dsh_agent import Agent
from dsh_tools import Invocation, ToolResult

Json = Mapping[str, JsonValue]


class ToolView(NamedTuple):
    """A call as the product would have made it."""

    name: str
    input: Json
    aliases: tuple[str, ...] = ()
    """Other names that a matcher may use."""
    stand_in: str | None = None
    """The name for a hook that asks for it and not for `name`, as its script may check too."""

    @property
    def names(self) -> tuple[str, ...]:
        return (self.name, *self.aliases, *filter(None, [self.stand_in]))


class Dialect(ABC):
    block_replaces_result = False
    """Whether a block after a tool hides its result from the model."""
    shared_tools: tuple[str, ...] = ()
    """Tools that the product has too, so that a call is not split into its parts."""

    @abstractmethod
    def view(self, call: Invocation) -> ToolView: ...

    @abstractmethod
    def arguments(self, call: Invocation, updated: Json) -> Json | None:
        """A hook's `updatedInput` as our tool's arguments, or `None` if it cannot be."""

    def response(self, call: Invocation, result: ToolResult) -> JsonValue:
        return result.text

    def matcher(self, text: str) -> re.Pattern[str]:
        """It is searched for in a name."""
        return re.compile(text)

    def environment(self, workspace: str) -> Mapping[str, str]:
        return {}

    def fields(self, agent: Agent) -> Json:
        """More input, for every event."""
        return {}

    @staticmethod
    def kind(call: Invocation) -> str:
        """The tool's name, but one for all of `subagent`, `subagent_fork` and their like."""
        return "subagent" if call.name.startswith("subagent_") else call.name

    @staticmethod
    def absolute(call: Invocation, path: str) -> str:
        """So that `a/../.env` cannot slip past a hook that compares paths."""
        cwd = call.agent.session.cwd or "/"
        rules = posixpath if cwd.startswith("/") else ntpath
        return str(rules.normpath(path if path.startswith("~/") else rules.join(cwd, path)))
