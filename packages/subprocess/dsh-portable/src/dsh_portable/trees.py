"""Removes a directory in which commands have worked."""

import os


def remove_tree(root: str) -> None:
    """Links are never followed, and a `root` that is one stays. So does what cannot be removed."""
    import shutil

    shutil.rmtree(root, ignore_errors=True)
    if os.path.lexists(root):
        unlock_tree(root)
        shutil.rmtree(root, ignore_errors=True)


def unlock_tree(root: str) -> None:
    """Some build tools, such as Go, leave read-only directories. Links are never followed."""
    if os.path.islink(root) or not os.path.isdir(root):
        return
    _unlock(root)
    for parent, names, _ in os.walk(root):
        for name in names:
            _unlock(os.path.join(parent, name))


def _unlock(path: str) -> None:
    from contextlib import suppress

    with suppress(OSError):
        if not os.path.islink(path):
            os.chmod(path, 0o700)
