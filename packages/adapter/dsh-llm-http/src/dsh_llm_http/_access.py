"""Which key a slot has: its own, the environment's, or else a stored one."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from dsh_credentials import Credentials, StoredKey
from dsh_kernel import DshError, FromEnv
from dsh_llm import Account, LlmError
from dsh_llm_http._endpoint import Endpoint, find_endpoint, is_vendors_slot
from dsh_llm_http._settings import EndpointConfig, Vendor


@dataclass(frozen=True)
class Access:
    vendor: Vendor
    config: EndpointConfig
    slot: str
    credentials: Credentials | None = None
    env: Mapping[str, str] | None = field(default=None, repr=False)

    @property
    def is_vendors(self) -> bool:
        return is_vendors_slot(self.vendor, self.config)

    @property
    def name(self) -> str:
        if self.config.providers and not self.is_vendors:
            return self.config.providers[0]
        return self.vendor.account or self.vendor.name

    def account(self) -> Account:
        address, recommended = "", self.vendor.recommended if self.is_vendors else None
        try:
            endpoint = find_endpoint(self.vendor, self.config, self.slot, self.env)
            address = endpoint.address
            stored = self._stored_key(endpoint)
        except DshError as error:
            return Account(self.name, address, problem=str(error), recommended=recommended)
        source = endpoint.key_source if endpoint.key else stored and stored.source
        return Account(self.name, address, source, recommended=recommended)

    async def endpoint(self, *, fresh: bool = False) -> Endpoint:
        """`fresh` has a stored command print its key again."""
        endpoint = find_endpoint(self.vendor, self.config, self.slot, self.env)
        try:
            if (stored := self._stored_key(endpoint)) and self.credentials:
                key = await self.credentials.key(self.name, endpoint.address, fresh=fresh)
                remedy = f"The key is from {stored.source}. Replace it: dsh login {self.name}"
                return endpoint._replace(key=key, key_source=stored.source, key_remedy=remedy)
        except DshError as error:
            raise LlmError.of(error.code, str(error)) from None
        if endpoint.key:
            return endpoint._replace(key_remedy=f"Check the key in {endpoint.key_source}.")
        remedy = f"Set the key in {endpoint.key_source}, or run `dsh login {self.name}`."
        return endpoint._replace(key_remedy=remedy)

    def _stored_key(self, endpoint: Endpoint) -> StoredKey | None:
        """The one to use. Raises if the endpoint needs a key and would be left without."""
        if endpoint.key:
            return None
        stored = self.credentials.list().get(self.name) if self.credentials else None
        if stored and stored.is_for(endpoint.address):
            return stored
        if self._needs_key(endpoint):
            raise LlmError.of("MISSING_CREDENTIAL", self._how_to_get_one(endpoint, stored))
        return None

    def _needs_key(self, endpoint: Endpoint) -> bool:
        if isinstance(self.config.api_key, FromEnv):
            return True
        if not self.is_vendors:
            return False
        if self.vendor.key_is_optional and endpoint.address != self.vendor.base_url:
            return False
        return self.vendor.needs_key

    def _how_to_get_one(self, endpoint: Endpoint, stored: StoredKey | None) -> str:
        source = endpoint.key_source
        lacking = f"{source} is not set"
        if stored:
            lacking += f", and the stored key is for {stored.address}, not {endpoint.address}"
        setting = f"export {source}=..." if source.isidentifier() else 'api_key = { env = "NAME" }'
        return (
            f"{lacking}. Set it ({setting}), or run `dsh login` to store the key of this or "
            "another vendor, or choose another model with --model."
        )
