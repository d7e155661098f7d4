import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from dsh_code_python._frames import Called, Cancelled, FrameReader, Ready
from dsh_kernel import DshError
from dsh_testing.fuzzing import attempts

READY = b'{"ready": true}\n'


def line(**fields):
    return json.dumps(fields).encode() + b"\n"


def call(number, name="read", arguments="{}"):
    return line(call=number, name=name, arguments=arguments)


def read(chunks, **options):
    """The frames, and then the error's code if there is one."""
    reader, frames = FrameReader(**options), []
    try:
        for chunk in chunks:
            frames.extend(reader.feed(chunk))
    except DshError as error:
        frames.append(error.code)
    return frames


@given(st.lists(st.tuples(st.text(max_size=50), st.text(), st.booleans())), st.integers(1, 99))
def test_frames_survive_any_chunking(calls, size):
    data, expected = READY, [Ready()]
    for number, (name, arguments, is_cancelled) in enumerate(calls, 1):
        data += call(number, name, arguments) + line(cancel=number) * is_cancelled
        expected += [Called(number, name, arguments), *[Cancelled(number)] * is_cancelled]
    assert read(data[at : at + size] for at in range(0, len(data), size)) == expected


def test_damage_gives_sound_frames_and_at_most_one_error():
    second, refused = {"call": 2, "name": "edit", "arguments": '{"a": 1}'}, 0
    for attempt in attempts(400):
        with attempt:
            damaged = attempt.damaged(READY + call(1) + line(cancel=1) + call(2))
            reshaped = READY + call(1) + attempt.document(second) + b"\n"
            for data in (damaged, reshaped):
                frames = read([data])
                assert read(attempt.chunks(data)) == frames
                calls = [each for each in frames if isinstance(each, Called)]
                assert [each.id for each in calls] == list(range(1, len(calls) + 1))
                assert all(list(map(type, each)) == [int, str, str] for each in calls)
                refused += frames[-1:] == ["PROGRAM_PROTOCOL"]
    assert 400 < refused < 800


@pytest.mark.parametrize(
    "forged",
    [
        *(READY, call(1), call(3), call(2.0), call(2, "x" * 201), call(2, arguments={})),
        *(line(cancel=2), line(cancel=True), b"\n", b"\xff\n", b"[" * 100_000 + b"\n"),
    ],
    ids=lambda forged: repr(forged[:40]),
)
def test_a_forged_frame_is_refused(forged):
    assert read([READY + call(1) + forged])[2:] == ["PROGRAM_PROTOCOL"]


def test_no_call_comes_before_ready():
    assert read([call(1)]) == ["PROGRAM_PROTOCOL"]


def test_a_long_line_is_refused_before_it_ends():
    assert read([READY, b"x" * 60, b"x" * 60], max_bytes=100) == [Ready(), "PROGRAM_PROTOCOL"]
