import os
import random
import re
import shutil
import subprocess

import pytest

from dsh_bash_syntax import SOME_TEXT, SOME_WORDS, Redirect, read_script

PUSH = ("git", "push")


@pytest.mark.parametrize(
    "script",
    [
        "a && git push",
        "a | git push || b &",
        "a\ngit push # b",
        "(a; { git push; })",
        'echo "$(git push)"',
        "echo `git push`",
        "diff <(git push) b",
        "x=$(git push)",
        "A=1 git push",
        "g'i't \"pu\"sh",
        "\\git pu\\\nsh",
        "git $'push'",
        "git >/dev/null push",
        "a | git 2>&1 push",
        "if a; then git push; fi",
        "for x in a; do git push; done",
        "case a in a) git push;; esac",
        "f() { git push; }",
        "sh -c 'a; git push'",
        "/bin/bash -euo pipefail -c \"sh -lc 'git push'\"",
        "bash <<'END'\ngit push\nEND",
        "bash <<< 'git push'",
        "cat <<END\n$(git push)\nEND",
        "eval git push",
        "trap 'git push' EXIT",
        "env -u A B=1 sudo -u me timeout -k 1 5 nice -n 3 nohup git push",
        "time command git push",
        "find . -name a -exec git push \\;",
        "xargs -I % git push",
        "uv run --with rich git push",
        "watch -n 1 'git push'",
    ],
)
def test_a_command_is_found_wherever_it_stands(script):
    read = read_script(script)
    assert (PUSH in [part.words for part in read.parts], read.doubt) == (True, None)


@pytest.mark.parametrize(
    "script",
    [
        "echo git push",
        "echo 'a; git push' # ; git push",
        "cat > notes.md <<'END'\n$(git push) `git push`\nEND",
        "git commit -m \"$(cat <<'END'\nDon't (git push)\n\nIt's `late`.\nEND\n)\"",
        "python3 - <<'END'\nprint(1 << 2)\nEND",
        "command -v git push",
        "cd src && pytest -q -k 'a or b' 2>&1 | tail -20",
        'for f in *.py; do echo "== $f"; wc -l "$f"; done',
        "[ -f a ] && source .venv/bin/activate || echo 'no venv'",
        'if [[ -n "${A:-}" && $B =~ ^a.*$ ]]; then echo $((1 + 2)); fi',
        "grep -rnE 'a|b\\(' --include='*.py' . | awk -F: '{print $1}' | sort -u",
        "find . \\( -name '*.pyc' -o -name __pycache__ \\) -print0 | xargs -0 rm -rf",
        'export PATH="$HOME/bin:$PATH"; "$VENV/bin/python" -m pip --version',
        "sed -n '1,5p' é.txt; echo \"exit: $?\"; git log --format=%h HEAD~3..HEAD",
        "mkdir -p a/{b,c} && git stash show stash@{0}",
        'while read -r line; do echo "$line"; done < list.txt',
        "npm run build \\\n  --silent \\\n  && echo ok",
        "cat <<END > a.txt\nplain $HOME\nEND\necho done",
        "cat > a <<'END'\none\nEND\ncat > b <<'END'\ntwo\nEND\n",
        "cat > empty <<'END'\nEND",
        "",
    ],
)
def test_everyday_scripts_raise_no_doubt(script):
    read = read_script(script)
    assert (PUSH in [part.words for part in read.parts], read.doubt) == (False, None)


@pytest.mark.parametrize(
    "script",
    [
        "echo 'open",
        "if a; then",
        "$PROGRAM push",
        "$(echo git) push",
        "{git,push}",
        "g?t push",
        "$'\\x67it' push",
        'sh -c "$SCRIPT"',
        'eval "$(cat x)"',
        "cat x | sh",
        "source <(cat x)",
        "env -S 'git push'",
        "git -c alias.p=push p",
        "su -c 'git push'",
        "let 'a[$(git push)]'",
        "sh -c '[[ a || git push ]]'",
        "git >a\\\nb push",
        "A=a\\\nb git push",
        "echo $(cat <<E\nE\ngit; push)",
        "a\0b",
    ],
)
def test_what_cannot_be_told_is_in_doubt(script):
    read = read_script(script)
    assert read.doubt
    assert not read.is_plain


def test_redirects_are_listed_and_only_harmless_ones_have_no_effect():
    read = read_script("a < in > 'o ut' | b 2>> log")
    expected = (Redirect("in", False), Redirect("o ut", True), Redirect("log", True))
    assert (read.redirects, read.has_effects) == (expected, True)
    assert not read_script("a 2>&1 >/dev/null < in").has_effects
    assert read_script("PATH=. a").has_effects


