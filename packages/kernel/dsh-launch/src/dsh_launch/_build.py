"""The version and the commit. tools/wheels runs this file alone, so it imports nothing of dsh."""

import json
import os
from collections.abc import Iterable
from functools import cache
from pathlib import Path

STAMP = "build.json"
"""tools/wheels puts it beside this file."""

_SHIPPED = ("packages", "profiles", "pyproject.toml")


@cache
def running() -> tuple[str, str | None]:
    here = Path(__file__).resolve().parent
    if (stamp := here / STAMP).exists():
        version, commit = json.loads(stamp.read_bytes())
        return version, commit
    if here.match("packages/*/dsh-launch/src/dsh_launch"):
        return of_checkout(here.parents[4])
    from importlib import metadata

    installed = metadata.distribution("dsh-launch")
    origin = json.loads(installed.read_text("direct_url.json") or "{}")
    return installed.version, origin.get("vcs_info", {}).get("commit_id")


def of_checkout(root: Path) -> tuple[str, str | None]:
    """The release, then the time of the last change, which orders builds with no history to count.

    What follows the `+` is a local version, so a plugin's `dsh-kernel==RELEASE` accepts it.
    """
    import tomllib

    release = tomllib.loads((root / "pyproject.toml").read_text("utf-8"))["project"]["version"]
    head = _git(root, "log", "-1", "--no-show-signature", "--format=%H %ct")
    status = _git(root, "status", "--porcelain", "-z", "--no-renames", "-uall", "--", *_SHIPPED)
    if not head or status is None:
        files = (path for name in _SHIPPED for path in (root / name, *(root / name).rglob("*")))
        sources = (path for path in files if "__pycache__" not in path.parts and path.is_file())
        return f"{release}+{_digits(_last_change(sources))}", None
    commit, committed = head.split()
    changed = [root / entry[3:] for entry in status.split("\0") if entry]
    moment = _digits(max(int(committed), _last_change(changed)))
    return f"{release}+{moment}.g{commit[:7]}{'.dirty' if changed else ''}", commit


def _last_change(paths: Iterable[Path]) -> float:
    """A deletion shows in its folder's time, and a move or a copy in `st_ctime` alone."""
    present = (next(filter(os.path.lexists, (path, *path.parents))) for path in paths)
    return max((max(s.st_ctime, s.st_mtime) for s in map(os.lstat, present)), default=0)


def _digits(moment: float) -> str:
    import time

    return time.strftime("%Y%m%d%H%M%S", time.gmtime(moment))


def _git(root: Path, *arguments: str) -> str | None:
    import shutil
    import subprocess

    # The system's git comes first, as PATH may lead into a workspace that an agent can write.
    folders = filter(os.path.isabs, ["/usr/bin", *os.get_exec_path()])
    git = shutil.which("git", path=os.pathsep.join(folders))
    # An archive may have been unpacked inside another repository.
    if not git or not (root / ".git").exists():
        return None
    argv = [git, "--no-optional-locks", "-c", "core.fsmonitor=false", *arguments]
    kept = ("HOME", "PATH", "SYSTEMROOT", "USERPROFILE", "XDG_CONFIG_HOME")
    env = {name: os.environ[name] for name in kept if name in os.environ}
    done = subprocess.run(argv, cwd=root, env=env, stdin=subprocess.DEVNULL, capture_output=True)
    return None if done.returncode else os.fsdecode(done.stdout)
