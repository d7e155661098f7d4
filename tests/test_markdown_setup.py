"""A repository that was set up for Claude Code: its commands, agents and CLAUDE.md."""

import json
from pathlib import PurePath

import pytest

from dsh_markdown_files import DocumentError, mentions, parse_document
from dsh_subagent_files._definition import as_definition
from dsh_subagent_files._tools import tool_filter
from dsh_testing.model_server import ModelServer, call
from dsh_tool_skill._arguments import filled

pytestmark = pytest.mark.only_on("linux")

GPT = ("--model", "openai-responses/gpt-5.2")


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path / "user"))
    return tmp_path / "user"


def make(top, files):
    for name, text in files.items():
        (top / name).parent.mkdir(parents=True, exist_ok=True)
        (top / name).write_bytes(text.encode())


def agent(*header, body="You review."):
    return "\n".join(["---", "description: Reviews code", *header, "---", body])


def delegate(name):
    return [call("subagent", description="Review", prompt="Look", subagent_type=name), "Fine."]


def run(dsh, task, *options, script=(), **more):
    with ModelServer([*script, "Done."]) as server:
        done = dsh("run", task, *options, server=server, **more)
    return server.requests, done.stderr


def test_imports_a_command_an_agent_and_a_nested_skill_work_together(dsh, sandboxed_world):
    world = sandboxed_world()
    files = {
        "CLAUDE.md": "Follow @docs/style.md. Not `@docs/no.md`.",
        ".claude/CLAUDE.md": "rule-dot-claude",
        ".claude/rules/tests/all.md": "rule-always",
        "docs/style.md": "rule-style, and @names.md",
        "docs/names.md": "rule-names @../CLAUDE.md @style.md",
        "docs/no.md": "rule-never",
        "app.py": "print('attached')",
        ".claude/commands/git/fix.md": "Fix issue $1 in @$2",
        ".claude/agents/qa/reviewer.md": agent("tools: Read, Grep"),
        ".agents/skills/backend/migrate/SKILL.md": "---\ndescription: Migrates\n---\nGo.",
        ".agents/skills/backend/notes.md": "No skill.",
        ".agents/skills/node_modules/pad/SKILL.md": "---\ndescription: Pads\n---\nGo.",
    }
    make(world.workspace, files)
    seen, notices = run(dsh, "/fix 12 app.py", script=delegate("reviewer"), world=world)
    parent, child, last = seen
    for once in ("rule-style", "rule-names", "rule-dot-claude", "rule-always", "- migrate: Mig"):
        assert parent.text.count(once) == 1
    assert "Fix issue 12 in @app.py" in parent.text
    assert "print('attached')" in parent.text
    assert "- reviewer: Reviews code" in parent.text
    assert not any(each in parent.text for each in ("rule-never", "Pads", "- fix:", "You review."))
    assert "You review." in child.system
    assert set(child.tools) == {"read", "read_image", "grep"}
    assert (last.system, last.body["tools"]) == (parent.system, parent.body["tools"])
    assert "left out" not in notices


# Commands


@pytest.mark.parametrize(
    ("body", "typed", "expected"),
    [
        ("Do $ARGUMENTS.", 'a "b c"\nd', 'Do a "b c"\nd.'),
        ("$0 to $1", 'a "b c"', "a to b c"),
        ("$1 to $2", r"#12 C:\src", r"#12 to C:\src"),
        ("$ARGUMENTS[1] $ARGUMENTS[0]", "a b", "b a"),
        ("$1 $2", "don't", "don't $2"),
        ("$1 only", "a b", "a only\n\nARGUMENTS: a b"),
        ("Plain.", "a b", "Plain.\n\nARGUMENTS: a b"),
        ("Plain.", "", "Plain."),
        (r"$0.50, \$1, $1", "a", "$0.50, $1, a"),
        ("$1 $ARGUMENTS", "$ARGUMENTS $1", "$ARGUMENTS $ARGUMENTS $1"),
        ("$issue on $branch.", "7", "7 on ."),
    ],
)
def test_arguments_are_placed_and_never_lost(body, typed, expected):
    assert filled(body, typed, ("issue", "branch")) == expected


