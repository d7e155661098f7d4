import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from dsh_kernel import UNICODE, decode_text

texts = st.text().filter(lambda text: not text.startswith("\ufeff"))


@settings(max_examples=500)
@given(texts, st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "utf-32"]))
@example("✓", "utf-8")
@example("\x1b[0m→", "utf-8")
@example("+/v8 é", "utf-8")
@example("# coding: cp1252\né", "utf-8")
def test_unicode_is_never_misread(text, encoding):
    if not (encoding == "utf-16" and text.startswith("\0")):  # That is the mark of UTF-32.
        assert decode_text(text.encode(encoding)) == text


@given(st.text(st.characters(codec="cp1252")))
def test_what_is_not_unicode_is_windows_1252(text):
    assert decode_text(f"“{text}”".encode("cp1252")) == f"“{text}”"


@given(st.binary())
def test_any_bytes_open(data):
    assert len(decode_text(data)) <= len(data)


def test_a_caller_may_take_only_unicode():
    with pytest.raises(UnicodeError):
        decode_text("café".encode("cp1252"), UNICODE)
