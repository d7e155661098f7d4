from urllib.parse import quote

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dsh_secrets import (
    HIDDEN,
    excerpt,
    looks_secret,
    redact,
    redact_settings,
    redact_urls,
    secret_values,
    url_secrets,
)

seeded = settings(derandomize=True, deadline=None)
# No other text in these tests has a Greek letter, so any that is left is part of a secret.
GREEK = "αβγδ"
secrets = st.text(GREEK, min_size=8, max_size=30)
prose = st.text("ab1 \n\x1b.:/@=?&[]", max_size=30)


def leaks(shown):
    return any(letter in str(shown) for letter in GREEK)


@seeded
@given(st.lists(st.tuples(prose, secrets)), st.integers(1, 80), st.booleans())
def test_no_part_of_a_secret_is_left_wherever_the_text_is_cut(pieces, limit, tail):
    text = "".join(f"{words} {secret}" for words, secret in pieces)
    known = [secret for _, secret in pieces]
    assert redact(text, known) == "".join(f"{words} {HIDDEN}" for words, _ in pieces)
    line = excerpt(text, known, limit, tail=tail)
    assert (leaks(line), line.isprintable(), len(line) <= limit) == (False, True, True)


def test_secrets_that_overlap_are_both_hidden():
    assert redact("<12345678abcdefgh>", ["12345678ab", "78abcdefgh", "", " "]) == "<[hidden]>"


def test_a_short_secret_is_hidden_only_as_a_word():
    assert redact("x: next key_x", ["x"]) == "[hidden]: next key_[hidden]"


@pytest.mark.parametrize(
    ("url", "shown"),
    [
        ("postgres://me:PASS@db", "postgres://[hidden]@db"),
        ("postgres://me:p@ss@db/a@b", "postgres://[hidden]@db/a@b"),
        ("postgres://me:p/s#s@db/app", "postgres://[hidden]@db/app"),
        ("redis://a:1,redis://:pw@b:2", "redis://a:1,redis://[hidden]@b:2"),
        ("https://h/v1?api_key=K&v=1", "https://h/v1?api_key=[hidden]&v=1"),
        ("https://h?v=1&sig=a;b#c", "https://h?v=1&sig=[hidden]"),
        ("https://h/#access_token=K", "https://h/#access_token=[hidden]"),
        ("sqlserver://h;user=me;password=a&b;x=1", "sqlserver://h;user=me;password=[hidden];x=1"),
        ("https://h/tok_0123456789abcdef/v1", "https://h/[hidden]/v1"),
        ("http://a-host-with-a-long-name:8080/@scope/name?v=1&key=", None),
        ("http://[::1]:8080/@scope", None),
        ("file:///home/me/a-folder-with-a-long-name", None),
    ],
)
def test_the_credentials_of_a_url_are_hidden(url, shown):
    assert redact_urls(f'see "{url}" now') == f'see "{shown or url}" now'


def test_an_excerpt_keeps_the_link_to_a_remedy():
    link = "https://example.com/how-to-raise-your-rate-limit"
    assert excerpt(f"See\n{link}?key=K", []) == f"See {link}?key=[hidden]"


@seeded
@given(secrets, st.sampled_from(["http://me:{}@h", "http://h?v=1&unnamed={}", "http://h/{}/v1"]))
def test_a_server_may_repeat_a_part_of_its_address_in_either_form(secret, address):
    known = url_secrets(address.format(quote(secret)))
    assert redact(f"{secret} or {quote(secret)}", known) == "[hidden] or [hidden]"


def test_the_secret_values_of_an_environment():
    environment = {
        "MY_KEY": "long enough",
        "USE_TOKEN": "true",
        "HTTPS_PROXY": "http://me:the-password@proxy",
        "GIT_CONFIG_KEY_0": "user.name",
        "EDITOR": "/usr/bin/vi",
    }
    assert secret_values(environment) == ["long enough", "the-password"]


WAYS_TO_WRITE_ONE = [
    lambda secret: {"api_key": secret},
    lambda secret: {"passwords": [secret]},
    lambda secret: {"env": {"ANY": secret}},
    lambda secret: {"headers": {"X-Team": secret}},
    lambda secret: f"postgres://me:{secret}@db",
    lambda secret: f"https://example.com/v1?api_key={secret}",
    lambda secret: [f"--token={secret} {secret}"],
    lambda secret: ["--api-key", secret],
    lambda secret: ["-e", f"GH_PAT={secret}"],
    lambda secret: ["--header", f"Authorization: Bearer {secret}"],
    lambda secret: [f"--header=X-Api-Key:{secret}"],
    lambda secret: ["--config", f'{{"v":1,"apiKey":"{secret}"}}'],
    lambda secret: f"serve --port 1 --password '{secret}'",
    lambda secret: f"Server=db;Pwd={secret}",
]


@seeded
@pytest.mark.parametrize("write", WAYS_TO_WRITE_ONE, ids=lambda write: str(write("K")))
@given(secrets, st.lists(st.booleans(), max_size=3))
def test_a_secret_is_hidden_at_any_depth_of_a_setting(write, secret, nesting):
    value = write(secret)
    for in_a_table in nesting:
        value = {"inner": value} if in_a_table else ["first", value]
    assert not leaks(redact_settings("setting", value))


def test_ordinary_settings_are_shown_as_they_are():
    slot = {
        "api_key": {"env": "MY_KEY"},
        "args": ["--port", "80", "--token", {"env": "MY_TOKEN"}, "--max-tokens=5", "keys.txt"],
        "base_url": "http://secret-host:8080/v1?v=1",
        "max_tokens_field": "max_tokens",
        "pass_env": ["GH_TOKEN"],
        "token_budget": 5,
    }
    assert redact_settings("slot", slot) == slot


@pytest.mark.parametrize(
    "unit",
    ["a", "-", "a:", "://", "[", "@", "?key=", ";a=", "MAX_", "-a ", "http://", "aB", "keyring_"],
)
def test_long_input_is_read_in_one_pass(unit):
    """A pattern that started again at each character would not end before the suite's timeout."""
    text = "http://" + unit * (300_000 // len(unit))
    assert looks_secret(f"{text}_KEY")
    assert redact_settings("setting", f"{text} --token=K").endswith(HIDDEN)
    assert excerpt(f"{text} my-secret", ["my-secret", *url_secrets(text)], tail=True)[-8:] == HIDDEN
