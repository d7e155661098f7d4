"""The `Sandbox` service over the operations of a `dsh_host.sandbox.SandboxHost`."""

from dsh_host_sandbox._sandbox import HostCall, SandboxConfig
from dsh_host_sandbox._serving import serve_sandbox

__all__ = ["HostCall", "SandboxConfig", "serve_sandbox"]
