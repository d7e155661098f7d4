"""What every change of a file asks first, and how a refusal is explained."""

from collections.abc import Iterator
from contextlib import contextmanager

from dsh_escalation import denial_advice
from dsh_fs import ABSENT, CHANGE_INTENT, FsError, Intent
from dsh_sandbox import Policy
from dsh_tools import Invocation

UNSEEN = ("FS_STALE_VERSION", "FS_NOT_OBSERVED")


async def expected_version(call: Invocation, intent: Intent) -> str | None:
    async def any_version(_: Intent) -> None:
        return None

    return await call.agent.events.run(CHANGE_INTENT, intent, any_version)


def require_version(path: str, actual: str, expected: str | None) -> None:
    if expected not in (None, actual):
        code = "FS_NOT_OBSERVED" if expected == ABSENT else "FS_STALE_VERSION"
        raise FsError(code, f"{path} has not been read as it is now")


def only(path: str, policy: Policy | None) -> Policy | None:
    """A grant is for the file that was shown, not for wherever a new link may lead."""
    if policy and policy.mode == "danger-full-access":
        return Policy("workspace-write", path, temp_directory=path)
    return policy


@contextmanager
def advice(standing: Policy | None) -> Iterator[None]:
    try:
        yield
    except FsError as error:
        if error.code in UNSEEN:
            raise FsError(error.code, f"{error}. Read the file, then retry.") from error
        if error.code == "FS_SANDBOX_DENIED" and standing:
            raise FsError(error.code, f"{error}\n{denial_advice(standing.mode)}") from error
        raise
