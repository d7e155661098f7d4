"""The settings under `[sandbox-policy]`."""

from pydantic import Field, field_validator

from dsh_kernel import Config
from dsh_sandbox import NetworkRules, SandboxMode


class PolicyConfig(Config):
    mode: SandboxMode = "read-only"
    """What may be written. A subagent's mode is never wider than its parent's."""
    network: bool = False
    """Whether confined commands reach the network."""
    writable_roots: list[str] = Field(default=[])
    """Writable beside the workspace. Each must exist."""
    deny_read: list[str] = Field(default=[])
    """Hidden beside dsh's home and the usual credential stores."""
    allow_read: list[str] = Field(default=[])
    """Readable after all: one of those, or a path inside one."""
    deny_write: list[str] = Field(default=[])
    """Read-only for commands and file tools, though inside the workspace or a writable root."""

    @field_validator("writable_roots", "deny_read", "allow_read", "deny_write")
    @classmethod
    def _plain_paths(cls, paths: list[str]) -> list[str]:
        # Taken as a file's name, `*.pem` would hide nothing, and nobody would know.
        for path in paths:
            if not path or path.startswith(("$", "%")) or "*" in path or "\0" in path:
                raise ValueError(
                    f"{path!r} is not a path. Name each file or directory: patterns and "
                    "variables are not expanded, only a leading ~"
                )
        return paths

    @property
    def network_rules(self) -> NetworkRules:
        return NetworkRules()
