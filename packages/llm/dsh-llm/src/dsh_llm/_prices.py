from pydantic import Field

from dsh_kernel import Config
from dsh_llm._streams import Usage


class Price(Config):
    """Dollars for a million tokens. Cached tokens with no price of their own cost as input."""

    input: float = Field(ge=0, allow_inf_nan=False)
    """Dollars for a million tokens."""
    output: float = Field(ge=0, allow_inf_nan=False)
    """Likewise."""
    cache_read: float | None = Field(default=None, ge=0, allow_inf_nan=False)
    """Defaults to `input`."""
    cache_write: float | None = Field(default=None, ge=0, allow_inf_nan=False)
    """Defaults to `input`."""

    def of(self, usage: Usage) -> float:
        items = (
            (usage.input_tokens, self.input),
            (usage.output_tokens, self.output),
            (usage.cache_read_tokens, self.cache_read),
            (usage.cache_write_tokens, self.cache_write),
        )
        return (
            sum((count or 0) * (self.input if rate is None else rate) for count, rate in items)
            / 1e6
        )


def dollars(cost: float | None) -> str:
    """For people. Neither an unknown cost nor a tiny one reads as zero."""
    if cost is None:
        return "unknown"
    if 0 < cost < 0.0001:
        return "<$0.0001"
    return f"${cost:.4f}" if 0 < cost < 1 else f"${cost:,.2f}"
