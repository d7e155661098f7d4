"""What every provider of `Checkpoints` must do."""

import pytest

from dsh_checkpoint import Checkpoints, Workspace
from dsh_kernel import DshError, Scope
from dsh_subprocess import Collect, Spawn, Subprocess

_LISTING = "find . -exec ls -ld {} + | cut -c1-10 | sort; find . -type f -exec cksum {} + | sort"


class CheckpointsSuite:
    """Give a fixture `world`: a scope with `Checkpoints`, `Subprocess` and an empty workspace."""

    async def test_restoring_brings_back_bytes_and_modes(self, world: Scope) -> None:
        checkpoints, workspace = _parts(world)
        await _run(world, "mkdir -p d/empty; echo a >d/a; echo b >b; chmod 640 b; ln -s b link")
        before = await _run(world, _LISTING)
        await checkpoints.save(workspace, "old")
        await _run(world, "rm -r d link; chmod 600 b; echo c >c")
        await checkpoints.save(workspace, "new")
        changes, _, _ = await checkpoints.compare(workspace, "new", "old")
        created = dict.fromkeys(["d", "d/a", "d/empty", "link"], "create")
        assert changes == {"b": "change", "c": "delete", **created}
        for _attempt in range(2):
            assert not await checkpoints.restore(workspace, "old", changes)
            assert await _run(world, _LISTING) == before

    async def test_a_preview_covers_the_paths_asked_for(self, world: Scope) -> None:
        checkpoints, workspace = _parts(world)
        await _run(world, "echo old | tee a b")
        await checkpoints.save(workspace, "old")
        await _run(world, "echo new | tee a b")
        await checkpoints.save(workspace, "new")
        notes, [diff] = await checkpoints.preview(workspace, "old", "new", ["a"])
        assert list(notes) == ["a"]
        assert diff.splitlines()[-2:] == ["-old", "+new"]

    async def test_no_link_is_followed_and_no_other_path_changes(self, world: Scope) -> None:
        checkpoints, workspace = _parts(world)
        await _run(world, "mkdir d other; echo old >d/a; echo old >b; echo mine >other/a")
        await checkpoints.save(workspace, "old")
        await _run(world, "rm -r d b; ln -s other d; ln -s other/a b")
        assert await checkpoints.restore(workspace, "old", ["d/a", "b"]) == ["d/a"]
        assert await _run(world, "cat other/a b") == "mine\nold\n"

    async def test_what_is_hidden_is_left_out(self, world: Scope) -> None:
        checkpoints, workspace = _parts(world)
        await _run(world, "mkdir keys; echo secret >keys/a")
        await checkpoints.save(workspace._replace(hidden=(f"{workspace.root}/keys",)), "old")
        await checkpoints.save(workspace, "new")
        assert await checkpoints.compare(workspace, "new", "old") == ({}, ["keys"], [])

    async def test_an_export_needs_an_empty_directory(self, world: Scope) -> None:
        checkpoints, workspace = _parts(world)
        await _run(world, "echo a >a")
        await checkpoints.save(workspace, "old")
        copy = await checkpoints.export(workspace, "old", f"{workspace.root}/copy")
        assert await _run(world, "cat copy/a") == "a\n"
        with pytest.raises(DshError) as raised:
            await checkpoints.export(workspace, "old", copy)
        assert raised.value.code == "INVALID_DIRECTORY"

    async def test_an_unknown_name_is_missing(self, world: Scope) -> None:
        checkpoints, workspace = _parts(world)
        with pytest.raises(DshError) as raised:
            await checkpoints.restore(workspace, "never", ["a"])
        assert raised.value.code == "CHECKPOINT_MISSING"


def _parts(world: Scope) -> tuple[Checkpoints, Workspace]:
    return world.get(Checkpoints), Workspace(world.get(Subprocess).cwd)


async def _run(world: Scope, script: str) -> str:
    processes = world.get(Subprocess)
    spawn = Spawn(("sh", "-ec", script), processes.cwd, grace=1, stdout=Collect(100_000))
    async with processes.spawn(spawn) as process:
        assert (await process.wait()).code == 0
        return (await process.collected("stdout")).text
