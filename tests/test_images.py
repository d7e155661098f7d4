"""Images, from a file to the wire."""

import base64
import os
import shutil
import sys
from dataclasses import replace
from subprocess import run

import pytest

from dsh_testing.model_server import ModelServer, call, calls, http_error
from dsh_testing.suites.attachments import png
from dsh_tools import Tools

SEEING = ["deepseek-official/deepseek-flash", "anthropic", "openai"]
LOOK = call("read_image", file_path="a.png")
SHOWN = "<image image/png>"


@pytest.fixture(autouse=True)
def picture(dsh):
    (dsh.workspace / "a.png").write_bytes(png())


@pytest.fixture
def attach(dsh):
    def attach(*files, model="anthropic/x", **options):
        flags = [word for file in files for word in ("--attach", file)]
        return dsh("run", "--profile", "local", "--model", model, *flags, "Look", **options)

    return attach


@pytest.mark.parametrize("model", SEEING)
async def test_pixels_reach_the_model_but_not_the_log(served, dsh, model):
    script = [calls(LOOK, call("bash", command="true"), LOOK), "Seen", "Again"]
    async with served(script, model) as (harness, server):
        first = await harness.run("go")
        async with harness.agent(resume=first.session_id) as chat:
            assert (await chat.run("more")).text == "Again"
    assert [seen.text.count(SHOWN) for seen in server.requests] == [0, 2, 2]
    assert base64.b64encode(png()) in server.requests[-1].raw
    assert base64.b64encode(png()) not in dsh.log().read_bytes()


async def test_a_session_with_images_moves_to_a_blind_model_and_back(served, dsh):
    script = [LOOK, "Seen", LOOK, "Blind", "Seen again"]
    async with served(script, "anthropic") as (harness, server), harness.agent() as chat:
        for model in ("anthropic/x", "deepseek-official/deepseek-v4-pro", "anthropic/x"):
            chat.agent.options = replace(chat.agent.options, model=harness.model(model))
            assert (await chat.run("go")).reason == "completed"
    blind, last = server.requests[-2:]
    assert f"[image not shown: a.png, 3x2, stored at {dsh.home.resolve()}" in blind.text
    assert "takes no images" in blind.last_result
    assert (last.text.count(SHOWN), server.refusals) == (1, [])


@pytest.mark.parametrize(
    "failure", [http_error(400, "No such revision"), http_error(403, "Not for x-vision")]
)
async def test_another_failure_leaves_images_on(served, failure):
    script = [LOOK, failure, "Seen"]
    async with served(script, "openai/x") as (harness, server), harness.agent() as chat:
        assert (await chat.run("go")).reason == "error"
        await chat.run("again")
    assert "image not shown" not in server.requests[-1].text


async def test_a_model_that_turns_out_blind_is_refused_only_once(served):
    script = [LOOK, call("bash", command="true"), "Done"]
    async with served(script, "openai/x-blind") as (harness, server):
        result = await harness.run("go")
    assert (result.error, result.text) == (None, "Done")
    assert len(server.refusals) == 1


async def test_a_lost_image_does_not_end_its_session(served, dsh):
    async with served([LOOK, "Seen"], "openai") as (harness, _):
        first = await harness.run("go")
    shutil.rmtree(dsh.home / "attachments")
    async with (
        served([lambda seen: seen.last_result], "openai") as (harness, _),
        harness.agent(resume=first.session_id) as chat,
    ):
        assert "image not shown" in (await chat.run("more")).text


async def test_old_images_leave_the_request_half_at_a_time(served, dsh):
    for shade in range(7):
        (dsh.workspace / f"{shade}.png").write_bytes(png(shade=shade))
    script = [*(call("read_image", file_path=f"{shade}.png") for shade in range(7)), "Done"]
    async with served(script, "openai", set={"llm-images.max_images": 4}) as (
        harness,
        server,
    ):
        await harness.run("go")
    assert [seen.text.count(SHOWN) for seen in server.requests] == [0, 1, 2, 3, 4, 2, 3, 4]


async def test_bad_and_forbidden_files_are_errors_for_the_model(served, dsh):
    (dsh.workspace / "cut.png").write_bytes(png(300, 300)[:60])
    (dsh.workspace / "vast.png").write_bytes(png(100_000, 100_000, rows=1))
    (dsh.home / "private.png").write_bytes(png())
    words = {
        "cut.png": "damaged",
        "vast.png": "8192",
        "no.png": "no.png",
        f"{dsh.home}/private.png": "sandbox",
    }
    script = [calls(*(call("read_image", file_path=name) for name in words)), "Sorry"]
    async with served(script, "openai", profile="default") as (harness, server):
        await harness.run("go")
    for word, result in zip(words.values(), server.requests[-1].results, strict=True):
        assert result.startswith("Error")
        assert word in result


async def test_the_tool_is_small(served):
    async with served([], "openai") as (harness, _):
        (spec,) = (each for each in await harness.get(Tools).schemas() if each.name == "read_image")
    assert len(spec.model_dump_json()) < 300


def test_pillow_is_not_imported_at_the_start():
    modules = "sys, dsh_attachments_local, dsh_llm_images, dsh_tool_read_image"
    code = f"import {modules}; print('PIL' in sys.modules)"
    assert (
        run([sys.executable, "-c", code], capture_output=True, check=True).stdout.strip()
        == b"False"
    )


def test_attach_adds_images_and_texts(dsh, attach):
    (dsh.workspace / "notes.txt").write_text("Mind the gap", "utf-8-sig")
    with ModelServer(["Seen"]) as server:
        attach("a.png", "notes.txt", server=server)
    assert SHOWN in server.requests[0].prompts
    assert "<content>\nMind the gap" in server.requests[0].text


@pytest.mark.only_on("linux", "darwin")
def test_attach_refuses_before_any_request(dsh, attach):
    (dsh.workspace / "page.png").write_text("<html>")
    os.mkfifo(dsh.workspace / "pipe")
    assert "pipe is not a file" in attach("pipe", expect=2).stderr
    assert "page.png is not a PNG" in attach("page.png", expect=2).stderr
    assert "takes no images" in attach("a.png", model="deepseek-official/x", expect=2).stderr
