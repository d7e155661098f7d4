"""What a sandbox policy says about a real path. Of the rules that match, the deepest decides."""

from __future__ import annotations

import os
import re
import sys
import unicodedata
from typing import Any, Iterable, Mapping, Optional

from dsh_portable.errors import HostError

Policy = Optional[Mapping[str, Any]]

_PROCESS_FILES = re.compile(r"/proc/\d+(/|$)")
_KERNELS = ("/dev", "/proc", "/sys")
_STORES = "the sandbox keeps sessions' private folders there, and nothing opens it"


def read_refusal(policy: Policy, path: str) -> str | None:
    if policy is None or policy["mode"] == "danger-full-access":
        return None
    # File tools run outside the sandbox, where these hold the harness's own keys.
    if _PROCESS_FILES.match(path):
        return "the sandbox hides other processes"
    if policy.get("isolated") and _is_the_kernels(policy, path):
        return "the sandbox hides the machine's devices and shared memory"
    if _is_in_the_stores(policy, path):
        return None if is_within(path, _redirected(policy)) else _STORES
    denied = _denying(policy["deny_read"], path)
    if denied is None or len(_granting(policy["allow_read"], path)) >= len(denied):
        return None
    if len(_granting(roots_of(policy), path)) > len(denied):
        return None
    return f"the sandbox denies access to {denied} (deny_read)"


def _is_the_kernels(policy: Mapping[str, Any], path: str) -> bool:
    """Commands have their own copy of these, while a file tool would see everyone's."""
    return is_within(path, _KERNELS) and not is_within(path, roots_of(policy))


def _stores(policy: Mapping[str, Any]) -> list[str]:
    """`PrivateFolders.root`, if there is one."""
    return [root for root in (policy.get("private") or ())[6:7] if root]


def _is_in_the_stores(policy: Mapping[str, Any], path: str) -> bool:
    return _denying(_stores(policy), path) is not None


def _redirected(policy: Mapping[str, Any]) -> list[str]:
    """The caches at which a backend that mounts nothing points this session's tools."""
    session, project = policy["private"][:2]
    return [f"{each}/redirected" for each in (project, f"{session}/read-only", f"{session}/caches")]


def refuses_some_of(policy: Policy, directory: str) -> bool:
    """`False` if no entry of a real directory needs a `read_refusal` of its own."""
    if policy is None or policy["mode"] == "danger-full-access":
        return False
    if directory == "/proc" or read_refusal(policy, directory):
        return True
    here = _folded(directory)
    hidden = (*policy["deny_read"], *_stores(policy), *(_KERNELS if policy.get("isolated") else ()))
    return any(_folded(os.path.dirname(denied)) == here for denied in hidden)


def write_refusal(policy: Policy, path: str) -> str | None:
    if policy is None or policy["mode"] == "danger-full-access":
        return None
    if _is_in_the_stores(policy, path):
        return _STORES
    roots = roots_of(policy)
    if policy["mode"] != "workspace-write":
        roots = [policy["temp_directory"], *policy.get("granted", ())]
    root = _granting(roots, path)
    if not root:
        return f"under {policy['mode']} the sandbox allows changes only in {', '.join(roots)}"
    protected = _denying(policy["protected"], path)
    if protected is not None and len(protected) >= len(root):
        return f"the sandbox keeps {protected} read-only"
    denied = _denying(policy["deny_read"], path)
    if denied is not None and len(denied) >= len(root):
        return f"the sandbox denies access to {denied} (deny_read)"
    return None


def require_readable(policy: Policy, path: str) -> None:
    _refuse("read", path, read_refusal(policy, path))


def require_writable(policy: Policy, path: str) -> None:
    _refuse("change", path, write_refusal(policy, path))


def _refuse(verb: str, path: str, reason: str | None) -> None:
    if reason:
        raise HostError("FS_SANDBOX_DENIED", f"cannot {verb} {path}: {reason}")


def roots_of(policy: Mapping[str, Any]) -> list[str]:
    """Where an agent really writes, in this mode or the next wider one."""
    own = [policy["workspace_root"], policy["temp_directory"]]
    return [*own, *policy["writable_roots"], *policy.get("granted", ())]


def is_within(path: str, roots: Iterable[str]) -> bool:
    return any(_holds(root, path) for root in roots)


def _granting(roots: Iterable[str], path: str) -> str:
    path = os.path.normcase(path)
    matching = (root for root in roots if root and _holds(os.path.normcase(root), path))
    return max(matching, key=len, default="")


def _denying(roots: Iterable[str], path: str) -> str | None:
    path = _folded(path)
    return max((root for root in roots if _holds(_folded(root), path)), key=len, default=None)


def _holds(root: str, path: str) -> bool:
    return path == root or path.startswith(root.rstrip(os.sep) + os.sep)


def _folded(path: str) -> str:
    """On macOS and Windows, `.GIT/hooks` is `.git/hooks`."""
    if sys.platform in ("darwin", "win32"):
        return unicodedata.normalize("NFD", os.path.normcase(path)).casefold()
    return path
