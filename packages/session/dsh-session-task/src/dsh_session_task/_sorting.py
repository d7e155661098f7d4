"""Which of a workspace's files are tests, secrets or dependencies, by their names."""

import glob
import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from fnmatch import fnmatchcase
from pathlib import PurePosixPath

from dsh_checkpoint import Change

_TEST_FOLDERS = {"test", "tests", "__tests__", "spec", "testdata", "__snapshots__"}
_TEST_NAME = re.compile(
    r"test_.+|tests?\.\w+|.+[._](?:test|spec)\.\w+|.+Tests?\.(?:java|kt|cs|php|swift|scala)"
    r"|conftest\.py|pytest\.ini|(?:jest|vitest)\.config\.\w+"
)
_CHECKER = re.compile(r"(?:check|verify|run[_-]?tests?)\.\w+")
_SECRET_NAME = re.compile(
    r"\.env(?:\..+)?|.+\.(?:env|pem|key|p12|pfx|tfvars|tfstate)|id_(?:rsa|dsa|ecdsa|ed25519)"
    r"|\.(?:envrc|netrc|npmrc|pypirc|pgpass|git-credentials)|(?:credentials|secrets?)\.(?:json|ya?ml|toml)"
)
_MAX_GLOBS = 400
"""A task may have 1,000."""
_MAX_FREED = 200
_FOR_PYTEST = re.compile(rb"(?ms)^[ \t]*\[[^\n]*pytest.*?(?=\s*(?:^\[|\Z))")
_SAMPLES = (".example", ".sample", ".template", ".dist")
_CACHES = re.compile(r"\.git|__pycache__|\.\w+_cache|\.hypothesis|\.coverage|\.DS_Store|.+\.pyc")


def is_cache(path: str) -> bool:
    return any(map(_CACHES.fullmatch, path.split("/")))


def is_test(path: str, check: str) -> bool:
    *folders, name = path.split("/")
    if is_cache(path):
        return False
    is_named = _CHECKER.fullmatch(name) and name in check
    return bool(_TEST_FOLDERS.intersection(folders) or _TEST_NAME.fullmatch(name) or is_named)


def secrets_among(paths: Iterable[str], keep: Sequence[str]) -> list[str]:
    return sorted(
        path
        for path in set(paths)
        if _SECRET_NAME.fullmatch(name := PurePosixPath(path).name)
        and not name.endswith(_SAMPLES)
        and not any(fnmatchcase(path, each) or fnmatchcase(name, each) for each in keep)
    )


def protection(files: Collection[str], changes: Mapping[str, Change], check: str) -> list[str]:
    """Globs for the tests that were there, but not for those that the work itself removed."""
    tests = [path for path in files if is_test(path, check)]
    globs = {f"/{_escaped(_test_folder(path) or path)}" for path in tests}
    if len(globs) > _MAX_GLOBS:
        globs = set(map(_kind_of, tests))
    removed = [f"!/{_escaped(path)}" for path in tests if changes.get(path) == "delete"]
    return [*sorted(globs), *sorted(removed)[:_MAX_GLOBS]]


def is_shared_with_pytest(path: str) -> bool:
    """A batch puts such a file back only if its part for pytest has changed."""
    return PurePosixPath(path).name in ("pyproject.toml", "setup.cfg", "tox.ini")


def part_for_pytest(settings: bytes) -> list[bytes]:
    return _FOR_PYTEST.findall(settings)


def freeing(work: Iterable[str]) -> list[str]:
    """Globs that keep a batch from taking the work back. It guards most near the top."""
    nearest = sorted(work, key=lambda path: (path.count("/"), path))
    return [f"!/{_escaped(path)}" for path in nearest[:_MAX_FREED]]


def _test_folder(path: str) -> str:
    """The outermost one that holds it, or nothing."""
    folders = path.split("/")[:-1]
    depth = next((n for n, name in enumerate(folders, 1) if name in _TEST_FOLDERS), 0)
    return "/".join(folders[:depth])


def _kind_of(path: str) -> str:
    """Such as `__tests__` or `*_test.go`, which match at any depth."""
    name = _escaped(PurePosixPath(_test_folder(path) or path).name)
    return re.sub(r"(?<=^test_).+(?=\.\w+$)|^.+(?=(?:[._](?:test|spec)|Tests?)\.\w+$)", "*", name)


def _escaped(path: str) -> str:
    """A tasks file has no way to write a few characters, so a wildcard stands for them."""
    return re.sub(r"[{}\\\udc80-\udcff]|\s$", "?", glob.escape(path))
