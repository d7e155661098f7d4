import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from dsh_kernel import parse_loose_json

texts = st.text('/*,]}{["\\\n a')
values = st.recursive(texts, lambda inner: st.lists(inner) | st.dictionaries(texts, inner))


@given(values)
def test_strict_json_keeps_its_meaning(value):
    assert parse_loose_json(json.dumps(value, indent=1)) == value


def test_comments_and_trailing_commas_are_read():
    assert parse_loose_json('{"a": [1, /* x\n */], // "y\n}') == {"a": [1]}


@pytest.mark.parametrize(
    ("text", "error"),
    [("/* a\n b */ {x}", "line 2 column 8"), ('{"a": 1, "a": 2}', "twice"), ("[,]", "column 2")],
)
def test_an_error_says_where(text, error):
    with pytest.raises(ValueError, match=error):
        parse_loose_json(text)
