import json
import runpy
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

from dsh_kernel import Events, Mount, plugin
from dsh_launch import NOTICE
from dsh_mcp import McpConfig, mcp


@pytest.fixture
def stub(tmp_path):
    """`stub(name, *tools, **config)` is a slot. A tool is a name, or its whole definition."""

    def mount(name, *tools, settings=None, **config):
        listed = [{"name": t, "inputSchema": {}} if isinstance(t, str) else t for t in tools]
        (path := tmp_path / f"{name}.json").write_text(
            json.dumps({"tools": listed, **(settings or {})})
        )
        args = ("-S", str(Path(__file__).with_name("stub_server.py")), str(path))
        return Mount(name, mcp, McpConfig(command=sys.executable, args=args, **config))

    return mount


@pytest.fixture(scope="session")
def sdk():
    return SimpleNamespace(**runpy.run_path(str(Path(__file__).with_name("sdk_server.py"))))


class Notices(list):
    @property
    def mount(self):
        @plugin
        async def listen(events: Events):
            with events.on(NOTICE, self.append):
                yield

        return Mount("notices", listen)


@pytest.fixture
def notices():
    return Notices()


@pytest.fixture
def offered():
    """The tools of the next request, by name."""

    async def ask(b):
        await b.say("hello", "hi")
        return {spec.name: spec for spec in b.model.requests[-1].tools}

    return ask