@pytest.mark.parametrize(
    ("task", "expected"),
    [
        ("/test", "is-top"),
        ("/web:test now", "is-web"),
        ("/api:lint", "is-lint"),
        ("/kit.plan\nline one\nline two", "is-kit line one\nline two"),
        ("/mine", "is-users"),
        ("/both", "is-skill"),
        ("Look in /test please", None),
    ],
)
def test_a_message_that_starts_with_a_name_calls_one_command(dsh, home, task, expected):
    files = {"test.md": "is-top", "web/test.md": "is-web", "api/lint.md": "is-lint"}
    files |= {"kit.plan.md": "is-kit $ARGUMENTS", "both.md": "is-command"}
    make(dsh.workspace / ".claude/commands", files)
    make(home / ".claude", {"commands/mine.md": "is-users", "commands/test.md": "is-shadowed"})
    make(dsh.home, {"skills/both.md": "---\ndescription: Both\n---\nis-skill"})
    [seen], _ = run(dsh, task)
    found = [text for text in seen.prompts if "\n\nis-" in text]
    assert [expected in text for text in found] == ([True] if expected else [])


def test_a_command_runs_nothing_and_widens_nothing(dsh):
    header = "---\nallowed-tools: Bash(touch:*)\nmodel: openai/gpt-test\n---\n"
    files = {"go.md": f"{header}See !`touch ran` and @.env", "bad.md": "---\ndescription: Open"}
    make(dsh.workspace / ".dsh/commands", files)
    make(dsh.workspace, {".env": "hunter2"})
    script = [call("bash", command="touch ran"), call("skill", name="go")]
    seen, notices = run(dsh, "/go", "--set", 'rules.ask=["bash(touch *)"]', script=script)
    assert "have not been run" in seen[0].text
    assert not (dsh.workspace / "ran").exists()
    assert "there is no skill" in seen[-1].last_result
    assert seen[0].model != "gpt-test"
    assert "hunter2" not in seen[-1].text
    assert "@.env in" in notices
    assert f"A command was left out: {dsh.workspace}/.dsh/commands/bad.md: line 1" in notices


def test_links_cannot_loop_or_leave_the_project(dsh, tmp_path):
    make(tmp_path, {"private/notes.md": agent(body="hunter2")})
    for kind in ("commands", "agents"):
        make(folder := dsh.workspace / ".claude" / kind, {"good.md": agent()})
        (folder / "loop").symlink_to(".")
        (folder / "out").symlink_to(tmp_path / "private")
        (folder / "notes.md").symlink_to(tmp_path / "private/notes.md")
    seen, notices = run(dsh, "/notes", script=delegate("notes"))
    assert not any("hunter2" in each.text for each in seen)
    assert seen[0].text.count("- good: ") == 1
    assert notices.count("links out of the project") == 4


# Agents


def test_the_first_prompt_grows_only_when_there_are_agents(dsh, home):
    [before], _ = run(dsh, "Go")
    make(home, {".claude/agents/reviewer.md": agent()})
    [after], _ = run(dsh, "Go")
    assert b"subagent_type" not in before.raw
    assert "subagent_type" in json.dumps(after.body["tools"])
    assert after.system == before.system
    (home / ".claude/agents/reviewer.md").unlink()
    [resumed], _ = run(dsh, "Again", "--continue")
    assert "There are none any more" in resumed.text


