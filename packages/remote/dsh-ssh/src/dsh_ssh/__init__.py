"""The SSH seam: one connection, shared by a remote world's providers."""

import os
import shlex

from pydantic import Field, field_validator

from dsh_kernel import Service
from dsh_remote import Remote, RemoteConfig

__all__ = ["Ssh", "SshConfig", "is_destination"]

_PUNCTUATION = frozenset("_.@:-")


class Ssh(Remote, Service):
    """A remote that is reached by SSH, or by a program that stands in for it."""


def is_destination(host: str) -> bool:
    """Whether `host` can be neither taken for an option nor acted on by a proxy's shell."""
    plain = all(each.isalnum() or each in _PUNCTUATION for each in host)
    return plain and all(part and not part.startswith("-") for part in host.split("@"))


class SshConfig(RemoteConfig):
    """What is left unset comes from the user's SSH config."""

    # Validated even if nothing is set, so that a provider can insist on a destination.
    host: str | None = Field(default=None, validate_default=True)
    """An alias from your SSH config, a host name or `user@host`."""
    port: int | None = Field(default=None, ge=1, le=65535)
    """By default, from your SSH config."""
    identity_file: str | None = None
    """By default, from your SSH config."""
    known_hosts: str | None = None
    """By default, from your SSH config."""
    config_file: str | None = None
    """Read in place of `~/.ssh/config`."""

    @field_validator("host")
    @classmethod
    def _plain_host(cls, host: str | None) -> str | None:
        if host is not None and not is_destination(host):
            raise ValueError("give an alias, a host name or user@host")
        return host

    @property
    def machine(self) -> str:
        """The settings that decide where a connection leads, and as whom."""
        route = self.model_copy(update={"identity_file": None, "known_hosts": None})
        return shlex.join([*route.options(), *filter(None, [self.host])])

    def options(self) -> list[str]:
        """These settings as arguments of OpenSSH's `ssh`, less the host."""
        options = ["-p", str(self.port)] if self.port else []
        if self.config_file:
            options += ["-F", os.path.expanduser(self.config_file)]
        if self.identity_file:
            options += ["-o", f"IdentityFile={_quoted(self.identity_file)}"]
        if self.known_hosts:
            options += ["-o", f"UserKnownHostsFile={_quoted(self.known_hosts)}"]
        return options


def _quoted(path: str) -> str:
    escaped = os.path.expanduser(path).replace("\\", "\\\\").replace('"', '\\"').replace("%", "%%")
    return f'"{escaped}"'
