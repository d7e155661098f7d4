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
    window: int | None = Field(default=None, gt=0)
    max_output_tokens: int | None = Field(default=None, gt=0)
    takes_images: bool | None = None
    reasoning_effort: str | None = None
    price: Price | None = None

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
    api_key: Secret | None = Field(default=None, repr=False)
    headers: dict[str, Secret] = Field(default={}, repr=False)
    extra_body: dict[str, object] = Field(default={})
    progress_timeout: float = Field(default=300, gt=0)
    send_reasoning: SendReasoning | None = None
    models: dict[str, ModelConfig] = Field(default={})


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
