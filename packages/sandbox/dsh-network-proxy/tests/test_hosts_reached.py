"""Which hosts a command under real bubblewrap or Landlock reaches."""

import base64
import subprocess

import anyio
import pytest

from dsh_approval import Answer
from dsh_host.gateway import Gateways
from dsh_network import HostDecided
from dsh_portable.errors import HostError

pytestmark = pytest.mark.only_on("linux")
CURL = "curl -sS --max-time 30"
WAYS = {
    "http": CURL,
    "connect": f"{CURL} --proxytunnel",
    "socks": f"{CURL} -x socks5h://${{http_proxy#*//}}",
}


def decisions(b):
    return [(each.host, each.allowed, each.reason) for each in b.records(HostDecided)]


@pytest.mark.parametrize("curl", WAYS.values(), ids=WAYS)
async def test_only_the_listed_host_and_port_is_reached(confined, internet, curl):
    good, other_port = internet.site("pkg.test"), internet.site("pkg.test")
    alike = [internet.site(name) for name in ("pkg.test.evil.test", "xpkg.test", "a.pkg.test")]
    async with confined(allow_hosts=[good.host]) as b:
        assert await b.bash(f"{curl} {good.url}/a") == "served /a"
        for site in (other_port, *alike):
            said = await b.bash(f"{curl} {site.url}")
            assert f"[sandbox: {site.host} is not allowed, and nobody can be asked." in said
            assert f"--allow-host {site.host}]" in said
            assert site.seen == []
        refused = [(site.host, False, "unasked") for site in (other_port, *alike)]
        assert decisions(b) == [(good.host, True, "profile"), *refused]
    assert internet.looked_up == ["pkg.test"], "a refused name must not leave as a lookup"


async def test_tls_passes_untouched(confined, internet, tmp_path):
    make = "openssl req -x509 -newkey ed25519 -nodes -subj /CN=pkg.test -keyout key -out cert"
    await anyio.run_process(f"{make} && cat key cert > both", cwd=tmp_path, stderr=subprocess.PIPE)
    site = internet.site("pkg.test", certificate=tmp_path / "both")
    async with confined(allow_hosts=["pkg.test"]) as b:
        (b.cwd / "cert").write_bytes((tmp_path / "cert").read_bytes())
        assert await b.bash(f"{CURL} --cacert cert {site.url}/a") == "served /a"


async def test_a_direct_connection_fails_even_to_an_allowed_host(confined, internet):
    site = internet.site()
    async with confined(allow_hosts=[f"127.0.0.0/8:{site.port}"]) as b:
        assert await b.bash(f"{CURL} {site.url}/proxied") == "served /proxied"
        assert "exit code: 7" in await b.bash(f"{CURL} --noproxy '*' {site.url}/direct")
    assert [each.path for each in site.seen] == ["/proxied"]


async def test_deny_wins_in_any_spelling_and_is_never_asked_about(confined, internet):
    site = internet.site("up.pkg.test")
    async with confined("once", allow_hosts=["*.pkg.test"], deny_hosts=["up.pkg.test"]) as b:
        for name in ("up.pkg.test", "up.pkg.test.", "UP.Pkg.test"):
            assert "deny_hosts" in await b.bash(f"{CURL} http://{name}:{site.port}")
        grant = {"sandbox_grants": ["host:up.pkg.test"], "justification": "To publish."}
        assert "deny_hosts" in await b.bash("touch ran", **grant)
        assert (b.asked, site.seen, list(b.cwd.iterdir())) == ([], [], [])


async def test_a_denied_address_is_not_reached_by_a_name(confined, internet):
    site = internet.site("pkg.test")
    async with confined(allow_hosts=["pkg.test"], deny_hosts=[internet.PUBLIC]) as b:
        assert "deny_hosts" in await b.bash(f"{CURL} {site.url}")
    assert site.seen == []


async def test_a_redirect_and_a_host_header_lead_nowhere_else(confined, internet):
    good, bad = internet.site("pkg.test"), internet.site("evil.test")
    async with confined(allow_hosts=["pkg.test"]) as b:
        assert f"{bad.host} is not allowed" in await b.bash(f"{CURL} -L {good.url}/to/{bad.url}")
        await b.bash(f"{CURL} -H 'Host: evil.test' {good.url}")
    assert bad.seen == []
    assert [each.headers.get_all("Host") for each in good.seen] == [[good.host]] * 2


