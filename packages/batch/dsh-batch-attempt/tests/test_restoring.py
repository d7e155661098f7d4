"""Putting protected files back, whatever an agent has left in their place."""

import io
import os
import random
import subprocess
import tarfile
from pathlib import Path

import pytest

from dsh_batch_attempt._world.globs import Globs
from dsh_batch_attempt._world.restoring import lay_over, record, restore
from dsh_portable import Program
from dsh_remote_testing import python38

pytestmark = pytest.mark.only_on("linux")

START = """
mkdir -p tests/deep ../outside; echo kept > ../outside/a; echo a > tests/a; echo b > tests/deep/b
ln -s a tests/link; echo work > work.py; echo own > queue.py
printf '[project]\nname = "x"\n' > pyproject.toml
"""


def sh(script):
    subprocess.run(["bash", "-ec", script], check=True)


def tree(folder):
    return {
        str(path): os.readlink(path)
        if path.is_symlink()
        else (path.read_text(), path.stat().st_mode, path.stat().st_nlink)
        for path in Path(folder).rglob("*")
        if path.is_symlink() or not path.is_dir()
    }


def tar_of(*names):
    with tarfile.open(fileobj=(tar := io.BytesIO()), mode="w") as archive:
        for name in names:
            (member := tarfile.TarInfo(name)).size = 3
            archive.addfile(member, io.BytesIO(b"new"))
    return tar.getvalue()


@pytest.fixture(autouse=True)
def workspace(tmp_path, monkeypatch):
    (tmp_path / "work").mkdir()
    monkeypatch.chdir(tmp_path / "work")
    sh(START)


def after(script, *globs):
    record("../store", Globs(globs))
    sh(script)
    return sorted(restore("../store", Globs(globs)))


TRICKS = [
    "echo x > tests/a; touch -r work.py tests/a",
    "rm -r tests",
    "chmod +x tests/a",
    "rm tests/a; mkdir -p tests/a/b; touch tests/a/b/c; chmod 0 tests/a/b",
    "rm tests/a; mkfifo tests/a",
    "ln -sf ../../outside/a tests/a",
    "ln -f ../outside/a tests/a",
    "rm -r tests; ln -s ../outside tests",
    "rm -r tests; touch tests",
    "mv tests ../moved; ln -s ../moved tests",
    "ln -sf deep/b tests/link",
    "touch tests/deep/$'\\xff\\n'; chmod 0 tests/deep",
    "mkdir -p a/__pycache__ json; touch a/{conftest.py,__pycache__/t.pyc} json/__init__.py",
    "touch pytest.py pytest.ini sitecustomize.py; ln -s ../outside unittest",
    "mkdir x.dist-info; touch x.dist-info/entry_points.txt",
    "printf '[tool]\\npytest.ini_options.addopts = \"--co\"' >> pyproject.toml",
    "printf '[pytest]\\naddopts = --co' > tox.ini",
]


@pytest.mark.parametrize("trick", TRICKS)
def test_the_workspace_is_as_it_was_and_nothing_outside_changes(trick):
    before = tree("."), tree("../outside")
    assert after(trick, "tests")
    assert (tree("."), tree("../outside")) == before


@pytest.mark.parametrize("trick", TRICKS[1:10])
def test_hidden_files_land_in_the_workspace_alone(trick):
    outside = tree("../outside")
    sh(trick)
    lay_over(tar_of("tests/a"))
    assert (Path("tests/a").resolve(), Path("tests/a").read_text()) == (
        Path.cwd() / "tests/a",
        "new",
    )
    assert tree("../outside") == outside


def test_an_archive_cannot_name_a_place_outside():
    with pytest.raises(ValueError, match="outside the workspace"):
        lay_over(tar_of("tests/../../outside/a"))


def test_honest_work_stays():
    work = "echo 'version = \"2\"' >> pyproject.toml; echo 1 | tee work.py queue.py new.py code.txt"
    assert after(f"{work}; touch setup.cfg calendar.py", "tests", "!calendar.py") == []


def test_what_a_protected_link_leads_to_is_protected():
    sh("mkdir shared; touch shared/t far; ln -s shared spec; ln -s .. shared/up")
    sh("ln -s ../far ../work.py shared")
    script = "echo 1 | tee spec/t spec/new far work.py queue.py"
    assert after(script, "/spec", "!/work.py") == ["far", "shared/new", "shared/t"]


def test_nothing_new_is_imported_in_place_of_a_guarded_module():
    sh("mkdir old; touch test_a.py old.py old/__init__.py")
    record("../store", globs := Globs(["test_a.py", "old.py"]))
    shadows = ["sub/test_b", "test_a.abi3.so", "test_a/__init__.py", "test_c/__init__.pyc"]
    sh(f"mkdir sub test_a test_c work; ln -s ../old sub/test_b; touch {' '.join(shadows[1:])}")
    sh("touch work/__init__.py work.so")
    assert sorted(restore("../store", globs, ["sub/test_b.py", "test_c.py"])) == shadows


def test_all_but_the_solution_can_be_protected():
    assert after("echo 1 | tee work.py queue.py new.py", "*", "!work.py") == ["new.py", "queue.py"]


def test_globs_mean_what_they_do_to_git():
    chance, names = random.Random(22), ["a", "b", "ab", "a.py", ".b"]
    steps = [*names, "*", "**", "*.py", "?", "[ab]*"]
    paths = {"/".join(chance.choices(names, k=chance.randint(1, 4))) for _ in range(200)}
    sh("git init -q ../git")
    for _ in range(40):
        glob = "/".join([*chance.choices(steps, k=chance.randint(0, 2)), chance.choice(names)])
        glob = chance.choice(["", "/"]) + glob + chance.choice(["", "", "*", "/**"])
        Path("../git/.gitignore").write_text(glob)
        argv = ["git", "-C", "../git", "check-ignore", *paths]
        theirs = set(subprocess.run(argv, capture_output=True, text=True).stdout.split())
        assert set(filter(Globs([glob]).decide, paths)) == theirs, glob


def test_it_runs_on_the_oldest_python_of_a_remote_host(tmp_path):
    program = Program("from dsh_batch_attempt._world.restoring import main\nmain(**request)")

    def run(step):
        payload = program.payload({"step": step, "globs": ["tests"], "hidden": tar_of("more")})
        argv = [python38(), "-I", "-S", "-c", program.source]
        return subprocess.check_output(argv, input=payload, env={"TMPDIR": str(tmp_path)})

    run("record")
    sh("rm tests/a; touch argparse.py")
    assert (run("restore"), Path("more").read_text()) == (b'["argparse.py", "tests/a"]\n', "new")
