import os
from pathlib import Path

from dsh_kernel import Mount
from dsh_recent_workspaces import RecentConfig, recent_visits, recent_workspaces
from dsh_storage_json import JsonStorage, storage_json

MOUNTS = (Mount("storage", storage_json), Mount("recent", recent_workspaces, RecentConfig(keep=2)))


async def test_the_newest_are_kept_once_each(bench, tmp_path):
    for name in "abac":
        (tmp_path / name).mkdir(exist_ok=True)
        async with bench(*MOUNTS, cwd=tmp_path / name) as b:
            last = b.agent.id
    visits = await recent_visits(JsonStorage(Path(os.environ["DSH_HOME"], "storage")))
    assert [Path(visit.workspace).name for visit in visits] == ["c", "a"]
    assert visits[0].session_id == last


async def test_broken_storage_does_not_stop_the_agent(bench):
    Path(os.environ["DSH_HOME"], "storage").touch()
    async with bench(*MOUNTS) as b:
        assert (await b.say("hello", "hi")).kind == "completed"
