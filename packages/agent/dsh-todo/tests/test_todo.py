from dsh_session import HistoryRewound, SessionEvent
from dsh_todo import TODOS, Todo, TodosWritten


def test_the_list_follows_undo_and_redo():
    first, second = ((Todo(content=name, status="pending"),) for name in "ab")
    steps = [
        (HistoryRewound(to=0), ()),
        (TodosWritten(todos=first), first),
        (TodosWritten(todos=second), second),
        (HistoryRewound(to=1), first),
        (HistoryRewound(to=0), ()),
        (HistoryRewound(to=3), first),
        (HistoryRewound(to=2), second),
    ]
    todos = TODOS.initial()
    for seq, (record, expected) in enumerate(steps):
        assert (todos := TODOS.apply(todos, SessionEvent(seq, 0, record))) == expected
