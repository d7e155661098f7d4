"""The folders of a workspace from which an editable install makes Python import."""

import shlex
from pathlib import PurePosixPath

from dsh_agent import Agent
from dsh_shell import Shell
from dsh_verifier import verify

_SECONDS = 20
_MARK = "import-path:"
# setuptools' finder maps each package to its folder, where the others add to sys.path.
_ASK = f"""
import os, sys
finders = [m for name, m in list(sys.modules.items()) if name.startswith("__editable__")]
packages = [path for m in finders for path in getattr(m, "MAPPING", dict()).values()]
for path in sys.path[1:] + [os.path.dirname(each) for each in packages]:
    print("{_MARK}" + os.path.realpath(path))
"""


async def imported_from(agent: Agent, root: str) -> list[str]:
    """Only the interpreter knows, as pyenv's shims hide it. It is asked inside the sandbox."""
    if (shell := agent.scope.find(Shell)) is None:
        return []
    script = f'for python in python3 python; do "$python" -c {shlex.quote(_ASK)} && break; done'
    said = (await verify(shell, script, timeout=_SECONDS, session=agent.session)).done.stdout.text
    paths = [line.removeprefix(_MARK) for line in said.splitlines() if line.startswith(_MARK)]
    inside = (PurePosixPath(p) for p in paths if PurePosixPath(p).is_relative_to(root))
    # An environment that lies in the workspace has a mirror in the copy.
    return [str(p) for p in dict.fromkeys(inside) if not any(map(_is_library, p.parts[-3:]))]


def _is_library(name: str) -> bool:
    return name.startswith("python3") or name == "site-packages"
