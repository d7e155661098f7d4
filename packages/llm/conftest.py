from contextlib import asynccontextmanager

import pytest

from dsh_kernel import Mount, open_scope
from dsh_llm import CallConfig, Llm
from dsh_llm_anthropic import llm_anthropic
from dsh_llm_deepseek import llm_deepseek
from dsh_llm_openai import llm_openai
from dsh_llm_router import llm_router
from dsh_testing.model_server import ROUTES, ModelServer
from dsh_testing.suites.llm import Conversation

PLUGINS = {"deepseek": llm_deepseek, "anthropic": llm_anthropic, "openai": llm_openai}


@pytest.fixture(params=PLUGINS)
def wire(request):
    return request.param


@pytest.fixture
def talk(monkeypatch):
    """`async with talk(wire, script, **settings) as chat`: all three adapters and one server."""

    @asynccontextmanager
    async def talk(wire, script, *, route=None, serving=None, **settings):
        mounts = [
            Mount(f"llm-{name}", plugin, plugin.config(**settings) if name == wire else None)
            for name, plugin in PLUGINS.items()
        ]
        with ModelServer(script, **serving or {}) as server:
            for name, value in server.env.items():
                monkeypatch.setenv(name, value)
            async with open_scope(Mount("llm", llm_router), *mounts) as scope:
                config = CallConfig.parse(route or ROUTES[wire])
                chat = Conversation((scope.get(Llm), config))
                chat.server, chat.scope = server, scope
                yield chat

    return talk


@pytest.fixture
def connect_over(talk):
    """The conformance suite's `connect` for one wire."""

    @asynccontextmanager
    async def connect(wire, script):
        async with talk(wire, script) as chat:
            yield chat.scope.get(Llm).adapter(chat.config.provider), chat.config

    return lambda wire: lambda script: connect(wire, script)
