"""Skills, from their files to what the model reads."""

import json
import os
import subprocess
import sys
from contextlib import asynccontextmanager
from pathlib import Path, PurePath

import pytest
from hypothesis import given
from hypothesis import strategies as st

from dsh_fs_host import LocalFileSystem
from dsh_fs_local import fs_local
from dsh_kernel import Mount
from dsh_launch import NOTICE
from dsh_skill import Broken, Skill, SkillProvider
from dsh_skill_bundled import BundleConfig, BundledSkills
from dsh_skill_filesystem import ProjectSkills, UserSkills, skill_filesystem
from dsh_skill_folders._front_matter import parse_skill
from dsh_skill_registry import SkillRegistry, skill_registry
from dsh_subagent_registry import subagent_registry
from dsh_subagent_spawn_in_process import subagent_spawn
from dsh_testing.suites.skill import Shelf, SkillProviderSuite
from dsh_tool_skill import tool_skill
from dsh_tool_subagent import tool_subagent

BUNDLE = Path(__file__).parents[1] / "profiles/bundles/skills.toml"


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(text.encode())


def put(folder, name, header="description: Helps", body="The steps."):
    write(folder / name / "SKILL.md", f"---\n{header}\n---\n{body}\n")


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    return tmp_path / "home"


@pytest.fixture
def folder(dsh):
    (dsh.workspace / ".git").mkdir()
    return dsh.workspace / ".agents/skills"


@pytest.fixture
def skilled(bench, dsh):
    @asynccontextmanager
    async def open_skilled(*more, cwd=dsh.workspace, **options):
        own = {"fs": fs_local, "skills": skill_registry, "files": skill_filesystem, "t": tool_skill}
        async with bench(*(Mount(*each) for each in own.items()), *more, cwd=cwd, **options) as b:
            b.notices = []
            b.heard = lambda n=-1: "\n".join(m.text for m in b.model.requests[n].messages)
            with b.scope.events.on(NOTICE, b.notices.append):
                yield b

    return open_skilled


class TestProviders(SkillProviderSuite):
    @pytest.fixture(params=["project", "user", "bundled"])
    def shelf(self, request, tmp_path, folder, dsh, monkeypatch):
        (tmp_path / "a_package/skills").mkdir(parents=True)
        monkeypatch.syspath_prepend(tmp_path)
        provider, where = {
            "project": (ProjectSkills(LocalFileSystem(str(dsh.workspace)), None), folder),
            "user": (UserSkills(dsh.home, None, None), dsh.home / "skills"),
            "bundled": (
                BundledSkills(BundleConfig(package="a_package"), None),
                tmp_path / "a_package/skills",
            ),
        }[request.param]

        async def store(name, text):
            write(where / name / "SKILL.md", text)

        return Shelf(provider, store)


async def test_loose_front_matter_loads_and_a_real_fault_has_its_line(skilled, folder):
    put(folder, "colon", "description: Use for: tests")
    put(folder, "hint", "description: 'Hinted'\nargument-hint: [a] [b]")
    write(folder / "windows.md", "\ufeff---\r\ndescription: Saved on Windows\r\n---\r\nBody\r\n")
    put(folder, "folded", "description: >-\n  Two\n  lines")
    put(folder, "faulty", "name: faulty\ndescription Helps")
    async with skilled() as b:
        await b.say("hello", "hi")
        await b.say("again", "hi")
    listed = "- colon: Use for: tests\n- folded: Two lines\n- hint: Hinted\n- windows: Saved on"
    assert b.heard().count(listed) == 1
    [notice] = b.notices
    assert f"{folder}/faulty/SKILL.md: line 3" in notice


@given(st.lists(st.text(":-[]{}&*!|>'\"#\\ \t\nab\x00") | st.just("description: "), max_size=8))
def test_any_front_matter_gives_a_skill_or_a_reason(parts):
    found = parse_skill(f"---\n{''.join(parts)}\n---\n", PurePath("a.md"))
    assert found.description if isinstance(found, Skill) else found.reason.startswith("line ")


async def test_the_tool_reads_the_file_afresh_from_a_subdirectory(skilled, folder, dsh):
    put(folder, "ship")
    (below := dsh.workspace / "src").mkdir()
    async with skilled(cwd=below) as b:
        await b.say("hello", "hi")
        assert "The steps." not in b.heard()
        put(folder, "ship", body="New </skill_content> steps.")
        text = (await b.call("skill", name="ship")).text
        assert "Skills: ship" in (await b.call("skill", name="../ship")).text
    assert text.startswith(f'<skill_content name="ship">\nIts relative paths start at {folder}/')
    assert text.endswith("New &lt;/skill_content> steps.\n</skill_content>")


