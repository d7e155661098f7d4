"""How `peers.py` installs each harness, launches it, and plays its model."""

import json
import os
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from importlib import metadata
from pathlib import Path
from statistics import median
from typing import NamedTuple

from dsh_llm import Usage
from dsh_testing.model_server import Answer, Raw, Seen, call, http_error, raw_sse, say
from dsh_testing.model_server._http import Listener
from dsh_testing.model_server._wires import BASES, PATHS, new_call_id, write

sys.path.insert(0, str(Path(__file__).parents[1]))
from devtools.bootstrap import TOOLS, find_uv

TASK, LAST_WORDS = "Do the task.", "All done."
FEW_TOKENS = Usage(input_tokens=1, cache_read_tokens=0, cache_write_tokens=0)
"""So that nobody compacts."""
WITH_PYDANTIC_AI = """
import asyncio, subprocess, sys
from pydantic_ai import Agent, UsageLimits

def shell(script: str) -> str:
    return subprocess.check_output(script, shell=True, executable="bash", text=True)

async def main():
    agent, limits = Agent("openai-chat:scripted", tools=[shell]), UsageLimits(request_limit=9999)
    async with agent.iter(sys.argv[1], usage_limits=limits) as run:
        async for node in run:
            if Agent.is_model_request_node(node):
                async with node.stream(run.ctx) as events:
                    [event async for event in events]
    print(run.result.output)

asyncio.run(main())
"""
WITH_OPENAI_AGENTS = """
import asyncio, subprocess, sys
from agents import Agent, OpenAIChatCompletionsModel, Runner, function_tool
from openai import AsyncOpenAI

def shell(script: str) -> str:
    return subprocess.check_output(script, shell=True, executable="bash", text=True)

async def main():
    model = OpenAIChatCompletionsModel("scripted", AsyncOpenAI())
    agent = Agent("worker", model=model, tools=[function_tool(shell)])
    result = Runner.run_streamed(agent, sys.argv[1], max_turns=9999)
    async for event in result.stream_events():
        del event
    print(result.final_output)

asyncio.run(main())
"""
# Linux starts a child's peak memory at its parent's, so a small process has to be the parent.
STOPWATCH = """
import os, sys, time
began = time.perf_counter()
pid = os.posix_spawn(sys.argv[2], sys.argv[2:], os.environ)
with open(sys.argv[1], "w", 1) as report:
    print(pid, file=report)
    _, status, usage = os.wait4(pid, 0)
    print(began, time.perf_counter(), usage.ru_maxrss / 1024, file=report)
sys.exit(os.waitstatus_to_exitcode(status))
"""


class Harness(NamedTuple):
    title: str
    distribution: str
    requirement: str
    argv: Callable[[Path, str], list[str]]
    """From its Python environment and the model's address. The task is added to it."""
    shell: Callable[[str], Answer]


def codex_argv(environment: Path, address: str) -> list[str]:
    (program,) = environment.glob("lib/python*/site-packages/codex_cli_bin/bin/codex")
    provider = f'name="scripted",env_key="OPENAI_API_KEY",base_url="{address}{BASES["OPENAI"]}"'
    settings = (
        f"model_providers.scripted={{{provider}}}",
        "model_provider=scripted",
        "analytics.enabled=false",
    )
    options = ["--model=scripted", "--sandbox=workspace-write", "--skip-git-repo-check"]
    return [str(program), "exec", *options, *(f"--config={each}" for each in settings)]


HARNESSES = {
    "dsh": Harness(
        "dsh",
        "dsh-harness",
        "dsh-harness",
        lambda environment, _: [f"{environment}/bin/dsh", "run", "--max-steps=9999"],
        lambda script: call("bash", command=script),
    ),
    "codex": Harness(
        "Codex CLI",
        "openai-codex-cli-bin",
        "openai-codex-cli-bin==0.173.0",
        codex_argv,
        lambda script: call("exec_command", cmd=script, login=False),
    ),
    "deepseek-harness": Harness(
        "DeepSeek Harness",
        "deepseek-harness-runtime-bin",
        "deepseek-harness-runtime-bin==0.2.1rc2",
        lambda environment, _: [f"{environment}/bin/dsh", "--profile", "headless"],
        lambda script: call("bash", command=script, description="Run a script"),
    ),
    "pydantic-ai": Harness(
        "pydantic-ai",
        "pydantic-ai-slim",
        "pydantic-ai-slim[openai]==2.85.0",
        lambda environment, _: [f"{environment}/bin/python", "-c", WITH_PYDANTIC_AI],
        lambda script: call("shell", script=script),
    ),
    "openai-agents": Harness(
        "openai-agents",
        "openai-agents",
        "openai-agents==0.30.0",
        lambda environment, _: [f"{environment}/bin/python", "-c", WITH_OPENAI_AGENTS],
        lambda script: call("shell", script=script),
    ),
}


def streamed(answer: Answer, seen: Seen) -> Raw:
    ids = [new_call_id(seen.wire) for _ in answer.calls]
    content, ending = write(replace(answer, usage=FEW_TOKENS), ids, seen)
    return raw_sse(*content, *ending)


class RunFailedError(Exception):
    pass


