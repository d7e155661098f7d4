"""What each Claude model accepts, worked out from its name."""

import re
from dataclasses import dataclass

from dsh_testing.model_server._seen import Json, require

# Anthropic writes 5-5 where OpenRouter writes 5.5.
_NAME = re.compile(r"claude-(haiku|sonnet|opus|fable|mythos)-(\d+)(?:[-.](\d))?(?:-\d{8})?")
_ADVICE = 'Use "thinking.type.adaptive" and "output_config.effort" to control thinking behavior.'


@dataclass(frozen=True)
class Claude:
    line: str
    version: tuple[int, int]

    @property
    def window(self) -> int:
        return 1_000_000 if self.version >= (4, 6) else 200_000

    @property
    def max_tokens(self) -> int:
        return 128_000 if self.version >= (4, 6) else 64_000

    @property
    def binds_thinking(self) -> bool:
        return self.version >= ((5, 1) if self.line in ("fable", "mythos") else (5, 5))

    @property
    def thinking_types(self) -> dict[str, bool]:
        always = self.line in ("fable", "mythos") or (self.binds_thinking and self.line != "haiku")
        return {
            "adaptive": self.version >= (4, 6),
            "between_tools": always and self.line == "sonnet",
            "disabled": not always,
            "enabled": self.version < (4, 7),
        }

    @property
    def efforts(self) -> dict[str, bool]:
        some = self.version >= ((4, 5) if self.line == "opus" else (4, 6))
        higher = {"xhigh": self.version >= (4, 7), "max": self.version >= (4, 6)}
        return dict.fromkeys(("low", "medium", "high"), some) | higher

    def hides_thinking(self, body: Json) -> bool:
        default = "omitted" if self.version >= (4, 7) else "summarized"
        return (body.get("thinking", {}).get("display") or default) != "summarized"

    def check(self, body: Json) -> None:
        model, asked = body["model"], body["max_tokens"]
        require(self != Claude("sonnet", (4, 5)), f"model: {model}", 404)
        require(
            asked <= self.max_tokens,
            f"max_tokens: {asked} > {self.max_tokens}, which is the maximum allowed number of "
            f"output tokens for {model}",
        )
        if "thinking" in body:
            self._check_thinking(body["thinking"], asked)
        if effort := body.get("output_config", {}).get("effort"):
            levels = [level for level, supported in self.efforts.items() if supported]
            require(levels, "This model does not support the effort parameter.")
            require(
                effort in levels,
                f"This model does not support effort level '{effort}'. "
                f"Supported levels: {', '.join(sorted(levels))}.",
            )

    def _check_thinking(self, thinking: Json, max_tokens: int) -> None:
        kind = thinking["type"]
        require(
            self.thinking_types.get(kind),
            "adaptive thinking is not supported on this model"
            if kind == "adaptive"
            else f'"thinking.type.{kind}" is not supported for this model. {_ADVICE}',
        )
        budget, field = thinking.get("budget_tokens"), f"thinking.{kind}.budget_tokens"
        if kind != "enabled":
            require(budget is None, f"{field}: Extra inputs are not permitted")
            return
        require(budget is not None, f"{field}: Field required")
        budget = thinking["budget_tokens"]
        require(budget >= 1024, f"{field}: Input should be greater than or equal to 1024")
        require(budget < max_tokens, "`max_tokens` must be greater than `thinking.budget_tokens`.")


def claude_named(model: str) -> Claude | None:
    """`None` for a made-up name such as `claude-test`."""
    found = _NAME.fullmatch(model)
    return Claude(found[1], (int(found[2]), int(found[3] or 0))) if found else None
