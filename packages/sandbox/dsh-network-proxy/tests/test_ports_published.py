"""A job's server answers the model, and the user once its port is published."""

import re
import socket
import sys

import anyio
import pytest

from dsh_network import PortDecided

pytestmark = pytest.mark.only_on("linux")


@pytest.fixture
def port():
    with socket.create_server(("127.0.0.1", 0)) as free:
        return free.getsockname()[1]


async def serve(b, port, address="127.0.0.1", **arguments):
    (b.cwd / "page").write_text("hello")
    server = f"exec {sys.executable} -m http.server {port} --bind {address}"
    job = await b.call("bash", command=server, run_in_background=True, **arguments)
    said = await b.bash(f"until curl -sf localhost:{port}/page; do sleep 0.05; done")
    assert said.startswith("hello")
    return job.meta["jobId"]


async def as_user(port, path="page"):
    curl = ["curl", "-s", "--noproxy", "*", f"http://127.0.0.1:{port}/{path}"]
    return (await anyio.run_process(curl, check=False)).stdout


async def until(condition):
    with anyio.fail_after(60):
        while not (value := condition()):  # noqa: ASYNC110
            await anyio.sleep(0.02)
    return value


@pytest.mark.parametrize("address", ["127.0.0.1", "0.0.0.0", "::1"])
async def test_one_question_when_a_job_starts_to_listen(confined, port, address):
    async with confined("once") as b:
        job = await serve(b, port, address)
        await until(
            lambda: f"The session's port {port} is at http://localhost:{port}." in b.notices
        )
        assert await as_user(port) == b"hello"
        [question] = b.asked
        assert "Other machines cannot" in question.details
        assert [(each.port, each.allowed) for each in b.records(PortDecided)] == [(port, True)]
        await b.call("job_kill", job_id=job)
        socket.create_server(("127.0.0.1", port)).close()  # The user has it back.


async def test_after_a_no_only_the_model_reaches_it(confined, port):
    async with confined("no") as b:
        await serve(b, port)
        await until(lambda: b.records(PortDecided))
        assert await as_user(port) == b""
        assert (await b.bash(f"curl -s localhost:{port}/page")).startswith("hello")
        assert f"the user chose not to publish port {port}" in str(b.model.requests[-1].messages)


async def test_with_nobody_to_ask_the_model_learns_the_flag(confined, port):
    async with confined() as b:
        await serve(b, port)
        await until(lambda: b.records(PortDecided))
        await b.bash("true")
        assert f"--publish {port}" in str(b.model.requests[-1].messages)


async def test_a_listed_port_needs_no_question_and_carries_a_large_file(confined, port):
    async with confined(publish_ports=[port]) as b:
        (b.cwd / "large").write_bytes(data := bytes(range(256)) * 20_000)
        await serve(b, port)
        assert await as_user(port, "large") == data
        assert b.asked == []


async def test_the_model_can_ask_for_a_port_beforehand(confined, port):
    async with confined("once") as b:
        await serve(b, port, sandbox_grants=[f"port:{port}"], justification="To show the page.")
        assert await as_user(port) == b"hello"
        assert len(b.asked) == 1


async def test_a_port_that_the_user_has_taken_is_published_at_another(confined, internet):
    own = internet.site(address="127.0.0.1")
    async with confined(publish_ports=[own.port]) as b:
        await serve(b, own.port)
        found = await until(lambda: re.search(r"localhost:(\d+), as \d+ is not", str(b.notices)))
        assert await as_user(found[1]) == b"hello"
        assert await as_user(own.port) == b"served /page\n"


async def test_a_tests_brief_server_raises_no_question(confined, port):
    async with confined("once") as b:
        brief = f"import socket, time; s = socket.create_server(('', {port})); time.sleep(0.6)"
        assert await b.bash(f'{sys.executable} -c "{brief}"') == "(no output)"
        assert b.asked == []
