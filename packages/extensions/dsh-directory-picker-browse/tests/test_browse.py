import os

import pytest

from dsh_directory_picker import MAX_ENTRIES, DirectoryError, DirectoryPicker
from dsh_directory_picker_browse import directory_picker_browse
from dsh_kernel import Mount, open_scope


@pytest.fixture
async def picker():
    async with open_scope(Mount("directory-picker", directory_picker_browse)) as scope:
        yield scope.get(DirectoryPicker)


async def test_only_folders_are_listed_and_home_comes_first(picker, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    for name in ("B", "a", ".hidden"):
        (tmp_path / name).mkdir()
    (tmp_path / "file").touch()
    for name, target in {"link": "a", "broken": "nothing", "loop": "loop"}.items():
        (tmp_path / name).symlink_to(target)
    listing = await picker.list()
    assert [each.name for each in listing.entries] == [".hidden", "a", "B", "link"]
    assert [each.hidden for each in listing.entries] == [True, False, False, False]
    assert listing.path == listing.home == listing.crumbs[-1].path == str(tmp_path)
    assert listing.crumbs[0].path == tmp_path.anchor
    assert not listing.truncated


async def test_a_long_listing_keeps_its_beginning(picker, tmp_path):
    for number in range(1, MAX_ENTRIES + 1):
        (tmp_path / f"{number:04}").mkdir()
    assert not (await picker.list(str(tmp_path))).truncated
    (tmp_path / "0000").mkdir()
    listing = await picker.list(str(tmp_path))
    assert listing.truncated
    assert [int(each.name) for each in listing.entries] == list(range(MAX_ENTRIES))


@pytest.mark.parametrize("path", ["", ".", "~", "/no/such/folder", "/\0", os.devnull])
async def test_what_cannot_be_listed_is_named(picker, path):
    with pytest.raises(DirectoryError) as caught:
        await picker.list(path)
    assert (caught.value.code, caught.value.path) == ("DIRECTORY_UNREADABLE", path)


async def test_a_folder_is_created_once(picker, tmp_path):
    assert await picker.create_directory(str(tmp_path), "é b") == str(tmp_path / "é b")
    with pytest.raises(DirectoryError) as caught:
        await picker.create_directory(str(tmp_path), "é b")
    assert (caught.value.code, caught.value.path) == ("DIRECTORY_EXISTS", str(tmp_path / "é b"))


@pytest.mark.parametrize(
    ("parent", "name"), [*(("", name) for name in ("", " ", ".", "..", "a/b", "\0")), ("no", "a")]
)
async def test_only_one_segment_is_created(picker, tmp_path, parent, name):
    with pytest.raises(DirectoryError) as caught:
        await picker.create_directory(str(tmp_path / parent), name)
    assert caught.value.code == "DIRECTORY_CREATE_FAILED"
    assert not os.listdir(tmp_path)
