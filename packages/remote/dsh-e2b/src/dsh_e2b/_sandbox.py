"""The sandbox's life: made, renewed while it is in use, and deleted."""

from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager

import anyio
from e2b import AsyncSandbox, AuthenticationException, SandboxNotFoundException

from dsh_e2b._config import E2bConfig
from dsh_kernel import reveal, task_group
from dsh_remote import RemoteError
from dsh_remote_channel import printable
from dsh_secrets import redact

_DELETE_SECONDS = 10.0


@asynccontextmanager
async def rented(config: E2bConfig, warn: Callable[[str], object]) -> AsyncIterator[AsyncSandbox]:
    sandbox = await _create(config)
    try:
        async with task_group() as tasks:
            tasks.start_soon(_renew, sandbox, config.lifetime, warn)
            yield sandbox
    finally:
        try:
            with anyio.fail_after(_DELETE_SECONDS, shield=True):
                await sandbox.kill()
        except Exception as error:
            warn(
                f"E2B sandbox {sandbox.sandbox_id} was not deleted ({said(error)}). "
                f"It expires within {config.lifetime} s."
            )


def said(error: Exception) -> str:
    """The SDK's errors share no class, and include those of its HTTP clients."""
    return printable(str(error)).rstrip(".") or type(error).__name__


async def _create(config: E2bConfig) -> AsyncSandbox:
    api_key = reveal(config.api_key)
    try:
        with anyio.fail_after(config.connect_timeout):
            return await AsyncSandbox.create(
                config.template,
                timeout=config.lifetime,
                allow_internet_access=config.network,
                api_key=api_key,
            )
    except AuthenticationException:
        message = "E2B refused the API key. Set E2B_API_KEY to one from your E2B dashboard."
        raise RemoteError("E2B_LOGIN_FAILED", message) from None
    except Exception as error:
        cause = redact(said(error), [api_key])
        message = f"E2B made no sandbox: {cause}. Check the template, your quota and the network."
        raise RemoteError("E2B_UNAVAILABLE", message) from None


async def _renew(sandbox: AsyncSandbox, lifetime: int, warn: Callable[[str], object]) -> None:
    name, failing = f"E2B sandbox {sandbox.sandbox_id}", False
    while True:
        await anyio.sleep(lifetime / 3)
        try:
            with anyio.fail_after(lifetime / 3):
                await sandbox.set_timeout(lifetime)
            failing = False
        except SandboxNotFoundException:
            warn(f"{name} has ended, and its files with it. Restart dsh for a new one.")
            return
        except Exception as error:
            if not failing:
                warn(f"{name} was not renewed ({said(error)}). Copy out what you need.")
            failing = True
