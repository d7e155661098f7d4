import subprocess
import sys

import pytest

from dsh_fs import FileSystem
from dsh_kernel import Wrapper
from dsh_testing.suites.fs import FileSystemSuite


@pytest.fixture
async def world(open_world, unconfined):
    async with open_world(unconfined) as scope:
        yield scope


class TestLocal(FileSystemSuite):
    pass


async def test_resolve_goes_through_a_wrapper(world):
    asked = []

    class Watching(Wrapper[FileSystem]):
        async def stat_all(self, paths, *, policy=None):
            asked.extend(paths)
            return await super().stat_all(paths, policy=policy)

        def key_of(self, real_path):
            return real_path.casefold()

        def process_path(self, target):
            return f"/mnt{target.path}"

    fs = Wrapper[FileSystem](Watching(world.get(FileSystem)))
    upper, lower = await fs.resolve("F"), await fs.resolve("f")
    assert asked == [f"{fs.cwd}/F", f"{fs.cwd}/f"]
    assert (upper.key, fs.process_path(upper)) == (lower.key, f"/mnt{fs.cwd}/F")


async def test_it_confines_nothing(world, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    fs = world.get(FileSystem)
    await fs.write_text("~/outside", "x")
    assert (fs.sandbox_mode, (tmp_path / "outside").read_text()) == (None, "x")


def test_it_works_without_directory_descriptors_as_on_windows(tmp_path):
    program = """
import os, sys
os.supports_dir_fd.clear()
for name in ("O_NOFOLLOW", "O_DIRECTORY", "O_PATH", "O_NONBLOCK", "O_NOCTTY"):
    vars(os).pop(name, None)
sys.modules.update(dict.fromkeys(["fcntl", "pwd", "grp", "termios", "resource"]))
from dsh_host.files import OPERATIONS as run
path = os.path.abspath("d/f")
run["write_text"](path, "a", "absent", None)
run["edit_text"](path, dict(old="a", new="b", replace_all=False), None, None)
assert list(run["list_dir"](os.path.dirname(path), None)) == ["f"]
"""
    subprocess.run([sys.executable, "-c", program], cwd=tmp_path, check=True)
    assert (tmp_path / "d/f").read_text() == "b"
