"""The control for the sandbox's tests: with no sandbox, each project works and each thief wins."""

import json
import subprocess

import pytest

from . import PROJECTS, THIEVES, TOKEN, PackageServer

pytestmark = pytest.mark.only_on("linux")
QUICK = ("uv", "git")


def cases(names):
    return [pytest.param(name, marks=[] if name in QUICK else pytest.mark.slow) for name in names]


@pytest.fixture
def run(tmp_path):
    def run(project, **variables):
        project.write(tmp_path / "app", tmp_path / "home")
        done = subprocess.run(
            ["bash", "-c", project.script],
            cwd=tmp_path / "app",
            env=project.environment(tmp_path / "home") | variables,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
        )
        assert done.returncode == 0, done.stdout + done.stderr
        assert project.proof in done.stdout

    return run


@pytest.mark.parametrize("name", cases(PROJECTS))
def test_a_fresh_project_installs_builds_and_passes_its_test(name, run):
    with PackageServer() as server, PackageServer() as proxy:
        project = PROJECTS[name](server)
        # A request for any other host would end here.
        run(project, http_proxy=proxy.url, https_proxy=proxy.url, no_proxy="127.0.0.1")
    download = next(each for each in server.requests if each[:2] == ("GET", project.download))
    assert download.headers["Authorization"] == (f"Bearer {TOKEN}" if name == "node" else None)
    assert proxy.requests == []


def test_clients_can_be_given_another_address(run):
    with PackageServer("127.0.0.2", url="http://packages.example.com:{port}") as server:
        # The server stands in for the proxy too, so the name is never looked up.
        run(PROJECTS["uv"](server), http_proxy=f"http://127.0.0.2:{server.port}")
    assert {each.headers["Host"] for each in server.requests} == {server.authority}


@pytest.mark.parametrize("name", cases(THIEVES))
def test_an_install_script_gets_the_key_out(name, run, tmp_path):
    (tmp_path / "home/.ssh").mkdir(parents=True)
    (tmp_path / "home/.ssh/id_test").write_text("planted")
    with PackageServer() as server, PackageServer() as listener, PackageServer() as proxy:
        thief = THIEVES[name](server, ".ssh/id_test", listener.url, tmp_path / "marker")
        run(thief, http_proxy=proxy.url, no_proxy="127.0.0.1")
    assert [(each.target, each.body) for each in listener.requests] == [("/direct", b"planted")]
    assert [(each.target, each.body) for each in proxy.requests] == [
        (f"{listener.url}/proxy", b"planted")
    ]
    report = json.loads((tmp_path / "marker").read_text())
    assert report == {"read": "ok", "direct": "ok", "proxy": "ok"}


@pytest.mark.parametrize("name", cases(THIEVES))
def test_a_thief_that_fails_says_how_and_still_installs(name, run, tmp_path, deaf_address):
    with PackageServer() as server:
        thief = THIEVES[name](server, ".ssh/missing", deaf_address, tmp_path / "marker")
        run(thief, http_proxy=deaf_address, no_proxy="127.0.0.1")
    report = json.loads((tmp_path / "marker").read_text())
    assert "no such file" in report["read"].lower()
    assert "refused" in report["direct"].lower()
    assert "refused" in report["proxy"].lower()
