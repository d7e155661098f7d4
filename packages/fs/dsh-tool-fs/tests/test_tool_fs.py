import pytest

from dsh_fs import FileSystem
from dsh_fs_observation_policy import fs_observation_policy
from dsh_kernel import Mount
from dsh_sandbox import SandboxPolicy
from dsh_tool_fs import tool_fs
from dsh_tools import Tools

TOOLS = Mount("tool-fs", tool_fs), Mount("fs-observation-policy", fs_observation_policy)
WIDEN = {"sandbox_permissions": "danger-full-access", "justification": "It lives there."}


def edit(b, path, old, new, **rest):
    return b.call("edit", file_path=str(path), old_string=old, new_string=new, **rest)


def write(b, path, content, **rest):
    return b.call("write", file_path=str(path), content=content, **rest)


async def test_write_read_edit(b, workspace):
    path = workspace / "d/f.py"
    assert "Created file" in (await write(b, "d/f.py", "a\nb\nb\n")).text
    edited = await edit(b, "d/f.py", "b", "c", replace_all=True)
    assert edited.text == f"Edited {path} in 2 places."
    assert edited.meta["diff"] == f"--- {path}\n+++ {path}\n@@ -1,3 +1,3 @@\n a\n-b\n-b\n+c\n+c\n"
    assert (await b.call("read", file_path="d/f.py")).text == (
        f"<path>{path}</path>\n<type>file</type>\n<content>\n"
        "1: a\n2: c\n3: c\n\n(End of file - total 3 lines)\n</content>"
    )
    assert "Updated file" in (await write(b, "d/f.py", "")).text
    assert "total 0 lines" in (await b.call("read", file_path="d/f.py")).text


async def test_reading_in_parts(b, workspace):
    (workspace / "f").write_text(("x" * 99 + "\n") * 3000)
    part = await b.call("read", file_path="f", offset=3, limit=2)
    assert "(Showing lines 3-4 of 3000. Use offset=5 to continue.)" in part.text
    capped = await b.call("read", file_path="f")
    assert "(Output capped. Showing lines 1-512. Use offset=513 to continue.)" in capped.text
    assert "has 3000 lines" in (await b.call("read", file_path="f", offset=3001)).text
    assert (await b.call("read", file_path="f", limit=2001)).error_code == "INVALID_ARGS"


async def test_one_long_line_does_not_fill_the_context(b, workspace):
    (workspace / "f").write_text("x" * 1_500_000 + "NEEDLE" + "x" * 1_500_000)
    text = (await b.call("read", file_path="f")).text
    assert len(text) < 2500
    assert "... (line truncated to 2000 chars)" in text
    assert "grep" in text


async def test_only_a_file_seen_as_it_is_can_change(b, workspace):
    file = workspace / "f"
    file.write_text("mime")
    (workspace / "link").symlink_to("f")
    for unseen in (await write(b, "f", "x"), await edit(b, "f", "m", "x", replace_all=True)):
        assert unseen.error_code == "FS_NOT_OBSERVED"
        assert "Read the file, then retry" in unseen.text
    await b.call("read", file_path="link", limit=1)
    file.write_text("mine, mended")
    for stale in (await write(b, "f", "x"), await edit(b, "f", "m", "x", replace_all=True)):
        assert stale.error_code == "FS_STALE_VERSION"
    await b.call("read", file_path="link")
    await edit(b, "f", "mine", "ours")
    assert file.read_text() == "ours, mended"


async def test_a_deleted_file_can_be_made_again_once_it_was_missed(b, workspace):
    await write(b, "f", "1")
    (workspace / "f").unlink()
    assert (await write(b, "f", "2")).error_code == "FS_STALE_VERSION"
    assert (await b.call("read", file_path="f")).error_code == "FS_NOT_FOUND"
    assert (await edit(b, "f", "1", "2")).error_code == "FS_NOT_FOUND"
    await write(b, "f", "2")
    assert (workspace / "f").read_text() == "2"


async def test_without_the_observation_policy_changes_are_unguarded(bench, unconfined, workspace):
    (workspace / "f").write_text("a")
    async with bench(*unconfined, TOOLS[0], cwd=workspace) as b:
        await edit(b, "f", "a", "b")
    assert (workspace / "f").read_text() == "b"


@pytest.mark.parametrize(("old", "new"), [("", "x"), ("a", "a"), ("a\r\n", "a\n")])
async def test_an_edit_that_means_nothing_is_an_argument_error(b, old, new):
    assert (await edit(b, "f", old, new)).error_code == "INVALID_ARGS"


