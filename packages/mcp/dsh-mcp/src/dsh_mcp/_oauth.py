"""The SDK's OAuth client, set up from a profile. It never opens a browser by itself."""

import re
from collections.abc import Sequence
from contextlib import suppress
from urllib.parse import urlsplit

from mcp.client.auth.extensions.client_credentials import SignedJWTParameters
from mcp.client.oauth import (
    AuthorizationRequiredError,
    Discovery,
    InMemoryOAuthStore,
    OAuthApp,
    OAuthError,
    OAuthSteps,
    PreRegistrationRequiredError,
    RegisteredClient,
    ServerSettings,
    StepContext,
    StoredTokens,
    StoreKey,
    UserAuth,
    client_credentials,
)
from typing_extensions import override

from dsh_kernel import DshError, describe, reveal
from dsh_mcp._config import OAuthConfig, address_of
from dsh_mcp._sign_in import SIGN_IN_NEEDED, SignIn
from dsh_mcp._transports import routed_client

# A server chooses these, and the user is told to paste them into a shell.
_SCOPE = re.compile(r"[\w.:/@+=-]{1,200}", re.ASCII)
_MAX_SCOPES = 30
# The SDK's advice is for programmers.
_ADVICE = re.compile(r"\. (?:[^.]|\.\S)*(?:ServerSettings|\w=).*", re.DOTALL)
_REMEDIES = {
    "insecure_server_url": "A sign-in needs an https:// address",
    "issuer_mismatch": "If you trust it, set oauth.allow_issuer_mismatch = true",
    "issuer_not_listed": "Check oauth.issuer",
    "port_unavailable": "Free that port, or change oauth.redirect_uri",
    "assertion_provider_failed": "Check oauth.private_key and oauth.algorithm",
    "network_error": "Check the server's url and your network",
    "resource_mismatch": "Check the server's url",
    "access_denied": "Sign in again, and allow access in the browser",
    "expired": "Sign in again. The browser must be able to reach this machine's localhost",
}


def auth_for(sign_in: SignIn, more_scopes: Sequence[str] = ()) -> UserAuth | None:
    """`None` for a server whose settings hold a token or a password."""
    url, oauth = address_of(sign_in.config), sign_in.config.oauth or OAuthConfig()
    if sign_in.config.has_own_token or "@" in urlsplit(url).netloc:
        return None
    try:
        app = OAuthApp(
            "dsh",
            store=_Store(sign_in),
            client_metadata_url=oauth.client_metadata_url,
            server_settings={url: _settings(oauth)},
            steps=_Steps(oauth, more_scopes),
            http_client_factory=routed_client,
        )
    except ValueError as error:
        raise DshError("INVALID_OAUTH", f"its oauth settings are wrong: {error}") from None
    return app.auth(url, user_id="local")


def explained(error: Exception, sign_in: SignIn) -> DshError:
    while isinstance(error, ExceptionGroup):
        error = error.exceptions[0]
    if isinstance(error, AuthorizationRequiredError):
        return DshError(SIGN_IN_NEEDED, _invitation(error, sign_in))
    reason = error.reason if isinstance(error, OAuthError) else ""
    problem = _ADVICE.sub("", str(error)).rstrip(".")
    remedy = _REMEDIES.get(reason)
    if isinstance(error, PreRegistrationRequiredError):
        problem = f"{error.issuer} does not let dsh register itself"
        remedy = "Register a client there, and set oauth.client_id and oauth.redirect_uri"
    elif reason == "network_error" and error.__cause__:
        problem += f": {describe(error.__cause__)}"
    return DshError("MCP_SIGN_IN_FAILED", ". ".join(filter(None, [problem, remedy])))


def _invitation(error: AuthorizationRequiredError, sign_in: SignIn) -> str:
    if sign_in.unreadable:
        return f"it needs you to sign in, but {sign_in.unreadable}"
    if error.challenge and error.challenge.insufficient_scope:
        scopes = list(filter(_SCOPE.fullmatch, error.challenge.scopes))[:_MAX_SCOPES]
        return f"it needs more rights than you granted. Run `{sign_in.command(scopes)}`"
    if error.reason == "no_tokens":
        return f"it answered HTTP 401, and needs you to sign in. Run `{sign_in.command()}`"
    return f"your sign-in is no longer valid. Run `{sign_in.command()}`"


def _settings(oauth: OAuthConfig) -> ServerSettings:
    acts_for_itself = oauth.grant == "client_credentials"
    client = _client(oauth, oauth.issuer) if oauth.issuer else None
    return ServerSettings(
        client=client,
        issuer=oauth.issuer if acts_for_itself or not client else None,
        grant=client_credentials if acts_for_itself else None,
        scopes=oauth.scopes or () if acts_for_itself else oauth.scopes,
        redirect_uri=oauth.redirect_uri,
        allow_fixed_redirect_uri=oauth.redirect_uri is not None,
        skip_issuer_metadata_validation=oauth.allow_issuer_mismatch,
    )


def _client(oauth: OAuthConfig, issuer: str) -> RegisteredClient | None:
    if not (name := oauth.client_id):
        return None
    signer = None
    if oauth.private_key:
        key, algorithm = reveal(oauth.private_key), oauth.algorithm
        signer = SignedJWTParameters(
            issuer=name, subject=name, signing_key=key, signing_algorithm=algorithm
        ).create_assertion_provider()
    secret = reveal(oauth.client_secret) if oauth.client_secret else None
    return RegisteredClient(
        issuer=issuer, client_id=name, client_secret=secret, assertion_provider=signer
    )


class _Steps(OAuthSteps):
    def __init__(self, oauth: OAuthConfig, more_scopes: Sequence[str]) -> None:
        self._oauth = oauth
        self._more_scopes = more_scopes

    @override
    async def select_scopes(self, ctx: StepContext, discovery: Discovery, /) -> list[str]:
        usual = await super().select_scopes(ctx, discovery)
        return list(dict.fromkeys([*usual, *self._more_scopes]))

    @override
    async def get_client(
        self, ctx: StepContext, discovery: Discovery, scopes: Sequence[str], /
    ) -> RegisteredClient:
        """A client that names no issuer has no secret, so the server may choose the issuer."""
        issuer = discovery.authorization_server.issuer
        public = None if self._oauth.issuer else _client(self._oauth, issuer)
        return public or await super().get_client(ctx, discovery, scopes)


class _Store:
    """A person's tokens are kept. The rest can be had again, and stays in memory."""

    def __init__(self, sign_in: SignIn) -> None:
        self._sign_in = sign_in
        self._passing = InMemoryOAuthStore()

    async def get(self, key: StoreKey, /) -> str | None:
        value = await (self._sign_in.read() if key.kind == "tokens" else self._passing.get(key))
        self._note_tokens(value)
        return value

    async def compare_and_set(
        self, key: StoreKey, expected: str | None, value: str | None, ttl: int | None, /
    ) -> bool:
        self._note_tokens(value)
        if key.kind != "tokens":
            return await self._passing.compare_and_set(key, expected, value, ttl)
        try:
            return await self._sign_in.swap(expected, value)
        except DshError as error:  # The SDK would hide any other error, and try again for long.
            raise OAuthError(str(error)) from None

    def _note_tokens(self, value: str | None) -> None:
        with suppress(ValueError):
            if value and (tokens := StoredTokens.model_validate_json(value).tokens):
                secret = tokens.client.client_secret if tokens.client else None
                found = (tokens.access_token, tokens.refresh_token, secret)
                self._sign_in.tokens.update(filter(None, found))
