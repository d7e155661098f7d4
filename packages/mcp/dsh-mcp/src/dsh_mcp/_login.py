"""Signing in and out, which only `dsh mcp` does."""

import logging
import os
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager, suppress

import httpx2
from mcp.client.oauth import Challenge, OAuthError, UserAuth, authorize_in_browser

from dsh_kernel import DshError
from dsh_mcp._config import McpConfig, address_of
from dsh_mcp._oauth import auth_for, explained
from dsh_mcp._sign_in import SignIn
from dsh_mcp._transports import headers_of, routed_client
from dsh_secrets import child_environment, redact, url_secrets

logging.getLogger("mcp").addHandler(logging.NullHandler())


async def log_in(sign_in: SignIn, scopes: Sequence[str], secret_names: Collection[str]) -> str:
    """Returns what to tell the user."""
    name, oauth = sign_in.server, sign_in.config.oauth
    with _explaining(sign_in):
        auth = _auth(sign_in, scopes)
        if oauth and oauth.grant == "client_credentials":
            await auth.refresh()
            return f"The client credentials of {name} work. Nobody has to sign in."
        challenge = await _challenge_on_sse(sign_in.config)
        with _withheld(secret_names):
            await authorize_in_browser(auth, challenge)
        granted = (await auth.status()).scopes
    return f"Signed in to {name}" + (f", for: {' '.join(granted)}" if granted else ".")


async def log_out(sign_in: SignIn) -> bool:
    """Whether the tokens were revoked too. They are forgotten even if the settings are broken."""
    is_revoked = False
    with suppress(DshError, OAuthError):
        is_revoked = await _auth(sign_in).delete_tokens()
    await sign_in.forget()
    return is_revoked


def _auth(sign_in: SignIn, scopes: Sequence[str] = ()) -> UserAuth:
    if not (auth := auth_for(sign_in, scopes)):
        raise DshError("INVALID_USAGE", "its settings hold a token. Remove that to sign in instead")
    return auth


async def _challenge_on_sse(config: McpConfig) -> Challenge | None:
    """The SDK asks for a challenge with a POST, which the older transport does not take."""
    if config.transport != "sse":
        return None
    url, headers = address_of(config), headers_of(config) | {"Accept": "text/event-stream"}
    with suppress(httpx2.HTTPError):  # Discovery meets the same fault, and reports it.
        async with (
            routed_client(timeout=config.startup_timeout) as http,
            http.stream("GET", url, headers=headers) as response,
        ):
            return Challenge.from_response(response, url)
    return None


@contextmanager
def _withheld(names: Collection[str]) -> Iterator[None]:
    """The browser inherits this process's environment."""
    withheld = os.environ.keys() - child_environment(names, {}).keys()
    hidden = {name: os.environ.pop(name) for name in withheld}
    try:
        yield
    finally:
        os.environ.update(hidden)


@contextmanager
def _explaining(sign_in: SignIn) -> Iterator[None]:
    try:
        yield
    except (OAuthError, DshError) as error:
        failure = error if isinstance(error, DshError) else explained(error, sign_in)
        secrets = [*sign_in.tokens, *url_secrets(address_of(sign_in.config))]
        message = f"Signing in to {sign_in.server} failed: {str(failure).rstrip('.')}."
        raise DshError(failure.code, redact(message, secrets)) from None
