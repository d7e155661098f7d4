"""The last step of every POSIX runner, which is the first to run inside the sandbox."""

from __future__ import annotations

import os
from typing import Mapping, Sequence

from dsh_portable.errors import HostError

_CARRIER = "DSH_CONFINED_"
_LOADER_VARIABLES = (
    "LD_PRELOAD",
    "LD_AUDIT",
    "LD_LIBRARY_PATH",
    "GCONV_PATH",
    "LOCPATH",
    "DYLD_INSERT_LIBRARIES",
    "DYLD_LIBRARY_PATH",
    "DYLD_FRAMEWORK_PATH",
)
# What `dsh_subprocess.Runner` asks of a runner. Nothing of the command's has taken effect yet.
_AWAIT_COMMAND = (
    f"if [ $# = 0 ]; then IFS= read -r {_CARRIER}LINE <&3 || exit 1; set -- '\n'; "
    f'eval "${_CARRIER}LINE"; unset {_CARRIER}LINE; fi'
)


def loader_variables(environment: Mapping[str, str]) -> dict[str, str]:
    """Those that would act on a runner."""
    return {name: environment[name] for name in _LOADER_VARIABLES if environment.get(name)}


def entry(
    sh: str, argv: Sequence[str], env: Mapping[str, str], temp_directory: str
) -> tuple[list[str], dict[str, str]]:
    """A command line that restores `env`, reports that the sandbox is up, and becomes `argv`.

    The runner starts unconfined, so variables such as LD_PRELOAD must not act on it. They travel
    under other names, not as arguments, which every user of the machine could read.
    """
    inherited = loader_variables(os.environ)
    outer = dict.fromkeys(inherited, "")
    steps = [_AWAIT_COMMAND]
    for number, (name, value) in enumerate({**inherited, "TMPDIR": temp_directory, **env}.items()):
        if not (name.isascii() and name.isidentifier()):
            message = f"{name!r} cannot enter the sandbox. Name it with letters, digits and _ only."
            raise HostError("SANDBOX_UNAVAILABLE", message)
        carrier = f"{_CARRIER}{number}"
        outer[carrier] = value
        steps.append(f'export {name}="${carrier}"; unset {carrier}')
    # A terminal's spawn has no descriptor 3.
    steps += ["{ printf ready >&3; } 2>/dev/null", 'exec "$@" 3>&-']
    return [sh, "-c", "; ".join(steps), "sh", *argv], outer
