"""Rules that allow, ask about or deny calls, by tool, command pattern and path."""

from collections.abc import AsyncIterator

from pydantic import Field, ValidationInfo, field_validator

from dsh_kernel import Config, Events, plugin
from dsh_rules._record import Ruled

__all__ = ["Ruled", "RulesConfig", "rules"]


class RulesConfig(Config):
    allow: list[str] = Field(default=[])
    """Calls whose approval is given in advance. It never widens the sandbox."""
    ask: list[str] = Field(default=[])
    """Calls that need approval. It wins over `allow`."""
    deny: list[str] = Field(default=[])
    """Calls that are refused. It wins over both."""

    @field_validator("allow", "ask", "deny")
    @classmethod
    def _well_formed(cls, texts: list[str], info: ValidationInfo) -> list[str]:
        for text in texts:
            from dsh_rules._rule import parse_rule

            parse_rule(text, allows=info.field_name == "allow")
        return texts


@plugin
async def rules(config: RulesConfig, events: Events) -> AsyncIterator[None]:
    if not (config.allow or config.ask or config.deny):
        yield
        return
    # Most profiles have no rules, and should not pay for these modules.
    from dsh_rules._enforcer import Enforcer
    from dsh_rules._judge import Judge

    with Enforcer(Judge(config.allow, config.ask, config.deny)).listening(events):
        yield
