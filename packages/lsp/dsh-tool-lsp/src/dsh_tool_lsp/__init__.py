"""The `lsp` tool."""

from collections.abc import AsyncIterator, Sequence
from typing import Literal, NamedTuple, get_args

from pydantic import Field

from dsh_fs import FileSystem, FsError
from dsh_kernel import DshError, plugin, well_formed
from dsh_lsp import Diagnostic, Location, Lsp, Position, Severity, Source, Symbol
from dsh_sandbox import Policy, SandboxPolicy
from dsh_tool_lsp._columns import column_of, lines_of, position_of
from dsh_tools import Arguments, Invocation, ToolArgs, Tools, ToolTraits, tool

__all__ = ["tool_lsp"]

MAX_RESULTS = 100
MAX_CHARS = 16_000
MAX_FILE_BYTES = 4_000_000
_MAX_SOURCE_CHARS = 120
_MAX_LABEL_CHARS = 1_000
# Longer than any provider's own deadline, whose error says more.
_TIMEOUT = 400

_TRAITS = ToolTraits(kind="search", read_only=True, subject="file_path")
_OPERATIONS = {
    "goToDefinition": "definition",
    "findReferences": "references",
    "goToImplementation": "implementation",
    "documentSymbol": "symbols",
    "workspaceSymbol": "symbols",
}


def _operation(name: object, _: Arguments) -> Arguments:
    return {"operation": _OPERATIONS.get(str(name), name)}


class LspArgs(
    ToolArgs,
    spellings={
        "operation": _operation,
        "filePath": "file_path",
        "path": "file_path",
        "query": "symbol",
    },
):
    operation: Literal[
        "definition", "references", "implementation", "hover", "diagnostics", "symbols"
    ]
    file_path: str
    line: int | None = Field(default=None, ge=1)
    symbol: str | None = Field(
        default=None, max_length=500, description="The name, as written on that line."
    )
    character: int | None = Field(
        default=None, ge=1, description="Column from 1. Only if the name is on the line twice."
    )


class _Row(NamedTuple):
    location: Location
    label: str | None = None
    """`None` shows the line of source."""


class _Call(NamedTuple):
    lsp: Lsp
    fs: FileSystem
    source: Source
    root: str
    policy: Policy | None

    async def answer(self, args: LspArgs) -> tuple[str, Sequence[str]]:
        if args.operation == "diagnostics":
            problems, doubts = await self.lsp.diagnostics(self.source)
            rows = [_problem(each) for each in sorted(problems, key=_gravest_first)]
            return await self._listed(rows) or "No diagnostics.", doubts
        if args.operation == "hover":
            blocks, doubts = await self.lsp.hover(self.source, await self._position(args))
            return "\n\n".join(blocks) or "No hover information.", doubts
        if args.operation == "symbols":
            symbols, doubts = await self.lsp.symbols(self.source, args.symbol or None)
            rows = [_named(each) for each in symbols]
        else:
            at = await self._position(args)
            places, doubts = await self.lsp.locate(self.source, at, args.operation)
            rows = [_Row(each) for each in sorted(places)]
        return await self._listed(rows) or "No results.", doubts

    async def _position(self, args: LspArgs) -> Position:
        if args.line is None:
            raise DshError("INVALID_ARGS", f"{args.operation} needs line and symbol")
        lines = await self._lines(self.source.path)
        return position_of(lines, args.line, (args.symbol or "").strip(), args.character)

    async def _lines(self, path: str) -> list[str]:
        return lines_of((await self.fs.read_text(path, MAX_FILE_BYTES, policy=self.policy)).text)

    async def _listed(self, rows: Sequence[_Row]) -> str:
        listed: list[str] = []
        current, lines = None, []
        for (path, (line, units)), label in rows[:MAX_RESULTS]:
            if path != current:
                try:
                    current, lines = path, await self._lines(path)
                except FsError:
                    current, lines = path, []
            text = lines[line] if line < len(lines) else ""
            column = column_of(text, units) if text else units + 1
            shown = label[:_MAX_LABEL_CHARS] if label else text.strip()[:_MAX_SOURCE_CHARS]
            listed.append(f"{self._short(path)}:{line + 1}:{column} {shown}".rstrip())
        if len(rows) > MAX_RESULTS:
            listed.append(f"(Showing {MAX_RESULTS} of {len(rows):,}.)")
        return "\n".join(listed)

    def _short(self, path: str) -> str:
        pure = self.fs.pure_path(path)
        return str(pure.relative_to(self.root)) if pure.is_relative_to(self.root) else path


def _gravest_first(problem: Diagnostic) -> tuple[int, Location]:
    return get_args(Severity).index(problem.severity), problem.location


def _problem(problem: Diagnostic) -> _Row:
    code = f" [{problem.code}]" if problem.code else ""
    return _Row(problem.location, f"{problem.severity}{code}: {' '.join(problem.message.split())}")


def _named(symbol: Symbol) -> _Row:
    inside = f" (in {symbol.container})" if symbol.container else ""
    return _Row(symbol.location, f"{symbol.kind} {symbol.name}{inside}")


@plugin
async def tool_lsp(
    tools: Tools, servers: Lsp, fs: FileSystem, policies: SandboxPolicy | None
) -> AsyncIterator[None]:
    async def lsp(args: LspArgs, call: Invocation) -> str:
        """Ask a language server about code. definition, references, implementation and hover need
        line and symbol. diagnostics gives the file's errors. symbols outlines the file, or with
        symbol searches the workspace.
        """
        session = call.agent.session
        source = Source(fs.absolute(args.file_path, session.cwd), session)
        policy = await policies.resolve(session) if policies else None
        text, doubts = await _Call(servers, fs, source, session.cwd or fs.cwd, policy).answer(args)
        if len(text) > MAX_CHARS:
            text = f"{text[:MAX_CHARS]}\n(Cut at {MAX_CHARS:,} of {len(text):,} characters.)"
        return well_formed("\n".join([text, *(f"({doubt})" for doubt in doubts)]))

    with tools.register(tool(lsp, timeout=_TIMEOUT, concurrent=True, traits=_TRAITS)):
        yield
