"""The network seam: the hosts that a confined command reaches, and its ports that the user does."""

from dsh_network._hosts import HostRule, canonical_host, endpoint, is_address, is_public
from dsh_network._records import HostDecided, PortDecided, Reason
from dsh_network._service import Access, Gate, Network, Wanted

__all__ = [
    "Access",
    "Gate",
    "HostDecided",
    "HostRule",
    "Network",
    "PortDecided",
    "Reason",
    "Wanted",
    "canonical_host",
    "endpoint",
    "is_address",
    "is_public",
]