@pytest.mark.parametrize(
    "script",
    [
        "a" * 200_000,
        "a;" * 2000,
        "a && " * 20_000 + "a",
        "$(" * 20_000 + ")" * 20_000,
        "(" * 60_000,
        "echo " + '"$(echo ' * 5000 + ')"' * 5000,
        "env " * 20_000 + "a",
        "eval " * 20_000 + "a",
        "npx -a npx " * 5000,
        "cat <<A " * 500,
        "echo " + "${a:-" * 10_000 + "}" * 10_000,
    ],
    ids=lambda script: script[:12],
)
def test_a_script_past_a_limit_is_in_doubt(script):
    assert read_script(script).doubt


WORDS = (
    *("x", "y z", "'y z'", '"y z"', "x\\ y", "$V", '"$V"', "${V}", "${U:-x}", "$'x'", "x#y", "-f"),
    *("{x,y}", "x*", "'#'", "\\;", '"\\""', "é", "x\\\ny", '"x\'"', "$((1+1))", "''", "=", "x=y"),
)
SHAPES = (
    *("@ && @", "@ || @", "@; @", "@ | @", "@\n@", "(@)", "{ @; }", "! @", "@ # x\n@", "@ > o x"),
    *("aa $(@)", 'aa "$(@)"', "aa `@`", "aa ${U:-$(@)}", "W=$(@)", "W=1 @", "aa <<< $(@)"),
    *("if @; then @; fi", "for i in x; do @; done", "case x in x) @;; esac", "f() { @; }; f"),
    *("aa <<E\n$(@)\nE\n@", "aa <<'E'\n@\nE\n@", "aa <<-E | @\n\tx\n\tE", "sh <<'E'\n@\nE"),
    *("sh -c '@'", 'bash -c "@"', "eval '@'", "env @", "time @", "command @", "timeout 9 @"),
    *("[ x = $(@) ]", "[[ x == $(@) ]]", "((1 + $(@)))", "2>&1 @", "export W=$(@)"),
)
NOISE = (*"'\"`\\$(){}[];|#<>!= \t\n\r", "\\\n", "$(", "<<", "\u00a0", "\x0b", "\x0c")


def random_script(rng):
    def grown(depth):
        if depth == 0 or rng.random() < 0.2:
            return " ".join([rng.choice(["aa", "bb"]), *rng.choices(WORDS, k=rng.randrange(3))])
        return re.sub("@", lambda _: grown(depth - 1), rng.choice(SHAPES))

    script = grown(rng.randrange(1, 4))
    for _ in range(rng.choice([0, 0, 1, 1, 2])):
        at = rng.randrange(len(script) + 1)
        script = script[:at] + rng.choice([*NOISE, ""]) + script[at + rng.randrange(2) :]
    return script


def could_be(words, ran):
    """Whether a part's words can stand for the arguments that a program really got."""
    pattern = "".join(
        ".*" if SOME_WORDS in word else re.escape(f"{word}\x1f").replace(SOME_TEXT, ".*")
        for word in words
    )
    return re.fullmatch(pattern, ran, re.DOTALL)


@pytest.mark.only_on("linux")
@pytest.mark.parametrize(
    "seed", [*range(3), *(pytest.param(n, marks=pytest.mark.slow) for n in range(3, 40))]
)
def test_whatever_bash_runs_was_seen_unless_there_is_doubt(seed, tmp_path):
    """The scripts can reach only two programs that log their arguments, and a few wrappers."""
    (programs := tmp_path / "bin").mkdir()
    (folder := tmp_path / "cwd").mkdir()
    for name in ("aa", "bb"):
        (programs / name).write_text(
            f'#!/bin/sh\nline=$(printf "%s\\037" {name} "$@"); printf "%s\\036" "$line" >> "$LOG"'
        )
        (programs / name).chmod(0o755)
    for name in ("sh", "bash", "env", "timeout"):
        os.symlink(shutil.which(name), programs / name)
    rng, checked = random.Random(seed), 0
    for number in range(400):
        script, log = random_script(rng), tmp_path / f"{number}.log"
        if (read := read_script(script)).doubt:
            continue
        log.touch()
        env = {"PATH": str(programs), "LOG": str(log), "V": "v w", "FUNCNEST": "3"}
        argv = [programs / "bash", "--norc", "-c", script]
        subprocess.run(argv, cwd=folder, env=env, input=b"", capture_output=True, timeout=60)
        for ran in log.read_bytes().decode(errors="replace").split("\x1e")[:-1]:
            assert any(could_be(part.words, ran) for part in read.parts), (script, ran, read.parts)
            checked += 1
    assert checked > 150


@pytest.mark.parametrize("seed", range(3))
def test_any_text_gives_a_result(seed):
    rng = random.Random(seed)
    pieces = (*NOISE, *WORDS, *SHAPES, "\ud800", "\0", "\x01", "\x02", "find", "-exec", "xargs")
    for _ in range(1000):
        read = read_script("".join(rng.choices(pieces, k=rng.randrange(12))))
        assert all(part.words for part in read.parts)
