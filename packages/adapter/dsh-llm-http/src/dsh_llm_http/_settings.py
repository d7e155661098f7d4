from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Literal, NamedTuple

from pydantic import Field

from dsh_kernel import Config, Secret, unpacks_first
from dsh_llm import ModelInfo, Price

SendReasoning = Literal["never", "signed", "own", "always"]
"""Which past reasoning goes back to the model. It never gets another model's.

`signed` is what it signed, `own` is all that it wrote, and `always` adds empty reasoning to the
assistant messages that have none.
"""


class ModelConfig(Config):
    window: int | None = Field(default=None, gt=0, le=10**12)
    """In tokens. Left unset, it is the server's or the catalogue's."""
    max_output_tokens: int | None = Field(default=None, gt=0)
    """For one answer. With only `window` set, a known cap shrinks to a quarter of it at most."""
    takes_images: bool | None = None
    """Whether the model can see. If unknown, images are sent until the server refuses them."""
    reasoning_effort: str | None = None
    """One of the vendor's levels, such as `high`, or `off`."""
    price: Price | None = None
    """Replaces the server's and the catalogue's. With none at all, the cost is unknown."""
    reasoning_efforts: list[str] | None = None
    """The levels that the model has, where the server or the catalogue is wrong."""

    def over(self, info: ModelInfo) -> ModelInfo:
        cap = info.max_output_tokens
        if cap and self.window:
            cap = min(cap, max(1, self.window // 4))  # Leave room for the prompt.
        efforts = None if self.reasoning_efforts is None else tuple(self.reasoning_efforts)
        own = ModelInfo(self.window, self.max_output_tokens, efforts, self.takes_images, self.price)
        return own.over(replace(info, max_output_tokens=cap))


class EndpointConfig(ModelConfig):
    """The inherited settings apply to every model, and `models` overrides them for one."""

    providers: list[str] | None = Field(default=None, min_length=1)
    """The names before the slash. Under other names, the vendor's variables are not read."""
    base_url: str | None = None
    """Replaces the vendor's address, and its `_BASE_URL` variable."""
    api_key: Secret | None = Field(default=None, repr=False)
    """Replaces the vendor's `_API_KEY` variable, and a key from `dsh login`."""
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


@unpacks_first(8)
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
    catalogue: str | None = None
    """Its name in the catalogue."""
    guess: Callable[[str], ModelInfo] | None = None
    """What the name of a model shows, for one that is newer than the catalogue."""
    discovery: Literal["anthropic", "openrouter", "ollama", "compatible"] | None = None
    """How its server tells of its models."""
    recommended: str | None = None
    account: str | None = None
    """The provider whose stored key and list of models it shares."""
    token_variable: str | None = None
    """Holds a bearer token, which serves in place of a key."""
    needs_key: bool = True
    """Whether its own address does."""
    is_preset: bool = False
    """Whether it gives way to another slot that claims its name."""