@dataclass
class Run:
    """Plays the model for one launch."""

    answers: Sequence[Answer]
    report: Path
    asked: list[float] = field(default_factory=list)
    answered: list[float] = field(default_factory=list)
    processor: list[float] = field(default_factory=list)
    """What the harness's own process had used at each request."""
    first: Seen | None = None
    last: bytes = b""
    began: float = 0
    ended: float = 0
    megabytes: float = 0

    def respond(self, _: str, path: str, headers: Mapping[str, str], body: bytes, port: int) -> Raw:
        now, wire = time.perf_counter(), PATHS.get(path.partition("?")[0])
        if not wire:
            return http_error(404)
        seen = Seen(wire, "scripted", "", (), (), {}, body, headers, port)
        # A request for the session's title is no step. It comes early, so later ones go unparsed.
        if len(self.asked) < 10 and "tools" not in json.loads(body):
            return streamed(say("A title"), seen)
        if len(self.asked) == len(self.answers):
            return http_error(400)
        self.first = self.first or replace(seen, body=json.loads(body))
        response, self.last = streamed(self.answers[len(self.asked)], self.first), body
        self.asked.append(now)
        self.processor.append(self._processor_seconds())
        self.answered.append(time.perf_counter())
        return response

    def _processor_seconds(self) -> float:
        status = Path("/proc", self.report.read_text().strip(), "stat").read_text()
        return sum(map(int, status.rpartition(")")[2].split()[11:13])) / os.sysconf("SC_CLK_TCK")

    def step(self, first: int, last: int) -> float:
        """The median time from an answer to the next request, in milliseconds."""
        return median(self.asked[n + 1] - self.answered[n] for n in range(first, last)) * 1000

    def processor_per_step(self, first: int, last: int) -> float:
        return (self.processor[last] - self.processor[first]) / (last - first)


@dataclass
class Entrant:
    harness: Harness
    environment: Path
    folder: Path
    """Holds its home, which is kept from one launch to the next, and its workspace."""

    @property
    def title(self) -> str:
        path = list(map(str, self.environment.glob("lib/python*/site-packages")))
        (found,) = metadata.distributions(name=self.harness.distribution, path=path)
        return f"{self.harness.title} {found.version}"

    def run(self, scripts: Sequence[str] = (), *options: str, text: str = "") -> Run:
        answers = [*map(self.harness.shell, scripts), say(text + LAST_WORDS)]
        for name in ("home", "workspace"):
            (self.folder / name).mkdir(parents=True, exist_ok=True)
        run, output = Run(answers, self.folder / "report"), self.folder / "output"
        server = Listener(run.respond, None)
        try:
            code = self._launch(f"http://127.0.0.1:{server.server_address[1]}", options, run.report)
        finally:
            server.stop()
        said = output.read_text(errors="replace")
        if code or len(run.asked) < len(answers) or LAST_WORDS not in said:
            raise RunFailedError(f"exit {code} after {len(run.asked)} requests: {said[-500:]}")
        run.began, run.ended, run.megabytes = map(float, run.report.read_text().split()[1:])
        return run

    def _launch(self, address: str, options: Sequence[str], report: Path) -> int:
        argv = [*self.harness.argv(self.environment, address), *options, TASK]
        home = str(self.folder / "home")
        variables = {
            **dict.fromkeys(("HOME", "DSH_HOME", "CODEX_HOME"), home),
            **{f"{name}_BASE_URL": address + BASES[name] for name in ("DEEPSEEK", "OPENAI")},
            **dict.fromkeys(("DEEPSEEK_API_KEY", "OPENAI_API_KEY"), "not-a-real-key"),
            "DSH_TELEMETRY_MODE": "DISABLED",
            "OPENAI_AGENTS_DISABLE_TRACING": "1",
            "PATH": os.defpath,
            "LANG": "C.UTF-8",
        }
        with (self.folder / "output").open("w") as output:
            stopwatch = subprocess.Popen(
                [sys.executable, "-I", "-S", "-c", STOPWATCH, report, *argv],
                cwd=self.folder / "workspace",
                env=variables,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                process_group=0,
            )
        try:
            return stopwatch.wait(1800)
        finally:
            if stopwatch.poll() is None:
                os.killpg(stopwatch.pid, signal.SIGKILL)


def environment_of(harness: Harness) -> Path:
    return TOOLS / "peers" / harness.distribution


def install(harness: Harness) -> None:
    environment, uv = environment_of(harness), [find_uv(), "--quiet", "--no-config"]
    stamp, is_ours = environment / "requirement", harness is HARNESSES["dsh"]
    if not is_ours and stamp.exists() and stamp.read_text() == harness.requirement:
        return
    subprocess.run([*uv, "venv", "--clear", "--python", sys.executable, environment], check=True)
    options = ["--compile-bytecode", "--python", environment, harness.requirement]
    with tempfile.TemporaryDirectory() as wheels:
        if is_ours:
            build = [sys.executable, TOOLS.with_name("tools") / "wheels", wheels]
            subprocess.run(build, check=True, stdout=subprocess.DEVNULL)
            options += ["--constraints", "constraints.txt"]
        subprocess.run([*uv, "pip", "install", *options], cwd=wheels, check=True)
    stamp.write_text(harness.requirement)
