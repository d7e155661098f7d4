"""One server's sign-in, as `Credentials` keeps it. The SDK is not needed to look it up."""

import base64
import hashlib
import json
import shlex
import zlib
from collections.abc import Sequence
from contextlib import suppress
from typing import Literal

from dsh_credentials import MAX_KEY_LENGTH, Credentials
from dsh_kernel import DshError
from dsh_mcp._config import McpConfig, address_of
from dsh_secrets import redact_urls

SIGN_IN_NEEDED = "MCP_SIGN_IN_NEEDED"


class SignIn:
    """It belongs to the server's exact address, whatever a profile calls the server."""

    def __init__(
        self, server: str, config: McpConfig, credentials: Credentials | None, profile: str
    ) -> None:
        self.server = server
        self.config = config
        self.tokens: set[str] = set()
        """Every token that was used, for cutting out of messages."""
        self.unreadable: DshError | None = None
        """Why the last read failed. A server that needs no sign-in works all the same."""
        self._credentials = credentials
        self._profile = profile
        self._last_seen: str | None = None

    def command(self, scopes: Sequence[str] = ()) -> str:
        """What the user types to sign in."""
        words = ["dsh", "mcp", "login", self.server]
        words += ["--profile", self._profile] if self._profile != "default" else []
        return shlex.join([*words, *(f"--scope={scope}" for scope in scopes)])

    async def read(self) -> str | None:
        """The SDK's record of the tokens and of the client that they were issued to."""
        self._last_seen = await self._stored()
        return _unpacked(self._last_seen)

    async def state(self) -> Literal["none", "ended", "signed in"]:
        """The SDK keeps a record also of a sign-in that could not be renewed."""
        with suppress(ValueError):
            match json.loads(await self.read() or "{}"):
                case {"tokens": dict(), "failure": {"kind": "authorization_required"}}:
                    return "ended"
                case {"tokens": dict()}:
                    return "signed in"
        return "none"

    async def has_changed(self) -> bool:
        return await self._stored() != self._last_seen

    async def swap(self, expected: str | None, record: str | None) -> bool:
        if self._credentials is None:
            raise DshError("NO_PROVIDER", "This profile stores no keys. Add [credentials] to it.")
        old, new = await self._credentials.key(*self._entry()), record and _packed(record)
        if _unpacked(old) != expected or not await self._credentials.swap(*self._entry(), old, new):
            return False
        self._last_seen = new
        return True

    async def forget(self) -> bool:
        return self._credentials is not None and await self._credentials.remove(self._entry()[0])

    async def _stored(self) -> str | None:
        self.unreadable = None
        try:
            return await self._credentials.key(*self._entry()) if self._credentials else None
        except DshError as error:
            self.unreadable = error
            return None

    def _entry(self) -> tuple[str, str]:
        """A name and an address may be shown, and a URL may hold a key."""
        url = address_of(self.config)
        digest = hashlib.sha256(url.encode(errors="surrogatepass")).hexdigest()
        return f"mcp:{digest[:32]}", redact_urls(url)


def _packed(record: str) -> str:
    """A key holds no quotes or spaces, and has a limit that plain base64 would soon reach."""
    key = base64.urlsafe_b64encode(zlib.compress(record.encode())).decode()
    if len(key) > MAX_KEY_LENGTH:
        message = f"Its tokens take over {MAX_KEY_LENGTH:,} characters. Ask for fewer oauth.scopes."
        raise DshError("MCP_ERROR", message)
    return key


def _unpacked(key: str | None) -> str | None:
    """A damaged record counts as none, so that the next sign-in replaces it."""
    with suppress(ValueError, zlib.error):
        return zlib.decompress(base64.urlsafe_b64decode(key or "")).decode()
    return None
