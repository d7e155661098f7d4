"""Providers with one fault each fail the language server suite."""

import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

from dsh_fs import FileSystem
from dsh_fs_local import fs_local
from dsh_kernel import Mount
from dsh_lsp import Answer, Lsp
from dsh_lsp_stdio import LspConfig, ServerConfig, lsp_stdio
from dsh_subprocess_local import subprocess_local
from dsh_testing.suites.lsp import LspSuite


def counts_characters(lsp):
    return {"locate": lambda s, at, r: lsp.locate(s, at._replace(character=at.character + 8), r)}


def remembers_diagnostics(lsp):
    known = {}

    async def diagnostics(source):
        return known.setdefault(source, await lsp.diagnostics(source))

    return {"diagnostics": diagnostics}


def calls_everything_clean(lsp):
    async def diagnostics(source):
        return Answer([])

    return {"diagnostics": diagnostics}


@pytest.mark.parametrize(
    ("fault", "test"),
    [
        (counts_characters, "test_finds_a_definition_by_utf16_units"),
        (remembers_diagnostics, "test_diagnostics_follow_other_files"),
        (calls_everything_clean, "test_diagnostics_follow_the_file"),
    ],
)
async def test_a_broken_provider_fails(bench, fault, test):
    program = str(Path(sys.executable).with_name("ty"))
    ty = ServerConfig(command=program, args=["server"], extension_to_language={".py": "python"})
    async with bench(
        Mount("fs", fs_local),
        Mount("subprocess", subprocess_local),
        Mount("lsp", lsp_stdio, LspConfig(servers={"ty": ty})),
    ) as b:
        broken = SimpleNamespace(**fault(b.scope.get(Lsp)))
        world = SimpleNamespace(get={Lsp: broken, FileSystem: b.scope.get(FileSystem)}.get)
        with pytest.raises(AssertionError):
            await getattr(LspSuite(), test)(world)
