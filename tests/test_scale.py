"""Ten times the usual size. These count things and cap memory; times belong in the benchmarks."""

import gc
import os
import shutil
import subprocess
import threading
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import anyio
import pytest
from prompt_toolkit.completion import CompleteEvent
from prompt_toolkit.document import Document
from pydantic_core import from_json, to_json

from dsh_chat._completion import Completions
from dsh_remote_testing import far_side
from dsh_session import Session
from dsh_testing.model_server import ModelServer, call

pytestmark = [pytest.mark.slow, pytest.mark.only_on("linux"), pytest.mark.timeout(1800)]

MB, GB = 10**6, 10**9
TERMINALS = ["--set=terminals.use=terminal-bash", "--set=tool-terminal.use=tool-terminal"]


def descendants(pid):
    found = []
    with suppress(OSError):
        for listing in Path(f"/proc/{pid}/task").glob("*/children"):
            with suppress(OSError):
                found += map(int, listing.read_text().split())
    return found + [below for child in found for below in descendants(child)]


def status(pid, field):
    with suppress(OSError, IndexError):
        return int(Path(f"/proc/{pid}/status").read_text().split(f"\n{field}:")[1].split()[0])
    return 0


def bytes_in(folder):
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())


class Held(NamedTuple):
    descriptors: int
    threads: int
    processes: int

    @classmethod
    def by(cls, pid):
        return cls(
            len(os.listdir(f"/proc/{pid}/fd")), status(pid, "Threads"), len(descendants(pid))
        )

    def exceeds(self, earlier):
        """Worker threads come and go, and the last call's pipes may still be closing."""
        return any(now > then + 4 for now, then in zip(self, earlier, strict=True))


class LastStepServer(ModelServer):
    """Checking the whole history at every step would take far longer than dsh does."""

    def _accept(self, path, headers, raw, port):
        body = from_json(raw)
        del body["messages"][1:-2]
        return super()._accept(path, headers, to_json(body), port)


class Run:
    """`dsh run`, with a generator as its model: it yields calls, and is sent their results."""

    def __init__(self, dsh, temp):
        self.dsh, self.temp, self.peaks = dsh, temp, Counter()

    def __call__(self, model, *options, env=None, **more):
        def answer(seen):
            started.wait()
            try:
                return model.send(seen.last_result or None)
            except StopIteration:
                return "Finished"

        started = threading.Event()
        with LastStepServer(answer) as server, (self.temp.parent / "said").open("w+") as said:
            env = {"TMPDIR": str(self.temp), **(env or {})}
            self.process = self.dsh.start(
                "run", "go", *options, server=server, env=env, stdout=said, stderr=said, **more
            )
            started.set()
            self._watch()
            said.seek(0)
            self.said = said.read()
        assert self.process.returncode == 0, self.said[-2000:]
        assert model.gi_frame is None, "the model was not played to its end"
        self.dsh.wait_until(lambda: not list(self.temp.iterdir()))

    def _watch(self):
        """The far side of a connection descends from this process too."""
        while self.process.poll() is None:
            for pid in descendants(os.getpid()):
                with suppress(OSError):
                    # Until it has started its program, a child has its parent's size.
                    if (command := Path(f"/proc/{pid}/cmdline").read_bytes()) != own_command():
                        name = (pid, command[:150])
                        self.peaks[name] = max(self.peaks[name], status(pid, "VmHWM") * 1024)
            time.sleep(0.1)

    def held(self):
        return Held.by(self.process.pid)

    def memory(self):
        return status(self.process.pid, "VmRSS") * 1024

    def assert_no_process_outgrew(self, cap):
        [(largest, size)] = self.peaks.most_common(1)
        assert size < cap, largest


def own_command():
    return Path("/proc/self/cmdline").read_bytes()


@pytest.fixture
def run(dsh, tmp_path):
    (temp := tmp_path / "temp").mkdir()
    return Run(dsh, temp)


