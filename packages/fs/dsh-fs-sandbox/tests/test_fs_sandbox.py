import os

import pytest

from dsh_disk import places
from dsh_fs import Edit, FileSystem, FsError
from dsh_host.files import _changes
from dsh_testing.suites.fs import ConfiningFileSystemSuite


@pytest.fixture
async def world(open_world, confined, tmp_path):
    async with open_world(confined(deny_read=[str(tmp_path / "secrets")])) as scope:
        yield scope


class TestSandboxed(ConfiningFileSystemSuite):
    pass


CALLS = {
    "read": lambda fs: fs.read_text("d/f", 99),
    "write": lambda fs: fs.write_text("d/f", "ours"),
    "edit": lambda fs: fs.edit_text("d/f", Edit("text", "ours")),
    "create": lambda fs: fs.write_text("d/sub/new", "ours"),
}


@pytest.mark.parametrize(
    ("call", "swapped", "module", "moment"),
    [
        ("read", "d", places, "require_readable"),
        ("read", "d/f", places, "require_readable"),
        *(
            (call, swapped, _changes, moment)
            for call, swapped in [("write", "d"), ("write", "d/f"), ("edit", "d"), ("create", "d")]
            for moment in ("require_writable", "unified_diff")
        ),
    ],
)
async def test_a_link_swapped_in_after_the_check_redirects_nothing(
    world, workspace, tmp_path, monkeypatch, call, swapped, module, moment
):
    secrets, step = tmp_path / "secrets", getattr(module, moment)
    for top in (workspace, secrets):
        (top / "d").mkdir(parents=True)
        (top / "d/f").write_text("text")

    def step_then_swap(*arguments):
        result = step(*arguments)
        (workspace / swapped).rename(workspace / "moved")
        (workspace / swapped).symlink_to(secrets / swapped)
        return result

    monkeypatch.setattr(module, moment, step_then_swap)
    with pytest.raises(FsError):
        await CALLS[call](world.get(FileSystem))
    assert (workspace / swapped).is_symlink()
    assert [(each.name, each.read_text()) for each in (secrets / "d").iterdir()] == [("f", "text")]


@pytest.mark.only_on("linux")
async def test_the_harness_process_is_no_way_round(world, tmp_path):
    (tmp_path / "secrets").write_text("key")
    with open(tmp_path / "secrets") as held:
        for path in ("environ", f"root{tmp_path}/secrets", f"fd/{held.fileno()}"):
            with pytest.raises(FsError) as raised:
                await world.get(FileSystem).read_bytes(f"/proc/{os.getpid()}/{path}", 1 << 20)
            assert raised.value.code == "FS_SANDBOX_DENIED"
