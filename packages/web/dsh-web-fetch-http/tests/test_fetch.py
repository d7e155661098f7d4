"""Names are looked up in a table, and every connection goes to the test's own server."""

import gzip
import os
import ssl
from ipaddress import IPv4Address, IPv6Address

import httpcore2
import pytest
import trustme
from hypothesis import given
from hypothesis import strategies as st

from dsh_testing.suites.web import FetchSuite
from dsh_testing.web_server import Served, WebServer
from dsh_web import WebError
from dsh_web_fetch_http import FetchConfig, HttpFetcher, is_public
from dsh_web_fetch_http._addresses import parse_url

PUBLIC, PRIVATE = "93.184.216.34", "10.0.0.7"
SITE = "http://site.example"


class Network(httpcore2.AsyncNetworkBackend):
    """Notes the address that it is asked for, and connects to `server` whatever it is."""

    def __init__(self, server):
        self.server, self.dialled, self.answers = server, [], [[PUBLIC]]

    async def look_up(self, host):
        return self.answers.pop(0) if len(self.answers) > 1 else self.answers[0]

    async def connect_tcp(self, host, port, *_, **__):
        self.dialled.append(host)
        return await httpcore2.AnyIOBackend().connect_tcp("127.0.0.1", self.server.server_port)

    def fetcher(self, **settings):
        return HttpFetcher(FetchConfig(**settings), self.look_up, self)

    async def refusal(self, url=SITE, **settings):
        with pytest.raises(WebError) as raised:
            await self.fetcher(**settings).fetch(url)
        return raised.value.code


@pytest.fixture
def network(monkeypatch):
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    with WebServer() as server:
        server.fallback = Served(b"hello")
        yield Network(server)


def redirect(location):
    return Served(status=302, headers={"location": location})


class TestHttpFetcher(FetchSuite):
    @pytest.fixture
    def site(self, network):
        return network.fetcher(), network.server


NOT_PUBLIC = """0.0.0.0 127.0.0.1 10.1.2.3 172.16.0.1 192.168.1.1 169.254.1.1 100.64.0.1 192.0.0.9
198.18.0.1 224.0.0.1 240.0.0.1 255.255.255.255 :: ::1 fe80::1 fe80::1%1 fd00::1 fec0::1 ff02::1
::10.0.0.1 ::ffff:127.0.0.1 64:ff9b::a00:1 64:ff9b:1::1 2002:a00:1:: 2001::1 2001:db8::1"""


def test_addresses_are_classified():
    assert [each for each in NOT_PUBLIC.split() if is_public(each)] == []
    assert all(map(is_public, [PUBLIC, "2606:2800:220:1::1", f"64:ff9b::{PUBLIC}"]))


@given(st.integers(0, 2**32 - 1))
def test_wrapping_an_address_in_ipv6_never_makes_it_public(number):
    for prefix in ("::ffff:0:0", "64:ff9b::", "::"):
        wrapped = IPv6Address(prefix) + number
        assert is_public(str(wrapped)) <= is_public(str(IPv4Address(number)))


@given(st.text(), st.sampled_from(["", "http://", "https://site.example/", "http://["]))
def test_a_url_is_refused_or_plain_ascii(text, start):
    try:
        url = parse_url(start + text).geturl()
    except WebError:
        return
    assert url.isascii()
    assert url.isprintable()
    assert " " not in url


@pytest.mark.parametrize("addresses", [[PRIVATE], [PUBLIC, PRIVATE], ["::ffff:10.0.0.7"]])
async def test_a_name_with_any_private_address_is_never_dialled(network, addresses):
    network.answers = [addresses]
    assert await network.refusal() == "WEB_BLOCKED_URL"
    assert network.dialled == []


async def test_every_hop_is_checked_and_dials_the_checked_address(network):
    network.answers = [[PUBLIC], [PRIVATE]]
    network.server.pages["/"] = redirect("/next")
    assert await network.refusal() == "WEB_BLOCKED_URL"
    assert network.dialled == [PUBLIC]
    assert [each.headers["host"] for each in network.server.requests] == ["site.example"]


@pytest.mark.parametrize("rule", ["Site.example", PRIVATE, "10.0.0.0/8"])
async def test_the_user_can_allow_a_host(network, rule):
    network.answers = [[PRIVATE]]
    assert (await network.fetcher(allow=[rule]).fetch(SITE)).body == "hello"
    network.answers = [["192.168.0.1"]]
    assert await network.refusal("http://other.example", allow=[rule]) == "WEB_BLOCKED_URL"


@pytest.mark.parametrize("to", ["http://other.example/", f"{SITE}:81/", "file:///a", "/", "//["])
async def test_redirects_stay_on_the_site_and_end(network, to):
    network.server.pages["/"] = redirect(to)
    assert await network.refusal() == "WEB_REDIRECT_BLOCKED"
    assert len(network.dialled) == (6 if to == "/" else 1)


async def test_tls_verifies_the_name_and_not_the_address(network, tmp_path, monkeypatch):
    authority, context = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("site.example").configure_cert(context)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "ca.pem"))
    with WebServer(context) as network.server:
        assert (await network.fetcher().fetch("https://site.example")).status == 404
        assert await network.refusal("https://other.example") == "WEB_PROVIDER_ERROR"


async def test_a_proxy_is_neither_bypassed_nor_trusted_unasked(network, monkeypatch):
    monkeypatch.setenv("http_proxy", "http://proxy.example:3128")
    assert await network.refusal() == "WEB_BLOCKED_URL"
    await network.fetcher(trust_proxy=True).fetch(SITE)
    network.answers = [[PRIVATE]]
    assert await network.refusal(trust_proxy=True) == "WEB_BLOCKED_URL"
    assert network.dialled == ["proxy.example"]


async def test_limits(network):
    assert await network.refusal("http://me:pw@site.example") == "WEB_BLOCKED_URL"
    assert await network.refusal(f"{SITE}/{'a' * 2048}") == "WEB_INVALID_URL"
    large = b"a" * 5_000_001
    for served in (Served(large), Served(gzip.compress(large), 200, {"content-encoding": "gzip"})):
        network.server.fallback = served
        assert await network.refusal() == "WEB_FETCH_TOO_LARGE"
    network.server.fallback = Served(stalls=True)
    assert await network.refusal(timeout=0.2) == "WEB_FETCH_TIMEOUT"


RUSSIAN = "Съешь же ещё этих мягких французских булок, да выпей чаю. Это обычный русский текст. "


@pytest.mark.parametrize(
    ("text", "encoding", "label"),
    [
        ("“café”", "cp1252", "; charset=ISO-8859-1"),
        ('<meta charset="Shift_JIS">日本語', "shift_jis", ""),
        ("café", "utf-16", "; charset=utf-8"),
        ("café", "utf-8", "; charset=base64"),
        (RUSSIAN * 4, "cp1251", ""),
    ],
)
async def test_charsets(network, text, encoding, label):
    headers = {"content-type": f"text/html{label}", "content-encoding": "gzip"}
    network.server.fallback = Served(gzip.compress(text.encode(encoding)), 200, headers)
    assert (await network.fetcher().fetch(SITE)).body == text
