"""Drafts on the disk."""

import pytest

from dsh_attachments import MAX_BYTES, Upload
from dsh_kernel import DshError
from dsh_web_ui._drafts import Drafts


def opened(folder):
    return Drafts(folder, lambda *_: None)


async def test_they_are_private_and_no_session_names_a_path(tmp_path):
    drafts = opened(folder := tmp_path / "web/drafts")
    await drafts.write("../../a", "message", "é\n")
    await drafts.attach("../../a", Upload(b"\0\xff", "../b"))
    [file] = (update := opened(folder).as_update("../../a"))["files"]
    assert update["fields"] == {"message": "é\n"}
    assert await opened(folder).uploads("../../a", [file["id"]]) == [Upload(b"\0\xff", "../b")]
    assert [path.stat().st_mode & 0o77 for path in (tmp_path / "web").rglob("*")] == [0] * 3
    with pytest.raises(DshError, match="attach it again"):
        await drafts.uploads("another", [file["id"]])
    await drafts.write("../../a", "message", "/login openai sk-by-mistake")
    await drafts.detach("../../a", [file["id"]])
    assert not [*folder.iterdir()]


async def test_what_is_too_large_is_refused_and_the_rest_is_kept(tmp_path):
    drafts = opened(tmp_path)
    await drafts.write("a", "message", "Kept")
    await drafts.attach("a", Upload(b"1", "small"))
    with pytest.raises(DshError, match="20 MB"):
        await drafts.attach("a", Upload(bytes(MAX_BYTES), "large"))
    with pytest.raises(DshError, match="16 MiB"):
        await drafts.write("a", "message", "x" * (17 << 20))
    assert opened(tmp_path).summary("a") == "Kept small"


async def test_a_damaged_one_is_set_aside_and_a_full_disk_is_reported(tmp_path, capsys):
    await opened(tmp_path).write("a", "message", "Words")
    [file] = tmp_path.iterdir()
    file.write_bytes(file.read_bytes()[:-5])
    assert opened(tmp_path).summary("a") == ""
    assert "cannot be read" in capsys.readouterr().err
    aside = file.with_suffix(".unreadable")
    assert b"Word" in aside.read_bytes()
    drafts = opened(aside / "drafts")
    with pytest.raises(DshError, match="only until dsh stops"):
        await drafts.write("a", "message", "More")
    assert drafts.summary("a") == "More"