async def test_a_name_that_turns_private_is_refused(confined, internet):
    inside = internet.site(address="127.0.0.3")
    internet.names["pkg.test"] = [internet.PUBLIC, "127.0.0.3"]
    async with confined(allow_hosts=["pkg.test"]) as b:
        fetch = f"{CURL} http://pkg.test:{inside.port}"
        assert "cannot reach" in await b.bash(fetch), "it went to the address that was checked"
        said = await b.bash(fetch)
    assert "(the private address 127.0.0.3) is not allowed" in said
    assert f"--allow-host {inside.host}" in said
    assert inside.seen == []


async def test_a_private_address_needs_an_entry_or_a_knowing_yes(confined, internet):
    site = internet.site("mirror.test", address="127.0.0.3")
    async with confined(allow_hosts=["mirror.test", "127.0.0.3"]) as b:
        assert await b.bash(f"{CURL} {site.url}/a") == "served /a"
    async with confined("session", allow_hosts=["mirror.test"]) as b:
        for _ in range(2):
            assert await b.bash(f"{CURL} {site.url}/b") == "served /b"
        [question] = b.asked
        assert "127.0.0.3, which is a private address" in question.details


async def test_many_connections_wait_for_one_question(confined, internet):
    site = internet.site("pkg.test")
    async with confined("once") as b:
        said = await b.bash(f"for n in $(seq 8); do {CURL} {site.url}/a & done; wait")
        assert said.splitlines() == ["served /a"] * 8
        [question] = b.asked
        assert "can send it anything that they can read" in question.details
        assert [offer.name for offer in question.offers] == [
            "once",
            "session",
            "keep",
            "everywhere",
        ]
        assert decisions(b) == [(site.host, True, "user")]


@pytest.mark.parametrize(
    ("answer", "reach"), [("no", 0), ("once", 1), ("session", 3), ("keep", 4), ("everywhere", 5)]
)
async def test_how_far_each_answer_reaches(confined, internet, answer, reach):
    site = internet.site("pkg.test")
    async with confined(answer) as b:
        for step in ("command", "next-command"):
            await b.bash(f"{CURL} {site.url}/{step}")
    later = {"resumed": {"resume": b.agent.id}, "new": {}, "elsewhere": {"workspace": "other"}}
    for step, options in later.items():
        async with confined(**options) as b:
            await b.bash(f"{CURL} {site.url}/{step}")
    steps = ["command", "next-command", *later]
    assert [each.path[1:] for each in site.seen] == steps[:reach]


async def test_a_client_that_retries_is_refused_once_with_the_users_words(confined, internet):
    site = internet.site("pkg.test")
    async with confined(Answer("rejected", note="Use the mirror."), "once") as b:
        said = await b.bash(f"{CURL} {site.url} >/dev/null; {CURL} {site.url} >/dev/null")
        assert said.count("The user said: Use the mirror") == len(b.asked) == 1


async def test_a_question_is_withdrawn_when_its_command_gives_up(confined, internet):
    site = internet.site("pkg.test")

    async def dither():
        (b.cwd / "asked").touch()
        await anyio.sleep_forever()

    async with confined(dither) as b:
        said = await b.bash(f"{CURL} {site.url} & until [ -e asked ]; do sleep 0.02; done")
        assert f"had not answered about {site.host}" in said
        assert decisions(b) == [(site.host, False, "unanswered")]


async def test_a_command_cannot_bury_the_user_in_questions(confined):
    async with confined(*["no"] * 100) as b:
        said = await b.bash(f"{CURL} -o /dev/null 'http://h[1-80].test'")
        assert len(b.asked) == 50
        assert len(decisions(b)) == 51
        assert said.count("[sandbox:") <= 10


async def test_the_model_can_ask_beforehand(confined, internet):
    site = internet.site("pkg.test")
    grant = {"sandbox_grants": ["host:pkg.test"], "justification": "To install."}
    async with confined("no", "once") as b:
        assert "did not run" in await b.bash("touch ran", **grant)
        assert not (b.cwd / "ran").exists()
        assert await b.bash(f"{CURL} {site.url}/a", **grant) == "served /a"
        assert "To install." in b.asked[1].reason
        assert "at any port" in b.asked[1].details
        assert "is not allowed" in await b.bash(f"{CURL} {site.url}")


