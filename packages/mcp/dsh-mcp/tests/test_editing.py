"""`dsh mcp add` and `dsh mcp remove`, in this process."""

import argparse
import os
import shlex
import tomllib
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from dsh_cli import SHIPPED_PROFILES
from dsh_kernel import DshError
from dsh_mcp import command
from dsh_mcp._profile_file import ProfileFile
from dsh_profile import Folders

URL = "https://example.com/mcp"
NPX = {"command": "npx", "args": ["-y", "s"]}
MINE = """\
# Mine.
extends = "minimal"  # Small, café.

# The old one.
[old]
use = "mcp"
command = "x"

# The other one.
[other]
use = "mcp"   # Aligned.
command = 'y'
"""


@pytest.fixture
def path():
    return Path(os.environ["DSH_HOME"], "profiles/default.toml")


def dsh_mcp(line):
    command.add_arguments(parser := argparse.ArgumentParser("dsh mcp"))
    parser.set_defaults(shipped_profiles=SHIPPED_PROFILES)
    return command.main(parser.parse_args(shlex.split(line)))


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        (f"--transport http s {URL}", {"url": URL}),
        (f"s --url {URL} --bearer-token-env-var T", {"url": URL, "bearer_token": {"env": "T"}}),
        (f"s {URL} -H 'Authorization: Bearer ${{T}}'", {"url": URL, "bearer_token": {"env": "T"}}),
        (
            f"-t sse -s user s {URL} --header 'X-Key: ${{K}}'",
            {"url": URL, "transport": "sse", "headers": {"X-Key": {"env": "K"}}},
        ),
        (
            f"s {URL} --client-id me --callback-port 8080",
            {
                "url": URL,
                "oauth": {"client_id": "me", "redirect_uri": "http://localhost:8080/callback"},
            },
        ),
        ("s --url '${WHERE}'", {"url": {"env": "WHERE"}}),
        ("s --env A=1 --env B -- npx -y s", NPX | {"env": {"A": "1", "B": {"env": "B"}}}),
        ("s -e A=1 B=x=2 -- npx -y s", NPX | {"env": {"A": "1", "B": "x=2"}}),
        ("--transport stdio --env A=1 B=2 s -- npx -y s", NPX | {"env": {"A": "1", "B": "2"}}),
        ("s -- run -e A=1 B=2 -- -h", {"command": "run", "args": ["-e", "A=1", "B=2", "--", "-h"]}),
        ("s uvx thing", {"command": "uvx", "args": ["thing"]}),
    ],
)
def test_the_spellings_of_other_agents_make_a_first_profile(path, line, expected):
    dsh_mcp(f"add {line}")
    assert tomllib.loads(path.read_text()) == {"extends": "default", "s": {"use": "mcp"} | expected}
    assert os.name != "posix" or path.stat().st_mode & 0o077 == 0


@pytest.mark.parametrize(
    ("line", "remedy"),
    [
        ("add s", "dsh mcp add NAME URL"),
        (f"add {URL} s", "A name has"),
        ("add s https://", "name a host"),
        ("add s example.com/mcp", "must start with http://"),
        (f"add s {URL} -- npx", "either a URL or a command"),
        (f"add s {URL} -e A=SECRET", "go with command"),
        (f"add s {URL} -H SECRET", "Name: value"),
        (f"add s {URL} --bearer-token-env-var sk-SECRET", "the name of a variable"),
        ("add s -e 'A=SECRET${B}' -- npx", "the whole value"),
        ("add s -- A=SECRET npx", "-e NAME=VALUE"),
        ("add s 'npx -y SECRET'", "without quotes"),
        (f"add --scope project s {URL}", "--profile .dsh/profile.toml"),
        (f"add old {URL}", "`dsh mcp remove old`"),
        (f"add tools {URL}", "Pick another name"),
        ("remove othr", 'Did you mean "other"'),
        ("remove tools", "no MCP slot"),
    ],
)
def test_bad_input_names_its_remedy_and_changes_nothing(path, line, remedy):
    path.parent.mkdir()
    path.write_text(MINE, "utf-8")
    with pytest.raises(DshError) as caught:
        dsh_mcp(line)
    assert remedy in str(caught.value)
    assert "SECRET" not in str(caught.value)
    assert path.read_text("utf-8") == MINE


def test_a_servers_own_option_needs_the_dashes(path, capsys):
    with pytest.raises(SystemExit):
        dsh_mcp("add s npx -y thing")
    assert "put -- before the command" in capsys.readouterr().err
    assert not path.exists()


def test_a_broken_profile_is_left_alone(path):
    path.parent.mkdir()
    path.write_text("extends = \n")
    with pytest.raises(DshError, match="line 1"):
        dsh_mcp(f"add s {URL}")
    assert path.read_text() == "extends = \n"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_an_edit_keeps_the_comments_the_line_ends_and_a_link(path, tmp_path, newline, encoding):
    def saved(text):
        return text.replace("\n", newline).encode(encoding)

    (dotfile := tmp_path / "dotfile.toml").write_bytes(saved(MINE))
    path.parent.mkdir()
    path.symlink_to(dotfile)
    dsh_mcp(f"add s {URL}")
    assert dotfile.read_bytes() == saved(f'{MINE}\n[s]\nuse = "mcp"\nurl = "{URL}"\n')
    dsh_mcp("remove -s user s")
    assert dotfile.read_bytes() == saved(MINE)
    dsh_mcp("remove old")
    assert dotfile.read_bytes() == saved(MINE.replace('[old]\nuse = "mcp"\ncommand = "x"\n\n', ""))


TEXT = st.text(st.characters(exclude_categories=["Cs"]), max_size=8)
COMMENT = st.text('ab #[]="é\u2028', max_size=6).map(lambda text: f"# {text}.")
SHAPES = [
    '[{0}]\nuse = "mcp"\ncommand = "x"',
    '["{0}"]\nuse = "mcp"\ncommand = "x"\nargs = [\n  "#",\n]\n[{0}.env]\nA = "1"',
    '[{0}]\nuse = "mcp"\ncommand = """\n[x]\n"""',
]
TOP_SHAPES = ['{0} = {{ use = "mcp", command = "x" }}', '{0}.use = "mcp"\n{0}.command = "x"']


@settings(max_examples=40, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    shapes=st.tuples(*map(st.sampled_from, [TOP_SHAPES, SHAPES, SHAPES])),
    comments=st.lists(COMMENT, min_size=4, max_size=4),
    gap=st.sampled_from(["\n", "\n\n"]),
    newline=st.sampled_from(["\n", "\r\n"]),
    args=st.lists(TEXT, max_size=3),
    order=st.permutations(["a", "b", "c", "new"]),
)
def test_any_edits_keep_the_other_settings_and_the_comments(
    tmp_path, shapes, comments, gap, newline, args, order
):
    slots = [
        f"{c}\n{shape.format(n)}" for n, shape, c in zip("abc", shapes, comments[:3], strict=True)
    ]
    text = gap.join([*slots, comments[-1]]).replace("\n", newline)
    (path := tmp_path / "mine.toml").write_bytes(text.encode())
    file = ProfileFile(str(path), Folders(tmp_path / "profiles", SHIPPED_PROFILES))
    expected = tomllib.loads(text) | {"new": {"use": "mcp", "command": "x", "args": args}}
    file.add("new", expected["new"])
    for name in order:
        file.remove(name)
        del expected[name]
        text = path.read_bytes().decode()
        assert tomllib.loads(text) == expected
        assert [line for line in text.split(newline) if line.startswith("#")] == comments
