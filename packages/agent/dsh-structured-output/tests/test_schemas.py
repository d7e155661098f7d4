import pytest

from dsh_kernel import DshError
from dsh_structured_output import output_of_schema

DRAFT_7 = "http://json-schema.org/draft-07/schema#"


@pytest.mark.parametrize(
    ("schema", "problem"),
    [
        ({"$schema": []}, "must be a string"),
        ({"properties": {"a": {"$ref": "#/$defs/nope"}}}, "refers to #/.defs/nope"),
        ({"items": {"$ref": "other.json"}}, "refers to other.json"),
    ],
)
def test_a_broken_schema_is_refused_before_any_work(schema, problem):
    with pytest.raises(DshError, match=problem):
        output_of_schema(schema)


@pytest.mark.parametrize(
    "schema",
    [
        {"$defs": {"n": {"type": "integer"}}, "items": {"$ref": "#/$defs/n"}},
        {"$schema": DRAFT_7, "definitions": {"n": {}}, "items": [{"$ref": "#/definitions/n"}]},
        {"$schema": "urn:unknown", "items": {"const": 1}, "default": {"$ref": "only data"}},
        {"items": {"anyOf": [{"type": "integer"}, {"$ref": "#"}, {"$ref": DRAFT_7}]}},
    ],
)
async def test_sound_references_are_followed(bench, schema):
    output = output_of_schema(schema)
    async with bench() as b:
        with output.expected_of(b.agent):
            await b.call("structured_output", value=[1])
    assert (output.value, output.problem) == ([1], None)


@pytest.mark.parametrize(
    ("schema", "arguments", "problem"),
    [
        ({"required": ["n"]}, {"n": 1}, 'in the argument "value"'),
        ({"$ref": "#"}, {"value": 1}, "in a circle"),
    ],
)
async def test_an_unusable_answer_is_never_taken_for_null(bench, schema, arguments, problem):
    output = output_of_schema(schema)
    async with bench() as b:
        with output.expected_of(b.agent):
            await b.say("go", *[[("structured_output", arguments)]] * 3)
    assert problem in output.problem
