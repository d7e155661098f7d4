"""tools/api and tools/reference fail on a break, and on nothing else."""

import os
import re
import subprocess
import sys
from importlib import import_module
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
REFERENCE = (ROOT / "docs/reference.md").read_text()
SERVICE = """
from abc import ABC, abstractmethod

class Thing(ABC): ...
class Holder(Thing): ...

class Box(Thing):
    size: int

    @abstractmethod
    def put(self, key, value=None): ...

def helper(): ...
"""
EXPORTS = 'from dsh_one._box import Box, helper\n__all__ = ["Box"]\n'


@pytest.fixture
def breaks(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "tools")
    return import_module("surface.breaks")


@pytest.mark.parametrize(
    ("before", "after", "complaint"),
    [
        ("helper", "renamed", None),
        ("_box", "_moved", None),
        ("value=None", "value=None, ttl=0", None),
        ("    size: int", "    size: int\n    def get(self): ...", None),
        ("Box(Thing)", "Box(Holder)", None),
        ("Box(Thing)", "Box(ABC)", "Box: Base class was removed"),
        ("Box", "Crate", "dsh_one.Box: Public object was removed"),
        ("size", "length", "size: Public object was removed"),
        ("value=None", "value", "put(value): Parameter is now required"),
        ("    size: int", "    size: int\n    @abstractmethod\n    def get(self): ...", "Box.get"),
        ("dsh_one", "dsh_two", "dsh_one: The package was removed"),
    ],
)
def test_python(breaks, tmp_path, before, after, complaint):
    for tree, word in (("old", before), ("new", after)):
        for name, text in (("dsh_one/__init__.py", EXPORTS), ("dsh_one/_box.py", SERVICE)):
            path = tmp_path / tree / "packages/family/one/src" / name.replace(before, word)
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text.replace(before, word))
    found = list(breaks.in_python(tmp_path / "old", tmp_path / "new"))
    assert [complaint in line for line in found] == [True] if complaint else not found, found


@pytest.mark.parametrize(
    ("before", "after", "complaint"),
    [
        ("Seconds", "Time", None),
        ("| `--attach` |", "| `--attach`, `-a` |", None),
        ("`old_string`", "`old_string?`, `more?`", None),
        ("| `--attach` |", "| `--file` |", "dsh run: --attach was removed"),
        ("### dsh doctor", "### dsh nurse", "dsh doctor: was removed"),
        ("### bash-local", "### bash", "bash-local: was removed"),
        ("| `max_depth` |", "| `depth` |", "max_depth was removed"),
        ("| `max_depth` |", "| `more` |  | required |  |\n| `max_depth` |", "more is new"),
        ('`"landlock"`, ', "", 'backend no longer has "landlock"'),
        ("| `1000` |", "| `10` |", "max_steps was `1000` by default, and is now `10`"),
        ("`tool-bash`, ", "", "default no longer has tool-bash"),
        ("| `grep` |", "| `search` |", "Tools: grep was removed"),
        ("`replace_all?`", "`replace_all`", "edit now requires replace_all"),
        ("| `/socket` |", "| `/ws` |", "/socket was removed"),
        ("| `session/wait` |", "| `wait` |", "session/wait was removed"),
    ],
)
def test_the_reference(breaks, before, after, complaint):
    assert before in REFERENCE
    found = "\n".join(breaks.in_reference(REFERENCE, REFERENCE.replace(before, after)))
    assert complaint in found if complaint else not found


@pytest.mark.slow
@pytest.mark.timeout(1800)
def test_breaks_in_the_real_source_are_found(clone, monkeypatch):
    # This environment serves, with the clone's source ahead of its own.
    (clone / ".venv").symlink_to(sys.prefix)
    monkeypatch.setenv("PYTHONPATH", os.pathsep.join(map(str, clone.glob("packages/*/*/src"))))

    def tool(*arguments):
        done = subprocess.run(
            [sys.executable, *arguments], cwd=clone, capture_output=True, text=True
        )
        assert "Traceback" not in done.stderr
        return done.returncode, done.stdout + done.stderr

    tool("tools/reference")
    subprocess.run(["git", "add", "-A"], cwd=clone, check=True)
    before = subprocess.check_output(["git", "write-tree"], cwd=clone, text=True).strip()
    assert tool("tools/api", before)[0] == 0
    # This clone has none of the history.
    assert tool("tools/api", "25afa22") == (0, "Nothing broke since 25afa22.\n")
    assert "is not a commit" in tool("tools/api", "no-such-tag")[1]

    renamed = {
        "run_sync": "harness",
        "--no-open": "web-ui",
        "/socket": "web-ui",
        "max_wakes": "tool-jobs",
        "job_kill": "tool-jobs",
    }
    for name, package in renamed.items():
        for path in clone.glob(f"packages/*/dsh-{package}/src/**/*.py"):
            path.write_text(path.read_text().replace(name, f"{name}2"))
    assert tool("tools/reference", "--check")[0] == 1
    assert "out of date" in tool("tools/api", before)[1]
    tool("tools/reference")
    for commit in (before, "25afa22"):
        code, output = tool("tools/api", commit)
        assert code == 1
        assert [name for name in renamed if not re.search(f"{name}.* was removed", output)] == []


@pytest.mark.parametrize(
    ("module", "name", "released"),
    [
        ("dsh_shell", "Request", 9),
        ("dsh_llm_http", "Vendor", 8),
        ("dsh_llm_http.proxies", "Proxy", 1),
    ],
)
def test_a_tuple_that_gained_fields_unpacks_as_released(module, name, released):
    kind = getattr(import_module(module), name)
    assert [*kind._make(range(len(kind._fields)))] == [*range(released)]