@pytest.mark.parametrize("entry", ["127.0.0.1:{}", "localhost:{}", "localhost"])
async def test_a_loopback_entry_serves_any_tcp_client(confined, internet, entry):
    site = internet.site(address="127.0.0.1")
    script = f"exec 3<>/dev/tcp/127.0.0.1/{site.port}; printf 'GET /a HTTP/1.0\\r\\n\\r\\n' >&3"
    async with confined(allow_hosts=[entry.format(site.port)]) as b:
        assert await b.bash(f"{script}; tail -1 <&3") == "served /a"


async def test_the_model_is_told_why_the_machines_service_does_not_answer(confined, internet):
    site = internet.site(address="127.0.0.1")
    async with confined("once") as b:
        grant = f"host:localhost:{site.port}"
        assert f'sandbox_grants ["{grant}"]' in await b.bash(f"{CURL} {site.url}")
        asked = {"sandbox_grants": [grant], "justification": "The database."}
        assert await b.bash(f"{CURL} {site.url}/a", **asked) == "served /a"
        assert "runs outside the sandbox" in b.asked[0].details
        assert "exit code: 7" in await b.bash(f"{CURL} {site.url}")


async def test_the_users_proxy_is_obeyed_and_its_password_hidden(confined, internet, monkeypatch):
    proxy, direct = internet.site(address="127.0.0.4"), internet.site("near.test")
    monkeypatch.setenv("HTTP_PROXY", f"http://me:p%40ss@{proxy.host}")
    monkeypatch.setenv("NO_PROXY", ".other.test, near.test")
    async with confined(allow_hosts=["pkg.test", "near.test"]) as b:
        assert await b.bash(f"{CURL} http://pkg.test/a") == "served http://pkg.test/a"
        assert await b.bash(f"{CURL} {direct.url}/b") == "served /b"
        assert "is not allowed" in await b.bash(f"{CURL} http://evil.test")
        assert "p%40ss" not in await b.bash("env")
    [request] = proxy.seen
    assert (
        request.headers["Proxy-Authorization"] == f"Basic {base64.b64encode(b'me:p@ss').decode()}"
    )


async def test_when_the_proxy_dies_the_network_is_off(confined, internet, monkeypatch):
    site = internet.site("pkg.test")

    async def broken(*_, **__):
        raise HostError("SANDBOX_UNAVAILABLE", "it broke")

    async with confined(allow_hosts=["pkg.test"]) as b:
        with monkeypatch.context() as patch:
            patch.setattr(Gateways, "admit", broken)
            said = await b.bash(f"{CURL} {site.url}; {CURL} {site.url}")
        assert "the proxy stopped, so the network was off" in said
        assert site.seen == []
        assert await b.bash(f"{CURL} {site.url}/a") == "served /a", "the next command has a new one"


async def test_the_whole_network_needs_no_proxy(confined, internet):
    site = internet.site()
    async with confined(network=True) as b:
        assert await b.bash(f"{CURL} {site.url}/a; printenv http_proxy; true") == "served /a"


async def test_landlock_opens_only_the_proxys_port_and_says_what_that_costs(confined, internet):
    good, bad = internet.site("pkg.test"), internet.site()
    grant = {"sandbox_grants": ["host:pkg.test"], "justification": "To install."}
    async with confined("once", backend="landlock") as b:
        assert "exit code" in await b.bash(f"{CURL} {bad.url}")
        assert await b.bash(f"{CURL} {good.url}/a", **grant) == "served /a"
        assert "a program can skip the proxy" in b.asked[0].details
    async with confined(backend="landlock", allow_hosts=["pkg.test"]) as b:
        assert "is not allowed" in await b.bash(f"{CURL} {bad.url}")
        assert "exit code: 7" in await b.bash(f"{CURL} --noproxy '*' {bad.url}")
        assert any("a program can skip the proxy" in notice for notice in b.notices)
    assert bad.seen == []


@pytest.mark.parametrize("curl", WAYS.values(), ids=WAYS)
async def test_a_host_that_is_down_is_not_taken_for_a_refused_one(confined, curl):
    async with confined(allow_hosts=["typo.test"]) as b:
        said = await b.bash(f"{curl} -o /dev/null http://typo.test")
    assert "[sandbox: typo.test:80 is allowed, but was not reached: its name was not found]" in said


async def test_the_model_learns_that_its_job_waits_for_an_answer(confined):
    async def dither():
        (b.cwd / "asked").touch()
        await anyio.sleep_forever()

    async with confined(dither) as b:
        await b.bash(f"{CURL} http://pkg.test", run_in_background=True)
        said = await b.bash("until [ -e asked ]; do sleep 0.02; done")
    assert "waiting for the user's answer about pkg.test:80" in said
