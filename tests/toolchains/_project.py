import os
import shutil
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

TOKEN = "registry-token-5f1c9e07b2"
"""The credential in the home's settings. The server never asks for it."""
PASSED = "the dependency answered 42"
"""Each project's test prints this. The number comes from the package, so no command holds it."""


@dataclass(frozen=True)
class Project:
    files: Mapping[str, str]
    home_files: Mapping[str, str]
    """The user's settings, which name the server."""
    commands: Sequence[str]
    """For a shell in the project's folder, in order: install, build and test."""
    download: str
    """The path of the dependency on the server."""
    programs: Sequence[str] = ()
    variables: Mapping[str, str] = field(default_factory=dict)
    proof: str = PASSED
    """What the last command prints if the test really ran."""

    @property
    def script(self):
        return " && ".join(self.commands)

    def write(self, workspace, home):
        write_files(workspace, self.files)
        write_files(home, self.home_files)

    def environment(self, home):
        """All of it. Any of the developer's variables could name another index, or a cache."""
        # The real interpreter, because a version manager's shim wants the real home.
        programs = [os.path.realpath(sys.executable), *map(_find, self.programs)]
        system = ["/usr/bin", "/bin"]
        own = [folder for folder in map(os.path.dirname, programs) if folder not in system]
        path = os.pathsep.join(dict.fromkeys([*own, *system]))
        return {"HOME": str(home), "PATH": path, "LANG": "C.UTF-8", **self.variables}


def write_files(folder, files):
    for name, text in files.items():
        path = Path(folder, name)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)


def _find(program):
    if found := shutil.which(program):
        return found
    raise FileNotFoundError(f"This needs {program}. `python3 tools/test` installs it.")
