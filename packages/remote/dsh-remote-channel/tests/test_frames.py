import struct
from itertools import accumulate, cycle

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dsh_host.remote.frames import FRAME_BYTES, MESSAGE_BYTES, Outbox, Parser
from dsh_portable.errors import HostError

text = st.sampled_from(["", "a", "é\n\0", '"}', "\udcff"])
heads = st.dictionaries(text, st.none() | st.integers() | text, max_size=3)
sizes = (
    st.integers(0, 50) | st.integers(FRAME_BYTES - 40, FRAME_BYTES + 5) | st.just(3 * FRAME_BYTES)
)
cuts = st.lists(st.integers(1, 9), max_size=4).map(lambda small: [*small, 30_000])


def frame(kind, payload):
    return struct.pack("!cI", kind, len(payload)) + payload


def message(head):
    return frame(b"W", struct.pack("!I", len(head)) + head)


def drained(outbox):
    return b"".join(iter(outbox.take, b""))


def parsed(data, steps=(1 << 30,)):
    parser, messages, start = Parser(), [], 0
    for end in accumulate(cycle(steps)):
        messages += parser.feed(data[start:end])
        if (start := end) >= len(data):
            break
    return messages


def outcome(data, steps):
    try:
        return parsed(data, steps)
    except HostError as error:
        return error.code


@given(st.lists(st.tuples(heads, sizes), max_size=5), cuts)
def test_messages_survive_however_the_stream_is_cut(wanted, steps):
    outbox = Outbox()
    sent = [({**head, "n": n}, bytes([n]) * size) for n, (head, size) in enumerate(wanted)]
    for head, body in sent:
        outbox.put(head, body)
    received = parsed(drained(outbox), steps)
    assert sorted(received, key=lambda each: each.head["n"]) == sent
    short = [each.head["n"] for each in received if len(each.body) < 100]
    assert short == sorted(short)


noise = st.binary(max_size=30)
pieces = noise | st.builds(frame, st.sampled_from([b"W", b"P", b"L"]), noise) | noise.map(message)


@settings(max_examples=300)
@given(st.lists(pieces | st.just(message(b"{}")), max_size=5).map(b"".join), cuts)
def test_any_bytes_give_messages_or_one_error(data, steps):
    result = outcome(data, steps)
    assert result == outcome(data, [1])
    assert result == "REMOTE_PROTOCOL" or all(isinstance(each.head, dict) for each in result)


@settings(max_examples=300)
@given(heads, noise, st.data())
def test_a_damaged_message_never_crashes_the_parser(head, body, data):
    outbox = Outbox()
    outbox.put(head, body)
    wire = bytearray(drained(outbox))
    assert parsed(wire[: data.draw(st.integers(0, len(wire) - 1))]) == []
    wire[data.draw(st.integers(0, len(wire) - 1))] ^= data.draw(st.integers(1, 255))
    result = outcome(wire, [7])
    assert result == "REMOTE_PROTOCOL" or all(isinstance(each.head, dict) for each in result)


@pytest.mark.parametrize(
    "data",
    [
        b"Welcome to Ubuntu",
        b"W\xff\xff\xff\xff",
        frame(b"W", b""),
        frame(b"W", b"\0\0\0\x09{}"),
        message(b"[]"),
        message(b"[" * 100_000),
        message(b'{"a":' + b"9" * 100_000 + b"}"),
        message("{}".encode("utf-16")),
    ],
    ids=range(8),
)
def test_nonsense_is_refused_at_once(data):
    assert outcome(data, [len(data)]) == "REMOTE_PROTOCOL"


def test_both_ends_refuse_an_endless_message():
    parser, part = Parser(), frame(b"P", bytes(FRAME_BYTES))
    for _ in range(MESSAGE_BYTES // FRAME_BYTES):
        parser.feed(part)
    with pytest.raises(HostError, match="64 MiB"):
        parser.feed(part)
    with pytest.raises(HostError, match="64 MiB"):
        Outbox().put({}, bytes(MESSAGE_BYTES))


def test_a_short_message_passes_a_long_one():
    outbox = Outbox()
    outbox.put({"n": "file"}, bytes(10 * FRAME_BYTES))
    begun = outbox.take()
    outbox.put({"n": "kill"})
    assert [each.head["n"] for each in parsed(begun + outbox.take())] == ["kill"]
