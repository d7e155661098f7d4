"""End to end, through the real command."""

import json
import os
import select
import shutil
import struct
import subprocess
import sys
import time
from contextlib import ExitStack, asynccontextmanager
from functools import cache
from pathlib import Path
from types import SimpleNamespace

import pyte
import pytest

import dsh_harness
from dsh_remote_testing import Machine, Sshd
from dsh_testing.model_server import ROUTES, ModelServer

# Each test has a home of its own, and a package manager needs the settings in the real one.
AT_START = dict(os.environ)
PATIENCE = 30
TAKE_TERMINAL = (
    "import fcntl, os, sys, termios; fcntl.ioctl(0, termios.TIOCSCTTY, 0); "
    "os.execv(sys.argv[1], sys.argv[1:])"
)


class Dsh:
    """Runs `dsh` in an empty workspace, with a home of its own."""

    program = str(Path(sys.executable).with_name("dsh"))
    other_tools = ("--set", f"other.use={Path(__file__).with_name('other_tools.py')}")

    def __init__(self, workspace):
        self.workspace = workspace
        self.home = Path(os.environ["DSH_HOME"])
        self.started = []

    def start(self, *arguments, server=None, env=None, world=None, **options):
        """`server` is a `ModelServer`, `world` a `sandboxed_world`. Other options go to `Popen`."""
        inherited = world.env if world else os.environ
        arguments = [arguments[0], *world.flags, *arguments[1:]] if world else arguments
        defaults = {
            "cwd": self.workspace,
            "env": {**inherited, **(server.env if server else {}), **(env or {})},
            "stdin": subprocess.DEVNULL,
            "stdout": subprocess.PIPE,
            "stderr": subprocess.PIPE,
            "encoding": "utf-8",
        }
        process = subprocess.Popen([self.program, *map(str, arguments)], **defaults | options)
        self.started.append(process)
        return process

    def __call__(self, *arguments, expect=0, feed=None, **options):
        """Run to the end, with `feed` as stdin, and check the exit code."""
        if feed is not None:
            options["stdin"] = subprocess.PIPE
        process = self.start(*arguments, **options)
        stdout, stderr = process.communicate(feed, timeout=150)
        assert process.returncode == expect, f"{stdout}\n{stderr}"
        assert "--debug" in arguments or "Traceback" not in (stderr or ""), stderr
        return subprocess.CompletedProcess(process.args, process.returncode, stdout, stderr)

    def log(self):
        """The path of the newest session log."""
        return max((self.home / "sessions").glob("*.jsonl"), key=lambda p: p.stat().st_mtime_ns)

    def events(self, kind=None):
        """The newest session's events, or the data of those of one type."""
        events = [json.loads(line) for line in self.log().read_bytes().splitlines()[1:]]
        return [event["data"] for event in events if event["type"] == kind] if kind else events

    @staticmethod
    def wait_until(condition, seconds=60):
        deadline = time.monotonic() + seconds
        while not (value := condition()):
            assert time.monotonic() < deadline, "the condition never came true"
            time.sleep(0.01)
        return value


@pytest.fixture
def dsh(tmp_path):
    workspace = tmp_path.resolve() / "workspace"
    workspace.mkdir()
    command = Dsh(workspace)
    yield command
    for process in command.started:
        with process:
            process.kill()


class Terminal:
    def __init__(self, dsh, arguments, env):
        self.master, slave = os.openpty()
        os.set_blocking(self.master, False)
        self.screen = pyte.HistoryScreen(100, 30, history=10_000)
        self.raw, self._stream = b"", pyte.ByteStream(self.screen)
        self.resize(100, 30)
        self.process = subprocess.Popen(
            [sys.executable, "-c", TAKE_TERMINAL, dsh.program, *map(str, arguments)],
            cwd=dsh.workspace,
            env={**os.environ, "TERM": "xterm-256color", **env},
            start_new_session=True,
            **dict.fromkeys(("stdin", "stdout", "stderr"), slave),
        )
        dsh.started.append(self.process)
        os.close(slave)

    def resize(self, columns, rows):
        import fcntl
        import termios

        self.screen.resize(rows, columns)
        fcntl.ioctl(self.master, termios.TIOCSWINSZ, struct.pack("4H", rows, columns, 0, 0))

    @property
    def text(self):
        """The scrollback, then the screen."""
        width = range(self.screen.columns)
        above = ["".join(row[x].data for x in width) for row in self.screen.history.top]
        return "\n".join(line.rstrip() for line in [*above, *self.screen.display])

    def read(self, seconds=0.05):
        if select.select([self.master], [], [], seconds)[0]:
            try:
                data = os.read(self.master, 1 << 16)
            except OSError:
                time.sleep(seconds)
                return
            self.raw += data
            self._stream.feed(data)

    def until(self, condition):
        deadline = time.monotonic() + PATIENCE
        while not condition():
            assert time.monotonic() < deadline, self.text
            self.read()

    def expect(self, *texts):
        def shown():
            ended, screen = self.process.poll() is not None, self.text
            found = all(text in screen for text in texts)
            assert found or not ended, screen
            return found

        self.until(shown)

    def idle(self):
        self.until(lambda: "Esc interrupts" not in self.text)

    def press(self, keys):
        data, deadline = memoryview(keys.encode()), time.monotonic() + PATIENCE
        while data:
            assert time.monotonic() < deadline, self.text
            if select.select([], [self.master], [], 0.05)[1]:
                data = data[os.write(self.master, data[: 1 << 16]) :]
            self.read(0)

    def send(self, line):
        self.press(line + "\r")

    def ended(self):
        self.until(lambda: self.process.poll() is not None)
        for _ in range(5):
            self.read()
        assert b"Traceback" not in self.raw, self.text
        return self.process.returncode

    def hang_up(self):
        if self.master:
            os.close(self.master)
            self.master = None


