"""What each of OpenAI's models accepts, worked out from its name."""

import re
from dataclasses import dataclass

from dsh_testing.model_server._seen import Json, require

_NAME = re.compile(r"gpt-(\d+)(?:\.(\d+))?o?(?:-.+)?")
_RETIRED = ("gpt-5", "gpt-5-2025-08-07")
_SIXES_WITH_NO_EFFORT = ("gpt-6-sol", "gpt-6-luna", "gpt-6.1-terra")


@dataclass(frozen=True)
class Gpt:
    name: str
    version: tuple[int, int]

    @property
    def reasons(self) -> bool:
        return self.version >= (5, 0)

    @property
    def efforts(self) -> list[str]:
        levels = {
            "none": (5, 1) <= self.version < (6, 0) or self.name in _SIXES_WITH_NO_EFFORT,
            "minimal": self.version == (5, 0),
            **dict.fromkeys(("low", "medium", "high"), self.reasons),
            "xhigh": self.version >= (5, 2),
            "max": self.version >= (6, 0),
        }
        return [level for level, supported in levels.items() if supported]

    def check_chat(self, body: Json) -> None:
        self._check_exists()
        require(
            "codex" not in self.name,
            "This model is only supported in v1/responses and not in v1/chat/completions.",
            404,
            param="model",
        )
        if effort := body.get("reasoning_effort"):
            require(self.reasons, "Unrecognized request argument supplied: reasoning_effort")
            self._check_effort(effort, "reasoning_effort")
        effort = effort or ("medium" if self.version >= (5, 6) else "none")
        require(
            not (body.get("tools") and self.version >= (5, 4) and effort != "none"),
            f"Function tools with reasoning_effort are not supported for {self.name} in "
            "/v1/chat/completions. To use function tools, use /v1/responses or set "
            "reasoning_effort to 'none'.",
            param="reasoning_effort",
        )

    def check_responses(self, body: Json) -> None:
        self._check_exists()
        reasoning = body.get("reasoning") or {}
        for key in reasoning:
            require(
                self.reasons,
                f"Unsupported parameter: 'reasoning.{key}' is not supported with this model.",
                param=f"reasoning.{key}",
                code="unsupported_parameter",
            )
        if effort := reasoning.get("effort"):
            self._check_effort(effort, "reasoning.effort")

    def _check_exists(self) -> None:
        require(
            self.name not in _RETIRED,
            f"The model `{self.name}` does not exist or you do not have access to it.",
            404,
            code="model_not_found",
        )

    def _check_effort(self, effort: str, param: str) -> None:
        *most, last = map(repr, self.efforts)
        problem = (
            f"'{param}' does not support '{effort}' with this model"
            if param == "reasoning_effort"
            else f"'{effort}' is not supported with the '{self.name}' model"
        )
        require(
            effort in self.efforts,
            f"Unsupported value: {problem}. Supported values are: {', '.join(most)}, and {last}.",
            param=param,
            code="unsupported_value",
        )


def gpt_named(model: str) -> Gpt | None:
    """`None` for a made-up name such as `gpt-test`."""
    found = _NAME.fullmatch(model)
    return Gpt(model, (int(found[1]), int(found[2] or 0))) if found else None
