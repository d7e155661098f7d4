import os
from pathlib import Path

from hypothesis import given
from hypothesis import strategies as st

from dsh_process_tree import Collect
from dsh_process_tree._collector import Collector, FinishedSpills

texts = st.text("a\n\0é€😀", max_size=60)


def pieces(data, size):
    return [data[start : start + size] for start in range(0, len(data), size)]


@given(texts, st.integers(1, 20), st.integers(0, 60))
def test_head_gap_and_tail_add_up_to_the_stream(text, size, limit):
    collector = Collector(Collect(limit))
    for piece in pieces(text.encode(), size):
        collector.feed(piece)
    collector.end()
    head, omitted, tail, total, _ = collector.read(0)
    kept = len(head.encode() + tail.encode())
    assert text.startswith(head)
    assert text.endswith(tail)
    assert kept <= limit
    assert kept + omitted == total == len(text.encode())
    assert bool(omitted) == (total > limit)


@given(texts, st.integers(1, 5))
def test_a_reader_that_keeps_up_misses_nothing(text, size):
    collector, seen, offset = Collector(Collect(16)), "", 0
    for piece in pieces(text.encode(), size):
        collector.feed(piece)
        head, omitted, tail, offset, _ = collector.read(offset)
        assert (omitted, tail) == (0, "")
        seen += head
    assert seen == text


@given(st.binary(max_size=40))
def test_any_bytes_become_text(data):
    collector = Collector(Collect(40))
    collector.feed(data)
    collector.end()
    assert collector.read(0)[:4] == (data.decode(errors="replace"), 0, "", len(data))


def test_only_a_long_stream_spills(tmp_path):
    collector = Collector(Collect(4, str(tmp_path), 10))
    collector.feed(b"1234")
    assert not os.listdir(tmp_path)
    collector.feed(b"56")
    collector.feed(b"7890")
    assert Path(collector.read(0).spill_path).read_bytes() == b"1234567890"
    collector.feed(b"!")
    assert (collector.read(0).spill_path, os.listdir(tmp_path)) == (None, [])


def test_the_oldest_finished_spills_make_room(tmp_path):
    finished = FinishedSpills(max_bytes=30)
    running, *ended = (Collector(Collect(4, str(tmp_path), 100), finished) for _ in range(6))
    running.feed(b"0123456789")
    for collector in ended:
        collector.feed(b"0123456789")
        collector.end()
    kept = [bool(each.read(0).spill_path) for each in (running, *ended)]
    assert kept == [True, False, False, True, True, True]
    assert len(os.listdir(tmp_path)) == 4
    running.end()


def test_a_spill_that_was_cut_short_is_not_given(tmp_path):
    collector = Collector(Collect(4, str(tmp_path), 10))
    collector.feed(b"123456")
    collector.end()
    os.truncate(collector.read(0).spill_path, 2)
    assert collector.read(0).spill_path is None


def test_an_unusable_spill_directory_costs_only_the_spill(tmp_path):
    (tmp_path / "file").touch()
    collector = Collector(Collect(4, str(tmp_path / "file"), 100))
    collector.feed(b"123456")
    collector.feed(b"END")
    assert collector.read(0) == ("12", 5, "ND", 9, None)
