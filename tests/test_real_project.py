"""A bug in a real project, fixed by a script that knows only what the tools have told it."""

import re
import subprocess
import sys
import tarfile
from pathlib import Path

import pytest

from dsh_testing.model_server import CURRENT_ROUTES, ModelServer, call, say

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


class Model:
    """Plays `steps`, and writes a summary whenever it is asked for one."""

    def __init__(self, *steps):
        self.steps, self.summaries = list(steps), 0

    def __call__(self, seen):
        if "replaced by your summary" in seen.prompts[-1]:
            self.summaries += 1
            return say("I have been reading the project.", reasoning="Be short.")
        step = self.steps.pop(0)
        return (step(seen) if callable(step) else step).thinking(f"{len(self.steps)} steps to go")


def browse(offset):
    """Notes beside the call, since output alone would be pruned with no summary."""
    read = call("read", file_path="more_itertools/more.py", offset=offset, limit=120)
    return read.saying("A note on what I have read. " * 250)


QUICK = ("anthropic", "responses", "deepseek")


@pytest.mark.parametrize(
    "wire", [pytest.param(w, marks=[] if w in QUICK else pytest.mark.slow) for w in CURRENT_ROUTES]
)
def test_a_fix_through_compactions_a_resume_and_a_change_of_vendor(dsh, sdist, wire):
    with tarfile.open(sdist) as archive:
        archive.extractall(dsh.workspace, filter="data")
    [project] = dsh.workspace.iterdir()
    source = project / "more_itertools/recipes.py"
    original = source.read_bytes()
    assert original.count(RIGHT.encode()) == 1
    source.write_bytes(original.replace(RIGHT.encode(), WRONG.encode()))
    (source.parent / "AGENTS.md").write_text("Keep the recipes short.")

    other = "responses" if wire == "anthropic" else "anthropic"
    glob, run_tests, search, read, edit, _, report = script()
    reading = [browse(1 + 120 * number) for number in range(16)]
    model = Model(*reading, glob, run_tests, search, read, edit, run_tests, report)
    with ModelServer(model, window=30_000, official=True) as server:

        def run(*arguments, expect=3):
            # These vendors' servers do not tell the window, and the catalogue's is far larger.
            slots = ("deepseek", "openai", "openai-responses", "gemini", "mistral", "groq")
            windows = [f"--set=llm-{slot}.window=30000" for slot in slots]
            return dsh("run", "--cwd", project, *windows, *arguments, server=server, expect=expect)

        run("Fix the tests", "--model", CURRENT_ROUTES[wire], "--max-steps", 17)
        assert model.summaries >= 2
        run("Go on", "--continue", "--max-steps", 1)
        assert {request.wire for request in server.requests} == {wire}
        run("Go on", "--continue", "--model", CURRENT_ROUTES[other], "--max-steps", 1)
        assert server.requests[-1].wire == other
        done = run("Go on", "--continue", "--model", CURRENT_ROUTES[wire], expect=0)
    assert done.stdout == "OK\n"
    assert source.read_bytes() == original
    assert (server.refusals, server.truncated) == ([], [])
    assert "Keep the recipes short." in server.requests[1].text
