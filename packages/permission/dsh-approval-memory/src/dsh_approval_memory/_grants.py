import hashlib
import json

from pydantic import JsonValue

from dsh_kernel import Value
from dsh_storage import Records, Storage, Unit


class Grant(Value):
    workspace: str
    permission: str | None
    """The session's sandbox mode, so that a stricter session asks again."""
    tool: str
    arguments: dict[str, JsonValue]

    @property
    def digest(self) -> str:
        return hashlib.sha256(json.dumps(self.model_dump(), sort_keys=True).encode()).hexdigest()

    @property
    def id(self) -> str:
        return self.digest[:12]


def grants_in(storage: Storage) -> Records[Grant]:
    return Records(storage, Unit("approvals"), Grant)
