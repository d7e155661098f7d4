from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from dsh_mcp._schema import adapt

KEYS = st.sampled_from(
    ["type", "properties", "items", "anyOf", "allOf", "required", "$ref", "$defs", "not", "p"]
)
LEAVES = st.sampled_from(["object", "array", "#", "#/$defs/p", "#/anyOf/0", "p", True, None, 1])
JSON = st.recursive(
    LEAVES, lambda x: st.lists(x, max_size=2) | st.dictionaries(KEYS, x, max_size=3)
)


@given(st.dictionaries(KEYS, JSON, max_size=4))
def test_any_schema_is_refused_or_becomes_a_plain_object(schema):
    with suppress(ValueError):
        adapted = adapt(schema)
        assert adapted["type"] == "object"
        assert not adapted.keys() & {"anyOf", "allOf", "not", "$ref"}


def test_references_are_inlined_and_recursion_is_cut():
    node = {"type": "object", "properties": {"next": {"$ref": "#/$defs/Node"}}}
    assert adapt({"$ref": "#/$defs/Node", "$defs": {"Node": node}}) == {
        "type": "object",
        "properties": {"next": {"type": "object"}},
    }


def test_parameters_named_like_keywords_survive():
    schema = {"type": "object", "properties": {"title": {"type": "string", "pattern": r"\p{L}"}}}
    assert adapt(schema) == schema


def test_older_spellings_are_modernised():
    adapted = adapt({"properties": {"p": {"type": "array", "required": True}}})
    assert adapted["properties"] == {"p": {"type": "array", "items": {}}}


def test_a_schema_that_multiplies_is_refused():
    levels = {f"d{n}": {"anyOf": [{"$ref": f"#/$defs/d{n + 1}"}] * 9} for n in range(12)}
    with pytest.raises(ValueError, match="over 5000 parts"):
        adapt({"$ref": "#/$defs/d0", "$defs": levels})
