"""A guard on commands or files must also see the tools that its product has no name for."""

import shlex
from dataclasses import replace
from typing import NamedTuple

from dsh_hooks._dialect import Dialect, Json, ToolView
from dsh_tools import Invocation
from dsh_transcript import traits_of

_LIKE = {"execute": "bash", "read": "read", "edit": "edit"}
"""For each kind, the tool of ours that every dialect knows how to show."""
_AS_THEY_ARE = ("bash", "pwsh", "read", "read_image", "write", "edit")
"""Dialects know these by name."""


class HookedCall(NamedTuple):
    """One call, or its part for one file, as a dialect gets it."""

    dialect: Dialect
    original: Invocation
    restated: Invocation
    subject: str | None = None
    """The original's argument that became `command` or `file_path`."""

    @property
    def view(self) -> ToolView:
        call, view = self.original, self.dialect.view(self.restated)
        if self.restated is call:
            return view
        others = tuple(name for name in view.names[1:] if name != self.restated.name)
        if call.split:
            return view._replace(aliases=(*view.aliases, call.name))
        if not self.subject:
            return ToolView(call.name, call.arguments, others, stand_in=view.name)
        # Nothing says whether such a tool makes files or only changes them.
        may_write = self.restated.name == "edit" and "Write" not in others
        return ToolView(view.name, view.input, (*others, call.name), "Write" if may_write else None)

    def arguments(self, updated: Json) -> Json | None:
        """A hook's `updatedInput` as the original's arguments, or `None` if it cannot be."""
        call = self.original
        if call.split and self.restated is not call:
            return call.arguments if updated == self.view.input else None
        if not self.subject:
            return self.dialect.arguments(call, updated)
        if call.traits.interpreter or isinstance(call.arguments.get(self.subject), list):
            return call.arguments if updated == self.view.input else None
        if (changed := self.dialect.arguments(self.restated, updated)) is None:
            return None
        if self.restated.name == "bash":
            return {**call.arguments, self.subject: changed.get("command")}
        return {self.subject if key == "file_path" else key: changed[key] for key in changed}


def hooked_calls(dialect: Dialect, call: Invocation) -> list[HookedCall]:
    traits = traits_of(call.name, call.traits)
    if traits.kind == "delegate" and dialect.kind(call) != "subagent":
        return [HookedCall(dialect, call, replace(call, name="subagent"))]
    if traits.interpreter:  # As the model would run the same program through the shell.
        code = "\n".join(map(str, call.arguments.values()))
        command = f"{traits.interpreter} -c {shlex.quote(code)}"
        as_bash = replace(call, name="bash", arguments={"command": command})
        return [HookedCall(dialect, call, as_bash, "code")]
    if call.split and call.name not in dialect.shared_tools:
        return [HookedCall(dialect, call, part) for part in call.parts]
    if call.split or call.name in _AS_THEY_ARE or not (traits.subject and traits.kind in _LIKE):
        return [HookedCall(dialect, call, call)]
    subjects = traits.subjects(call.arguments) or ("",)
    others = {key: value for key, value in call.arguments.items() if key != traits.subject}
    inputs: list[Json] = (
        [{"command": " ".join(subjects)}]
        if traits.kind == "execute"
        else [{**others, "file_path": path} for path in subjects]
    )
    restated = (replace(call, name=_LIKE[traits.kind], arguments=each) for each in inputs)
    return [HookedCall(dialect, call, each, traits.subject) for each in restated]
