"""Each parser gives a right result or a clear error, whatever it reads."""

import re

import pytest

from dsh_testing.fuzzing import attempts


@pytest.fixture(
    params=[1, pytest.param(20, marks=[pytest.mark.slow, pytest.mark.timeout(900)])],
    ids=["quick", "long"],
)
def fuzz(request):
    """`for attempt in fuzz(100)`. The slow tier makes twenty times as many."""
    return lambda count: attempts(count * request.param)


@pytest.fixture
def require_clear():
    """Fails for a message that only passes on one of Python's own exceptions."""

    def require(message):
        assert not re.search(r"\b(?!Rpc)[A-Z][A-Za-z]+Error: ", message), message[:300]

    return require
