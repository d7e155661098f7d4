from collections.abc import Sequence
from typing import NamedTuple

from pydantic import Field

from dsh_escalation import Escalation
from dsh_fs import ABSENT, FILE_OBSERVED, FileSystem, FsError, Lines, Observed, Window
from dsh_kernel import DshError, well_formed
from dsh_sandbox import Policy
from dsh_tool_fs._change import PATH_SPELLINGS
from dsh_tool_fs._envelope import envelope
from dsh_tool_fs._nearest import missing
from dsh_tools import Arguments, Invocation, ToolArgs, ToolResult

MAX_LINES = 2000
MAX_LINE_CHARS = 2000
MAX_BYTES = 51_200
MAX_NOTEBOOK_BYTES = 32 << 20

_CELLS = "(Shown as cells. The file is JSON, with one string for each line: edit within a line.)"


def _first_line(offset: object, _: Arguments) -> Arguments:
    return {"offset": 1} if offset == 0 else {}


class ReadArgs(ToolArgs, spellings={**PATH_SPELLINGS, "offset": _first_line}):
    file_path: str
    offset: int = Field(default=1, ge=1, description="First line.")
    limit: int = Field(default=MAX_LINES, ge=1, le=MAX_LINES)


class Reader(NamedTuple):
    fs: FileSystem
    escalation: Escalation

    async def read(self, args: ReadArgs, call: Invocation) -> ToolResult:
        """Read a text file with line numbers, a notebook's cells, or a directory's names."""
        agent = call.agent
        path = self.fs.absolute(args.file_path, agent.session.cwd)
        policy = await self.escalation.standing_policy(call)
        window = Window(args.offset, args.limit, MAX_LINE_CHARS, MAX_BYTES)
        try:
            cells = await self._cells(path, window, policy)
            found = cells or await self.fs.read_lines(path, window, policy=policy)
        except FsError as error:
            if error.code not in ("FS_NOT_FOUND", "FS_NOT_REGULAR_FILE"):
                raise
            target = await self.fs.resolve(path, policy=policy)
            if target.type == "directory":
                return await self._directory(path, args, window, policy)
            if error.code != "FS_NOT_FOUND" or not path.strip():
                raise
            agent.events.emit(FILE_OBSERVED, Observed(agent.id, target.path, ABSENT))
            raise await missing(self.fs, path, policy) from None
        footer = _footer(found, args, path)
        agent.events.emit(FILE_OBSERVED, Observed(agent.id, found.path, found.version))
        if cells:
            text = envelope(path, "\n".join([*found.lines, "", _CELLS, *footer]), "notebook")
        else:
            text = envelope(path, "\n".join([*_numbered(found, args.offset), "", *footer]))
        return ToolResult(text, meta={"file": well_formed(found.path)})

    async def _cells(self, path: str, window: Window, policy: Policy | None) -> Lines | None:
        if not path.lower().endswith(".ipynb"):
            return None
        from dsh_tool_fs._notebook import notebook_lines

        try:
            file = await self.fs.read_text(path, MAX_NOTEBOOK_BYTES, policy=policy)
        except FsError:
            return None  # Reading it as text says why, or gives the start of one that is too large.
        lines = notebook_lines(file.text)
        return _part(lines, window, file.path, file.version) if lines else None

    async def _directory(
        self, path: str, args: ReadArgs, window: Window, policy: Policy | None
    ) -> ToolResult:
        entries = await self.fs.list_dir(path, policy=policy)
        marks = {"directory": "/", "denied": " (no access)"}
        names = [_quoted(name) + marks.get(entry.type, "") for name, entry in entries.items()]
        found = _part(names, window, path, ABSENT)
        is_whole = args.offset == 1 and len(found.lines) == len(names)
        footer = [f"({len(names)} entries)"] if is_whole else _footer(found, args, path)
        return ToolResult(envelope(path, "\n".join([*found.lines, "", *footer]), "directory"))


def _quoted(name: str) -> str:
    return name if name.isprintable() else ascii(name)


def _part(lines: Sequence[str], window: Window, path: str, version: str) -> Lines:
    shown: list[str] = []
    cut, room, width = [], window.max_bytes, window.max_line_chars
    for number, line in enumerate(lines[window.first - 1 :][: window.max_lines], window.first):
        room -= len(line[:width].encode(errors="replace")) + 1
        if room < 0:
            break
        shown.append(line[:width])
        cut += [number] * (len(line) > width)
    return Lines(path, version, "utf-8", shown, cut, len(lines))


def _numbered(found: Lines, first: int) -> list[str]:
    marks = dict.fromkeys(found.cut, f"... (line truncated to {MAX_LINE_CHARS} chars)")
    return [f"{n}: {line}{marks.get(n, '')}" for n, line in enumerate(found.lines, first)]


def _footer(found: Lines, args: ReadArgs, path: str) -> list[str]:
    if not found.lines and args.offset > 1:
        message = f"offset {args.offset} is past the end: {path} has {found.total} lines"
        raise DshError("INVALID_ARGS", message)
    notes = []
    if found.encoding != "utf-8":
        notes.append(f"(Read as {found.encoding}. Changes keep that encoding.)")
    if found.cut:
        notes.append("(To see more of a truncated line, grep for text in it, or use the shell.)")
    last = args.offset + len(found.lines) - 1
    shown, onward = f"Showing lines {args.offset}-{last}", f"Use offset={last + 1} to continue."
    if last == found.total:
        return [*notes, f"(End of file - total {last} lines)"]
    if found.total is None or len(found.lines) < args.limit:
        return [*notes, f"(Output capped. {shown}. {onward})"]
    return [*notes, f"({shown} of {found.total}. {onward})"]
