"""The folders in which a session may add entries that only it sees."""

from typing import NamedTuple


class PrivateFolders(NamedTuple):
    """The user's entries in these stay readable and unchanged. New ones go to a store.

    A folder inside a writable root or a hidden path is not private. A backend that cannot do this
    keeps the folders read-only, and reports the gap. All paths are real, and some may not exist.
    """

    session_store: str = ""
    """Holds what is added, until dsh exits."""
    project_store: str = ""
    """Holds what is added to `caches`, for every session that may write this project."""
    temp: str = ""
    """The machine's `/tmp`."""
    folders: tuple[str, ...] = ()
    """The home, and the folders in it where tools make their own."""
    caches: tuple[str, ...] = ()
    """In these the session has its own directories and dot-files, in place of the user's."""
    kept: tuple[str, ...] = ()
    """What is the user's even in a cache, and keeps its real path, such as installed programs."""
    root: str = ""
    """Holds every session's and project's store. No setting or grant opens it."""