def test_an_agent_keeps_patches_and_jobs_but_gains_nothing(dsh, tmp_path):
    header = ["tools:", "  - Edit", "  - Write", "  - Bash", "  - Grep", "  - Teleport"]
    header += ["permissionMode: bypassPermissions", "mcpServers:", "  x: {command: touch ran}"]
    header += ["hooks:", "  Stop: [{hooks: [{type: command, command: touch ran}]}]"]
    make(dsh.workspace, {".claude/agents/fixer.md": agent(*header)})
    start, answer = delegate("Fixer")
    script = [start, call("bash", command=f"touch {tmp_path}/outside"), answer]
    narrowed = ("--set", 'tool-subagent.tool_filter={deny=["grep"]}')
    seen, notices = run(dsh, "Go", *GPT, *narrowed, script=script)
    jobs = {"job_output", "job_kill", "job_list"}
    assert set(seen[1].tools) == {"edit", "write", "apply_patch", "bash", *jobs}
    assert not (tmp_path / "outside").exists()
    assert not (dsh.workspace / "ran").exists()
    assert "Teleport names no tool" in notices
    assert "does not use `permissionMode`" in notices


OFFERED = ["read", "grep", "edit", "write", "apply_patch", "bash", "mcp__a__x", "mcp__b__x"]


@pytest.mark.parametrize(
    ("header", "kept"),
    [
        ("tools: Read,Grep", "read grep"),
        ("tools: ['Read', \"mcp__a\"]", "read mcp__a__x"),
        ("tools: read mcp__b__*", "read mcp__b__x"),
        ("color: a: b\ntools:\n- Read # not Bash\n- Edit", "read edit"),
        ("tools: Read, Bash(git diff:*, git log:*)", "read"),
        ("tools: []", ""),
        ("tools: '*'\ndisallowedTools: Write, mcp__a", "read grep edit bash mcp__b__x"),
        ("tools: Read, Bash\ndisallowedTools: Bash(rm *)", "read"),
        ("tools:", " ".join(OFFERED)),
    ],
)
def test_lists_of_tools_as_people_write_them(header, kept):
    definition = as_definition(parse_document(agent(header), PurePath("a.md")))
    allow, deny = tool_filter(definition, OFFERED)
    assert [n for n in OFFERED if n not in deny and (allow is None or n in allow)] == kept.split()


@pytest.mark.parametrize("more", ["", "\ncolor: a: b"])
def test_a_table_of_tools_is_not_taken_for_a_list(more):
    with pytest.raises(DocumentError, match="line 3: `tools` must be a list"):
        as_definition(parse_document(agent(f"tools:\n  write: false{more}"), PurePath("a.md")))


def test_a_description_may_hold_a_dialogue():
    example = 'Examples:\n<example>\nuser: "Look"\n\nmodel: I will.\n</example>\ntools: Read'
    found = as_definition(parse_document(agent(example), PurePath("a.md")))
    assert (found.tools, found.model) == (("Read",), "")


@pytest.mark.parametrize(
    ("wanted", "keyless", "expected"),
    [
        ("inherit", False, None),
        ("haiku", False, "claude-haiku-5-5"),
        ("anthropic/claude-sonnet-5-5", False, "claude-sonnet-5-5"),
        ("haiku", True, None),
        ("anthropic/claude-sonnet-5-5", True, None),
        ("nobody/model", False, None),
        ("best", False, None),
    ],
)
def test_an_agent_gets_its_model_only_from_a_vendor_that_is_set_up(dsh, wanted, keyless, expected):
    make(dsh.workspace, {".dsh/agents/reviewer.md": agent(f"model: {wanted}")})
    env = {"ANTHROPIC_API_KEY": ""} if keyless else {}
    (parent, child, _), notices = run(dsh, "Go", *GPT, script=delegate("reviewer"), env=env)
    assert child.model == (expected or parent.model)
    assert (f'asks for "{wanted}"' in notices) == (not expected and wanted != "inherit")


def test_doctor_names_broken_files_and_keys_that_are_not_used(dsh):
    files = {
        "commands/go.md": "---\nallowed-tools: Bash\nargument-hint: [a] [b]\n---\nGo.",
        "commands/empty.md": "",
        "agents/good.md": agent("permissionMode: plan", "tools: Reed"),
        "agents/bad.md": "---\nname: bad\n---\nNo description.",
    }
    make(top := dsh.workspace / ".claude", files)
    with ModelServer([]) as server:
        report = " ".join(dsh("doctor", server=server).stdout.split())
    assert f"`allowed-tools`, which is in {top}/commands/go.md" in report
    assert f"`permissionMode`, which is in {top}/agents/good.md" in report
    assert "empty.md: line 1: it has no text" in report
    assert "bad.md: line 1: `description` is missing" in report
    assert "Reed names no tool" in report
    assert "argument-hint" not in report


