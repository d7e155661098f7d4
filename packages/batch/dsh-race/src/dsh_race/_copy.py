"""The harness of one attempt: the user's own profile and guards, moved into a copy."""

import posixpath
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from dsh_checkpoint import Fork
from dsh_profile import Profile
from dsh_remote import RemoteConfig
from dsh_runtime import Blueprint
from dsh_sandbox import Policy, SandboxPolicy
from dsh_session import WorktreeOrigin
from dsh_shell import Shell
from dsh_tools import Invocation

_LEFT_OUT = ("undo", "session-query", "tool-session-search")
"""Nobody undoes anything in a copy, and the index of the user's sessions is not its to change."""
_SHARED = re.compile(r"/(node_modules|site-packages)/")


@dataclass(frozen=True)
class Copy:
    fork: Fork
    original: str
    policy: Policy | None
    """The racing session's own."""
    imports: Sequence[str] = ()
    """The original's folders that Python imports from."""
    needed: Sequence[str] = ()
    """What plugins read in the original."""

    def counterpart(self, path: str) -> str | None:
        origin = WorktreeOrigin(name="", checkout=self.original, workspace=self.original)
        return origin.counterpart(path, self.fork.root)

    def redirected(self, command: str) -> str:
        return re.sub(self._mention, lambda _: self.fork.root, command)

    @property
    def _mention(self) -> str:
        return rf"(?<![\w./-]){re.escape(self.original)}(?![^/\s:;&|)'\"])"

    @property
    def _variables(self) -> dict[str, str]:
        env, sources = dict(self.fork.env), [*filter(None, map(self.counterpart, self.imports))]
        if sources:
            env["PYTHONPATH"] = ":".join(filter(None, [env.get("PYTHONPATH"), *sources]))
        return env

    def refuse_the_original(self, call: Invocation) -> str | None:
        """The conversation so far names the user's files by paths that now lead to stale ones."""
        mention = re.compile(rf"{self._mention}\S*")
        texts = call.traits.subjects(call.arguments)
        if call.traits.kind not in ("read", "edit", "execute") or all(
            _SHARED.search(path) for text in texts for path in mention.findall(text)
        ):
            return None
        return (
            f"You work in {self.fork.root} now, which is a copy of {self.original}. Use its path."
        )

    def blueprint(self, users: Blueprint, logs: Path) -> Blueprint:
        settings: dict[str, object] = {
            "session-persistence.use": "session-persistence-jsonl",
            "session-persistence.directory": str(logs),
        }
        launch = replace(users.launch, cwd=Path(self.fork.root))
        for mount in users.mounts():
            if isinstance(mount.config, RemoteConfig):
                settings[f"{mount.slot}.cwd"], launch = self.fork.root, users.launch
            elif mount.plugin.provides is Shell and self._variables:
                settings["race-variables.env"] = self._variables
            elif mount.plugin.provides is SandboxPolicy and self.policy:
                settings |= self._guards(users.profile, mount.slot, self.policy)
                if self.policy.private:
                    settings["race-caches.store"] = self.policy.private.project_store
        slots = {k: v for k, v in users.profile.slots.items() if k not in _LEFT_OUT}
        profile = replace(users.profile, slots=slots).overridden(settings, "the race")
        return Blueprint(profile, launch, users.folders)

    def _guards(self, profile: Profile, name: str, policy: Policy) -> dict[str, object]:
        """Whatever is guarded in the original is guarded in both.

        The original's own files are hidden. So a path that still leads there fails, and no check
        can pass on the user's code in place of the attempt's.
        """
        slot = profile.slots[name]

        def listed(key: str) -> list[str]:
            paths = value if key in slot and isinstance(value := slot[key].value, list) else []
            return [p if p[0] == "~" else posixpath.join(self.original, p) for p in paths]

        def in_both(paths: tuple[str, ...]) -> list[str]:
            copies = filter(None, map(self.counterpart, paths))
            return [*paths, *(path for path in copies if path != self.fork.root)]

        outside = [path for path in listed("writable_roots") if not self.counterpart(path)]
        readable = tuple(path for path in listed("allow_read") if path != self.original)
        values = {
            "mode": policy.mode,
            "deny_read": [self.original, *in_both(policy.deny_read)],
            "deny_write": [self.original, *in_both(policy.deny_write)],
            "allow_read": [
                *in_both(readable),
                self.fork.directory,
                *self.fork.shared,
                *self.needed,
            ],
            "writable_roots": outside,
            "publish_ports": [],
        }
        return {f"{name}.{key}": value for key, value in values.items()}
