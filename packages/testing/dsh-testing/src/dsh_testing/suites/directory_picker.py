"""What every `DirectoryPicker` provider must do, by its kind."""

import os
from collections.abc import Awaitable, Callable
from pathlib import Path

import anyio
import pytest

from dsh_directory_picker import MAX_ENTRIES, BrowsePicker, DirectoryError, NativePicker
from dsh_kernel import DshError


class BrowsePickerSuite:
    """Subclass this, and add a fixture `picker`."""

    pytestmark = pytest.mark.anyio

    async def test_only_folders_are_listed_and_home_comes_first(
        self, picker: BrowsePicker, tmp_path: Path, monkeypatch: pytest.MonkeyPatch
    ) -> None:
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

    async def test_a_long_listing_keeps_its_beginning(
        self, picker: BrowsePicker, tmp_path: Path
    ) -> None:
        for number in range(1, MAX_ENTRIES + 1):
            (tmp_path / f"{number:04}").mkdir()
        assert not (await picker.list(str(tmp_path))).truncated
        (tmp_path / "0000").mkdir()
        listing = await picker.list(str(tmp_path))
        assert listing.truncated
        assert [int(each.name) for each in listing.entries] == list(range(MAX_ENTRIES))

    @pytest.mark.parametrize("path", ["", ".", "~", "/no/such/folder", "/\0", os.devnull])
    async def test_what_cannot_be_listed_is_named(self, picker: BrowsePicker, path: str) -> None:
        with pytest.raises(DirectoryError) as caught:
            await picker.list(path)
        assert (caught.value.code, caught.value.path) == ("DIRECTORY_UNREADABLE", path)

    async def test_a_folder_is_created_once(self, picker: BrowsePicker, tmp_path: Path) -> None:
        target = str(tmp_path / "é b")
        assert await picker.create_directory(str(tmp_path), "é b") == target
        with pytest.raises(DirectoryError) as caught:
            await picker.create_directory(str(tmp_path), "é b")
        assert (caught.value.code, caught.value.path) == ("DIRECTORY_EXISTS", target)

    @pytest.mark.parametrize(
        ("parent", "name"),
        [*(("", name) for name in ("", " ", ".", "..", "a/b", "\0")), ("no", "a")],
    )
    async def test_only_one_segment_is_created(
        self, picker: BrowsePicker, tmp_path: Path, parent: str, name: str
    ) -> None:
        with pytest.raises(DirectoryError) as caught:
            await picker.create_directory(str(tmp_path / parent), name)
        assert caught.value.code == "DIRECTORY_CREATE_FAILED"
        assert not os.listdir(tmp_path)


PickerWhere = Callable[[str], Awaitable[NativePicker]]


class NativePickerSuite:
    """Subclass this, and add a fixture `picker_where`: an async function that gives a picker.

    Its argument says what the person at the dialog does: an absolute path to choose, `backs out`,
    `never answers`, or `breaks` for a dialog that cannot open.
    """

    pytestmark = pytest.mark.anyio

    async def test_the_chosen_path_is_given_as_it_is(
        self, picker_where: PickerWhere, tmp_path: Path
    ) -> None:
        (chosen := tmp_path / "é b ").mkdir()
        assert await (await picker_where(str(chosen))).pick() == str(chosen)

    async def test_backing_out_gives_nothing(self, picker_where: PickerWhere) -> None:
        assert await (await picker_where("backs out")).pick() is None

    async def test_a_broken_dialog_is_an_error(self, picker_where: PickerWhere) -> None:
        picker = await picker_where("breaks")
        with pytest.raises(DshError) as caught:
            await picker.pick()
        assert caught.value.code == "DIALOG_FAILED"

    async def test_the_wait_can_be_cancelled(self, picker_where: PickerWhere) -> None:
        picker = await picker_where("never answers")
        with anyio.move_on_after(0.1) as waiting:
            await picker.pick()
        assert waiting.cancelled_caught
