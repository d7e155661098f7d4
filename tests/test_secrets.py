import tomllib

import pytest

PROFILE = """
extends = "default"
[llm-openai]
base_url = "https://example.com/v1?api_key=SECRET-1"
[database]
use = "mcp"
command = "serve"
args = ["postgres://me:SECRET-2@db", "--token=SECRET-3", "--api-key", "SECRET-4", "--port", "80"]
env = { REGION = "SECRET-5", TEAM = { env = "TEAM_TOKEN" } }
"""


@pytest.fixture
def profile(dsh):
    (dsh.workspace / "mine.toml").write_text(PROFILE)
    return "mine.toml"


def test_show_hides_secrets_in_arguments_and_addresses(dsh, profile):
    shown = tomllib.loads(dsh("profile", "show", profile).stdout)
    assert shown["llm-openai"]["base_url"] == "https://example.com/v1?api_key=[hidden]"
    assert " ".join(shown["database"]["args"]) == (
        "postgres://[hidden]@db --token=[hidden] --api-key [hidden] --port 80"
    )
    assert shown["database"]["env"] == {"REGION": "[hidden]", "TEAM": {"env": "TEAM_TOKEN"}}


def test_show_hides_them_in_json_too(dsh, profile):
    assert "SECRET-" not in dsh("profile", "show", profile, "--json").stdout
