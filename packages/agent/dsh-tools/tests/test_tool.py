from itertools import product
from typing import Literal

from pydantic import Field, create_model, field_validator

from dsh_tools import ToolArgs, parameters_of, tool
from dsh_tools._arguments import _trimmed
from dsh_tools._flat_schema import flat_schema


def test_a_schema_is_trimmed_without_losing_arguments_named_like_keywords():
    class Args(ToolArgs):
        title: str = Field(description="Shown on top.")
        default: int | None = None
        hidden: bool = False

    async def post(args: Args):
        """Post a note
        to the board."""

    spec = tool(post, without=["hidden"]).spec
    assert (spec.name, spec.description) == ("post", "Post a note to the board.")
    assert spec.parameters == {
        "type": "object",
        "additionalProperties": False,
        "required": ["title"],
        "properties": {
            "title": {"type": "string", "description": "Shown on top."},
            "default": {"type": "integer"},
        },
    }


def by_pydantic(model):
    return _trimmed(model.model_json_schema())


def test_a_flat_schema_is_the_one_that_pydantic_gives():
    kinds = [
        (str, "x", [{}, {"min_length": 1}, {"pattern": "x"}, {"max_length": 3}]),
        (int, 2, [{}, {"ge": 1, "le": 9}, {"gt": 0}, {"lt": 9}, {"multiple_of": 2}]),
        (float, 0.5, [{}, {"gt": 0}]),
        (bool, False, [{}, {"strict": True}]),
        (Literal["a", "b"], "a", [{}]),
        (Literal["a"], "a", [{}]),
        (Literal[1, "a"], 1, [{}]),
        (list[str], [], [{}]),
        (int | str, 1, [{}]),
    ]
    extras = [{}, {"description": "Why."}, {"alias": "y"}, {"examples": [1]}]
    flat = 0
    for (kind, value, bounds), extra in product(kinds, extras):
        for annotation, default, bound in product((kind, kind | None), (..., None, value), bounds):
            field = Field(default, **bound, **extra)
            model = create_model("Args", __base__=ToolArgs, x=(annotation, field))
            flat += flat_schema(model, ToolArgs) is not None
            assert parameters_of(model) == by_pydantic(model), (annotation, field)
    assert flat > 50


def test_a_model_with_rules_of_its_own_is_left_to_pydantic():
    class Open(ToolArgs, extra="allow"):
        x: int

    class Anything(ToolArgs):
        x: int

        @field_validator("x", mode="plain")
        @classmethod
        def _take(cls, value):
            return value

    class Later(ToolArgs):
        x: "Defined"

    class Defined(ToolArgs):
        pass

    for model in (Open, Anything, create_model("Plain", x=int)):
        assert parameters_of(model) == by_pydantic(model)
    assert flat_schema(Later, ToolArgs) is None
