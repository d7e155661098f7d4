"""`${NAME}` in an `mcpServers` file, and keeping such values from the agent's commands."""

import os
import re
from collections import Counter
from collections.abc import Collection
from typing import Self

from dsh_host.processes import child_environment
from dsh_kernel import DshError
from dsh_mcp._stdio import STARTUP_VARIABLES

_REFERENCE = re.compile(r"\$\{(?:env:)?([A-Za-z_]\w*)(?::-([^}]*))?\}")
# These steer the harness and every other program, so they cannot be taken away.
_ORDINARY = re.compile(r"PWD|XDG_\w+|SSL_CERT_\w+|\w+_PROXY", re.IGNORECASE)

# Like the environment itself, these belong to the whole process.
_withheld: dict[str, str] = {}
_holders = Counter[str]()


class Variables:
    """A variable that commands would inherit leaves the environment until the block ends.

    `Launch.secret_names` is fixed before any plugin reads its file, so it cannot hide them.
    """

    def __init__(self, secret_names: Collection[str]) -> None:
        self.secrets: list[str] = []
        self._secret_names = secret_names
        self._held: list[str] = []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for name in self._held:
            _holders[name] -= 1
            if not _holders[name]:
                os.environ.setdefault(name, _withheld.pop(name))

    def expand(self, text: str) -> str:
        end = text.rfind("}") + 1  # After it, each `${` would search the rest in vain.
        return _REFERENCE.sub(lambda match: self._value(*match.groups()), text[:end]) + text[end:]

    def _value(self, name: str, default: str | None) -> str:
        value = os.environ.get(name, _withheld.get(name))
        if not value and default is not None:
            return default
        if value is None:
            raise DshError("MISSING_ENV", f"{name} is not set. Set it: export {name}=...")
        if name not in STARTUP_VARIABLES and not _ORDINARY.fullmatch(name):
            self.secrets.append(value)
            if name in _withheld or name in child_environment(self._secret_names, {}):
                _withheld[name] = os.environ.pop(name, value)
                _holders[name] += 1
                self._held.append(name)
        return value
