"""What a model does first, and what it then gets."""

import json

import pytest

from dsh_fs_observation_policy import ObservationConfig, fs_observation_policy
from dsh_kernel import Mount
from dsh_tool_fs import tool_fs

NOTEBOOK = {
    "cells": [
        {"cell_type": "markdown", "source": ["# Title\n", "Text"]},
        {
            "cell_type": "code",
            "source": "plot()\n1/0",
            "outputs": [
                {"output_type": "stream", "text": ["one\n", "two\n"]},
                {"data": {"image/png": "iVBOR" * 20_000, "text/plain": ["<Figure>"]}},
                {"ename": "ZeroDivisionError", "traceback": ["\x1b[0;31mZeroDivisionError\x1b[0m"]},
            ],
        },
    ],
    "nbformat": 4,
}


def edit(b, old, new, **rest):
    return b.call("edit", file_path="f", old_string=old, new_string=new, **rest)


async def test_an_edit_lands_unread_and_says_once_that_the_file_had_changed(b, workspace):
    (path := workspace / "f").write_text("a b c d\n")
    assert (await edit(b, "a", "A")).text == f"Edited {path}."
    path.write_text("A b c d e\n")
    note = f"[note: {path} had changed since you last saw it]"
    assert (await edit(b, "b", "B")).text == f"Edited {path}.\n{note}"
    assert (await edit(b, "c", "C", replace_all=True)).text == f"Edited {path}."
    assert path.read_text() == "A B C d e\n"


@pytest.mark.parametrize("read_first", [False, True])
async def test_an_edit_is_no_read_of_the_rest(b, workspace, read_first):
    if read_first:
        (workspace / "f").write_text("a\n")
        await b.call("read", file_path="f")
    (workspace / "f").write_text("a x x\n")
    assert (await edit(b, "a", "b")).error_code is None
    for refused in (
        await b.call("write", file_path="f", content=""),
        await edit(b, "x", "y", replace_all=True),
    ):
        assert "Read the file, then retry" in refused.text
    assert (workspace / "f").read_text() == "b x x\n"


async def test_the_strict_rule_is_a_setting(bench, unconfined, workspace):
    strict = Mount("policy", fs_observation_policy, ObservationConfig(strict=True))
    (workspace / "f").write_text("a\n")
    async with bench(*unconfined, Mount("tool-fs", tool_fs), strict, cwd=workspace) as b:
        assert (await edit(b, "a", "b")).error_code == "FS_NOT_OBSERVED"
        await b.call("read", file_path="f")
        (workspace / "f").write_text("a a2\n")
        assert (await edit(b, "a2", "b")).error_code == "FS_STALE_VERSION"
        await b.call("read", file_path="f")
        assert [(await edit(b, *pair)).error_code for pair in ("2b", "bc")] == [None, None]


async def test_a_directory_is_listed_in_pages(boxed, workspace, tmp_path):
    for name in ("b", "new\nline"):
        (workspace / name).touch()
    (workspace / "key").symlink_to(tmp_path / "secret")
    listing = (await boxed.call("read", path=".", offset=0)).text
    assert "<content>\n.git/\nb\nkey (no access)\n'new\\nline'\n\n(4 entries)\n" in listing
    page = (await boxed.call("read", file_path=".", offset=2, limit=1)).text
    assert "<content>\nb\n\n(Showing lines 2-2 of 4. Use offset=3 to continue.)" in page


@pytest.mark.parametrize(
    ("asked", "hint"),
    [
        ("src/util/helper.ts", "Did you mean {}/src/utils/helpers.ts?"),
        ("readme", "Did you mean {}/README.md?"),
        ("src/utils/helpers.js", "Did you mean {}/src/utils/helpers.ts?"),
        ("src/main.rs", "{}/src has: utils"),
    ],
)
async def test_a_miss_names_the_nearest_path(b, workspace, asked, hint):
    (workspace / "src/utils").mkdir(parents=True)
    for name in ("README.md", "src/utils/helpers.ts"):
        (workspace / name).touch()
    for result in (
        await b.call("edit", file_path=asked, old_string="a", new_string="b"),
        await b.call("read", file_path=asked),
    ):
        assert result.error_code == "FS_NOT_FOUND"
        assert result.text.endswith(hint.format(workspace))


async def test_a_notebook_is_shown_as_cells_and_a_broken_one_as_text(b, workspace):
    (path := workspace / "n.ipynb").write_text(json.dumps(NOTEBOOK, indent=1), "utf-8-sig")
    assert (await b.call("read", file_path="n.ipynb")).text.splitlines()[3:16] == [
        *("[cell 1: markdown]", "# Title", "Text", "[cell 2: code]", "plot()", "1/0"),
        *("[output]", "one", "two", "[output, also as image/png]", "<Figure>"),
        *("[output]", "ZeroDivisionError"),
    ]
    path.write_text("<<<<<<< HEAD\n{")
    assert "1: <<<<<<< HEAD" in (await b.call("read", file_path="n.ipynb")).text
