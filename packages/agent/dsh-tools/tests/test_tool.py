from pydantic import Field

from dsh_tools import ToolArgs, tool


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
