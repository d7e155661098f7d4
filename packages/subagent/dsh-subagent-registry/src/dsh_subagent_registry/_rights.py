"""Keeps a child's sandbox within its parent's."""

from dsh_kernel import DshError
from dsh_sandbox import SandboxPolicy
from dsh_session import Session


async def inherit_sandbox(policy: SandboxPolicy, child: Session, parent: Session) -> None:
    # Written down, or the log would resume without its parent in the profile's wider mode.
    policy.set_mode(child, policy.mode(parent))
    # A path in the profile may lead somewhere else by now, through a link that the parent made.
    theirs, own = await policy.resolve(parent), await policy.resolve(child)
    gained = {
        *{own.workspace_root, *own.writable_roots}
        - {theirs.workspace_root, *theirs.writable_roots},
        *set(own.allow_read) - {*theirs.allow_read, own.temp_directory},
        *set(theirs.deny_read) - set(own.deny_read),
    }
    if gained:
        message = (
            f"It would reach {', '.join(sorted(gained))}, which its parent cannot: "
            "a path under [sandbox-policy] now leads elsewhere. Remove the link."
        )
        raise DshError("WIDER_THAN_PARENT", message)
