"""What every `Lsp` provider must do."""

import anyio
import pytest

from dsh_fs import FileSystem, FsError
from dsh_kernel import Scope
from dsh_lsp import Location, Lsp, LspError, Position, Source
from dsh_testing.suites._former_names import FormerLspNames

_LIBRARY = 'def greet(name: str) -> str:\n    """Say hello."""\n    return name\n'
_MAIN = 'from library import greet\n\nprint("😀😀😀😀😀😀😀😀", greet("you"))\n'
_CALL = Position(2, 26)
_SOURCE = Source("the main #1 é.py")


class LspSuite(FormerLspNames):
    """Subclass this, and add a fixture `world`: a `Scope` with the provider and its `FileSystem`.

    The provider must check the types of Python, and `cwd` must be an empty, writable directory.
    """

    pytestmark = pytest.mark.anyio

    async def project(self, world: Scope) -> tuple[Lsp, FileSystem]:
        fs = world.get(FileSystem)
        await fs.write_text("library.py", _LIBRARY)
        await fs.write_text(_SOURCE.path, _MAIN)
        return world.get(Lsp), fs

    async def error_lines(self, lsp: Lsp) -> set[int]:
        found = (await lsp.diagnostics(_SOURCE)).items
        return {each.location.position.line for each in found if each.severity == "error"}

    async def test_finds_a_definition_by_utf16_units(self, world: Scope) -> None:
        lsp, fs = await self.project(world)
        found = await lsp.locate(_SOURCE, _CALL, "definition")
        assert list(found.items) == [Location(fs.absolute("library.py"), Position(0, 4))]

    async def test_references_include_the_declaration(self, world: Scope) -> None:
        lsp, fs = await self.project(world)
        found = (await lsp.locate(_SOURCE, _CALL, "references")).items
        assert Location(fs.absolute("library.py"), Position(0, 4)) in found
        assert Location(fs.absolute(_SOURCE.path), _CALL) in found

    async def test_hover_documents_a_name_and_nothing_else(self, world: Scope) -> None:
        lsp, _ = await self.project(world)
        assert "Say hello." in "".join((await lsp.hover(_SOURCE, _CALL)).items)
        assert not (await lsp.hover(_SOURCE, Position(1, 0))).items

    async def test_lists_and_searches_symbols(self, world: Scope) -> None:
        lsp, fs = await self.project(world)
        greet = ("greet", "function", fs.absolute("library.py"))
        for answer in (await lsp.symbols(Source("library.py")), await lsp.symbols(_SOURCE, "gree")):
            assert greet in [(each.name, each.kind, each.location.path) for each in answer.items]

    async def test_diagnostics_follow_the_file(self, world: Scope) -> None:
        lsp, fs = await self.project(world)
        await fs.write_text(_SOURCE.path, _MAIN + "missing\n")
        assert await self.error_lines(lsp) == {3}
        await fs.write_text(_SOURCE.path, _MAIN)
        assert await self.error_lines(lsp) == set()

    async def test_diagnostics_follow_other_files(self, world: Scope) -> None:
        lsp, fs = await self.project(world)
        await fs.write_text(_SOURCE.path, "from library import wave\nfrom new.module import x\n")
        assert await self.error_lines(lsp) == {0, 1}
        await fs.write_text("library.py", "wave = 1\n")
        assert await self.error_lines(lsp) == {1}
        await fs.write_text("new/module.py", "x = 1\n")
        assert await self.error_lines(lsp) == set()

    async def test_calls_may_overlap_or_be_cancelled(self, world: Scope) -> None:
        lsp, _ = await self.project(world)
        for seconds in (0, 0.01, 0.1):
            with anyio.move_on_after(seconds):
                await lsp.diagnostics(_SOURCE)
        found: list[Location] = []

        async def locate(source: Source, at: Position) -> None:
            found.extend((await lsp.locate(source, at, "definition")).items)

        async with anyio.create_task_group() as tasks:
            for _ in range(2):
                tasks.start_soon(locate, _SOURCE, _CALL)
                tasks.start_soon(locate, Source("library.py"), Position(2, 11))
        assert sorted(each.position.character for each in found) == [4, 4, 10, 10]

    async def test_refuses_what_it_cannot_answer_for(self, world: Scope) -> None:
        lsp, fs = await self.project(world)
        await fs.write_text("notes.unheard-of", "text")
        with pytest.raises(LspError) as unknown:
            await lsp.diagnostics(Source("notes.unheard-of"))
        with pytest.raises(FsError) as missing:
            await lsp.diagnostics(Source("missing.py"))
        assert (unknown.value.code, missing.value.code) == ("LSP_UNAVAILABLE", "FS_NOT_FOUND")