async def test_observations_are_kept_under_the_providers_keys(b, workspace, monkeypatch):
    (workspace / "f").write_text("a")
    (workspace / "F").hardlink_to(workspace / "f")
    monkeypatch.setattr(b.scope.get(FileSystem), "key_of", str.casefold)
    await b.call("read", file_path="f")
    assert (await edit(b, "F", "a", "b")).error_code is None
    assert (workspace / "f").read_text() == "b"


async def test_a_tool_makes_at_most_two_round_trips(boxed, monkeypatch):
    fs, calls = boxed.scope.get(FileSystem), []
    call = fs._call
    monkeypatch.setattr(fs, "_call", lambda *arguments: calls.append(1) or call(*arguments))
    for action, trips in [
        (write(boxed, "f", "a"), 2),
        (boxed.call("read", file_path="f"), 1),
        (edit(boxed, "f", "a", "b"), 2),
        (edit(boxed, "f", "b", "c", **WIDEN), 2),
    ]:
        calls.clear()
        assert ((await action).error_code, len(calls)) == (None, trips)


async def test_escalation_arguments_come_from_the_provider(b, boxed):
    async def widening(bench):
        schemas = await bench.agent.scope.get(Tools).schemas()
        return [s.name for s in schemas if "sandbox_permissions" in s.parameters["properties"]]

    assert (await widening(b), await widening(boxed)) == ([], ["apply_patch", "edit", "write"])


async def test_a_refusal_says_why_and_an_approved_retry_lands_once(boxed, person, tmp_path):
    outside = tmp_path / "outside"
    refused = await write(boxed, outside, "new\n")
    assert "allows changes only in" in refused.text
    assert "[sandbox: file access denied under workspace-write mode]" in refused.text
    person.outcome = "rejected"
    assert (await write(boxed, outside, "new\n", **WIDEN)).error_code == "APPROVAL_REJECTED"
    assert not outside.exists()
    person.outcome = "allowed-once"
    await write(boxed, outside, "new\n", **WIDEN)
    await edit(boxed, outside, "new", "newer", **WIDEN)
    assert person.previews[-1].endswith("-new\n+newer\n")
    assert (await write(boxed, outside, "again")).error_code == "FS_SANDBOX_DENIED"
    assert outside.read_text() == "newer\n"


async def test_a_grant_is_for_the_file_that_was_shown(boxed, person, workspace, tmp_path):
    (tmp_path / "elsewhere").mkdir()
    person.meanwhile = lambda: (workspace / "d").symlink_to(tmp_path / "elsewhere")
    assert (await write(boxed, "d/new", "x", **WIDEN)).error_code == "FS_SANDBOX_DENIED"
    assert not list((tmp_path / "elsewhere").iterdir())


async def test_nobody_is_asked_about_a_change_that_cannot_land(boxed, person, tmp_path):
    (tmp_path / "unseen").write_text("a")
    assert (await write(boxed, tmp_path / "unseen", "b", **WIDEN)).error_code == "FS_NOT_OBSERVED"
    assert person.previews == []


async def test_a_denied_file_cannot_be_read_or_guessed(boxed, person, tmp_path):
    person.outcome = "rejected"
    assert "deny_read" in (await boxed.call("read", file_path="../secret")).text
    for extra in ({}, WIDEN):
        right, wrong = [await edit(boxed, "../secret", g, "x", **extra) for g in ("hunt", "hint")]
        assert right == wrong
        assert right.error_code
    assert (tmp_path / "secret").read_text() == "hunter2\n"


async def test_git_hooks_and_config_are_refused_with_a_reason(boxed, workspace):
    await boxed.call("read", file_path=".git/config")
    for path in (".git/hooks/probe", ".git/config"):
        assert "read-only" in (await write(boxed, path, "inert")).text
    assert not (workspace / ".git/hooks/probe").exists()
    assert "inert" not in (workspace / ".git/config").read_text()


async def test_the_tools_follow_the_mode_of_the_session(boxed, workspace):
    policies = boxed.scope.get(SandboxPolicy)
    policies.set_mode(boxed.agent.session, "read-only")
    assert (await write(boxed, "f", "x")).error_code == "FS_SANDBOX_DENIED"
    temp = (await policies.resolve(boxed.agent.session)).temp_directory
    assert (await write(boxed, f"{temp}/f", "x")).error_code is None
    await write(boxed, "f", "x", **WIDEN | {"sandbox_permissions": "workspace-write"})
    assert (workspace / "f").read_text() == "x"
