"""The way in and out of each session's network: a proxy, forwarded ports and published ones.

It holds no policy. Each connection waits until the harness says where it may go.
"""

from __future__ import annotations

from dsh_host.gateway._gateways import Gateways

__all__ = ["Gateways"]
