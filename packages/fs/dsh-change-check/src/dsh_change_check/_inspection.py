"""The state of a call's files, and what got worse between two such states."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field

import anyio

from dsh_change_check._syntax import check_for
from dsh_fs import FileSystem, FsError
from dsh_kernel import DshError
from dsh_lsp import Diagnostic, Lsp, Source
from dsh_sandbox import Policy
from dsh_tools import Invocation

MAX_FILES = 50
MAX_FILE_BYTES = 500_000
MAX_NOTES = 10


@dataclass
class State:
    """By the path as the call names it. What could not be learned is absent."""

    texts: dict[str, str] = field(default_factory=dict)
    diagnostics: dict[str, Sequence[Diagnostic]] = field(default_factory=dict)


class Inspection:
    def __init__(
        self, call: Invocation, fs: FileSystem, policy: Policy | None, wait: float
    ) -> None:
        session = call.agent.session
        names = call.traits.subjects(call.arguments)[:MAX_FILES]
        self._sources = {name: Source(fs.absolute(name, session.cwd), session) for name in names}
        self._lsp = call.agent.scope.find(Lsp)
        self._fs = fs
        self._policy = policy
        self._wait = wait

    async def look(self) -> State:
        state, deadline = State(), anyio.current_time() + self._wait
        for name, source in self._sources.items():
            lsp = self._lsp if self._lsp and self._wait and self._lsp.is_running(source) else None
            if not (lsp or check_for(self._fs.pure_path(name))):
                continue
            try:
                file = await self._fs.read_text(source.path, MAX_FILE_BYTES, policy=self._policy)
            except DshError as error:
                if isinstance(error, FsError) and error.code == "FS_NOT_FOUND":
                    state.texts[name], state.diagnostics[name] = "", ()
                continue
            state.texts[name] = file.text
            if lsp:
                with anyio.CancelScope(deadline=deadline), suppress(DshError):
                    state.diagnostics[name] = (await lsp.diagnostics(source)).items
        return state

    def news(self, before: State, after: State) -> list[str]:
        notes = [note for name in self._sources for note in self._of(name, before, after)]
        if len(notes) > MAX_NOTES:
            notes[MAX_NOTES:] = [f"{len(notes) - MAX_NOTES} more"]
        return [f"[check: {' '.join(note.split()):.400}]" for note in notes]

    def _of(self, name: str, before: State, after: State) -> Iterator[str]:
        check = check_for(self._fs.pure_path(name))
        # What is nested too deeply for a parser, or holds a NUL, is not ours to judge.
        with suppress(RecursionError, MemoryError, ValueError):
            is_known = name in before.texts and name in after.texts
            if (
                check
                and is_known
                and (error := check(after.texts[name]))
                and not check(before.texts[name])
            ):
                yield f"new syntax error in {name}, {error}"
        if name in before.diagnostics:
            # Not by place, as the change has moved them.
            old = Counter((each.message, each.code) for each in before.diagnostics[name])
            for each in sorted(
                after.diagnostics.get(name, ()), key=lambda d: d.severity != "error"
            ):
                old[each.message, each.code] -= 1
                if old[each.message, each.code] < 0 and each.severity in ("error", "warning"):
                    line = each.location.position.line + 1
                    yield f"new {each.severity} in {name}, line {line}: {each.message}"
