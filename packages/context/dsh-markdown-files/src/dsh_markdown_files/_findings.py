"""What `dsh doctor` says of front matter that was written for another product."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

from dsh_launch import Finding

_MOST_NAMED = 3


def unused_keys(subject: str, files: Iterable[tuple[str, Iterable[str]]]) -> Iterator[Finding]:
    """One row for each key, given each file's path and the keys that it has in vain."""
    by_key = defaultdict[str, list[str]](list)
    for path, keys in files:
        for key in keys:
            by_key[key].append(path)
    for key, paths in sorted(by_key.items()):
        more = f" and {len(paths) - _MOST_NAMED} more" if len(paths) > _MOST_NAMED else ""
        named = ", ".join(paths[:_MOST_NAMED])
        yield Finding("warning", subject, f"dsh does not use `{key}`, which is in {named}{more}")
