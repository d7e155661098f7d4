from dsh_portable.errors import HostError

__all__ = ["HostError"]
