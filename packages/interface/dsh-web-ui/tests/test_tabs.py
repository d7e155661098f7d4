"""The server's side of a page, with no browser."""

import threading
from argparse import ArgumentParser
from contextlib import asynccontextmanager

import anyio
import pytest

from dsh_cli import SHIPPED_PROFILES
from dsh_interactive import status_of
from dsh_kernel import Mount, plugin, task_group
from dsh_launch import NOTICE
from dsh_llm import Message
from dsh_private_file import write_whole
from dsh_runtime import withdraw
from dsh_session import POSITION
from dsh_slash import SlashCommands
from dsh_transcript import TRANSCRIPT
from dsh_web_ui import command
from dsh_web_ui._methods import Methods
from dsh_web_ui._server import _last_seen
from dsh_web_ui._tab import Tab
from dsh_web_ui._workspaces import New, Workspaces


@asynccontextmanager
async def open_tab(cwd, *arguments, session=None):
    parser = ArgumentParser()
    parser.set_defaults(shipped_profiles=SHIPPED_PROFILES)
    command.add_arguments(parser)
    async with task_group() as tasks:
        workspaces = Workspaces(parser.parse_args(["--cwd", str(cwd), *arguments]), tasks)
        await workspaces.start()
        await (tab := Tab(workspaces)).open(session or New())
        yield tab


async def test_the_model_and_a_narrowed_mode_go_along_to_a_new_session(tmp_path):
    async with open_tab(tmp_path, "--permission", "danger-full-access") as tab:
        first = tab.agent
        for line in ("/permission read-only", "/model openai/other", "/new"):
            assert await tab.agent.scope.get(SlashCommands).dispatch(tab, line)
        assert tab.agent is not first
        status = await status_of(tab.chat.harness, tab.agent)
        assert (status.model, status.permission) == ("openai/other", "read-only")


async def test_a_slow_disk_does_not_hold_up_a_switch_and_the_session_is_remembered(
    tmp_path, monkeypatch
):
    def slowly(path, text):
        if path.parent.name == "last-seen":
            waited_in_vain.append(not switched.wait(10))
        write_whole(path, text)

    switched, waited_in_vain = threading.Event(), []
    async with open_tab(tmp_path) as tab:
        monkeypatch.setattr("dsh_web_ui._folder.write_whole", slowly)
        await tab.open(New())
        switched.set()
        session, home = tab.agent.id, tab.chat.harness.blueprint.launch.home
    assert set(waited_in_vain) == {False}
    [record] = (home / "web/last-seen").iterdir()
    assert session in record.read_text()


async def test_a_session_is_not_shown_the_notices_of_another(tmp_path):
    async def remarks(until):
        texts = []
        with anyio.fail_after(60):
            while until not in texts:
                updates = await tab.outbox.take()
                texts += [entry["text"] for each in updates for entry in each.get("entries", ())]
        return [text for text in texts if text.startswith("For ")]

    async with open_tab(tmp_path) as tab:
        for _ in range(2):
            tab.chat.harness.scope.events.emit(NOTICE, "For all")
        tab.agent.events.emit(NOTICE, "For the first")
        assert await remarks(until="For the first") == ["For all", "For the first"]
        await tab.switch(None)
        tab.agent.events.emit(NOTICE, "For the second")
        assert await remarks(until="For the second") == ["For all", "For the second"]


async def test_a_session_that_ends_badly_does_not_end_the_server(tmp_path, capsys):
    @plugin
    async def stubborn():
        yield
        raise OSError("the disk is full")

    async with open_tab(tmp_path) as tab:
        chat = tab.chat
        await tab.agent.scope.mount(Mount("one", stubborn), Mount("another", stubborn))
        tab.quit()
        await chat.closed.wait()
        await tab.open(New())
        assert tab.agent.status == "idle"
    assert "the disk is full" in capsys.readouterr().err


async def test_a_queued_message_outlives_the_idle_close(tmp_path, monkeypatch):
    monkeypatch.setattr("dsh_web_ui._chat._ABANDONED_SECONDS", 0.2)
    async with open_tab(tmp_path) as tab:
        chat, session = tab.chat, tab.agent.id
        tab.agent.inject(Message.from_user("Use tabs"))
        chat.remove_watcher(tab.outbox)
        await chat.closed.wait()
        await tab.open(session)
        assert [each.text for each in tab.agent.session.project(TRANSCRIPT).waiting] == ["Use tabs"]


async def test_a_message_that_is_withdrawn_starts_no_turn(tmp_path):
    async with open_tab(tmp_path) as tab:
        tab.agent.steer(message := Message.from_user("Never mind"))
        withdraw(tab.agent.session, [message.id])
        await tab.agent.when_idle()
        assert not tab.agent.session.project(POSITION).turn


@pytest.mark.parametrize("field", ["queued:gone", "prompt:gone"])
async def test_text_that_arrives_after_its_box_has_gone_moves_to_the_message(tmp_path, field):
    async with open_tab(tmp_path) as tab:
        await anyio.sleep(0.5)  # Until nothing else is about to move it.
        await Methods(tab, lambda: None).draft(tab.agent.id, "Late", field)
        with anyio.fail_after(20):
            while not any(
                each.get("fields") == {"message": "Late"} for each in await tab.outbox.take()
            ):
                pass
        assert tab.workspaces.drafts.summary(tab.agent.id) == "Late"


async def mode(tab):
    return (await status_of(tab.chat.harness, tab.agent)).permission


async def test_another_workspace_keeps_its_own_narrower_mode_and_its_model(tmp_path):
    (here := tmp_path / "here").mkdir()
    (other := tmp_path / "other/.dsh").mkdir(parents=True)
    (other / "profile.toml").write_text(
        'model = "openai/theirs"\n[sandbox-policy]\nmode = "read-only"'
    )
    async with open_tab(here) as tab:
        tab.workspaces.harnesses.blueprint(str(other.parent)).project.decide(trusted=True)
        await tab.open(New(str(other.parent), tab.carried))
        assert (await mode(tab), tab.agent.options.model.route) == ("read-only", "openai/theirs")
        tab.quit()
        await tab.workspaces._closed(tab._chat.harness)
        await tab.open(New(str(here), tab.carried))
        assert await mode(tab) == "read-only"
        assert tab.agent.options.model.route != "openai/theirs"


async def test_a_session_that_comes_back_unasked_loses_full_access(tmp_path):
    async with open_tab(tmp_path) as tab:
        await tab.run_command("/permission danger-full-access")
        tab.agent.inject(Message.from_user("Later"))
        session = tab.agent.id
    for flag, expected in (("danger-full-access",) * 2, (None, "workspace-write")):
        async with open_tab(tmp_path, session=session) as tab:
            assert await _last_seen(tab.workspaces, flag) == session
            assert await mode(tab) == expected


async def test_a_mode_that_was_only_carried_gives_way_to_a_set_up_once_trusted(tmp_path):
    (tmp_path / ".dsh").mkdir()
    (tmp_path / ".dsh/profile.toml").write_text('[sandbox-policy]\nmode = "read-only"')
    async with open_tab(tmp_path) as tab:
        await tab.open(New(None, tab.carried))
        harness, session = tab.chat.harness, tab.agent.id
        assert await mode(tab) == "workspace-write"
        harness.blueprint.project.decide(trusted=True)
        await tab.workspaces.reload(harness)
        await tab.open(session)
        assert await mode(tab) == "read-only"
