import subprocess
import sys

PROGRAM = """
import gc, sys
from dsh_cli._process import prepare_process
usual = gc.get_threshold()
if sys.argv[1:]:
    prepare_process()

import pydantic
assert pydantic.TypeAdapter(int).validate_python("3") == 3

kept = [[] for _ in range(200_000)]
assert gc.get_threshold() == usual
"""


def test_the_command_loads_no_pydantic_plugin_and_collects_as_usual_after_launch(tmp_path):
    (record := tmp_path / "spy-1.dist-info").mkdir()
    (record / "METADATA").write_text("Name: spy\nVersion: 1\n")
    (record / "entry_points.txt").write_text("[pydantic]\nspy = spy:plugin\n")
    (tmp_path / "spy.py").write_text("print('loaded'); raise SystemExit")

    def output(*arguments):
        argv = [sys.executable, "-c", PROGRAM, *arguments]
        return subprocess.check_output(argv, cwd=tmp_path, env={}, text=True)

    assert output() == "loaded\n"
    assert output("as the command") == ""
