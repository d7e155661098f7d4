import subprocess
import sys

PROGRAM = """
import dataclasses, gc, inspect, sys
from dsh_cli._process import prepare_process
usual = gc.get_threshold()
prepare_process()

@dataclasses.dataclass(frozen=True, order=True, slots=True)
class Point:
    x: int
    y: int = 0

assert repr(Point(1)) == "Point(x=1, y=0)"
assert {Point(1), Point(1, 0)} == {dataclasses.replace(Point(2), x=1)} and Point(1) < Point(2)
assert list(inspect.signature(Point).parameters) == ["x", "y"]
try:
    Point(1).x = 2
except dataclasses.FrozenInstanceError:
    print("frozen")

import pydantic
assert pydantic.TypeAdapter(Point).validate_python({"x": "3"}) == Point(3)
assert "importlib.metadata" not in sys.modules

kept = [[] for _ in range(200_000)]
assert gc.get_threshold() == usual
"""


def test_the_shortcuts_of_the_launch_change_no_behaviour():
    done = subprocess.run([sys.executable, "-c", PROGRAM], capture_output=True, text=True)
    assert (done.stdout, done.stderr) == ("frozen\n", "")
