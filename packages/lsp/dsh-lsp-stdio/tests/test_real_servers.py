import sys
from pathlib import Path

import pytest

from dsh_lsp_stdio import ServerConfig
from dsh_testing.suites.lsp import LspSuite

TY = ServerConfig(
    command=str(Path(sys.executable).with_name("ty")),
    args=["server"],
    extension_to_language={".py": "python"},
)


class TestConfinedTy(LspSuite):
    @pytest.fixture
    async def world(self, harness):
        async with harness(policy={}, servers={"ty": TY}) as b:
            yield b.scope


async def test_a_deleted_module_and_an_installed_package_are_noticed(harness, workspace):
    (workspace / "main.py").write_text("import gone\nimport added\n")
    (workspace / "gone.py").touch()
    packages = workspace / ".venv/lib/python3.11/site-packages"
    packages.mkdir(parents=True)
    (workspace / "ty.toml").write_text(f"[environment]\nextra-paths = ['{packages}']")

    async def lines():
        result = await b.call("lsp", operation="diagnostics", file_path="main.py")
        return [line.split(":")[1] for line in result.text.splitlines() if "error" in line]

    async with harness(servers={"ty": TY}) as b:
        assert await lines() == ["2"]
        (workspace / "gone.py").unlink()
        assert await lines() == ["1", "2"]
        (packages / "added.py").touch()
        assert await lines() == ["1"]


async def test_clangd_needs_no_settings_and_works_read_only(harness, workspace):
    header = "struct Shape { virtual int area() = 0; };\n"
    (workspace / "shape.h").write_text(header)
    (workspace / "main.cpp").write_text(
        '#include "shape.h"\n'
        "struct Box : Shape { int area() override { return SIDE; } };\n"
        "int of(Shape &s) { /* 😀 */ return s.area(); }\n"
    )

    async def ask(operation, **where):
        return (await b.call("lsp", operation=operation, file_path="main.cpp", **where)).text

    async with harness(policy={"mode": "read-only"}) as b:
        assert await ask("definition", line=3, symbol="area") == f"shape.h:1:28 {header.strip()}"
        assert (await ask("implementation", line=3, symbol="area")).startswith("main.cpp:2:26 ")
        assert "main.cpp:3:37 " in await ask("references", line=3, symbol="s.area")
        assert "main.cpp:2:26 method area (in Box)" in await ask("symbols")
        assert (await ask("diagnostics")).startswith("main.cpp:2:51 error [undeclared_var_use]")
        (workspace / "shape.h").write_text(header + "#define SIDE 2\n")
        assert await ask("diagnostics") == "No diagnostics."
