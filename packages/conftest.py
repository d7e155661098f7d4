"""Fixtures that the families `llm` and `adapter` share."""

from contextlib import asynccontextmanager

import pytest

from dsh_kernel import Mount, open_scope
from dsh_llm import CallConfig, Llm
from dsh_llm_anthropic import llm_anthropic
from dsh_llm_deepseek import llm_deepseek
from dsh_llm_openai import llm_openai
from dsh_llm_presets import llm_presets
from dsh_llm_router import llm_router
from dsh_testing.model_server import CURRENT_ROUTES, ROUTES, ModelServer
from dsh_testing.suites.llm import Conversation

PLUGINS = {
    "deepseek": llm_deepseek,
    "anthropic": llm_anthropic,
    "openai": llm_openai,
    **dict.fromkeys(
        ("responses", "gemini", "openrouter", "mistral", "groq", "ollama"), llm_presets
    ),
}


def slot_of(wire):
    return "llm-" + wire.replace("responses", "openai-responses")


@pytest.fixture(params=ROUTES)
def wire(request):
    return request.param


@pytest.fixture(params=CURRENT_ROUTES)
def current(request):
    """Every wire and preset, for `CURRENT_ROUTES`."""
    return request.param


@pytest.fixture
def talk(monkeypatch):
    """`async with talk(wire, script, **settings) as chat`: every adapter and one server."""

    @asynccontextmanager
    async def talk(wire, script, *, route=None, serving=None, **settings):
        mounts = [
            Mount(slot_of(name), plugin, plugin.config(**settings) if name == wire else None)
            for name, plugin in PLUGINS.items()
        ]
        with ModelServer(script, **serving or {}) as server:
            for name, value in server.env.items():
                monkeypatch.setenv(name, value)
            async with open_scope(Mount("llm", llm_router), *mounts) as scope:
                config = CallConfig.parse(route or (CURRENT_ROUTES | ROUTES)[wire])
                chat = Conversation((scope.get(Llm), config))
                chat.server, chat.scope, chat.llm = server, scope, scope.get(Llm)
                yield chat

    return talk


@pytest.fixture
def connect_over(talk):
    """The conformance suite's `connect` for one wire."""

    @asynccontextmanager
    async def connect(wire, script):
        async with talk(
            wire, script, route=CURRENT_ROUTES[wire], serving={"official": True}
        ) as chat:
            yield chat.scope.get(Llm).adapter(chat.config.provider), chat.config

    return lambda wire: lambda script: connect(wire, script)
