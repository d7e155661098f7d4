"""What one round hands to the next."""

from typing import Literal, Self

from pydantic import ConfigDict, JsonValue, ValidationError, model_validator

from dsh_kernel import DshError, Value

MAX_CHARACTERS = 16_384


class Report(Value):
    model_config = ConfigDict(extra="forbid", str_strip_whitespace=True)

    status: Literal["continue", "complete", "blocked"]
    summary: str
    evidence: list[str]
    next_steps: list[str]
    blocker: str

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        rules = {
            "the summary is empty": not self.summary,
            "continue needs nextSteps": self.status == "continue" and not any(self.next_steps),
            "complete needs evidence": self.status == "complete" and not any(self.evidence),
            "complete allows no nextSteps": self.status == "complete" and any(self.next_steps),
            "blocked needs a blocker": self.status == "blocked" and not self.blocker,
            "only blocked has a blocker": self.status != "blocked" and bool(self.blocker),
            f"it is over {MAX_CHARACTERS} characters": len(self.model_dump_json()) > MAX_CHARACTERS,
        }
        if broken := [rule for rule, is_broken in rules.items() if is_broken]:
            raise ValueError("; ".join(broken))
        return self


def read_report(value: JsonValue) -> Report:
    try:
        return Report.model_validate(value)
    except ValidationError as invalid:
        problem = invalid.errors()[0]["msg"].removeprefix("Value error, ")
        raise DshError("INVALID_REPORT", f"its report is unusable: {problem}") from None
