from pathlib import Path

from dsh_batch import Folder
from dsh_batch_command._concealment import MAX_PATHS, Concealment
from dsh_batch_command._hidden import packed, places_of


def folders(root, *names):
    for name in names:
        (root / name).mkdir(parents=True)
    return [root / name for name in names]


def test_a_directory_stands_for_its_entries_only_if_it_has_no_others(tmp_path):
    *named, out, _ = folders(tmp_path, "all/a", "all/b", "some/a", "some/b", "out", "some/tools")
    paths = Concealment([*named, Path.home(), Path("/")], [], out).paths
    assert paths == tuple(str(tmp_path / name) for name in ("all", "out", "some/a", "some/b"))


def test_a_crowd_of_tasks_is_hidden_whole_but_for_environments(tmp_path):
    named = folders(tmp_path, *(f"tasks/{n}/work" for n in range(MAX_PATHS + 1)))
    for environment in folders(tmp_path, "tasks/.venv", "tasks/0/work/env"):
        (environment / "pyvenv.cfg").touch()
    concealment = Concealment(named, [], tmp_path / "out")
    assert concealment.paths == (str(tmp_path / "out"), str(tmp_path / "tasks"))
    visible = concealment.visible(Folder(named[0]), is_guarded=True)
    assert visible == (str(tmp_path / "tasks/.venv"), str(named[0] / "env"))


def test_what_a_hidden_link_leads_to_is_hidden_and_travels(tmp_path):
    hidden, shared = folders(tmp_path, "hidden", "shared")
    (shared / "check").write_text("the test")
    (hidden / "tests").symlink_to(shared)
    assert places_of(hidden) == {hidden, shared}
    assert b"the test" in packed(hidden).tar
