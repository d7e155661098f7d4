"""What a sandboxed command costs with nothing allowed, by the number of entries in the home.

Run it at two commits to compare them. CPU time varies less, but leaves out what runs inside the
sandbox. Commands come back to back, and then with a pause in which the next runner can set up.
"""

import json
import os
import resource
import statistics
import tempfile
import time
from pathlib import Path

import anyio

import dsh_harness
from dsh_agent import Agent, AgentOptions, AgentRegistry
from dsh_llm import CallConfig, ToolCall
from dsh_session import SessionHeader
from dsh_tools import Tools

ROUNDS = 100
PAUSE_SECONDS = 0.6
HOMES = {"small": (15, 5), "crowded": (60, 60)}
"""The entries of the home, and of `.config`."""


def furnish(home: Path, entries: int, settings: int) -> Path:
    folders = [".ssh", ".cache/pip", "project/.git/hooks", "project/.git/objects"]
    folders += [f".tool{n}" for n in range(entries)] + [f".config/{n}" for n in range(settings)]
    for name in folders:
        (home / name).mkdir(parents=True)
    for name in (".npmrc", "project/.git/HEAD", "project/.git/config"):
        (home / name).touch()
    os.environ.update(HOME=str(home), DSH_HOME=str(home / ".dsh"))
    return home / "project"


async def timed(agent: Agent, pause: float = 0) -> float:
    await anyio.sleep(pause)
    call = ToolCall(id=os.urandom(4).hex(), name="bash", arguments=json.dumps({"command": "pwd"}))
    began = time.perf_counter()
    [result] = (await agent.scope.get(Tools).execute(agent, [call])).results
    assert "project" in result.text, result.text
    return (time.perf_counter() - began) * 1000


def cpu() -> float:
    usages = map(resource.getrusage, (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
    return sum(each.ru_utime + each.ru_stime for each in usages) * 1000


async def main() -> None:
    for name, sizes in HOMES.items():
        with tempfile.TemporaryDirectory() as home:
            cwd = str(furnish(Path(home).resolve(), *sizes))
            async with dsh_harness.open("default", cwd=cwd) as harness:
                options = AgentOptions(CallConfig.parse("openai/unused"))
                made = await harness.get(AgentRegistry).create(options, SessionHeader(cwd=cwd))
                first, began = await timed(made.agent), cpu()
                times = [await timed(made.agent) for _ in range(ROUNDS)]
                print(
                    f"{name} home: first {first:.0f} ms, median {statistics.median(times):.1f} ms, "
                    f"fastest {min(times):.1f} ms, CPU {(cpu() - began) / ROUNDS:.1f} ms"
                )
                times = [await timed(made.agent, PAUSE_SECONDS) for _ in range(ROUNDS // 5)]
                print(f"  after a pause: median {statistics.median(times):.1f} ms")


if __name__ == "__main__":
    anyio.run(main)