def test_3000_steps_hold_nothing_but_their_history(run, dsh):
    def round_of_work(number):
        yield call("bash", command=f"echo {number}")
        yield call("write", file_path=f"{number}.txt", content="old\n")
        yield call("edit", file_path=f"{number}.txt", old_string="old", new_string="new")
        assert "new" in (yield call("read", file_path=f"{number}.txt"))
        yield call("bash", command=f"rm {number}.txt; false")
        yield call("read", file_path="missing")
        yield call("bash", command="true", run_in_background=True)
        yield call("job_output", job_id=f"bash-{number + 1}", wait=True)
        yield call("bash", command="sleep 600 &>/dev/null & echo left behind")
        yield call("grep" if number % 2 else "glob", pattern="none")

    def model():
        for number in range(300):
            yield from round_of_work(number)
            if number % 30 == 29:
                samples.append((run.held(), run.memory(), dsh.log().stat().st_size))
        assert bytes_in(run.temp) == 0

    samples = []
    run(model(), "--max-steps=4000")
    (early, early_memory, early_log), (late, late_memory, late_log) = samples[0], samples[-1]
    assert not late.exceeds(early)
    assert late_log < 10.5 * early_log
    assert (late_memory - early_memory) / 2700 < 20_000
    assert "is undone" in dsh("undo", "--yes").stderr


@pytest.mark.parametrize("way", ["turns", "sessions", "subagents"])
async def test_a_long_lived_harness_keeps_nothing_of_what_has_ended(served, way):
    def model(seen):
        server.requests.clear()
        if seen.messages[-1].role == "tool":
            return "done"
        if way == "subagents" and "DELEGATE" in seen.text:
            return call("subagent", description="Child", prompt="Work")
        return call("bash", command="echo more >>file")

    def holdings():
        gc.collect()
        sessions = sum(Session in type(each).__mro__ for each in gc.get_objects())
        return Held.by(os.getpid()), len(anyio.get_running_tasks()), sessions

    samples = []
    async with (
        served(model, "openai", profile="default") as (harness, server),
        harness.agent() as chat,
    ):
        for number in range(1, 201):
            assert (await (harness if way == "sessions" else chat).run("DELEGATE")).text == "done"
            if number in (10, 200):
                samples.append(holdings())
    (early, early_tasks, early_sessions), (late, late_tasks, late_sessions) = samples
    assert not late.exceeds(early)
    # The last turn's closing checkpoint may be under way.
    assert late_tasks <= early_tasks + 3
    assert late_sessions <= early_sessions + 1
    [store] = Path(os.environ["DSH_HOME"]).glob("checkpoints/*")
    assert len(list(store.glob("refs/checkpoints/*"))) <= 250
    assert len(list(store.glob("objects/pack/*.pack"))) <= 60


@pytest.fixture(scope="module")
def tree(tmp_path_factory):
    """100,000 files in 2,000 directories, and a tenth of them in one."""
    root = tmp_path_factory.mktemp("tree").resolve()
    for number in range(100_000):
        folder = root / ("flat" if number < 10_000 else f"package{number // 2000}/m{number // 45}")
        folder.mkdir(parents=True, exist_ok=True)
        (folder / f"file{number}.py").write_text(f"common = 1\nvalue_{number} = 2\n")
    (root / ".gitignore").write_text("".join(f"*.x{n}\nout{n}/\n/a{n}/**/*.o\n" for n in range(50)))
    (root / "package49/AGENTS.md").write_text("Mind the gap.")
    (skill := root / ".dsh/skills/tidy/SKILL.md").parent.mkdir(parents=True)
    skill.write_text("---\nname: tidy\ndescription: Tidies up\n---\nSweep first.")
    subprocess.run(["git", "init", "-q", root], check=True)
    return root