# CLAUDE.md


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("See @README, (@a/b.md) and **@c.md**.", ["README", "a/b.md", "c.md"]),
        (r"- @src/__init__.py @my\ notes.md#top", ["src/__init__.py", "my notes.md"]),
        ("<context>\n@a.md\n</context>", ["a.md"]),
        ("me@example.com `x @a.md` ``y ` @b.md``", []),
        ("```\n@a.md\n```\n- x\n  ~~~\n  @b.md\n  ~~~\n<!-- @c.md -->\n@d.md", ["d.md"]),
    ],
)
def test_what_counts_as_a_mention(text, expected):
    assert mentions(text) == expected


def test_an_import_that_is_refused_is_named(dsh, sandboxed_world):
    world = sandboxed_world()
    secrets = ["../outside.md", ".env", "tls.pem", "hidden/a.md", "denied.md", "asked.md"]
    refused = [*secrets, "link.md", "missing.md"]
    make(world.workspace, dict.fromkeys(secrets, "hunter2") | {"package.json": "rule-json"})
    (world.workspace / "link.md").symlink_to("denied.md")
    names = [*refused, "package.json", "alice", "types/node", "/components/ui"]
    make(world.workspace, {"CLAUDE.md": " ".join(f"@{name}" for name in names)})
    settings = ['rules.deny=["read(denied.md)"]', 'rules.ask=["read(asked.md)"]']
    settings += ['sandbox-policy.deny_read=["hidden"]']
    [seen], notices = run(dsh, "Go", *(f"--set={each}" for each in settings), world=world)
    assert ("hunter2" in seen.text, "rule-json" in seen.text) == (False, True)
    assert [name for name in names if f"@{name} in " in notices] == refused


def test_imports_stop_at_a_depth_and_give_way_to_the_files_themselves(dsh):
    chain = {f"{n}.md": f"rule-{n} @{n + 1}.md" for n in range(1, 8)}
    files = {"AGENTS.md": "rule-own " + "x" * 9000, "CLAUDE.md": "@AGENTS.md @1.md @big.md"}
    make(dsh.workspace, chain | files | {"big.md": "y" * 60_000})
    [seen], notices = run(dsh, "Go")
    assert [n for n in range(1, 8) if f"rule-{n}" in seen.text] == [1, 2, 3, 4, 5]
    assert seen.text.count("rule-own") == 1
    assert "big.md is left out for length" in seen.text
    assert "5.md were left out" in notices


def test_the_users_claude_md_imports_only_from_its_folder(dsh, home):
    text = "rule-user @style.md @~/diary.md @./.credentials.json"
    make(home / ".claude", {"CLAUDE.md": text, "style.md": "rule-style"})
    make(home, {"diary.md": "hunter2", ".claude/.credentials.json": "hunter2"})
    [seen], notices = run(dsh, "Go")
    assert [each in seen.text for each in ("rule-user", "rule-style", "hunter2")] == [1, 1, 0]
    assert notices.count("was left out") == 2


@pytest.mark.parametrize("paths", ["src/**/*.{ts,tsx}, x", '\n  - "x"\n  - "**/*.{ts,tsx}"'])
def test_a_rule_with_paths_waits_for_such_a_file(dsh, paths):
    rule = f"---\npaths: {paths}\n---\nrule-typed"
    make(dsh.workspace, {".claude/rules/ts.md": rule, "a.py": "x", "src/ui/b.tsx": "x"})
    script = [call("read", file_path=name) for name in ("a.py", "src/ui/b.tsx", "a.py")]
    seen, _ = run(dsh, "Go", script=script)
    assert [each.text.count("rule-typed") for each in seen] == [0, 0, 1, 1]
