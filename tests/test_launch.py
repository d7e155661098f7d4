"""What a launch on `default` loads before its first request. Every module costs it time."""

import json
import sys

from dsh_testing.model_server import ModelServer

# It notes the modules from inside, as `-X importtime` misses those that entry points load.
PROBE = """
import json, sys
from collections.abc import AsyncIterator
from pathlib import Path
from dsh_agent import MODEL_DELTA
from dsh_kernel import Events, plugin

@plugin
async def probe(events: Events) -> AsyncIterator[None]:
    with events.on(MODEL_DELTA, lambda _: Path("modules").write_text(json.dumps([*sys.modules]))):
        yield
"""
NEEDED = {
    *("anyio", "annotated_types", "pydantic", "pydantic_core", "typing_extensions"),
    *("typing_inspection", "httpcore2", "h11", "truststore"),
}
IF_INSTALLED = {"sniffio", "h2", "hpack", "hyperframe", "certifi"}
"""anyio and httpcore import these when they find them, as in a development checkout."""
LATER = {
    *("sqlite3", "dsh_chat", "dsh_web_ui", "dsh_mcp", "dsh_hooks", "dsh_tracing", "dsh_batch"),
    *("dsh_remote", "dsh_bash_syntax", "dsh_session_export", "dsh_llm_chat", "dsh_llm_responses"),
    "dsh_tool_fs._patching",
}
MOST_OF_OURS = 400


def test_a_launch_loads_only_what_its_first_request_needs(dsh, tmp_path):
    (probe := tmp_path / "probe.py").write_text(PROBE)
    with ModelServer(["Hi"]) as server:
        dsh("run", "Go", "--set", f"probe.use={probe}", server=server)
    loaded = set(json.loads((dsh.workspace / "modules").read_text()))
    ours = {name for name in loaded if name.startswith("dsh_")}
    packages = {name.partition(".")[0] for name in loaded - ours if not name.startswith("_")}
    libraries = packages - sys.stdlib_module_names - {"sitecustomize", "cython_runtime"}
    assert libraries - IF_INSTALLED == NEEDED
    assert loaded & LATER == set()
    assert len(ours) <= MOST_OF_OURS, "import what only a later step needs where it is used"
