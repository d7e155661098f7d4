"""The settings under `[sandbox-policy]`."""

from typing import Annotated, Self

from pydantic import Field, field_validator, model_validator

from dsh_kernel import Config
from dsh_network import HostRule
from dsh_sandbox import NetworkRules, SandboxMode


class PolicyConfig(Config):
    mode: SandboxMode = "read-only"
    """What may be written. A subagent's mode is never wider than its parent's."""
    network: bool = False
    """Whether confined commands reach the whole network, with no proxy and no questions."""
    allow_hosts: list[str] = Field(default=[])
    """Reached without a question: `NAME`, `*.NAME`, an address or a range. `:PORT` may follow."""
    deny_hosts: list[str] = Field(default=[])
    """Never reached, and never asked about. It wins over every approval."""
    publish_ports: list[Annotated[int, Field(ge=1, le=65535)]] = Field(default=[])
    """Ports of the session that are served on this machine's loopback, without a question."""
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

    @field_validator("allow_hosts", "deny_hosts")
    @classmethod
    def _hosts(cls, entries: list[str]) -> list[str]:
        return [str(HostRule.parse(entry)) for entry in entries]

    @model_validator(mode="after")
    def _enforceable(self) -> Self:
        if self.network and self.deny_hosts:
            raise ValueError(
                'deny_hosts cannot hold with network = true. Use allow_hosts = ["*"] in its place'
            )
        return self

    @property
    def network_rules(self) -> NetworkRules:
        return NetworkRules(self.allow_hosts, self.deny_hosts, self.publish_ports)