@pytest.mark.parametrize("ripgrep", [True, False])
def test_100_000_files_are_searched_and_undo_steps_aside(run, tree, tmp_path, ripgrep):
    (programs := tmp_path / "bin").mkdir()
    for name in ["bash", "bwrap", "git", *["rg"] * ripgrep]:
        (programs / name).symlink_to(shutil.which(name))

    def model():
        for tool, arguments, expected in [
            ("glob", {"pattern": "**/*.py"}, "Showing 100 of 100000 files"),
            ("glob", {"pattern": "**/file99999.py"}, "package49/m2222/file99999.py"),
            ("grep", {"pattern": "value_99999 "}, "package49/m2222/file99999.py"),
            ("grep", {"pattern": "common"}, "Showing 250 of 100000 matches"),
            ("read", {"file_path": "package49/m2222/file99999.py"}, "value_99999"),
            ("skill", {"name": "tidy"}, "Sweep first."),
            *[("bash", {"command": "echo ran"}, "ran")] * 2,
        ]:
            result = yield call(tool, **arguments)
            assert expected in result
            assert len(result) < 60_000

    run(model(), "--set=tool-search.timeout=900", cwd=tree, env={"PATH": str(programs)})
    assert "Mind the gap." in run.dsh.log().read_text()
    assert run.said.count("Undo of files is off.") == 1
    assert "holds over 50,000 files" in run.said
    assert bytes_in(run.dsh.home / "checkpoints") < 1000
    run.assert_no_process_outgrew(70 * MB)


async def test_100_000_files_are_completed_in_the_chat(served, tree, monkeypatch):
    async def offered(text):
        found = completions.get_completions_async(Document(text), CompleteEvent())
        return [each.text async for each in found]

    async with (
        served([], "openai", cwd=tree, profile="default") as (harness, _),
        harness.agent() as chat,
    ):
        completions = Completions(chat.agent)
        monkeypatch.setattr("dsh_chat._completion._SECONDS", 600)
        assert len(await offered("@flat/")) == len(await offered("@.py")) == 50
        assert await offered("@file99999") == ["package49/m2222/file99999.py"]


FLOOD = f"yes $(printf %099d 0) | head -c {GB}; echo THE-$((1 + 1))-END"


def in_the_foreground():
    return (yield call("bash", command=FLOOD, timeout_ms=600_000))


def as_a_job():
    result = yield call("bash", command=FLOOD, run_in_background=True)
    while "THE-2-END" not in result:
        result = yield call("job_output", job_id="bash-1", wait=True)
    return result


def in_a_terminal():
    yield call("terminal_open")
    result = yield call("terminal_send", session_id="pty-1", text=FLOOD, timeout_ms=600_000)
    while "THE-2-END" not in result:
        result = yield call("terminal_send", session_id="pty-1", submit=False, timeout_ms=600_000)
    yield call("terminal_close", session_id="pty-1")
    return result


def in_twenty_parts():
    for part in range(20):
        result = yield call("bash", command=f"{FLOOD.replace(str(GB), str(GB // 20))} # {part}")
    return result


@pytest.fixture(params=["local", "ssh"])
def world(request, run):
    """Options for `dsh run`."""
    if request.param == "local":
        yield []
        return
    with far_side("paramiko") as side:
        settings = side.settings(side.machine.workspace())
        yield ["--profile=ssh", *(f"--set={key}={value}" for key, value in settings.items())]


@pytest.mark.parametrize("way", [in_the_foreground, as_a_job, in_a_terminal, in_twenty_parts])
def test_a_gigabyte_of_output_stays_out_of_memory_log_and_disk(run, dsh, world, way):
    def model():
        yield call("bash", command="echo first")
        before = run.held()
        result = yield from way()
        assert "THE-2-END" in result
        assert len(result) < 100_000
        assert not run.held().exceeds(before)
        disk = yield call("bash", command='du -sb "$TMPDIR"')
        assert int(disk.split()[0]) < 300 * MB

    run(model(), *world, *TERMINALS)
    # Over SSH, the part that is searched for failures is copied several times on its way.
    run.assert_no_process_outgrew((105 if world else 90) * MB)
    assert dsh.log().stat().st_size < 3 * MB
