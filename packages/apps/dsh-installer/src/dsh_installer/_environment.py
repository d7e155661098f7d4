"""What a virtual environment holds. Its own metadata is the only record of what was added."""

import json
import re
import shutil
import signal
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib.metadata import Distribution, distributions
from os import link
from pathlib import Path
from typing import Any

UMBRELLA = "dsh-harness"

_LOCK = ".dsh-install.lock"
_SCRATCH = ".dsh-install-"
_REQUIREMENT = re.compile(r"([\w.-]*)\s*(?:\[(.*?)\])?")
_EXTRA = re.compile(r"""\bextra\s*==\s*['"](.+?)['"]""")


class InstallError(Exception):
    """Its message names the cause and the remedy. The environment is as it was before."""


def name_in(requirement: str) -> str:
    """The distribution's name, in its normal form."""
    return re.sub(r"[-_.]+", "-", _REQUIREMENT.findall(requirement)[0][0]).lower()


def origin_of(distribution: Distribution) -> dict[str, Any]:
    """Its direct_url.json, which is empty if it came from an index."""
    origin: dict[str, Any] = json.loads(distribution.read_text("direct_url.json") or "{}")
    return origin


def requirements_of(distribution: Distribution, extra: str | None = None) -> list[str]:
    """Those that it always has, or those that the extra adds."""
    wanted = [extra] if extra else []
    return [each for each in distribution.requires or () if _EXTRA.findall(each) == wanted]


class Environment:
    """A reading at one moment. After a change, make another."""

    def __init__(self, prefix: Path) -> None:
        on_windows = sys.platform == "win32"
        self.prefix = prefix
        self.scripts = prefix / ("Scripts" if on_windows else "bin")
        self.python = self.scripts / ("python.exe" if on_windows else "python")
        self._libraries = list(prefix.glob(f"{'Lib' if on_windows else 'lib/*'}/site-packages"))
        found = distributions(path=[str(folder) for folder in self._libraries])
        self.installed = {name_in(each.name): each for each in found if each.read_text("METADATA")}

    @property
    def is_for_dsh(self) -> bool:
        """A virtual environment that has dsh, or in which an install of it was cut short."""
        has_dsh = UMBRELLA in self.installed or (self.prefix / _LOCK).exists()
        return has_dsh and (self.prefix / "pyvenv.cfg").exists()

    @property
    def offered_extras(self) -> list[str]:
        umbrella = self.installed.get(UMBRELLA)
        return umbrella.metadata.get_all("Provides-Extra", []) if umbrella else []

    @property
    def extras(self) -> list[str]:
        """Those of the umbrella of which nothing is missing."""
        return [e for e in self.offered_extras if self.members(e) <= self.installed.keys()]

    @property
    def dependents(self) -> set[str]:
        """The distributions that extend dsh or depend on it, dsh's own among them."""
        return {
            name
            for name, each in self.installed.items()
            if any(point.group.startswith("dsh.") for point in each.entry_points)
            or any(name_in(needed).startswith("dsh-") for needed in requirements_of(each))
        }

    @property
    def built_together(self) -> set[str]:
        """The distributions from the same run of tools/wheels as the kernel."""
        version = self.installed["dsh-kernel"].version if "dsh-kernel" in self.installed else ""
        return {
            n for n, each in self.installed.items() if "+" in version and each.version == version
        }

    def members(self, extra: str, of: str = UMBRELLA) -> set[str]:
        """The distributions that an extra names, also through other extras."""
        names = set()
        for requirement in requirements_of(self.installed[of], extra):
            names.add(name := name_in(requirement))
            for inner in re.findall(r"[\w-]+", _REQUIREMENT.findall(requirement)[0][1]):
                names |= self.members(inner, name) if name in self.installed else set()
        return names - {of}

    def needing(self, name: str) -> set[str]:
        return {
            other
            for other, each in self.installed.items()
            if name in map(name_in, requirements_of(each))
        }

    def claims(self, name: str) -> set[str]:
        """What only one distribution can have, in words for a message."""
        points = self.installed[name].entry_points
        claims = {f'the plugin "{each}"' for each in points.select(group="dsh.plugins").names}
        if any(each.group.endswith("_scripts") for each in points.select(name="dsh")):
            claims.add("the command `dsh`")
        return claims

    def scratch(self) -> tempfile.TemporaryDirectory[str]:
        """For the holder of the lock. If that is killed, the next holder deletes the folder."""
        return tempfile.TemporaryDirectory(prefix=_SCRATCH, dir=self.prefix)

    @contextmanager
    def restored_on_failure(self) -> Iterator[None]:
        """uv replaces files and never writes into them, so hard links are a true copy."""
        with _exclusively(self.prefix), self.scratch() as scratch:
            folders = [*self._libraries, self.scripts]
            for number, folder in enumerate(folders):
                copy = Path(scratch, str(number))
                shutil.copytree(folder, copy, symlinks=True, copy_function=link_or_copy)
            try:
                yield
            except BaseException:
                for number, folder in enumerate(folders):
                    folder.rename(Path(scratch, f"failed-{number}"))
                    Path(scratch, str(number)).rename(folder)
                raise


def interrupt_on_signals() -> None:
    """Makes SIGTERM and SIGHUP act as Ctrl-C does, so that the environment is put back."""
    numbers = [each for each in signal.Signals if each.name in ("SIGTERM", "SIGHUP")]

    def interrupt(*_: object) -> None:
        for number in numbers:  # A terminal that closes may send a second one.
            signal.signal(number, signal.SIG_IGN)
        raise KeyboardInterrupt

    for number in numbers:
        if signal.getsignal(number) != signal.SIG_IGN:  # As it is under nohup.
            signal.signal(number, interrupt)


def link_or_copy(source: str, target: str) -> None:
    try:
        link(source, target)
    except OSError:
        with suppress(FileNotFoundError):  # Python's draft of a bytecode file comes and goes.
            shutil.copy2(source, target)


@contextmanager
def _exclusively(prefix: Path) -> Iterator[None]:
    """Or one install's failure could take back another's success."""
    with (prefix / _LOCK).open("w") as lock:
        if sys.platform != "win32":
            import fcntl

            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                message = f"Another install is changing {prefix}. Try again when it has ended."
                raise InstallError(message) from None
            for stale in prefix.glob(f"{_SCRATCH}*"):
                shutil.rmtree(stale, ignore_errors=True)
        yield
