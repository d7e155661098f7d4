"""The whole conformance kit, on each shipped world. tools/matrix turns these runs into a page."""

import json
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import pytest

import dsh_harness
from dsh_cli import SHIPPED_PROFILES
from dsh_code import CodeRunner
from dsh_fs import FileSystem
from dsh_remote_testing import far_side, in_private_network, privately
from dsh_runtime import Blueprint
from dsh_sandbox import Sandbox
from dsh_shell import Shell
from dsh_subprocess import Subprocess
from dsh_testing.model_server import ROUTES, ModelServer, call
from dsh_testing.suites.attachments import png
from dsh_testing.suites.code import CodeRunnerSuite
from dsh_testing.suites.fs import ConfiningFileSystemSuite, FileSystemSuite
from dsh_testing.suites.lsp import LspSuite
from dsh_testing.suites.sandbox import SandboxSuite
from dsh_testing.suites.shell import ShellSuite
from dsh_testing.suites.subprocess import SubprocessSuite
from dsh_testing.suites.terminal import TerminalsSuite
from dsh_testing.suites.world import ConfinedWorldSuite, WorldSuite

pytestmark = pytest.mark.only_on("linux")

LOCAL = {"local": "local", "sandboxed": "default"}
CONFINED = ["sandboxed", "paramiko", "openssh", "unshare"]
UNCONFINED = ["local", *(["e2b"] if in_private_network() else [])]
EVERY = CONFINED + UNCONFINED

BUNDLES = SHIPPED_PROFILES / "bundles"
WORLDLY_BUNDLES = ["coding", "images", "jobs", "lsp", "terminals"]
TY = {
    "lsp.servers": {
        "ty": {
            "command": str(Path(sys.executable).with_name("ty")),
            "args": ["server"],
            "extension_to_language": {".py": "python"},
        }
    }
}
PROJECT = {
    "logo.png": png(),
    "AGENTS.md": b"Answer in haiku.\n",
    "price.py": "def total(a: int, b: int):\r\n    return a - b  # é\r\n".encode("utf-8-sig"),
}
TASK = [
    call("read", file_path="price.py"),
    call("edit", file_path="price.py", old_string="a - b", new_string="a + b"),
    call("write", file_path="a main.py", content="from price import total\nprint(total(2, x))\n"),
    call("lsp", operation="diagnostics", file_path="a main.py"),
    call("lsp", operation="definition", file_path="a main.py", line=2, symbol="total"),
    call("glob", pattern="main.*"),
    call("grep", pattern=r"a \+ b"),
    call("bash", command="pwd; printf '\\0\\377' > raw; chmod 750 raw; echo oh >&2; exit 255"),
    call("bash", command="until [ -e go ]; do sleep 0.01; done; echo went", run_in_background=True),
    call("bash", command="sleep 100", run_in_background=True),
    call("job_list"),
    call("job_kill", job_id="bash-2"),
    call("write", file_path="go", content=""),
    call("job_output", job_id="bash-1", wait=True),
    call("read_image", file_path="logo.png"),
    call("terminal_open"),
    call("terminal_send", session_id="pty-1", text="stty size | tee size", rows=30, columns=99),
    call("terminal_read", session_id="pty-1"),
    call("terminal_list"),
    call("terminal_send", session_id="pty-1", text="read -r line"),
    call("terminal_signal", session_id="pty-1", signal="SIGINT"),
    call("terminal_close", session_id="pty-1"),
]
TELLTALES = [
    "# é",
    "`x`",
    "price.py:1:",
    "a main.py",
    "Line 2",
    "CWD\n",
    "255",
    "went",
    "3x2",
    "30 99",
]


def on(kinds, quick=()):
    slow = pytest.mark.slow
    each = [pytest.param(kind, marks=() if kind in quick else slow) for kind in kinds]
    return pytest.mark.parametrize("kind", each)


@pytest.fixture(scope="module")
def far_sides():
    """Each is started when it is first asked for."""
    with ExitStack() as running:

        class Sides(dict):
            def __missing__(self, kind):
                self[kind] = running.enter_context(far_side(kind, SubprocessSuite.environment))
                return self[kind]

        yield Sides()


@pytest.fixture
def place(kind, far_sides, tmp_path, monkeypatch, request):
    """A profile, the settings that give it an empty workspace, and direct access to that."""
    request.node.user_properties.append(("world", kind))
    if kind in LOCAL:
        profile, settings, env = LOCAL[kind], {}, SubprocessSuite.environment
        files = tmp_path.resolve() / "here"
    else:
        side = far_sides[kind]
        cwd = side.machine.workspace()
        profile, settings, env = side.profile, side.settings(cwd), side.env
        files = side.machine.peek(cwd)
    (tmp_path / "here").mkdir()
    for name, value in env.items():
        monkeypatch.setenv(name, value)
    return profile, settings, files


