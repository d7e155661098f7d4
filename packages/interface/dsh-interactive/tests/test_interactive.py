"""The shared parts, on the default profile, with a front end that records what it is told."""

import subprocess
from contextlib import asynccontextmanager

import pytest

from dsh_agent import AgentRegistry
from dsh_cli import SHIPPED_PROFILES
from dsh_interactive import answered_by, interactive, status_of
from dsh_kernel import DshError, Mount
from dsh_llm import Message
from dsh_question import Respondent
from dsh_runtime import Blueprint, open_harness
from dsh_session import SessionHeader
from dsh_slash import Frontend, SlashCommand, SlashCommands
from dsh_todo import TODOS
from dsh_tool_question import tool_question
from dsh_tool_todo import tool_todo
from dsh_tools import Tools


class Person(Frontend, Respondent):
    def __init__(self, harness=None):
        self.harness, self.handle, self.shown, self.replies = harness, None, [], []

    @property
    def agent(self):
        return self.handle.agent

    async def switch(self, session_id):
        old = self.handle
        self.handle = await self.harness.start_agent(resume=session_id, setup=answered_by(self))
        if old:
            await old.dispose()

    async def pick(self, title, choices, current=""):
        self.shown.append([choice.value for choice in choices])
        return self.replies.pop()

    async def answer(self, question):
        self.shown.append((question.text, question.options))
        return self.replies.pop()

    def show(self, text):
        self.shown.append(text)

    show_table = show_diff = show

    def quit(self):
        self.show("quit")

    async def type(self, line):
        return await self.agent.scope.get(SlashCommands).dispatch(self, line)


@asynccontextmanager
async def at_work(cwd, profile="default", **overrides):
    blueprint = Blueprint.load(profile, shipped=SHIPPED_PROFILES, cwd=cwd, overrides=overrides)
    async with open_harness(interactive(blueprint)) as harness:
        person = Person(harness)
        await person.switch(None)
        yield person


async def tool_names(agent):
    return {spec.name for spec in await agent.scope.get(Tools).schemas()}


async def test_only_commands_are_taken_from_the_agent(tmp_path):
    async with at_work(tmp_path) as person:
        for message in ("hello", "/etc/hosts is wrong", "/tmp is full", " /help", "/"):
            assert not await person.type(message)
        for misspelt, hint in (("/modle x/y", "mean /model"), ("/zzz", "/help lists")):
            with pytest.raises(DshError, match=hint):
                await person.type(misspelt)
        assert not person.shown


async def test_a_plugin_adds_a_command(tmp_path):
    async def shout(frontend, argument):
        frontend.show(argument.upper())

    async with at_work(tmp_path, "minimal") as person:
        with person.harness.get(SlashCommands).register(SlashCommand("shout", "be loud", shout)):
            assert await person.type("/shout  two\nlines ")
            await person.type("/help")
        assert person.shown[0] == "TWO\nLINES"
        assert ("/shout", "be loud") in person.shown[1]
        for line in ("/jobs", "/agents", "/cost", "/quit"):
            await person.type(line)
        assert person.shown[2] == "There are no background jobs."
        assert person.shown[-1] == "quit"


async def test_switches_show_in_the_status(tmp_path):
    async with at_work(tmp_path) as person:
        person.replies = ["read-only"]
        await person.type("/permission")
        await person.type("/model openai/some/model")
        for wrong in ("/model nobody/x", "/model x", "/permission all", "/resume gone"):
            with pytest.raises(DshError):
                await person.type(wrong)
        status = await status_of(person.harness, person.agent)
        assert status[:3] == ("openai/some/model", "local", "read-only")


async def test_sessions_are_forked_started_and_resumed(tmp_path):
    async with at_work(tmp_path) as person:
        first = person.agent.id
        person.agent.followup(Message.from_user("A task that fails for want of a key"))
        with pytest.raises(DshError, match="during a turn"):
            await person.type("/new")
        await person.agent.when_idle()
        await person.type("/fork")
        copy = person.agent.session.header
        assert copy.parent_session == first
        await person.type("/new")
        person.replies = [first]
        await person.type("/resume")
        assert set(person.shown[-1]) == {first, copy.id}
        assert person.agent.id == first


async def test_diff_shows_changes_and_runs_nothing_of_the_repository(tmp_path):
    def git(*arguments):
        identity = ("-c", "user.name=t", "-c", "user.email=t@example.com")
        subprocess.run(["git", *identity, *arguments], cwd=tmp_path, check=True)

    async with at_work(tmp_path) as person:
        with pytest.raises(DshError, match="need git and a repository"):
            await person.type("/diff")
        git("init", "-q")
        (tmp_path / "a.txt").write_text("one\n")
        git("add", ".")
        await person.type("/diff")
        assert "+one" in person.shown.pop()
        git("commit", "-qm", "first")
        git("config", "diff.external", "touch ran")
        (tmp_path / "a.txt").write_text("two\n")
        (tmp_path / "é.txt").touch()
        await person.type("/diff")
        assert "-one\n+two" in person.shown[0]
        assert person.shown[1] == "Not tracked by git:\n  é.txt"
        assert not (tmp_path / "ran").exists()


async def test_a_profile_can_switch_a_slot_off(tmp_path):
    async with at_work(tmp_path, **{"tool-todo.enabled": False}) as person:
        assert {"todo_write", "ask_user"} & await tool_names(person.agent) == {"ask_user"}


async def test_the_to_do_list_survives_a_resume(bench):
    todos = [{"content": "a", "status": "completed"}, {"content": "b", "status": "pending"}]
    async with bench(Mount("todo", tool_todo)) as b:
        assert (await b.call("todo_write", todos=todos)).text == "1 of 2 completed."
        assert (await b.call("todo_write", todos=[{"content": "c"}])).error_code == "INVALID_ARGS"
    async with bench(resume=b.agent.id) as b:
        assert [dict(todo) for todo in b.agent.session.project(TODOS)] == todos


async def test_only_an_agent_with_a_person_can_ask(bench):
    async with bench(Mount("question", tool_question)) as b:
        assert "ask_user" not in await tool_names(b.agent)
        person, agents, options = Person(), b.scope.get(AgentRegistry), b.agent.options
        b.agent = (await agents.create(options, SessionHeader(), setup=answered_by(person))).agent
        person.replies = [None, "tabs"]
        assert (await b.call("ask_user", question="Which?", options=["tabs"])).text == "tabs"
        assert "declined" in (await b.call("ask_user", question="Why?")).text
        assert person.shown == [("Which?", ("tabs",)), ("Why?", ())]
        child = await agents.create(options, SessionHeader(delegation_depth=1), owner=b.agent.scope)
        assert "ask_user" not in await tool_names(child.agent)
