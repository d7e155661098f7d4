"""The parts of the pyproject files that follow from the source."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from devtools.generated import toml_list
from devtools.packages import Package
from devtools.roles import import_contracts

# uv runs its own backend in its own process: milliseconds a package, where another takes a second.
UV_BUILD = '[build-system]\nrequires = ["uv_build>=0.8,<1"]\nbuild-backend = "uv_build"\n'
# For a package with a link to a folder, which uv's backend cannot follow.
HATCHLING = '[build-system]\nrequires = ["hatchling"]\nbuild-backend = "hatchling.build"\n'


def package_pyproject(package: Package, workspace: Mapping[str, Any]) -> str:
    project, version = package.project, workspace["project"]["version"]

    def pinned(requirement: str) -> str:
        return re.sub(r"^(dsh-[\w\[\],-]+).*", rf"\1=={version}", requirement)

    python = package.dsh.get("python", workspace["project"]["requires-python"])
    text = (
        "# tools/sync rewrites this file. docs/contributing.md says which parts you may edit.\n"
        f'[project]\nname = "{package.name}"\nversion = "{version}"\n'
        f"description = {json.dumps(project['description'], ensure_ascii=False)}\n"
        f'readme = "README.md"\nlicense = "MIT"\nrequires-python = "{python}"\n'
    )
    known = workspace["tool"]["dsh"]["requirements"] | package.dsh.get("requirements", {})
    required = _requirements(package, known)
    text += toml_list("dependencies", sorted(set(map(pinned, required))))
    if extras := project.get("optional-dependencies"):
        text += "\n[project.optional-dependencies]\n"
        text += "".join(toml_list(name, map(pinned, extras[name])) for name in extras)
    text += _table("project.scripts", project.get("scripts", {}))
    for group, points in project.get("entry-points", {}).items():
        text += _table(f'project.entry-points."{group}"', points)
    text += _table("dependency-groups", package.groups)
    text += _table("tool.dsh", package.dsh)
    has_link = any(path.is_symlink() for path in (package.folder / "src").glob("*/*"))
    return text + "\n" + (HATCHLING if has_link else UV_BUILD)


def _requirements(package: Package, known: Mapping[str, str]) -> Iterator[str]:
    extras = package.project.get("optional-dependencies", {}).values()
    optional = {_distribution(requirement) for extra in extras for requirement in extra}
    yield from package.dsh.get("brings", ())
    for module in package.imports:
        if not module.startswith("dsh_") and module not in known:
            raise SystemExit(f"{package.name} imports {module}: add it to [tool.dsh.requirements]")
        requirement = known.get(module, module.replace("_", "-"))
        if _distribution(requirement) not in optional:
            yield requirement


def _distribution(requirement: str) -> str:
    return re.split(r"[^\w.-]", requirement)[0]


def _table(name: str, entries: Mapping[str, Any]) -> str:
    lines = [
        toml_list(key, sorted(value))
        if isinstance(value, list)
        else f"{_key(key)} = {json.dumps(value)}\n"
        for key, value in entries.items()
        if not isinstance(value, dict)
    ]
    nested = (_table(f"{name}.{k}", v) for k, v in entries.items() if isinstance(v, dict))
    return (f"\n[{name}]\n{''.join(lines)}" if lines else "") + "".join(nested)


def _key(name: str) -> str:
    return name if re.fullmatch(r"[\w-]+", name) else json.dumps(name)


def workspace_tables(packages: Sequence[Package]) -> str:
    """The workspace's sources, and the import contracts between the roles."""
    text = "[tool.uv.sources]\n"
    text += "".join(f"{package.name} = {{ workspace = true }}\n" for package in packages)
    return f"{text}\n{import_contracts(packages)}"
