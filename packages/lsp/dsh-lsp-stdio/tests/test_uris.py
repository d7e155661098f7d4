from pathlib import PurePosixPath, PureWindowsPath

import pytest

from dsh_lsp_stdio._wire import uri_of


@pytest.mark.parametrize(
    ("path", "uri"),
    [
        (PurePosixPath("/a b/é#:\udcff"), "file:///a%20b/%C3%A9%23%3A%FF"),
        (PureWindowsPath(r"C:\a b\c"), "file:///C:/a%20b/c"),
        (PureWindowsPath(r"\\server\share\a"), "file://server/share/a"),
    ],
)
def test_a_path_of_any_world_has_its_uri(path, uri):
    assert uri_of(path) == uri
