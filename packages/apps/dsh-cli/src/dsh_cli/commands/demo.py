"""Watch the real tools fix a failing test. The model is a script, so no key is needed."""

import json
import sys
import tempfile
from argparse import ArgumentParser, Namespace
from pathlib import Path

from dsh_cli.commands import run
from dsh_command import DONE, FAILED, blueprint_from, note, run_until_signal
from dsh_runtime import Blueprint, open_harness
from dsh_shell import Command, Shell

_PROJECT = {
    "stats.py": """\
def median(values):
    ordered = sorted(values)
    middle = len(ordered) // 2
    return ordered[middle]
""",
    "test_stats.py": """\
import unittest

from stats import median


class MedianTest(unittest.TestCase):
    def test_odd_count(self):
        self.assertEqual(median([3, 1, 2]), 2)

    def test_even_count(self):
        self.assertEqual(median([4, 1, 3, 2]), 2.5)
""",
}
_TASK = "Fix the failing test."
_TESTS = f"{'python' if sys.platform == 'win32' else 'python3'} -B -m unittest"
_FIX = "    return (ordered[middle] + ordered[~middle]) / 2\n"


def _step(text: str, tool: str, **arguments: str) -> dict[str, object]:
    return {"text": text, "calls": [{"name": tool, "arguments": arguments}]}


_SCRIPT = [
    _step("First, what fails?", "bash", command=_TESTS, description="Run the tests"),
    _step("The median of four numbers is wrong.", "grep", pattern="def median"),
    _step("It is defined in stats.py.", "read", file_path="stats.py"),
    _step(
        "An even count has two middle values, and it returns only one.",
        "edit",
        file_path="stats.py",
        old_string="    return ordered[middle]\n",
        new_string=_FIX,
    ),
    _step("Now the tests again.", "bash", command=_TESTS, description="Run the tests"),
    {"text": "median() now averages the two middle values when the count is even."},
]


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--profile", default="default", metavar="P", help="a local profile")


def main(options: Namespace) -> int:
    note("The model in this demo is a script. The tools, the files and the tests are real.", "bold")
    note(f"Task: {_TASK}\n")
    with tempfile.TemporaryDirectory(prefix="dsh-demo-") as folder:
        project, script = Path(folder, "project"), Path(folder, "scripted-model.json")
        project.mkdir()
        for name, text in _PROJECT.items():
            (project / name).write_text(text, encoding="utf-8")
        script.write_text(json.dumps(_SCRIPT), encoding="utf-8")

        parser = ArgumentParser()
        run.add_arguments(parser)
        flags = ["--profile", options.profile, "--cwd", str(project), "--model", f"replay/{script}"]
        blueprint = blueprint_from(parser.parse_args(flags, namespace=options))
        return run_until_signal(lambda: _perform(blueprint, options))


async def _perform(blueprint: Blueprint, options: Namespace) -> int:
    if code := await run.run_task(blueprint, _TASK, options):
        return code
    # A script claims success whatever happened, so look for ourselves.
    async with open_harness(blueprint, on_notice=lambda _: None) as harness:
        checked = await harness.get(Shell).run(Command(_TESTS))
    if checked.code != 0:
        note(f"\nThe tests still fail. `dsh doctor` may say why.\n{checked.output}", "red")
        return FAILED
    note('\nThe tests pass. For real work: dsh login, and then dsh run "your task"', "green")
    return DONE
