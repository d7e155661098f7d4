"""The tools, as a running harness offers them. No model is asked."""

import os
import re
import tempfile
from collections.abc import AsyncIterator, Iterator
from pathlib import Path
from typing import Any
from unittest.mock import patch

import anyio
from typing_extensions import override

from devtools.bootstrap import VENV_BIN
from dsh_cli import SHIPPED_PROFILES
from dsh_kernel import Mount, Scope, provider
from dsh_llm import ToolSpec
from dsh_profile import installed
from dsh_question import Question, Respondent
from dsh_runtime import Blueprint, Harness, open_harness
from dsh_tools import Tools
from surface.markdown import code, signature, table

_EVERYTHING = f"""
extends = ["full", "bundles/interactive"]
[tool-pwsh]
[mcp]
command = '{VENV_BIN / "mcp-server-git"}'
tool_budget = 0
startup_timeout = 300
"""


def chapter() -> Iterator[str]:
    yield "## Tools"
    yield (
        "`?` marks an optional argument. An [MCP server](mcp.md) adds its own tools, and a turn "
        "with an output schema adds `structured_output`."
    )
    with tempfile.TemporaryDirectory() as folder, patch.dict(os.environ, DSH_HOME=f"{folder}/home"):
        (workspace := Path(folder, "workspace")).mkdir()
        (profile := Path(folder, "everything.toml")).write_text(_EVERYTHING, encoding="utf-8")
        rows = anyio.run(_rows, Blueprint.load(profile, shipped=SHIPPED_PROFILES, cwd=workspace))
    yield from table(["Tool", "Arguments", "Slot", "What the model is told first"], sorted(rows))


async def _rows(blueprint: Blueprint) -> list[list[str]]:
    """A slot's tools are those that go when it is switched off."""
    uses = {slot: keys["use"].value for slot, keys in blueprint.profile.slots.items()}
    if missed := {n for n in installed("dsh.plugins") if n.startswith("tool-")} - {*uses.values()}:
        raise SystemExit(f"Add {', '.join(missed)} to the profile in {__file__}.")
    rows = []
    async with open_harness(blueprint, on_notice=lambda _: None) as harness:
        with anyio.fail_after(300):
            while not any("mcp_tools" in spec.name for spec in await harness.get(Tools).schemas()):  # noqa: ASYNC110
                await anyio.sleep(0.05)
        before = await _offered(harness)
        for slot in ["mcp", *(slot for slot, use in uses.items() if use.startswith("tool-"))]:
            await harness.swap({f"{slot}.enabled": False})
            after = await _offered(harness)
            rows += [_row(spec, slot) for name, spec in before.items() if name not in after]
            before = after
    return rows + [_row(spec, "") for spec in before.values()]


def _row(spec: ToolSpec, slot: str) -> list[str]:
    schema: Any = spec.parameters
    arguments = (
        (name, name in schema.get("required", ())) for name in schema.get("properties", ())
    )
    sentence = re.split(r"(?<=\.)\s", spec.description)[0].replace("<", "&lt;")
    return [code(spec.name), signature(arguments), slot and code(slot), sentence]


class _Nobody(Respondent):
    @override
    async def answer(self, question: Question) -> None:
        return None


@provider(Respondent)
async def _nobody() -> AsyncIterator[Respondent]:
    yield _Nobody()


async def _offered(harness: Harness) -> dict[str, ToolSpec]:
    async def watched(scope: Scope) -> None:
        await scope.mount(Mount("respondent", _nobody))

    handle = await harness.start_agent(setup=watched)
    try:
        return {spec.name: spec for spec in await handle.agent.scope.get(Tools).schemas()}
    finally:
        await handle.dispose()
