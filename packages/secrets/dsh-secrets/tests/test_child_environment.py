import os
import subprocess

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dsh_secrets import child_environment, looks_secret

KEPT = """
TOKENIZERS_PARALLELISM KEYCLOAK_URL PYTHON_KEYRING_BACKEND TIKTOKEN_CACHE_DIR MAX_THINKING_TOKENS
PWD OLDPWD PATH PYTHONPATH PATHEXT COMPAT SSH_AUTH_SOCK XAUTHORITY GIT_AUTHOR_NAME GIT_ASKPASS
PGPASSFILE PASSENGER_APP_ENV PROXY_BYPASS GOOGLE_APPLICATION_CREDENTIALS AWS_SHARED_CREDENTIALS_FILE
MAX_TOKENS MAX_OUTPUT_TOKENS LED_PIN PW_TEST_REPORTER
"""
WITHHELD = """
DB_PASS GH_PAT MYSQL_PWD SSHPASS DB_PASS_2 dbPass githubPat APIKEY NPMTOKEN apiKey clientSecret
PGPASSWORD PASSWD GPG_PASSPHRASE AWS_SECRET_ACCESS_KEY API_KEYS API_TOKENS KEYSTORE COMMONKEY
KEYCLOAK_ADMIN_PASSWORD KEYCLOAK_CLIENT_SECRET KEYRING_PASS npm_config__auth GOOGLE_CREDENTIALS
DSH_HOME OPENAI_BASE_URL anthropic_model KEYCLOAK_ADMIN_PW KEYCLOAK_CREDS KEYRING_PW KEYRING_PIN
KEYCLOAK_PW_2 MAX_API_TOKENS MAX_BOT_TOKENS DB_PW DEPLOY_CREDS
"""


@pytest.mark.parametrize("name", [*KEPT.split(), *WITHHELD.split()])
def test_a_variable_is_judged_by_its_name(monkeypatch, name):
    monkeypatch.setenv(name, "value")
    assert (name in child_environment((), {})) == (name in KEPT.split())


@settings(derandomize=True, deadline=None)
@given(
    st.lists(st.sampled_from([*KEPT.split(), "MY", "2", "api"]), max_size=3),
    st.sampled_from(["KEY", "Token", "secret", "PASSWORD", "passwd", "PassPhrase"]),
    st.sampled_from(["", "_", "-"]),
)
def test_no_ordinary_word_excuses_a_secret_one(ordinary, word, separator):
    assert looks_secret(separator.join([*ordinary, word]))


@pytest.mark.parametrize(
    ("name", "value", "is_kept"),
    [
        ("DATABASE_URL", "postgres://me:PASS@db/app", False),
        ("JAVA_OPTS", "-Xmx1g -Ddb=jdbc:mysql://db/app?password=PASS", False),
        ("ORIGIN", "https://ghp_0123456789abcdef@example.com/repo", False),
        ("DATABASE_URL", "postgres://me@db:5432/app?sslmode=require", True),
        ("ORIGIN", "ssh://git@example.com:22/repo", True),
        ("DOCKER_HOST", "ssh://deployment.account@box", True),
        ("DOCKER_HOST", "ssh://deployment.account:PASS@box", False),
        ("DATABASE_URL", "postgres://application_readonly@db/app", True),
        ("API", "http://example.com/items?sort_key=name", True),
        ("USE_AUTH", "False", True),
        ("FIRST_PASS", "1", True),
        ("DB_PASS", "1", False),
        ("DSH_USE_AUTH", "1", False),
        ("API_KEY", "1", False),
        ("https_proxy", "http://me:PASS@proxy:3128", True),
    ],
)
def test_a_variable_is_judged_by_its_value(monkeypatch, name, value, is_kept):
    monkeypatch.setenv(name, value)
    assert (name in child_environment((), {})) == is_kept


def test_named_secrets_are_withheld_and_given_ones_survive(monkeypatch):
    monkeypatch.setenv("HTTPS_PROXY", "http://me:PASS@proxy:3128")
    environment = child_environment({"https_proxy"}, {"MY_KEY": "given"})
    assert ("HTTPS_PROXY" in environment, environment["MY_KEY"]) == (False, "given")
    assert environment["PATH"] == os.environ["PATH"]


def test_git_still_runs_when_one_of_its_settings_is_withheld(monkeypatch):
    pairs = {"url.https://me:PASS@example.com/.insteadOf": "https://example.com/", "a.b": "kept"}
    monkeypatch.setenv("GIT_CONFIG_COUNT", "2")
    for number, (key, value) in enumerate(pairs.items()):
        monkeypatch.setenv(f"GIT_CONFIG_KEY_{number}", key)
        monkeypatch.setenv(f"GIT_CONFIG_VALUE_{number}", value)
    listed = subprocess.check_output(["git", "config", "-l"], env=child_environment((), {}))
    assert (b"a.b=kept" in listed, b"PASS" in listed) == (True, False)


@pytest.mark.parametrize(
    ("value", "kept"),
    [
        ("-Xmx1g -Dhttp.proxyPassword=hunter2", False),
        ("Server=db;Password=hunter2", False),
        ("Server=db; Pwd=hunter2", False),
        ("me:hunter2@tcp(db)/app", False),
        (f"ghp_{'a1' * 18}", False),
        ("-----BEGIN EC PRIVATE KEY-----", False),
        ("-Djavax.net.ssl.trustStorePassword=changeit", True),
        ("-DUSE_TOKEN=1 -O2", True),
        ('() { login --token="$1"; }', True),
        ("sk-learn-experiments-of-the-week", True),
    ],
)
def test_a_value_is_judged_under_any_name(monkeypatch, value, kept):
    monkeypatch.setenv("OPTIONS", value)
    assert ("OPTIONS" in child_environment((), {})) is kept
