"""What each release stored, by its own code, opens whole. `tools/samples` says what it did."""

import ast
import json
import os
import subprocess
import sys
from importlib import import_module
from pathlib import Path

import pytest

from dsh_testing.model_server import ModelServer, call

pytestmark = pytest.mark.only_on("linux")
ROOT = Path(__file__).parents[1]
RELEASES = sorted(path.name for path in (ROOT / "tests/releases").iterdir())


@pytest.fixture
def releases(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "tools")
    return import_module("devtools.releases")


@pytest.fixture(scope="session")
def made_anew(tmp_path_factory):
    """Runs the release from git's history. In a clone that lacks it, this fails and says so."""

    def made_anew(release):
        if not (out := tmp_path_factory.getbasetemp() / release).exists():
            command = [sys.executable, "tools/samples", release, "--out", out]
            subprocess.run(command, cwd=ROOT, check=True)
        return out

    return made_anew


@pytest.fixture(params=RELEASES)
def release(request):
    return request.param


ANEW = pytest.param("anew", marks=[pytest.mark.slow, pytest.mark.timeout(900)])


@pytest.fixture(params=["kept", ANEW])
def stored(request, release, releases, made_anew, dsh, tmp_path):
    """`stored(store)` gives its folder, and today's `dsh`, which sees that where it was written."""
    source = releases.FOLDER / release if request.param == "kept" else made_anew(release)
    releases.unpack(source / releases.STORED, tmp_path / "stored")

    def stored(store):
        folder = tmp_path / "stored" / store

        def run(*arguments, script=()):
            command = [*releases.in_place(folder), dsh.program, *arguments, "--profile", "mine"]
            with ModelServer(list(script)) as server:
                env = os.environ | server.env
                done = subprocess.run(command, env=env, input="", capture_output=True, text=True)
            assert done.returncode == 0, done.stderr
            return done.stdout + done.stderr, server.requests

        return folder, run

    return stored


def files_in(folder):
    found = (path for path in folder.rglob("*") if path.is_file())
    return {path.relative_to(folder).as_posix(): path.read_text() for path in found}


def test_ci_compares_the_api_with_every_release():
    lines = (ROOT / ".ci/run").read_text().splitlines()
    assert RELEASES
    assert all(f"python3 tools/api {release}" in lines for release in RELEASES)


@pytest.mark.parametrize("store", ["jsonl", "sqlite"])
def test_a_session_with_its_profile_approvals_and_checkpoints(stored, store):
    folder, dsh = stored(store)
    assert files_in(project := folder / "project") == {"a": "two\n"}
    if store == "jsonl":  # The kept approval below is read from each backend.
        assert "/srv/project" in dsh("workspaces")[0]

    dsh("undo", "--redo", "--yes")
    assert files_in(project) == {"a": "three\n", "c": "new\n"}

    wider = {"sandbox_permissions": "danger-full-access", "justification": "Again."}
    script = [call("bash", command="echo x >>/srv/outside", **wider), "Answer 4"]
    _, [request, _] = dsh("run", "Task 4", "--continue", script=script)
    said = ["First é", "Answer 1", "Task 2", "Answer 2", "Task 3", "Answer 3", "Task 4"]
    assert [each.text for each in request.messages if each.text in said] == said
    assert (len(request.results), "gone" in request.results[1]) == (4, True)
    assert (request.model, "the stored persona" in request.system) == ("stored", True)
    assert {"bash", "grep"}.intersection(request.tools) == {"bash"}
    assert (folder / "outside").read_text() == "x\nx\n", "the kept approval was not used"

    dsh("undo", "--turn", "1", "--yes")
    assert files_in(project) == {"a": "zero\n", "d/b": "bé\n"}
    assert (project / "d/b").stat().st_mode & 0o777 == 0o750


def test_a_batch_is_resumed(stored):
    folder, dsh = stored("jsonl")
    before, attempts = (folder / "out/results.jsonl").read_text(), files_in(folder / "out/attempts")
    with (folder / "tasks.jsonl").open("a") as tasks:
        tasks.write('{"id": "added", "prompt": "Nothing", "verify": "true"}\n')
    arguments = ("batch", "/srv/tasks.jsonl", "--out", "/srv/out", "--budget", "9")
    told, requests = dsh(*arguments, script=["Done"])
    after = (folder / "out/results.jsonl").read_text()
    verdicts = [(each["id"], each["verdict"]) for each in map(json.loads, after.splitlines())]
    assert verdicts == [("passes", "passed"), ("fails", "failed"), ("added", "passed")]
    assert (len(requests), after.startswith(before)) == (1, True)
    assert attempts.items() < files_in(folder / "out/attempts").items()
    assert "$2.0" in told, "what was spent before is forgotten"


@pytest.mark.slow
@pytest.mark.timeout(900)
def test_the_kept_api_is_the_releases(release, releases, made_anew, tmp_path):
    def read(source, folder):
        releases.unpack(source / releases.API, folder)
        files = files_in(folder).items()
        return {n: ast.dump(ast.parse(text)) if n.endswith(".py") else text for n, text in files}

    kept = read(releases.FOLDER / release, tmp_path / "kept")
    assert len(kept) > 100
    assert kept == read(made_anew(release), tmp_path / "anew")
