"""An edit changes the bytes that it was asked to, and no others."""

import codecs
import errno
import json
import os
import re
import subprocess

import pytest
from hypothesis import HealthCheck, assume, given, settings
from hypothesis import strategies as st

from dsh_host.files import OPERATIONS
from dsh_portable.errors import HostError

reusing_the_file = settings(suppress_health_check=[HealthCheck.function_scoped_fixture])


@pytest.fixture
def file(tmp_path):
    return tmp_path / "f.txt"


def call(name, file, **arguments):
    """Through JSON both ways, as over a connection."""
    arguments = json.loads(json.dumps({"path": str(file), "policy": None, **arguments}))
    return json.loads(json.dumps(OPERATIONS[name](**arguments)))


def edit(file, old, new, replace_all=False):
    change = {"old": old, "new": new, "replace_all": replace_all}
    return call("edit_text", file, edit=change, expected=None)


def write(file, content, **rest):
    return call("write_text", file, content=content, expected=None, **rest)


def lines(file, first=1, **limits):
    window = {"first": first, "max_lines": 99, "max_line_chars": 999, "max_bytes": 9999, **limits}
    return call("read_lines", file, window=window)


def refusal(action, *arguments):
    with pytest.raises(HostError) as raised:
        action(*arguments)
    return raised.value


SAVED_AS = [
    ("utf-8", b"", "café 日本語 🙂"),
    ("utf-8", codecs.BOM_UTF8, "café"),
    ("utf-16-le", codecs.BOM_UTF16_LE, "café 日本語 🙂"),
    ("utf-16-be", codecs.BOM_UTF16_BE, "café 日本語 🙂"),
    ("utf-16-le", b"", "café au lait"),
    ("utf-16-be", b"", "café au lait"),
    ("utf-32-le", codecs.BOM_UTF32_LE, "café 🙂"),
    ("latin-1", b"", "café"),
    ("cp1252", b"", "“Größe” – naïve, 5 €"),
    ("gbk", b"", "这是一个中文注释"),
    ("gbk", b"", "中文"),
    ("big5", b"", "這是一個繁體中文的註解，請勿刪除"),
    ("shift_jis", b"", "これは日本語のコメントです。表示"),
    ("euc_jp", b"", "これは日本語のコメントです"),
    ("euc_kr", b"", "이것은 한국어 주석입니다"),
    ("cp1251", b"", "Это русский комментарий"),
    ("koi8-r", b"", "coding: koi8-r Это русский"),
]


@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize(("encoding", "mark", "comment"), SAVED_AS)
def test_a_file_is_read_and_changed_as_it_was_saved(file, encoding, mark, comment, ending):
    def saved(text):
        return mark + text.replace("\n", ending).encode(encoding)

    file.write_bytes(saved(f"n=1\n# {comment}\nend\n"))
    assert lines(file)["lines"] == ["n=1", f"# {comment}", "end"]
    edit(file, f"{comment}\nend", f"{comment}\nagain {comment}\nend")
    assert file.read_bytes() == saved(f"n=1\n# {comment}\nagain {comment}\nend\n")
    write(file, f"only\n{comment}\n")
    assert file.read_bytes() == saved(f"only\n{comment}\n")


def test_a_character_that_the_encoding_lacks_is_refused(file):
    file.write_bytes(b"caf\xe9 = 1\n")
    for error in (refusal(edit, file, "1", "日"), refusal(write, file, "日")):
        assert error.code == "FS_UNENCODABLE"
        assert "cp1252" in str(error)
    assert file.read_bytes() == b"caf\xe9 = 1\n"


def test_utf8_with_one_bad_byte_is_still_utf8(file):
    file.write_bytes("é ü 日本\n".encode() + b"\xff\n")
    assert lines(file)["lines"] == ["é ü 日本", "\ufffd"]
    edit(file, "ü", "ö")
    assert file.read_bytes() == "é ö 日本\n".encode() + b"\xff\n"


@reusing_the_file
@given(before=st.binary(max_size=40), after=st.binary(max_size=40))
def test_any_bytes_around_an_edit_survive(file, before, after):
    original = before + b" NEEDLE " + after
    file.write_bytes(original)
    try:
        edit(file, "NEEDLE", "THREAD")
    except HostError:
        assert file.read_bytes() == original
    else:
        assert file.read_bytes() == before + b" THREAD " + after


PIECES = st.lists(st.sampled_from(["a", "é", " ", "\n", "\r\n", "\r", "\f", "\u2028", "“", "５"]))


