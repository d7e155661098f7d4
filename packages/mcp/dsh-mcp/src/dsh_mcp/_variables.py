"""`${NAME}` in an `mcpServers` file, and keeping such values from the agent's commands."""

import os
import re
from collections.abc import Mapping

from dsh_kernel import DshError
from dsh_mcp._stdio import STARTUP_VARIABLES

_REFERENCE = re.compile(r"\$\{(?:env:)?([A-Za-z_]\w*)(?::-([^}]*))?\}")
# These steer every program, so they cannot be kept from commands.
_ORDINARY = re.compile(r"PWD|XDG_\w+|SSL_CERT_\w+|\w+_PROXY", re.IGNORECASE)


class Variables:
    def __init__(self, environment: Mapping[str, str] = os.environ) -> None:
        self._environment = environment
        self.secrets: dict[str, str] = {}
        """Those that were expanded, less the ordinary ones."""

    def expand(self, text: str) -> str:
        end = text.rfind("}") + 1  # After it, each `${` would search the rest in vain.
        return _REFERENCE.sub(lambda match: self._value(*match.groups()), text[:end]) + text[end:]

    def _value(self, name: str, default: str | None) -> str:
        value = self._environment.get(name)
        if not value and default is not None:
            return default
        if value is None:
            raise DshError("MISSING_ENV", f"{name} is not set. Set it: export {name}=...")
        if name not in STARTUP_VARIABLES and not _ORDINARY.fullmatch(name):
            self.secrets[name] = value
        return value
