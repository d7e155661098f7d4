"""The file suite fails providers that have the usual faults."""

import os
from pathlib import Path

import pytest

from dsh_fs import FileSystem
from dsh_fs_host import LocalFileSystem
from dsh_kernel import Mount, open_scope, provider
from dsh_launch import Launch
from dsh_sandbox import Policy
from dsh_subprocess_local import subprocess_local
from dsh_testing.suites import fs as suites


class Lossy(LocalFileSystem):
    async def edit_text(self, path, edit, **_):
        file = Path(self.absolute(path))
        file.write_text(file.read_text(errors="replace").replace(edit.old, edit.new))


class Renaming(LocalFileSystem):
    async def edit_text(self, path, edit, **_):
        file, staged = Path(self.absolute(path)), Path(self.absolute("staged"))
        staged.write_text(file.read_text().replace(edit.old, edit.new))
        staged.replace(file)


class Unguarded(LocalFileSystem):
    async def write_text(self, path, content, **_):
        return await super().write_text(path, content)


class KeyedByName(LocalFileSystem):
    async def resolve(self, path, cwd=None, **_):
        return (await super().resolve(path, cwd))._replace(key=path)


class KeyedByInode(LocalFileSystem):
    def key_of(self, real_path):
        return str(Path(real_path).stat().st_ino) if Path(real_path).exists() else real_path


class Relative(LocalFileSystem):
    def process_path(self, target):
        return os.path.relpath(target.path, self.cwd)


@pytest.mark.parametrize(
    ("broken", "test", "arguments"),
    [
        (KeyedByName, "every_path_to_a_file_has_one_key", []),
        (KeyedByInode, "a_key_outlasts_changes_to_its_file", []),
        (Relative, "a_process_opens_a_target", ["d/f"]),
        (Lossy, "line_endings_survive_an_edit", []),
        (Lossy, "other_encodings_survive_an_edit", [r"caf\351"]),
        (Renaming, "links_survive_an_edit", []),
        (Renaming, "the_mode_survives_an_edit", []),
        (Unguarded, "a_disguised_rewrite_is_stale", []),
        (Unguarded, "of_racing_changes_one_lands", ["true"]),
        (Unguarded, "a_dry_run_gives_only_the_diff", []),
        (Unguarded, "the_other_modes", None),
    ],
)
async def test_it_passes_a_sound_provider_and_fails_a_broken_one(tmp_path, broken, test, arguments):
    async def run(kind):
        cwd = tmp_path.resolve() / kind.__name__
        for name in ("tmp", "ws-other") if arguments is None else ("",):
            (cwd / name).mkdir(parents=True)

        @provider(Launch)
        async def launch():
            yield Launch(Path(os.environ["DSH_HOME"]), cwd)

        @provider(FileSystem)
        async def fs():
            yield kind(str(cwd))

        policy = Policy("workspace-write", f"{cwd}/ws", f"{cwd}/tmp")
        check = getattr(suites.ConfiningFileSystemSuite(), f"test_{test}")
        mounts = Mount("launch", launch), Mount("fs", fs), Mount("subprocess", subprocess_local)
        async with open_scope(*mounts) as world:
            try:
                await check(
                    world, world.get(FileSystem), *([policy] if arguments is None else arguments)
                )
            except (AssertionError, pytest.fail.Exception):
                return "failed"
        return "passed"

    assert (await run(LocalFileSystem), await run(broken)) == ("passed", "failed")
