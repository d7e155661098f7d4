from collections.abc import Mapping
from typing import Literal, NamedTuple

from pydantic import Field

from dsh_kernel import Config, Secret
from dsh_llm import ModelInfo, Price

SendReasoning = Literal["never", "signed", "own", "always"]
"""Which past reasoning goes back to the model. It never gets another model's.

`signed` is what it signed, `own` is all that it wrote, and `always` adds empty reasoning to the
assistant messages that have none.
"""


class ModelConfig(Config):
    window: int | None = Field(default=None, gt=0, le=10**12)
    """In tokens. Left unset, it is the vendor's, if dsh knows it."""
    max_output_tokens: int | None = Field(default=None, gt=0)
    """For one answer. With only `window` set, a known cap shrinks to a quarter of it at most."""
    takes_images: bool | None = None
    """Whether the model can see. Left unset, images are sent until the server refuses them."""
    reasoning_effort: str | None = None
    """One of the vendor's levels, such as `high`, or `off`."""
    price: Price | None = None
    """Without one, the cost is unknown."""

    def over(self, info: ModelInfo) -> ModelInfo:
        cap = info.max_output_tokens
        if cap and self.window:
            cap = min(cap, max(1, self.window // 4))  # Leave room for the prompt.
        return ModelInfo(
            self.window or info.window,
            self.max_output_tokens or cap,
            info.reasoning_efforts,
            info.takes_images if self.takes_images is None else self.takes_images,
            self.price or info.price,
        )


class EndpointConfig(ModelConfig):
    """The inherited settings apply to every model, and `models` overrides them for one."""

    providers: list[str] | None = Field(default=None, min_length=1)
    """The names before the slash. Under other names, the vendor's variables are not read."""
    base_url: str | None = None
    """Replaces the vendor's address, and its `_BASE_URL` variable."""
    api_key: Secret | None = Field(default=None, repr=False)
    """Replaces the vendor's `_API_KEY` variable."""
    headers: dict[str, Secret] = Field(default={}, repr=False)
    """More headers for every request."""
    extra_body: dict[str, object] = Field(default={})
    """More fields for every request, which replace dsh's own."""
    progress_timeout: float = Field(default=300, gt=0)
    """Seconds without new content before a call fails. Keep-alives do not count."""
    send_reasoning: SendReasoning | None = None
    """Which past reasoning goes back to the model. Each vendor has its own default."""
    models: dict[str, ModelConfig] = Field(default={})
    """What differs for one model, by its id."""


class Vendor(NamedTuple):
    """What a provider assumes where its settings are silent."""

    name: str
    base_url: str
    url_variable: str
    key_variable: str
    key_is_optional: bool = False
    """Whether another server at `url_variable` may be asked without a key."""
    any_model: ModelInfo = ModelInfo()
    models: Mapping[str, ModelInfo] = {}
    reasoning_effort: str | None = None
