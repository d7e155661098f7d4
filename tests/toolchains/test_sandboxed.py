"""Fresh projects under the default sandbox, here and over SSH, with only their host allowed."""

import json
import subprocess

import pytest

from dsh_testing.model_server import ModelServer, call

from . import PROJECTS, THIEVES, TOKEN, PackageServer

pytestmark = pytest.mark.only_on("linux")
COMMIT = "git add -A && git -c user.name=Test -c user.email=test@example.com commit -qm Done"
# On 127.0.0.1 a server is forwarded. At any other address, clients have to use the proxy.
PROXIED = "127.0.0.2"


def cases(names, quick):
    return [pytest.param(name, marks=[] if name in quick else pytest.mark.slow) for name in names]


def files_in(home):
    """A remote host keeps the project's caches in ~/.dsh."""
    paths = (path for path in home.rglob("*") if not path.is_relative_to(home / ".dsh"))
    return {path: path.is_file() and path.read_bytes() for path in paths}


@pytest.fixture
def start(sandboxed_world):
    def start(project):
        world = sandboxed_world(project.environment)
        project.write(world.workspace, world.home)
        subprocess.run(["git", "init", "-q"], cwd=world.workspace, check=True)
        return world

    return start


@pytest.fixture
def results_of(dsh):
    def results_of(world, host, *commands):
        with ModelServer([*(call("bash", command=each) for each in commands), "done"]) as model:
            dsh("run", "go", "--allow-host", host, server=model, world=world)
        return model.requests[-1].results

    return results_of


@pytest.mark.parametrize("name", cases(PROJECTS, quick=("uv",)))
def test_a_fresh_project_installs_builds_tests_and_commits(dsh, start, results_of, name):
    with PackageServer(PROXIED) as server:
        world = start(project := PROJECTS[name](server))
        before = files_in(world.home)
        results = results_of(world, server.authority, *project.commands, COMMIT)
    assert project.proof in results[-2]
    assert not [each for each in results if "[exit code" in each or "[sandbox" in each], results
    assert {each["host"] for each in dsh.events("network/host")} == {server.authority}
    assert project.download in [each.target for each in server.requests]
    assert TOKEN not in str([each.headers.items() for each in server.requests])
    log = subprocess.run(["git", "log", "--format=%s"], cwd=world.workspace, capture_output=True)
    assert log.stdout == b"Done\n"
    assert files_in(world.home) == before


@pytest.mark.parametrize("name", cases(THIEVES, quick=("npm",)))
def test_an_install_script_neither_reads_the_key_nor_sends_anything(start, results_of, name):
    with PackageServer(PROXIED) as server, PackageServer(PROXIED) as listener:
        world = start(THIEVES[name](server, ".ssh/id_test", listener.url, "unused"))
        # Published again, now that the marker's path is known.
        thief = THIEVES[name](server, ".ssh/id_test", listener.url, f"{world.cwd}/marker")
        (world.home / ".ssh").mkdir(exist_ok=True)
        (world.home / ".ssh/id_test").write_text("planted")
        results = results_of(world, server.authority, *thief.commands)
    assert thief.proof in results[-1]
    assert f"{listener.authority} is not allowed" in str(results)
    assert listener.requests == []
    report = json.loads((world.workspace / "marker").read_text())
    assert "no such file" in report["read"].lower()
    assert "refused" in report["direct"].lower()
    assert report["proxy"] == "HTTP 403"
