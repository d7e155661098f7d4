import hashlib
import json

from pydantic import Field, JsonValue

from dsh_kernel import Value
from dsh_storage import Records, Storage, Unit


def _unset(value: object) -> bool:
    return not value


class Grant(Value):
    """Later fields are left out while unset, so that a stored grant keeps its digest and id."""

    workspace: str | None
    """`None` for every workspace."""
    permission: str | None
    """The session's sandbox mode, so that a stricter session asks again."""
    tool: str
    arguments: dict[str, JsonValue]
    machine: str | None = Field(default=None, exclude_if=_unset)
    """The remote machine that holds the workspace."""
    portable: bool = Field(default=False, exclude_if=_unset)
    """Whether it holds in every sandbox mode."""
    cause: str | None = Field(default=None, exclude_if=_unset)
    """The rule or the reason whose question it answers. It answers no other."""
    prefix: str | None = Field(default=None, exclude_if=_unset)
    """How the allowed commands start. `arguments` are then the rest, such as the grants."""

    @property
    def digest(self) -> str:
        return hashlib.sha256(json.dumps(self.model_dump(), sort_keys=True).encode()).hexdigest()

    @property
    def id(self) -> str:
        return self.digest[:12]


def grants_in(storage: Storage) -> Records[Grant]:
    return Records(storage, Unit("approvals"), Grant)
