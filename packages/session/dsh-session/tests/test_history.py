import pytest
from hypothesis import given
from hypothesis import strategies as st

from dsh_llm import Message
from dsh_session import HISTORY, HistoryRewound, Record, SessionEvent, UserMessage, read_title

moves = st.tuples(st.sampled_from(["add", "add", "replace", "rewind"]), st.integers(0, 99))


@given(st.lists(moves, max_size=30))
def test_a_rewind_restores_exactly_the_history_of_its_event(script):
    history, snapshots = HISTORY.initial(), []
    for seq, (move, number) in enumerate(script):
        record, span = UserMessage(message=Message.from_user(str(seq))), None
        if move == "replace" and history.seqs:
            span = history.seqs[0], history.seqs[number % len(history.seqs)]
        elif move == "rewind" and seq:
            record = HistoryRewound(to=number % seq)
        line = SessionEvent(seq, 0, record, span).to_json()
        history = HISTORY.apply(history, SessionEvent.from_json(line))
        snapshots.append((history.messages[:], history.seqs[:]))
        if isinstance(record, HistoryRewound):
            assert (snapshots[-1], history.rewritten_at) == (snapshots[record.to], seq)


@given(st.text(), st.integers(0, 300))
def test_a_title_is_the_start_of_the_prompt_wherever_the_line_is_cut(text, cut):
    context = SessionEvent(0, 0, UserMessage(message=Message.from_plugin("p", "context")))
    prompt = SessionEvent(1, 0, UserMessage(message=Message.from_user(text)))
    title = read_title([context.to_json(), prompt.to_json()[:cut]])
    assert " ".join(text.split()).startswith(title)
    assert read_title([prompt.to_json()]) == " ".join(text.split())[:200]


def test_a_record_cannot_take_another_ones_type():
    with pytest.raises(TypeError, match="belongs to TurnEnded"):

        class Impostor(Record):
            type = "turn/end"
