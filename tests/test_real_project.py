"""A bug in a real project, fixed by a script that knows only what the tools have told it."""

import re
import subprocess
import sys
import tarfile
from pathlib import Path

import pytest

from dsh_testing.model_server import ROUTES, ModelServer, call, say

NAME, VERSION = "more-itertools", "10.5.0"
RIGHT, WRONG = "return list(islice(iterable, n))", "return list(islice(iterable, n + 1))"


@pytest.fixture(scope="session")
def sdist(tmp_path_factory):
    folder = Path(__file__).parents[1] / ".tools/sdists"
    archive = folder / f"{NAME}-{VERSION}.tar.gz"
    if not archive.exists():
        fresh = tmp_path_factory.mktemp("sdist")
        download = ["download", "--quiet", "--no-deps", "--no-binary", NAME, "--dest", fresh]
        subprocess.run([sys.executable, "-m", "pip", *download, f"{NAME}=={VERSION}"], check=True)
        folder.mkdir(parents=True, exist_ok=True)
        staged = folder / fresh.parent.name
        staged.write_bytes(next(fresh.iterdir()).read_bytes())
        staged.replace(archive)
    return archive


def found(pattern, seen):
    match = re.search(pattern, seen.last_result, re.MULTILINE)
    assert match, f"{pattern} is not in:\n{seen.last_result}"
    return match


def script():
    known = {}

    def run_tests(seen):
        known.setdefault("tests", seen.last_result.strip().removesuffix(".py").replace("/", "."))
        command = f"python3 -B -m unittest {known['tests']}.TakeTests"
        return call("bash", command=command, description="Run the tests")

    def search(seen):
        function = found(r"^FAIL: test_simple_(\w+)", seen)[1]
        return call("grep", pattern=rf"^def {function}\(", include="*.py")

    def read(seen):
        place = found(r"^(\S+\.py)\nLine (\d+):", seen)
        known["file"] = place[1]
        return call("read", file_path=place[1], offset=int(place[2]), limit=20)

    def edit(seen):
        line = found(r"^\d+: (    return .*)$", seen)[1]
        return call(
            "edit", file_path=known["file"], old_string=line, new_string=line.replace(" + 1", "")
        )

    def report(seen):
        return say(found(r"^Ran \d+ tests.*\n\nOK$", seen)[0][-2:])

    return [call("glob", pattern="test_rec*.py"), run_tests, search, read, edit, run_tests, report]


@pytest.mark.parametrize("wire", ROUTES)
def test_search_read_edit_and_test(dsh, sdist, wire):
    with tarfile.open(sdist) as archive:
        archive.extractall(dsh.workspace, filter="data")
    [project] = dsh.workspace.iterdir()
    source = project / "more_itertools/recipes.py"
    original = source.read_bytes()
    assert original.count(RIGHT.encode()) == 1
    source.write_bytes(original.replace(RIGHT.encode(), WRONG.encode()))

    with ModelServer(script()) as server:
        done = dsh("run", "Fix the tests", "--cwd", project, "--model", ROUTES[wire], server=server)
    assert done.stdout == "OK\n"
    assert source.read_bytes() == original
    assert {request.wire for request in server.requests} == {wire}
