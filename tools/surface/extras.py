"""Which plugins and commands each extra of the umbrella distribution installs."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence

from devtools.packages import Package

_GROUPS = ("dsh.plugins", "dsh.commands")


def table(packages: Sequence[Package]) -> str:
    """As JSON, smallest first, for dsh-profile to say how a missing one is installed."""
    by_name = {package.name: package for package in packages}
    (umbrella,) = (package for package in packages if package.role == "umbrella")
    plain = _installed_by(umbrella.name, by_name)
    # With `all`, any two missing plugins would be answered by installing everything.
    added = {
        extra: _installed_by(f"{umbrella.name}[{extra}]", by_name) - plain
        for extra in umbrella.project["optional-dependencies"]
        if extra != "all"
    }
    extras = {"": plain} | dict(sorted(added.items(), key=lambda item: (len(item[1]), item[0])))
    rows = [
        f"{json.dumps(extra)}: {json.dumps(_entry_points([by_name[name] for name in names]))}"
        for extra, names in extras.items()
    ]
    return "{\n" + ",\n".join(rows) + "\n}\n"


def _entry_points(packages: Sequence[Package]) -> dict[str, list[str]]:
    declared = [package.project.get("entry-points", {}) for package in packages]
    return {g: sorted(name for points in declared for name in points.get(g, ())) for g in _GROUPS}


def _installed_by(requirement: str, packages: Mapping[str, Package]) -> set[str]:
    seen, waiting = set[tuple[str, str]](), [requirement]
    while waiting:
        for name, extra in set(_parts(waiting.pop())) - seen:
            if name in packages:
                seen.add((name, extra))
                project = packages[name].project
                lists = project.get("optional-dependencies", {})
                waiting += lists[extra] if extra else project["dependencies"]
    return {name for name, _ in seen}


def _parts(requirement: str) -> Iterator[tuple[str, str]]:
    name, *extras = re.split(r"[\[\],]", requirement.partition("==")[0])
    return ((name, extra) for extra in ("", *extras))
