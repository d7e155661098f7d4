"""Checkpoints are made outside the sandbox, and must tell nothing of what it hides."""

import json
import os
from functools import partial

import pytest

import dsh_harness
from dsh_checkpoint import Checkpoints, Workspace
from dsh_sandbox import SandboxPolicy

pytestmark = pytest.mark.only_on("linux")
slow = partial(pytest.param, marks=pytest.mark.slow)

BORROWS = "echo {objects} >.git/objects/info/alternates"
WAYS = {
    "alternates": BORROWS,
    "quoted": """echo '"{objects}"' >.git/objects/info/alternates""",
    "chain": "mkdir -p x/info; echo {objects} >x/info/alternates;"
    "echo ../../x >.git/objects/info/alternates",
    "colon": 'mkdir -p "x:{objects}"; echo "$PWD/x:{objects}" >.git/objects/info/alternates',
    "linked-objects": "rm -r .git/objects; ln -s {objects} .git/objects",
    "linked-folder": "rm -r .git/objects/pack; ln -s {objects}/pack .git/objects/pack",
    "linked-files": "ln -s {objects}/pack/* .git/objects/pack",
}


@pytest.fixture
async def tenant(files, tmp_path, anyio_backend):
    """`await tenant(before, during)` runs both scripts, and gives what a turn of `during` lost."""
    users = tmp_path.resolve() / "users"
    (work := users / "a/work").mkdir(parents=True)
    options = {"cwd": work, "home": users / "a/home", "env": {"OPENAI_API_KEY": "unused"}}
    async with dsh_harness.open(**options) as harness:
        workspace = Workspace.under(await harness.get(SandboxPolicy).resolve(), str(work))
        checkpoints = harness.get(Checkpoints)

        async def turn(before, during):
            files.sh(f"cd {work}; git init -q; {before}")
            await checkpoints.begin_turn(workspace, "start")
            files.sh(f"cd {work}; {during}")
            losses = await checkpoints.end_turn(workspace, "start", "end")
            return json.dumps([losses, await checkpoints.compare(workspace, "start", "end")])

        yield turn


def three_commits(files, folder):
    """Gives the last, and the script that makes a branch of it."""
    tip = files.sh(
        f"git init -q {folder}; cd {folder}; for n in 1 2 3; do echo $n >secret; git add secret;"
        "git commit -qm $n; done; git repack -qad; git rev-parse HEAD"
    ).strip()
    return tip, f"echo {tip} >.git/refs/heads/guess"


@pytest.mark.parametrize("way", [*WAYS][:1] + [slow(way) for way in [*WAYS][1:]])
async def test_a_neighbours_commits_are_neither_counted_nor_copied(tenant, files, tmp_path, way):
    _, branch = three_commits(files, theirs := tmp_path.resolve() / "users/b/work")
    borrow = WAYS[way].format(objects=theirs / ".git/objects")
    told = await tenant(f"{borrow}; {branch}", "rm .git/refs/heads/guess")
    assert "branch guess was deleted with commits" in told
    packs = {each.name for each in (theirs / ".git/objects/pack").iterdir()}
    assert not packs & {name for *_, names in os.walk(tmp_path / "users/a/home") for name in names}


async def test_commits_borrowed_from_a_folder_in_sight_are_counted(tenant, files, tmp_path):
    _, branch = three_commits(files, own := tmp_path.resolve() / "users/a/work/library")
    borrow = BORROWS.format(objects=own / ".git/objects")
    assert "with 3 commits" in await tenant(f"{borrow}; {branch}", "rm .git/refs/heads/guess")


@pytest.mark.parametrize("way", ["git config core.excludesFile {}", "ln -sf {} .git/info/exclude"])
async def test_a_neighbours_file_is_not_taken_for_ignore_rules(tenant, tmp_path, way):
    (theirs := tmp_path.resolve() / "users/password").write_text("guess\n")
    assert '"guess": "create"' in await tenant(way.format(theirs), "touch guess")
