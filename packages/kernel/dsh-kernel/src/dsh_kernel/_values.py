"""The two edges that every package meets: settings and stored values."""

import os

from pydantic import BaseModel, ConfigDict
from pydantic.alias_generators import to_camel

from dsh_kernel._errors import DshError


class Config(BaseModel):
    """A plugin's settings. Unknown keys and wrong types are errors."""

    model_config = ConfigDict(
        frozen=True, extra="forbid", strict=True, defer_build=True, hide_input_in_errors=True
    )


class FromEnv(Config):
    """`{ env = "NAME" }` in a profile: a value that stays in the environment until it is used."""

    env: str

    def look_up(self) -> str:
        """Its value now, or nothing. A harness with an environment of its own looks there."""
        return os.environ.get(self.env, "")


Secret = str | FromEnv


def reveal(secret: Secret) -> str:
    """The value behind a setting. Call it at each use, and never log the result."""
    if isinstance(secret, str):
        return secret
    if value := secret.look_up():
        return value
    raise DshError("MISSING_ENV", f"{secret.env} is not set. Set it: export {secret.env}=...")


class Value(BaseModel):
    """A frozen value that is stored or sent as JSON, with camelCase keys."""

    model_config = ConfigDict(
        frozen=True,
        defer_build=True,
        alias_generator=to_camel,
        validate_by_name=True,
        serialize_by_alias=True,
        allow_inf_nan=False,
    )
