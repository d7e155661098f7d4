import pytest
from hypothesis import given
from hypothesis import strategies as st

from dsh_kernel import DshError
from dsh_race import Race
from dsh_race._slash import parse


@pytest.mark.parametrize(
    ("text", "race", "task"),
    [
        ("Fix it", Race(None, None, []), "Fix it"),
        ('4 --verify "make test" Fix it', Race(4, "make test", []), "Fix it"),
        (
            "Fix it --with a/b, codex --verify=`x 'y'`",
            Race(None, "x 'y'", ["a/b", "codex"]),
            "Fix it",
        ),
        ("--best-of 2 --verify “make”\nTwo\nlines", Race(2, "make", []), "Two\nlines"),
        ("Add a --with flag to it", Race(None, None, []), "Add a --with flag to it"),
        ("3rd test fails", Race(None, None, []), "3rd test fails"),
    ],
)
def test_options_stand_before_or_after_the_task(text, race, task):
    assert parse(text) == (race, task)


@pytest.mark.parametrize(
    "text", ["--verify make test Fix it", "Fix it --verify make", "3", '--verify "x"', "--fast Go"]
)
def test_what_could_be_misread_is_refused(text):
    with pytest.raises(DshError, match="Write /race"):
        parse(text)


@given(st.text().filter(lambda text: '"' not in text), st.text().filter(str.strip))
def test_a_command_and_a_task_arrive_as_they_were_typed(command, words):
    task = f"Do {words.strip()}"
    assert parse(f'2 --verify "{command}" {task}') == (Race(2, command, []), task)
