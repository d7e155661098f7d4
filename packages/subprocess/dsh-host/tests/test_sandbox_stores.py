"""Which caches of projects are cleared away."""

import os

import pytest

from dsh_disk.private import Layout
from dsh_host.sandbox._path_policy import PathPolicy
from dsh_host.sandbox._stores import Stores, sweep

pytestmark = pytest.mark.only_on("linux")


def test_a_store_goes_when_its_workspace_has_or_after_a_month(tmp_path):
    stores, caches = Stores(), tmp_path / "home/sandbox/caches"
    stores._swept.add(str(caches))
    (tmp_path / "outside").mkdir()
    (tmp_path / "outside/file").touch()
    for name in ("recent", "old", "gone", "old-but-open"):
        (tmp_path / name).mkdir()
        layout = Layout(f"{tmp_path}/session", f"{caches}/{name}", "", (), (), ())
        stores.open(PathPolicy("workspace-write", f"{tmp_path}/{name}", name, private=layout))
        (caches / name / "link").symlink_to(tmp_path / "outside")
        if name.startswith("old"):
            os.utime(caches / name / "workspaces", (0, 0))
        if name != "old-but-open":
            stores.release(name)
    (tmp_path / "gone").rmdir()
    sweep(str(caches))
    stores.release("old-but-open")
    assert sorted(os.listdir(caches)) == ["old-but-open", "recent"]
    assert (tmp_path / "outside/file").exists()