@reusing_the_file
@given(PIECES, PIECES, PIECES, PIECES, st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]))
def test_bytes_outside_the_span_are_identical(file, before, old, new, after, encoding):
    before, after = "".join(before) + "\n", "".join(after)
    old, new = f"<{''.join(old)}>", f"[{''.join(new).replace(chr(13), '')}]"
    assume("\r\r" not in old)
    file.write_bytes((before + old + after).encode(encoding))
    edit(file, old.replace("\r\n", "\n"), new)
    allowed = [before + new.replace("\n", ending) + after for ending in ("\n", "\r\n")]
    assert file.read_bytes() in [text.encode(encoding) for text in allowed]


@reusing_the_file
@given(st.text("ab\n"), st.text("ab\n", min_size=1, max_size=3), st.text("ab\n", max_size=3))
def test_replace_all_agrees_with_python_under_crlf(file, text, old, new):
    text = f"\n{text}{old}"
    file.write_bytes(text.replace("\n", "\r\n").encode())
    assert edit(file, old, new, replace_all=True)["replacements"] == text.count(old)
    assert file.read_bytes() == text.replace(old, new).replace("\n", "\r\n").encode()


def test_context_inside_the_span_keeps_its_mixed_endings(file):
    file.write_bytes(b"a\r\nb\nc\r\nd\r\n")
    edit(file, "a\nb\nc\nd", "a\nb\nC\nd")
    assert file.read_bytes() == b"a\r\nb\nC\r\nd\r\n"


@reusing_the_file
@given(st.text("ab\f\x85\u2028\n"), st.integers(1, 4), st.integers(1, 4))
def test_windows_agree_with_splitting_at_lf(file, text, first, width):
    file.write_bytes(text.replace("\n", "\r\n").encode())
    whole = [line.removesuffix("\n") for line in re.findall("[^\n]*\n|[^\n]+", text)]
    wanted = list(enumerate(whole, 1))[first - 1 : first + 1]
    found = lines(file, first, max_lines=2, max_line_chars=width)
    assert found["lines"] == [line[:width] for _, line in wanted]
    assert found["cut"] == [number for number, line in wanted if len(line) > width]
    assert found["total"] == len(whole)


def test_a_character_across_the_end_of_the_sample_is_no_evidence(file):
    file.write_bytes(b"x" * ((1 << 20) - 2) + "\n日本\n".encode())
    assert lines(file, 2)["lines"] == ["日本"]


@settings(reusing_the_file, max_examples=40)
@given(st.text("ab\n", max_size=60), st.text("ab\n", max_size=60), st.integers(0, 12))
def test_git_can_apply_the_diff(file, before, after, padding):
    assume(before != after)
    before, after = ("p\n" * padding + text + "\nq" * padding for text in (before, after))
    file.write_text(before)
    diff = write(file, after, dry_run=True)["diff"].replace(str(file), f"a/{file.name}")
    subprocess.run(["git", "apply"], input=diff, text=True, cwd=file.parent, check=True)
    assert file.read_text() == after


def test_the_diff_of_a_large_change_is_cut_and_says_so(file):
    file.write_text("".join(f"old {n}\n" for n in range(50_000)))
    diff = edit(file, "old", "new", replace_all=True)["diff"]
    assert len(diff) < 33_000
    assert diff.endswith("The rest of the diff is not shown\n")


def test_an_edit_past_the_size_limit_is_refused(file):
    file.write_text("a" * 100_000)
    assert refusal(edit, file, "a", "b" * 1000, True).code == "FS_TOO_LARGE"
    os.truncate(file, 33 << 20)
    assert refusal(edit, file, "a", "b").code == "FS_TOO_LARGE"


def test_a_full_disk_leaves_the_old_file_and_no_litter(file, monkeypatch):
    def full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    file.write_text("old")
    monkeypatch.setattr(os, "fsync", full)
    assert "No space" in str(refusal(write, file, "new"))
    assert [(each.name, each.read_text()) for each in file.parent.iterdir()] == [("f.txt", "old")]


@pytest.mark.parametrize("exists", [True, False])
def test_another_writer_during_the_commit_wins(file, monkeypatch, exists):
    if exists:
        file.write_text("old")
    monkeypatch.setattr(os, "fsync", lambda _: file.write_text("theirs"))
    assert refusal(write, file, "ours").code == (
        "FS_STALE_VERSION" if exists else "FS_NOT_OBSERVED"
    )
    assert file.read_text() == "theirs"


def test_a_new_file_follows_the_umask(file):
    before = os.umask(0o027)
    try:
        write(file, "new")
    finally:
        os.umask(before)
    assert file.stat().st_mode & 0o777 == 0o640
