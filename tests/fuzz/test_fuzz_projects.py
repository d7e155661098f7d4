"""The files of a cloned repository, which dsh reads before anyone has trusted them."""

from pathlib import PurePath

import pytest

from dsh_agents_md._scoped import applying
from dsh_cli._main import SHIPPED_PROFILES
from dsh_markdown_files._document import DocumentError, parse_document
from dsh_markdown_files._mentions import mentions
from dsh_project._scripts import scripts_of
from dsh_project.trust import find_setup
from dsh_runtime import Blueprint

HOOK = {"type": "command", "command": 'cd "$CLAUDE_PROJECT_DIR" && python -m a.b', "args": ["c"]}
SETTINGS = {
    "hooks": {"PreToolUse": [{"matcher": "Bash", "hooks": [HOOK]}]},
    "permissions": {"allow": ["Bash(make *)"], "deny": ["Read(./.env)"], "ask": []},
    "disabledMcpjsonServers": ["off"],
}
SERVER = {"command": "./a.py", "args": ["-x"], "cwd": "b", "env": {"TOKEN": "t"}}
SERVERS = {"mcpServers": {"a": SERVER, "b": {"url": "http://u:p@a.test/?key=k"}}}
PROFILE = b'extends = "default"\n[a]\nuse = "./a.py:f"\n[hooks-codex]\nfile = "~/h.json"\n'
RULE = '---\npaths: ["src/**/*.{ts,tsx}", "[ab]*"]\ndescription: >\n  Use: it\n---\nSee @a/b.md.\n'


@pytest.fixture
def setup_with(dsh):
    base = Blueprint.load("default", shipped=SHIPPED_PROFILES)

    def setup_with(name, data):
        (file := dsh.workspace / name).parent.mkdir(exist_ok=True)
        file.write_bytes(data)
        return find_setup(dsh.workspace, dsh.home, base.profile, base.folders)

    return setup_with


@pytest.mark.parametrize(
    ("name", "sample"),
    [(".claude/settings.json", SETTINGS), (".mcp.json", SERVERS), (".dsh/profile.toml", PROFILE)],
    ids=["settings", "servers", "profile"],
)
def test_a_setup_is_described_or_refused_and_is_never_trusted_unasked(
    fuzz, setup_with, require_clear, name, sample
):
    for attempt in fuzz(30):
        with attempt:
            data = attempt.damaged(sample) if sample is PROFILE else attempt.document(sample)
            setup = setup_with(name, data)
            assert not setup.is_trusted
            assert not any("\n" in line for line in setup.description())
            require_clear(" ".join(setup.notices()))
            if setup.is_undecided:
                setup.decide(trusted=True)
                assert not setup_with(name, data + b" ").is_trusted
                setup.decide(trusted=False)


def test_the_limit_on_a_settings_file(setup_with):
    assert not setup_with(".mcp.json", b"{}".ljust(1 << 20)).errors
    assert "larger than 1 MiB" in setup_with(".mcp.json", b"{}".ljust((1 << 20) + 1)).errors[0]


@pytest.mark.parametrize("length", [10, 40_000])
def test_a_script_is_found_in_a_line_of_any_length(tmp_path, length):
    (script := tmp_path / "a.py").touch()
    assert script in scripts_of(f"echo {'x' * length};sh -c 'python a.py'", tmp_path)


def test_a_markdown_file(fuzz):
    root = PurePath("/w")
    for attempt in fuzz(80):
        with attempt:
            text = attempt.text(RULE).encode(errors="replace").decode()
            try:
                document = parse_document(text, root / "rule.md")
            except DocumentError as error:
                assert str(error).startswith("line ")  # noqa: PT017
                continue
            assert "".join(text.split()).endswith("".join(document.body.split()))
            found = applying(document, root, [root / "src/a/b.ts"])
            assert found is None or found.text.endswith(document.body)
            assert all(0 < len(path) < 1024 for path in mentions(document.body))


def test_the_limit_on_front_matter():
    def parsed(size):
        return parse_document(f"---\na: {'b' * (size - 5)}\n---\nBody", PurePath("a.md"))

    assert parsed(16_384).body == "Body"
    with pytest.raises(DocumentError, match="over 16384 characters"):
        parsed(16_385)


@pytest.mark.parametrize("brackets", [5000, 5001])
def test_mentions_are_found_among_any_number_of_brackets(brackets):
    assert mentions("[x]\n" * brackets + "\n`@code.md` @a.md") == ["a.md"]


def test_an_ordinary_pattern_is_tried_on_a_long_path():
    rule = parse_document('---\npaths: "**/api/**/*.test.{ts,js}"\n---\nGo', PurePath("/w/r.md"))
    assert not applying(rule, PurePath("/w"), [PurePath("/w", *["n" * 60] * 15)])


def test_a_set_that_holds_a_bracket_raises_no_warning():
    rule = parse_document('---\npaths: "[[ab]*"\n---\nGo', PurePath("/w/r.md"))
    assert applying(rule, PurePath("/w"), [PurePath("/w/a.py")])
