import pytest

from dsh_directory_picker import DirectoryPicker
from dsh_directory_picker_browse import directory_picker_browse
from dsh_kernel import Mount, open_scope
from dsh_testing.suites.directory_picker import BrowsePickerSuite


class TestBrowse(BrowsePickerSuite):
    @pytest.fixture
    async def picker(self):
        async with open_scope(Mount("directory-picker", directory_picker_browse)) as scope:
            yield scope.get(DirectoryPicker)
