"""One disposable E2B sandbox. The same helper runs in it as on an SSH host."""

from collections.abc import AsyncIterator
from functools import partial

from dsh_e2b._config import E2bConfig
from dsh_kernel import Events, provider
from dsh_launch import NOTICE, Launch
from dsh_remote import Remote
from dsh_remote_channel import Link, Route

__all__ = ["E2bConfig", "e2b"]


@provider(Remote, world="e2b")
async def e2b(config: E2bConfig, launch: Launch, events: Events) -> AsyncIterator[Remote]:
    # Listing plugins and checking profiles should not pay for the SDK.
    from dsh_e2b._pipe import open_pipe
    from dsh_e2b._sandbox import rented

    async with rented(config, partial(events.emit, NOTICE)) as sandbox:
        name = f"E2B sandbox {sandbox.sandbox_id}"
        route = Route(name, partial(open_pipe, sandbox))
        async with Link(route, config, launch, events).connected() as remote:
            yield remote
