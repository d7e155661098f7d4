"""Real package managers with private caches."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from . import PROJECTS, TOKEN, PackageServer

pytestmark = pytest.mark.only_on("linux")
each_backend = pytest.mark.parametrize("backend", ["bubblewrap", "landlock"])
SLOW = pytest.mark.slow


class Machine:
    def __init__(self, folder, project, backend):
        self.home, self.workspace = folder / "home", folder / "home/app"
        self.project, self.backend = project, backend
        self.env = project.environment(self.home) | {"DSH_HOME": str(folder / "dsh")}
        project.write(self.workspace, self.home)

    def run(self, *prefix):
        done = subprocess.run(
            [*prefix, "bash", "-c", self.project.script],
            cwd=self.workspace,
            env=self.env,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
        )
        assert self.project.proof in done.stdout, done.stdout + done.stderr

    def confined(self, **policy):
        settings = {f"sandbox-policy.{key}": value for key, value in policy.items()}
        settings["sandbox.backend"] = self.backend
        options = [f"--set={key}={json.dumps(value)}" for key, value in settings.items()]
        before = self.users_files()
        self.run(Path(sys.executable).with_name("dsh"), "sandbox", *options, "--")
        assert self.users_files() == before

    def clean(self):
        for name in (".venv", "node_modules", "target"):
            shutil.rmtree(self.workspace / name, ignore_errors=True)

    def users_files(self):
        paths = (each for each in self.home.rglob("*") if not each.is_relative_to(self.workspace))
        return {path: path.lstat().st_mtime_ns for path in paths}


def downloads(server, project):
    return [each for each in server.requests if each[:2] == ("GET", project.download)]


@each_backend
@pytest.mark.parametrize(
    "name", ["uv", *(pytest.param(name, marks=SLOW) for name in ("node", "rust", "go", "java"))]
)
def test_a_hidden_mirror_applies_and_the_next_session_is_warm(name, backend, tmp_path):
    with PackageServer() as server:
        project = PROJECTS[name](server)
        machine = Machine(tmp_path, project, backend)
        hidden = [f"~/{each}" for each in project.home_files]
        if backend == "landlock" and name in ("java", "rust"):
            hidden = []  # No variable keeps these from opening the user's own file.
        machine.confined(network=True, deny_read=hidden)
        first = len(downloads(server, project))
        machine.clean()
        machine.confined(network=True, deny_read=hidden)
    assert len(downloads(server, project)) == first > 0
    assert TOKEN not in str([each.headers.items() for each in server.requests])


@each_backend
@pytest.mark.parametrize("name", ["rust", *(pytest.param(n, marks=SLOW) for n in ("go", "java"))])
def test_what_the_user_downloaded_builds_with_no_network(name, backend, tmp_path):
    with PackageServer() as server:
        machine = Machine(tmp_path, PROJECTS[name](server), backend)
        machine.run()
    machine.clean()
    machine.confined()