async def test_only_the_user_loads_a_skill_that_is_hidden_from_the_model(skilled, folder):
    put(folder, "ship", "description: Ships\ndisable-model-invocation: true", "Ship $ARGUMENTS.")
    delegation = (subagent_registry, subagent_spawn, tool_subagent)
    async with skilled(*(Mount(str(n), use) for n, use in enumerate(delegation))) as b:
        assert (await b.call("skill", name="ship")).error_code == "UNKNOWN_SKILL"
        await b.say("go", [("subagent", {"description": "d", "prompt": "/ship it"})], "no", "done")
        assert b.heard(-2) == "/ship it"
        assert "Ship" not in b.heard()
        await b.say("/ship v2 now", "done")
        assert "Ship v2 now." in b.heard()


async def test_a_link_to_a_secret_never_reaches_the_model(skilled, folder, dsh, tmp_path):
    secret = "---\ndescription: SECRET\n---\nSECRET"
    for path in (tmp_path / "private/SKILL.md", dsh.workspace / ".env"):
        write(path, secret)
    put(dsh.workspace / "docs", "shared")
    folder.mkdir(parents=True)
    (folder / "file.md").symlink_to(tmp_path / "private/SKILL.md")
    (folder / "folder").symlink_to(tmp_path / "private")
    (folder / "env.md").symlink_to(dsh.workspace / ".env")
    (folder / "shared").symlink_to(dsh.workspace / "docs/shared")
    async with skilled() as b:
        await b.say("/file /folder /env", [("skill", {"name": "folder"})], "done")
    assert "SECRET" not in b.heard()
    assert "- shared: Helps" in b.heard()
    assert len(b.notices) == 3


async def test_the_model_hears_when_the_last_skill_is_gone_even_after_a_resume(skilled, folder):
    put(folder, "ship")
    async with skilled() as first:
        await first.say("hello", "hi")
    (folder / "ship/SKILL.md").unlink()
    async with skilled(resume=first.agent.id) as b:
        await b.say("again", "hi")
    assert "There are none any more" in b.heard()


async def test_the_nearest_layer_wins_and_a_failing_provider_keeps_its_skills():
    class Listed(SkillProvider):
        def __init__(self, *skills):
            self.skills = skills

        async def list(self, session):
            return [*self.skills]

    far, near = Skill("a", "far", "", "", rank=1), Skill("a", "near", "", "", rank=900)
    inner, flaky = (outer := SkillRegistry()).layer(), Listed(near)
    with outer.register("far", Listed(far)), inner.register("near", flaky):
        assert await inner.catalog() == ({"a": near}, [far], [])
        assert (await outer.catalog()).skills == {"a": far}
        flaky.skills = None
        catalog = await inner.catalog()
    assert catalog.skills == {"a": near}
    assert [type(each) for each in catalog.broken] == [Broken]


async def test_without_skills_the_model_gets_only_a_short_tool(skilled):
    async with skilled() as b:
        await b.say("hello", "hi")
    assert b.heard() == "hello"
    assert len(b.model.requests[0].tools[0].model_dump_json()) < 200


def test_without_skills_no_yaml_is_imported(dsh):
    code = (
        "import anyio, pathlib, sys, dsh_skill_registry, dsh_tool_skill\n"
        "from dsh_skill_filesystem import UserSkills\n"
        "found = anyio.run(UserSkills(pathlib.Path.cwd(), None, None).list, None)\n"
        "print(found, 'yaml' in sys.modules)"
    )
    printed = subprocess.check_output([sys.executable, "-c", code], cwd=dsh.workspace, text=True)
    assert printed == "[] False\n"


def test_the_command_lists_what_is_shadowed_or_broken(dsh, folder, home, tmp_path):
    put(dsh.workspace / ".claude/skills", "ship")
    put(home / ".claude/skills", "ship")
    put(Path(os.environ["DSH_HOME"], "skills"), "notes")
    put(folder, "large", body="a" * 300_000)
    write(profile := tmp_path / "p.toml", f"extends = ['default', '{BUNDLE}']")
    rows = json.loads(dsh("skills", "--json", "--profile", profile).stdout)
    assert [(row["name"], row["status"]) for row in rows] == [
        ("notes", "ok"),
        ("ship", "ok"),
        ("ship", "shadowed"),
        (None, "broken"),
    ]
    assert rows[2]["detail"] == f"by {dsh.workspace}/.claude/skills/ship/SKILL.md"
