"""Rules, and the scripts and paths that they judge. No script is run."""

import shlex

import pytest
from pathspec.patterns.gitignore.basic import GitIgnoreBasicPattern

from dsh_bash_syntax import read_script
from dsh_rules._files import files_of
from dsh_rules._paths import _is_under
from dsh_rules._rule import host_name, parse_rule

RULES = (
    *("Bash(git push --force:*)", "bash(curl * | sh)", "bash(timeout_ms:5*)", "mcp__git__*"),
    *("Read(//etc/**/[a-c]*.pem)", "edit(~/a/\\*?)", "WebFetch(domain:*.é.test)", "Agent(a)"),
)
SCRIPT = """cd a && A=1 sudo -u b git -C .. push "$x" 2>&1 | tee -a log # c
for f in *.py; do sh -c 'rm -rf "$(cat <<E
${f:-`ls`}
E
)"'; done; find . -exec xargs -I{} uv run eval {} \\;"""


def test_a_rule_is_refused_with_a_reason_or_can_judge(fuzz):
    parts = read_script(SCRIPT).parts
    for attempt in fuzz(300):
        with attempt:
            text = attempt.text(attempt.random.choice(RULES))
            try:
                rule = parse_rule(text, allows=attempt.random.random() < 0.5)
            except ValueError as error:
                assert " is not a rule: " in str(error)  # noqa: PT017
                continue
            assert parse_rule(rule.text, allows=False) == rule
            for pattern in rule.commands:
                assert pattern.spells(pattern.words)
                for words in (part.words for part in parts):
                    # What a rule would allow, it would deny. What it denies, it would doubt.
                    verdicts = [pattern.covers(words, perhaps=each) for each in (False, True)]
                    assert pattern.spells(words) <= verdicts[0] <= verdicts[1]
            if rule.path:
                assert not _is_under("/a", rule.path.glob, "/ab/c")
                _is_under("/a", rule.path.glob, "/a/b/c.pem")


def test_a_damaged_script_can_be_judged(fuzz):
    [pattern] = parse_rule("bash(git push *)", allows=False).commands
    for attempt in fuzz(60):
        with attempt:
            script = read_script("git push\n" + attempt.text(SCRIPT))
            assert script.doubt or any(pattern.covers(part.words) for part in script.parts)
            assert all(file.path for file in files_of(script, ""))


def test_quoted_words_come_back_as_they_were(fuzz):
    told = 0
    for attempt in fuzz(150):
        with attempt:
            words = (attempt.text("a b").encode(errors="replace").decode() for _ in range(2))
            words = ("program", *words)
            if not (script := read_script(shlex.join(words))).doubt:
                assert [part.words for part in script.parts] == [words]
                told += 1
    assert told > 100


@pytest.mark.filterwarnings("ignore::FutureWarning")
def test_paths_match_as_they_do_for_pathspec(fuzz):
    pieces = ("a", "b", "*", "*", "?", "[ab]", "[!a]", "[^b]", "[]a]", "\\*", "\\[", ".", "[")
    matched = 0
    for attempt in fuzz(400):
        with attempt:
            random = attempt.random

            def joined(choices, random=random):
                names = (random.choices(choices, k=random.randint(1, 2)) for _ in range(3))
                return [*map("".join, names)][: random.randint(1, 3)]

            glob = "/".join(random.choice([name, name, "**"]) for name in joined(pieces))
            pattern = GitIgnoreBasicPattern(f"/{glob}")
            for path in ("/".join(joined("aab*[].")) for _ in range(10)):
                expected = bool(pattern.match_file(path))
                assert _is_under("/w", glob, f"/w/{path}") == expected, (glob, path)
                matched += expected
    assert matched > 400


def nested(opening, depth, closing=""):
    return f"{opening * depth}a{closing * depth}"


@pytest.mark.parametrize(
    ("script", "limit", "words"),
    [
        (lambda n: "a" * n, 128 << 10, "too long"),
        (lambda n: "a\n" * n, 1000, "too many commands"),
        (lambda n: f"a '{'|' * n}'", 2000, "too many pipes"),
        (lambda n: "a <<E\nb\nE\n" * n, 64, "too long"),
        (lambda n: nested("env ", n), 12, "too deeply nested"),
        (lambda n: nested("{ ", n - 3, "; }"), 200, "too deeply nested"),
        pytest.param(lambda n: "a " * n, 20_000, "too long", marks=pytest.mark.slow),
    ],
    ids=["bytes", "commands", "pipes", "here-documents", "wrappers", "levels", "words"],
)
def test_the_limits_of_a_script(script, limit, words):
    assert read_script(script(limit)).doubt is None
    assert words in read_script(script(limit + 1)).doubt


@pytest.mark.parametrize(
    ("rule", "limit", "words"),
    [
        (lambda n: f"bash({'a' * (n - 6)})", 1000, "more than 1000 characters. Use"),
        (lambda n: f"read({'a*' * n})", 12, "more than 12"),
    ],
)
def test_the_limits_of_a_rule(rule, limit, words):
    assert parse_rule(rule(limit), allows=False).has_pattern
    with pytest.raises(ValueError, match=words):
        parse_rule(rule(limit + 1), allows=False)


def test_characters_that_a_resolver_drops_do_not_hide_a_host():
    assert host_name("a" + "\xad" * 2000 + ".test") == "a.test"
