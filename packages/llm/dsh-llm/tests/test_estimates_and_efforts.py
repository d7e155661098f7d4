import pytest

from dsh_llm import LlmError, Message, check_effort, message_tokens, text_tokens


def test_wide_characters_count_for_more_than_ascii():
    assert (text_tokens("a" * 100), text_tokens("字" * 100)) == (25, 105)


def test_each_message_costs_its_text_and_some_framing():
    assert message_tokens([Message.from_user("a" * 100)] * 2) == 2 * (25 + 16)


def test_an_effort_is_refused_only_when_the_choices_are_known():
    for effort, choices in [(None, ["low"]), ("low", ["low"]), ("max", None), ("max", ())]:
        check_effort("a/b", effort, choices)
    with pytest.raises(LlmError, match=r'a/b has no reasoning effort "max"\. Choose from: low\.'):
        check_effort("a/b", "max", ["low"])
