"""Confines commands on this machine, by rewriting their argv.

Arguments and results are JSON values, so that a remote world can serve them. Every operation may
block, and may be called from any thread.
"""

from __future__ import annotations

from dsh_host.sandbox._host import SandboxHost

__all__ = ["SandboxHost"]
