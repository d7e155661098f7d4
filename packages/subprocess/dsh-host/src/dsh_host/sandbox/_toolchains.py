"""Where development tools write outside a project."""

from __future__ import annotations

import os
from typing import Callable

from dsh_host.sandbox._path_policy import inside, inside_any, links_followed

_FOLDERS = (".config", ".local", ".local/share", ".local/state")
# A tool makes one of these on its first run, and the next session should find it warm.
_CACHES = (".cache", ".npm", ".cargo", ".m2", ".gradle", "go")
_CACHES_IF_USED = (
    ".bun/install",
    ".cache/pypoetry",
    ".ivy2",
    ".local/share/pnpm/store",
    ".yarn/berry",
    "Library/Caches",
)
_CACHE_VARIABLES = (
    "XDG_CACHE_HOME",
    "PIP_CACHE_DIR",
    "UV_CACHE_DIR",
    "npm_config_cache",
    "NPM_CONFIG_CACHE",
    "YARN_CACHE_FOLDER",
    "CARGO_HOME",
    "GOCACHE",
    "GOMODCACHE",
    "GRADLE_USER_HOME",
)
# Programs, settings and large downloads that tools keep among their caches, and only read.
_KEPT = frozenset(
    (
        *("bin", "global", "init.d", "jdks", "local", "virtualenvs"),
        *("Cypress", "huggingface", "ms-playwright", "puppeteer", "selenium", "torch"),
    )
)
# A project records the real path of an interpreter, so these must not be shown through a link.
_INSTALLERS = frozenset(
    ("coursier", "fnm", "gem", "hatch", "mamba", "mise", "pdm", "pipx", "pnpm", "uv", "virtualenvs")
)
# The runner loads from these before it confines anything.
_SYSTEM = (
    *("/bin", "/dev", "/etc", "/lib", "/lib64", "/nix", "/proc", "/run", "/sbin", "/sys"),
    *("/usr/bin", "/usr/lib", "/usr/lib64", "/usr/local/bin", "/usr/local/lib", "/usr/sbin"),
)


def private_folders(workspace: str, is_link: Callable[[str], bool]) -> list[list[str]]:
    """`dsh_sandbox.Survey.private`."""
    if os.name == "nt":
        return []
    home = os.path.realpath(os.path.expanduser("~"))

    def usable(paths: list[str]) -> list[str]:
        # An agent may have made a link that lies in the workspace.
        firm = [
            os.path.realpath(path)
            for path in filter(os.path.isabs, paths)
            if not any(inside(link, workspace) for link in links_followed(path, is_link))
        ]
        return [path for path in dict.fromkeys(firm) if not _is_of_the_system(path)]

    temp = usable(["/tmp"])
    folders = usable([home, *(f"{home}/{name}" for name in _FOLDERS)])
    caches = [f"{home}/{name}" for name in _CACHES]
    caches += filter(os.path.isdir, (f"{home}/{name}" for name in _CACHES_IF_USED))
    caches += (os.environ.get(name, "") for name in _CACHE_VARIABLES)
    for path in usable([f"{home}/go", os.environ.get("GOPATH", "").partition(":")[0]]):
        if os.path.isdir(path):  # It also holds the user's programs and sources.
            caches = [*(each for each in caches if os.path.realpath(each) != path), f"{path}/pkg"]
            folders.append(path)
    folders = [path for path in dict.fromkeys(folders) if os.path.isdir(path)]
    caches = [
        path
        for path in usable(caches)
        if not any(inside(each, path) for each in (*temp, *folders, home))
    ]
    kept = [f"{cache}/{name}" for cache in caches for name in _names(cache) if name in _KEPT]
    kept += [f"{each}/{name}" for each in folders for name in _names(each) if name in _INSTALLERS]
    private = [*temp, *folders, *caches]
    kept += usable([path for path in os.get_exec_path() if inside_any(path, private)])
    return [temp, folders, caches, kept]


def _is_of_the_system(path: str) -> bool:
    return any(inside(path, each) or inside(each, path) for each in _SYSTEM)


def _names(directory: str) -> list[str]:
    try:
        return sorted(os.listdir(directory))
    except OSError:
        return []
