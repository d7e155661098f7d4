from urllib.parse import urlsplit

import pytest

from dsh_http import HttpError, proxy_for


@pytest.mark.parametrize(
    ("no_proxy", "host", "is_direct"),
    [
        ("", "a.example", False),
        ("*", "a.example", True),
        ("other, EXAMPLE", "a.example", True),
        (".a.example", "a.example", True),
        ("a.example", "ba.example", False),
        ("a.example:443", "a.example", True),
        ("a.example:80", "a.example", False),
        ("192.0.2.0/24", "192.0.2.7", True),
        ("192.0.2.0/24", "198.51.100.7", False),
        ("[2001:db8::1]:443", "[2001:db8::1]", True),
        ("", "localhost:8080", True),
        ("", "127.0.0.1", True),
        ("", "[::1]", True),
    ],
)
def test_no_proxy_and_loopback_go_directly(monkeypatch, no_proxy, host, is_direct):
    monkeypatch.setenv("HTTPS_PROXY", "proxy.invalid")
    monkeypatch.setenv("NO_PROXY", no_proxy)
    assert (proxy_for(urlsplit(f"https://{host}")) is None) == is_direct
    assert proxy_for(urlsplit(f"http://{host}")) is None


def test_the_scheme_wins_over_all_and_lower_case_over_upper(monkeypatch):
    for name in ("ALL_PROXY", "all_proxy", "HTTPS_PROXY", "https_proxy"):
        monkeypatch.setenv(name, "proxy.invalid:3128")
        assert proxy_for(urlsplit("https://a.example")).variable.lower() == name.lower()
    assert proxy_for(urlsplit("https://a.example")).variable == "https_proxy"


def test_a_proxy_is_shown_without_its_password(monkeypatch):
    monkeypatch.setenv("HTTP_PROXY", "me:hunter2@proxy.invalid:3128")
    assert repr(proxy_for(urlsplit("http://a.example"))) == "Proxy(http://proxy.invalid:3128)"


@pytest.mark.parametrize("text", ["socks5://a", "http://", "a:port", "a:0", "a..b", "http://["])
def test_a_proxy_that_cannot_be_used_is_an_error(monkeypatch, text):
    monkeypatch.setenv("HTTP_PROXY", text)
    with pytest.raises(HttpError, match="HTTP_PROXY must look like"):
        proxy_for(urlsplit("http://a.example"))
