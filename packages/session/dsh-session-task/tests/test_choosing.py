import shlex

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dsh_session_task._checks import tests_in as command_in
from dsh_session_task._episode import _relative
from dsh_session_task._sorting import is_test, protection, secrets_among

COMMANDS = {
    "pytest -q": "pytest -q",
    "cd . && python3 -m pytest -x 2>&1 | tail -20": "python3 -m pytest -x",
    "sed -i s/a/b/ app.py && pytest; echo $?": "pytest",
    "cd web && CI=1 npm test -- --run > /tmp/out || true": "cd web && CI=1 npm test -- --run",
    ". .venv/bin/activate\npytest -k 'a | b; c'": ". .venv/bin/activate && pytest -k 'a | b; c'",
    "timeout 60 uv run --frozen pytest tests/a.py": "timeout 60 uv run --frozen pytest tests/a.py",
    "./.venv/bin/python -m unittest && cd docs": "./.venv/bin/python -m unittest",
    "make -j4 && ./run_tests.sh": "make -j4 && ./run_tests.sh",
    "go test ./... && cargo test": "go test ./... && cargo test",
    "./gradlew -q test": "./gradlew -q test",
    "python3 tests/test_a.py": "python3 tests/test_a.py",
    "cat tests/test_a.py": None,
    "pip install pytest": None,
    "pytest --version": None,
    "echo 'a; pytest'": None,
    "cat > run.sh <<E\npytest\nE": None,
    "pytest 'unclosed": None,
    "make": None,
}


@pytest.mark.parametrize("script", COMMANDS)
def test_only_what_runs_the_tests_is_taken(script):
    assert command_in(script) == COMMANDS[script]


@settings(derandomize=True, max_examples=60)
@given(st.text(" ;&|\n'\"\\>2a", max_size=12))
def test_quoted_text_is_neither_split_nor_run(text):
    quoted = shlex.quote(f"x{text}")
    assert command_in(f"echo {shlex.quote(text + '; pytest')}") is None
    assert command_in(f"pytest -k {quoted} | tail") == f"pytest -k {quoted}"


def test_only_the_workspaces_own_path_becomes_relative():
    text = "Fix /app/a.py in /app. Not /apple, /app.bak, /app-2 or /srv/app."
    assert _relative(text, ["/app"]) == "Fix ./a.py in .. Not /apple, /app.bak, /app-2 or /srv/app."


def test_tests_and_secrets_are_known_by_their_names():
    tests = ["tests/data.csv", "a/b_test.go", "web/a.spec.ts", "conftest.py", "check.sh"]
    others = ["latest.py", "contest/a.py", "tests/__pycache__/a.pyc", "verify.py"]
    assert [path for path in tests + others if is_test(path, "sh check.sh")] == tests
    names = [".env", "a/.env.local", ".env.example", "tls/a.pem", "tests/a.pem", "environment.py"]
    assert secrets_among(names, ["tests/*"]) == [".env", "a/.env.local", "tls/a.pem"]


def test_a_test_that_the_work_removed_is_not_put_back():
    files = ["app.py", "tests/a.py", "tests/old.py", "test_[id]{a,b}.py"]
    globs = protection(files, {"tests/old.py": "delete"}, "pytest")
    assert globs == ["/test_[[]id]?a,b?.py", "/tests", "!/tests/old.py"]


def test_thousands_of_tests_take_a_few_globs():
    shapes = ["p{}/a{}_test.go", "p{}/__tests__/{}.js", "p{}/test_{}.py"]
    files = [shape.format(n, n) for n in range(400) for shape in shapes]
    assert protection(files, {}, "") == ["*_test.go", "__tests__", "test_*.py"]
