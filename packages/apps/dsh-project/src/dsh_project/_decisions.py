"""The user's answers, in dsh's home, where no sandboxed agent and no repository can write."""

import json
from pathlib import Path
from typing import NamedTuple

from dsh_kernel import DshError
from dsh_private_file import locked, write_whole


class Decision(NamedTuple):
    digest: str
    trusted: bool


def decision_on(home: Path, workspace: Path) -> Decision | None:
    """A store that cannot be read trusts nothing."""
    try:
        stored = _read(home).get(str(workspace))
    except DshError:
        return None
    match stored:
        case {"digest": str(digest), "trusted": bool(trusted)}:
            return Decision(digest, trusted)
    return None


def record(home: Path, workspace: Path, decision: Decision | None) -> None:
    try:
        with locked(_path(home)):
            stored = _read(home)
            stored.pop(str(workspace), None)
            stored |= {str(workspace): decision._asdict()} if decision else {}
            write_whole(_path(home), json.dumps(stored, indent=2))
    except OSError as error:
        raise DshError("TRUST_NOT_STORED", f"{_path(home)} cannot be written: {error}") from None


def revoke(home: Path, workspace: Path) -> bool:
    """Whether it was trusted. The next launch at a terminal asks again."""
    if decision := decision_on(home, workspace):
        record(home, workspace, None)
    return decision is not None and decision.trusted


def _path(home: Path) -> Path:
    return home / "trust.json"


def _read(home: Path) -> dict[str, object]:
    try:
        if isinstance(stored := json.loads(_path(home).read_bytes()), dict):
            return stored
    except FileNotFoundError:
        return {}
    except (OSError, ValueError, RecursionError):
        pass
    raise DshError("TRUST_NOT_STORED", f"{_path(home)} is damaged. Repair it, or delete it.")
