"""Rules and fixtures for every test in the workspace."""

import json
import os
import signal
import socket
import sys
from collections import deque
from contextlib import asynccontextmanager
from itertools import count
from pathlib import Path

import pytest
from hypothesis import settings

from dsh_agent import AgentOptions, AgentRegistry, Limits
from dsh_agent_loop import agent_loop
from dsh_agent_registry import agent_registry
from dsh_kernel import Mount, open_scope, plugin, provider
from dsh_launch import Launch
from dsh_llm import Adapter, CallConfig, Llm, Message, Reply, Text, TextDelta, ToolCall, Usage
from dsh_llm_router import llm_router
from dsh_session import SessionHeader, TurnEnded
from dsh_session_log import session_log
from dsh_session_persistence_jsonl import session_persistence_jsonl
from dsh_system_prompt_sections import system_prompt_sections
from dsh_tools import TOOL_RESULT
from dsh_tools_pipeline import tools_pipeline

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

# The tests start dsh hundreds of times, and each would compile all of its source again.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)

MODEL_VARIABLES = (
    *("DEEPSEEK_", "ANTHROPIC_", "OPENAI_", "GEMINI_"),
    *("OPENROUTER_", "MISTRAL_", "GROQ_", "OLLAMA_"),
)


@pytest.fixture(scope="session")
def anyio_backend():
    return "asyncio"


@pytest.fixture(scope="session")
def deaf_address():
    """On loopback, where every connection is refused."""
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{deaf.getsockname()[1]}"


@pytest.fixture(autouse=True)
def _private_environment(monkeypatch, tmp_path_factory, deaf_address):
    """Keep the developer's keys, proxies, Ollama and dsh home out of reach."""
    for name in list(os.environ):
        if name.startswith(MODEL_VARIABLES):
            monkeypatch.delenv(name)
    monkeypatch.setenv("OLLAMA_BASE_URL", deaf_address)
    monkeypatch.setenv("no_proxy", "127.0.0.1,localhost")
    monkeypatch.setenv("DSH_HOME", str(tmp_path_factory.mktemp("dsh-home")))


def pytest_configure():
    # `nohup` and `&` leave these ignored, and so would every dsh that a test signals. A handler
    # shields this process as well, and is not inherited.
    for number in signal.valid_signals():
        is_terminals = getattr(number, "name", "") in ("SIGHUP", "SIGINT", "SIGQUIT")
        if is_terminals and signal.getsignal(number) == signal.SIG_IGN:
            signal.signal(number, lambda *_: None)


def pytest_collection_modifyitems(config, items):
    def runs_here(item):
        return all(sys.platform in mark.args for mark in item.iter_markers("only_on"))

    config.hook.pytest_deselected(items=[item for item in items if not runs_here(item)])
    items[:] = filter(runs_here, items)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if report.skipped and os.environ.get("CI"):
        report.outcome = "failed"
        report.longrepr = f"CI allows no skipped test: {report.longrepr}"
    return report


class Bench:
    """The agent core in this process, with a model that the test scripts."""

    def __init__(self, scope, handle, model):
        self.scope, self.handle, self.agent, self.model = scope, handle, handle.agent, model

    async def say(self, text, *replies):
        """Run a turn in which the model gives `replies`, and return why it ended."""
        self.model.replies.extend(replies)
        self.agent.followup(Message.from_user(text))
        await self.agent.when_idle()
        return self.records(TurnEnded)[-1].reason

    async def call(self, name, /, **arguments):
        """Have the model call one tool, and return the `ToolResult`."""
        outcomes = []
        with self.agent.events.on(TOOL_RESULT, outcomes.append):
            reason = await self.say("go", [(name, arguments)], "done")
        self.model.replies.clear()
        own = [o.result for o in outcomes if o.call.agent is self.agent and not o.call.parent]
        assert own, f"the call got no result: {reason}"
        return own[0]

    def records(self, kind):
        records = (event.record for event in self.agent.session.events)
        return [record for record in records if isinstance(record, kind)]


class QueuedModel(Adapter):
    """Replies are text, a list of (tool, arguments), a `Reply`, an exception, or a function."""

    def __init__(self):
        self.replies, self.requests, self._ids = deque(), [], count(1)

    async def stream(self, request, on_delta):
        self.requests.append(request)
        reply = self.replies.popleft()
        if callable(reply):
            reply = await reply(request, on_delta)
        if isinstance(reply, Exception):
            raise reply
        if isinstance(reply, str):
            on_delta(TextDelta(reply))
            return Reply((Text(text=reply),), "stop", Usage(input_tokens=10, output_tokens=5))
        if isinstance(reply, list):
            calls = tuple(self._call(*call) for call in reply)
            return Reply(calls, "tool-calls", Usage(input_tokens=10, output_tokens=5))
        return reply

    def _call(self, name, arguments):
        text = arguments if isinstance(arguments, str) else json.dumps(arguments)
        return ToolCall(id=f"call-{next(self._ids)}", name=name, arguments=text)


@pytest.fixture
def bench(tmp_path):
    """`async with bench(*mounts, cwd=...) as b`. A mount replaces the core's slot of its name."""

    @asynccontextmanager
    async def open_bench(*mounts, cwd=tmp_path, limits=None, resume=None):
        cwd, model = Path(cwd).resolve(), QueuedModel()

        @provider(Launch)
        async def launch():
            yield Launch(Path(os.environ["DSH_HOME"]), cwd, "queued/model")

        @plugin
        async def queued_model(llm: Llm):
            with llm.register_adapter(["queued"], model):
                yield

        core = {
            "launch": launch,
            "session-persistence": session_persistence_jsonl,
            "sessions": session_log,
            "agents": agent_registry,
            "llm": llm_router,
            "llm-queued": queued_model,
            "system-prompt": system_prompt_sections,
            "tools": tools_pipeline,
            "agent-loop": agent_loop,
        }
        slots = {slot: Mount(slot, use) for slot, use in core.items()}
        async with open_scope(*(slots | {mount.slot: mount for mount in mounts}).values()) as scope:
            agents = scope.get(AgentRegistry)
            options = AgentOptions(CallConfig.parse("queued/model"), limits or Limits())
            if resume:
                handle = await agents.resume(options, resume)
            else:
                handle = await agents.create(options, SessionHeader(cwd=str(cwd)))
            yield Bench(scope, handle, model)

    return open_bench