@pytest.fixture
def chat(dsh):
    terminals = []

    def start(*arguments, server=None, env=None, until=" · local · "):
        terminals.append(Terminal(dsh, arguments, (server.env if server else {}) | (env or {})))
        terminals[-1].expect(until)
        return terminals[-1]

    yield start
    for terminal in terminals:
        terminal.hang_up()


@pytest.fixture(params=["default", "ssh"])
def sandboxed_world(request, dsh):
    """Call it, and pass the result to `dsh` as `world`. It may take variables, given the home.

    Its `home` and `workspace` are where a test reaches those, and `cwd` is what commands see.
    """

    def local(variables):
        (home := dsh.workspace.with_name("home")).mkdir()
        env = {"DSH_HOME": str(dsh.home), "PATH": os.environ["PATH"], "HOME": str(home)}
        env |= variables(home)
        return SimpleNamespace(
            flags=[], env=env, home=home, workspace=dsh.workspace, cwd=str(dsh.workspace)
        )

    def remote(variables):
        machine = stack.enter_context(Machine())
        machine.env |= variables(machine.env["HOME"])
        sshd, cwd = stack.enter_context(Sshd(machine)), machine.workspace()
        settings = {"host": "box", "cwd": cwd, "config_file": sshd.config_file}
        return SimpleNamespace(
            flags=["--profile", "ssh", *(f"--set=ssh.{k}={v}" for k, v in settings.items())],
            env=dict(os.environ),
            home=machine.peek(machine.env["HOME"]),
            workspace=machine.peek(cwd),
            cwd=cwd,
        )

    with ExitStack() as stack:
        yield lambda variables=lambda _: {}: (remote if request.param == "ssh" else local)(
            variables
        )


@pytest.fixture
def served(dsh, monkeypatch):
    """`async with served(script, model, set=...) as (harness, server)`, in this process."""

    @asynccontextmanager
    async def served(script, model, *, cwd=dsh.workspace, profile="local", set=None, window=None):  # noqa: A002
        settings = {"llm-retry.first_delay": 0.0, **(set or {})}
        with ModelServer(script, window=window) as server:
            for name, value in server.env.items():
                monkeypatch.setenv(name, value)
            route = ROUTES.get(model, model)
            async with dsh_harness.open(profile, cwd=cwd, model=route, set=settings) as harness:
                yield harness, server

    return served


@pytest.fixture
def collector():
    """An OTLP receiver. Give `dsh` the flag `--set=tracing.endpoint={collector.url}`."""
    from dsh_testing.collector import Collector

    with Collector() as receiver:
        yield receiver


@pytest.fixture
def clone(tmp_path):
    """The working tree, committed in a repository of its own, as a stranger would get it."""
    folder = tmp_path.resolve() / "clone"
    made = shutil.ignore_patterns(".*", "__pycache__", "dist", "uv.lock")
    shutil.copytree(root := Path(__file__).parents[1], folder, symlinks=True, ignore=made)
    shutil.copy(root / ".gitignore", folder)
    git = ["git", "-c", "user.name=Test", "-c", "user.email=test@example.com", "-c", "gc.auto=0"]
    for step in (["init", "-q"], ["add", "-A"], ["commit", "-qm", "All", "--no-gpg-sign"]):
        subprocess.run([*git, *step], cwd=folder, check=True)
    return folder


@pytest.fixture(scope="session")
def conda_prefix(tmp_path_factory):
    """The folder in which a package of conda-forge is installed."""

    @cache
    def conda_prefix(package):
        with pytest.MonkeyPatch.context() as patch:
            patch.syspath_prepend(Path(__file__).parents[1] / "tools")
            from devtools.programs import conda_step

        prefix = tmp_path_factory.mktemp("conda") / "env"
        subprocess.run(conda_step([package], prefix), env=AT_START, check=True)
        return prefix

    return conda_prefix


@pytest.fixture(scope="session")
def conda_python(conda_prefix):
    """The path of conda-forge's build of an interpreter such as "3.13"."""
    return lambda version: str(conda_prefix(f"python={version}") / "bin/python")


@pytest.fixture(scope="session")
def find_python(conda_python):
    """The path of an interpreter such as "3.13", from pyenv, uv or else conda-forge."""

    def find_python(version):
        pyenv = Path(os.environ.get("PYENV_ROOT", Path.home() / ".pyenv"))
        for wanted in (*pyenv.glob(f"versions/{version}.*/bin/python"), version):
            argv = ["uv", "python", "find", "--system", "--no-project", wanted]
            if found := subprocess.run(argv, capture_output=True, text=True).stdout.strip():
                return found
        return conda_python(version)

    return find_python


@pytest.fixture(scope="session")
def wheels(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheels")
    subprocess.run([sys.executable, Path(__file__).parents[1] / "tools/wheels", folder], check=True)
    return folder
