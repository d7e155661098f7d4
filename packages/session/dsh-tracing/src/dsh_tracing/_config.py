"""The settings under `[tracing]`."""

import re
from contextlib import suppress
from urllib.parse import SplitResult, urlsplit

from pydantic import Field, field_validator

from dsh_kernel import Config, Secret

_PATH = "/v1/traces"


class TracingConfig(Config):
    endpoint: str
    """Your collector's OTLP/HTTP address. `/v1/traces` is added, unless it ends in that."""
    headers: dict[str, Secret] = Field(default={}, repr=False)
    """Sent with each request, as for the collector's key."""
    content: bool = False
    """Whether spans also hold prompts, answers, tools' arguments and results, and errors' text."""
    service_name: str = Field(default="dsh", min_length=1)
    """The `service.name` of every span."""
    attributes: dict[str, str] = Field(default={})
    """More attributes of the resource, such as a user or a deployment."""
    exit_timeout: float = Field(default=2, ge=0, le=10)
    """Seconds for which the last spans may hold up an exit."""

    @field_validator("endpoint")
    @classmethod
    def _an_address(cls, text: str) -> str:
        with suppress(ValueError):
            url = urlsplit(text)
            is_plain = re.fullmatch(r"[!-~]+", text) and "@" not in url.netloc and url.port != 0
            if is_plain and url.scheme in ("http", "https") and (url.hostname or "").encode("idna"):
                return text
        raise ValueError("it must be an address like http://127.0.0.1:4318. A key goes in headers")

    @property
    def url(self) -> SplitResult:
        url = urlsplit(self.endpoint)
        return url._replace(path=url.path.rstrip("/").removesuffix(_PATH) + _PATH)
