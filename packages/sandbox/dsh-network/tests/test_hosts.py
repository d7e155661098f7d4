from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from dsh_network import HostRule, canonical_host, endpoint

labels = st.from_regex(r"[a-z][-a-z0-9]{0,8}", fullmatch=True).filter(lambda x: "--" not in x)
names = st.lists(labels, min_size=1, max_size=4).map(".".join)
ports = st.integers(1, 65535)


@pytest.mark.parametrize(
    ("entry", "host", "port", "matches"),
    [
        ("example.org", "example.org", 8443, True),
        ("Example.ORG.", "example.org", 80, True),
        (" example.org ", "example.org", 80, True),
        ("example.org", "a.example.org", 80, False),
        ("example.org", "example.org.evil.test", 80, False),
        ("example.org:443", "example.org", 80, False),
        ("*.example.org", "a.b.example.org", 80, True),
        ("*.example.org", "example.org", 80, False),
        ("*.example.org", "notexample.org", 80, False),
        ("bücher.example", "xn--bcher-kva.example", 80, True),
        ("10.0.0.0/8", "10.2.3.4", 80, True),
        ("10.0.0.0/8:22", "10.2.3.4", 80, False),
        ("localhost:5432", "127.0.0.1", 5432, True),
        ("localhost:5432", "127.0.0.2", 5432, False),
        ("[::1]:80", "::1", 80, True),
        ("::1", "::1", 80, True),
        ("*:443", "anything.test", 443, True),
    ],
)
def test_what_an_entry_matches(entry, host, port, matches):
    assert HostRule.parse(entry).matches(host, port) is matches


@pytest.mark.parametrize(
    "entry", ["", "a b", "a:0", "a:65536", "a:b", "*a.org", "a.*", "*.1.2.3.4", "a/b", "127.1"]
)
def test_a_bad_entry_says_what_to_write(entry):
    with pytest.raises(ValueError, match=r"is not a host\. Write a name"):
        HostRule.parse(entry)


def test_a_url_is_told_what_to_leave_out():
    with pytest.raises(ValueError, match="Leave out the scheme and the path"):
        HostRule.parse("https://example.org/simple")


@pytest.mark.parametrize(
    "text",
    ["127.1", "0x7f000001", "2130706433", "017.0.0.1", "a..b", "a.b..", "fe80::1%lo", "é.fr"],
)
def test_a_spelling_that_a_resolver_would_read_otherwise_is_no_host(text):
    with pytest.raises(ValueError, match="not a host"):
        canonical_host(text)


def test_a_mapped_address_is_judged_as_the_plain_one():
    assert canonical_host("::ffff:10.0.0.1") == "10.0.0.1"


@given(names | st.ip_addresses().map(str), ports)
def test_the_entry_that_dsh_suggests_matches_that_host_and_port_alone(text, port):
    host = canonical_host(text)
    rule = HostRule.parse(endpoint(host, port))
    assert rule.matches(host, port)
    assert not rule.matches(host, port % 65535 + 1)
    assert not rule.matches(f"x{host}", port)
    assert HostRule.parse(str(rule)) == rule


@given(st.text("a1.:*/[]-_% é\n", max_size=12))
def test_any_text_is_refused_or_has_one_spelling(text):
    host = rule = None
    with suppress(ValueError):
        host = canonical_host(text)
    with suppress(ValueError):
        rule = HostRule.parse(text)
    assert host is None or canonical_host(host) == host
    assert rule is None or HostRule.parse(str(rule)) == rule
