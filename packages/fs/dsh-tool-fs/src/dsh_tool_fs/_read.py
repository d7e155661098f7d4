from typing import NamedTuple

from pydantic import Field

from dsh_escalation import Escalation
from dsh_fs import ABSENT, FILE_OBSERVED, FileSystem, FsError, Lines, Observed, Window
from dsh_kernel import DshError, well_formed
from dsh_tool_fs._envelope import envelope
from dsh_tools import Invocation, ToolArgs, ToolResult

MAX_LINES = 2000
MAX_LINE_CHARS = 2000
MAX_BYTES = 51_200


class ReadArgs(ToolArgs):
    file_path: str
    offset: int = Field(default=1, ge=1, description="First line.")
    limit: int = Field(default=MAX_LINES, ge=1, le=MAX_LINES)


class Reader(NamedTuple):
    fs: FileSystem
    escalation: Escalation

    async def read(self, args: ReadArgs, call: Invocation) -> ToolResult:
        """Read a text file, with line numbers."""
        agent = call.agent
        path = self.fs.absolute(args.file_path, agent.session.cwd)
        policy = await self.escalation.standing_policy(call)
        window = Window(args.offset, args.limit, MAX_LINE_CHARS, MAX_BYTES)
        try:
            found = await self.fs.read_lines(path, window, policy=policy)
        except FsError as error:
            if error.code == "FS_NOT_FOUND":
                missing = await self.fs.resolve(path, policy=policy)
                agent.events.emit(FILE_OBSERVED, Observed(agent.id, missing.path, ABSENT))
            raise
        if not found.lines and args.offset > 1:
            message = f"offset {args.offset} is past the end: {path} has {found.total} lines"
            raise DshError("INVALID_ARGS", message)
        agent.events.emit(FILE_OBSERVED, Observed(agent.id, found.path, found.version))
        content = "\n".join([*_numbered(found, args.offset), "", *_footer(found, args)])
        return ToolResult(envelope(path, content), meta={"file": well_formed(found.path)})


def _numbered(found: Lines, first: int) -> list[str]:
    marks = dict.fromkeys(found.cut, f"... (line truncated to {MAX_LINE_CHARS} chars)")
    return [f"{n}: {line}{marks.get(n, '')}" for n, line in enumerate(found.lines, first)]


def _footer(found: Lines, args: ReadArgs) -> list[str]:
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