class InWorld:
    python = "/usr/bin/python3"
    bundles, settings = (), {}

    @pytest.fixture
    async def harness(self, place, tmp_path):
        shipped, settings, _ = place
        parents = [shipped, *(str(BUNDLES / f"{name}.toml") for name in self.bundles)]
        (profile := tmp_path / "profile.toml").write_text(f"extends = {parents}")
        settings = settings | self.settings
        async with dsh_harness.open(profile, cwd=tmp_path / "here", set=settings) as harness:
            yield harness

    @pytest.fixture
    def world(self, harness):
        return harness.scope

    @pytest.fixture
    def fs(self, world):
        return world.get(FileSystem)

    @pytest.fixture
    def processes(self, world):
        return world.get(Subprocess)

    @pytest.fixture
    def sandbox(self, world):
        return world.get(Sandbox)

    @pytest.fixture
    def shell(self, world):
        return world.get(Shell)


@on(UNCONFINED)
class TestFiles(InWorld, FileSystemSuite):
    pass


@on(CONFINED)
class TestFilesConfined(InWorld, ConfiningFileSystemSuite):
    pass


@on(EVERY, quick=["paramiko"])
class TestProcesses(InWorld, SubprocessSuite):
    pass


@on(EVERY)
class TestShell(InWorld, ShellSuite):
    pass


@on(EVERY, quick=["sandboxed"])
class TestCode(InWorld, CodeRunnerSuite):
    bundles = ("code",)

    @pytest.fixture
    def runner(self, world):
        return world.get(CodeRunner)


@on(CONFINED)
class TestSandbox(InWorld, SandboxSuite):
    pass


@on(UNCONFINED)
class TestWorld(InWorld, WorldSuite):
    pass


@on(CONFINED, quick=["paramiko"])
class TestWorldConfined(InWorld, ConfinedWorldSuite):
    pass


@on(EVERY)
class TestLanguageServers(InWorld, LspSuite):
    bundles, settings = ("lsp",), TY


@on(EVERY)
class TestTerminals(InWorld, TerminalsSuite):
    bundles = ("terminals",)

    @pytest.fixture
    async def agent(self, harness):
        async with harness.agent() as conversation:
            yield conversation.agent


def with_every_tool(shipped, path):
    """The shipped profile's world, under each bundle whose tools act on a world."""
    slots = Blueprint.load(shipped, shipped=SHIPPED_PROFILES).profile.slots
    names = ["core", *(["confinement"] if "sandbox" in slots else []), *WORLDLY_BUNDLES]
    world = [
        name for name in ("ssh", "e2b", "fs", "subprocess", "sandbox", "shell") if name in slots
    ]
    lines = [f"extends = {[str(BUNDLES / f'{name}.toml') for name in names]}"]
    lines += [f"[{name}]\nuse = '{slots[name]['use'].value}'" for name in world]
    path.write_text("\n".join(lines))
    return path


def perform(dsh, profile, settings, files):
    """Run the task. Gives each tool's result, and each file's mode and bytes."""
    for name, content in PROJECT.items():
        (files / name).write_bytes(content)
    cwd = settings.get(f"{profile}.cwd", str(files))
    options = [f"--set={key}={toml(value)}" for key, value in (settings | TY).items()]
    options += ["--profile", with_every_tool(profile, dsh.workspace / ".." / "task.toml")]
    options += ["--model", ROUTES["anthropic"]]
    with ModelServer([*TASK, "done"]) as server:
        dsh("run", "go", *options, "--cwd", files if not settings else dsh.workspace, server=server)
    first, last = server.requests[0], server.requests[-1]
    assert "Answer in haiku" in first.text
    assert set(first.tools) == {name for step in TASK for name, _ in step.calls}
    assert [each.text for each in last.messages if each.is_error] == []
    assert list(dsh.workspace.iterdir()) == []
    left = {
        str(path.relative_to(files)): (path.stat().st_mode, path.read_bytes())
        for path in files.rglob("*")
        if path.is_file()
    }
    return [result.replace(cwd, "CWD") for result in last.results], left


def toml(value):
    if isinstance(value, dict):
        return "{" + ", ".join(f'"{key}" = {toml(each)}' for key, each in value.items()) + "}"
    return json.dumps(value)


@on(EVERY, quick=["paramiko"])
class TestTask:
    def test_one_task_gives_the_same_results_and_files(self, dsh, place, tmp_path):
        (reference := tmp_path.resolve() / "reference").mkdir()
        results, files = perform(dsh, *place)
        assert (results, files) == perform(dsh, "local", {}, reference)
        assert files["price.py"][1] == PROJECT["price.py"].replace(b"a - b", b"a + b")
        for fragment in TELLTALES:
            assert fragment in "\n".join(results), results


if not in_private_network():

    @pytest.mark.slow
    @pytest.mark.timeout(1500)
    def test_the_emulated_world_conforms():
        argv = [sys.executable, "-m", "pytest", "-q", "-m", "", "-k", "e2b", __file__]
        done = subprocess.run(privately(argv), capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
