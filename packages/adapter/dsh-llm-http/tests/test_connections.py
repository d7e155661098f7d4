import ssl

import anyio
import pytest
import trustme

from dsh_llm import LlmError
from dsh_llm_http.proxies import read_proxy
from dsh_testing.model_server import say


@pytest.fixture
def tls(tmp_path):
    authority, context = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    authority.cert_pem.write_to_path(tmp_path / "authority.pem")
    return context


async def test_steps_share_one_connection(talk, wire):
    async with talk(wire, ["One", "Two"]) as chat:
        await chat.ask()
        await chat.ask()
    assert len({seen.client_port for seen in chat.server.requests}) == 1


async def test_calls_run_side_by_side_and_cancelling_closes_them(talk, wire):
    async with talk(wire, lambda _: say("Hm").stalled()) as chat:
        async with anyio.create_task_group() as tasks:
            for _ in range(12):
                tasks.start_soon(chat.ask)
            await chat.server.until(lambda: chat.server.stalled == 12)
            tasks.cancel_scope.cancel()
        await chat.server.until(lambda: not chat.server.stalled)


async def test_a_certificate_must_be_trusted(talk, tls, tmp_path, monkeypatch):
    async with talk("anthropic", ["Hi"], serving={"tls": tls}) as chat:
        error = await chat.fail()
    assert (error.code, "SSL_CERT_FILE" in str(error)) == ("TLS", True)
    async with talk("anthropic", ["Hi"], serving={"tls": tls}) as chat:
        monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "absent.pem"))
        assert (await chat.fail()).code == "TLS"
        monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "authority.pem"))
        assert (await chat.ask()).finish == "stop"


async def test_a_proxy_that_cannot_be_used_is_a_model_error(talk, deaf_address, monkeypatch):
    monkeypatch.setenv("https_proxy", deaf_address.replace("http", "socks5"))
    async with talk("openai", [], base_url="https://model.invalid") as chat:
        assert (await chat.fail()).code == "INVALID_PROXY"
    with pytest.raises(LlmError, match="https_proxy must look like"):
        read_proxy("https_proxy")
