import json
import sys
import tomllib
from pathlib import Path

import pytest

from dsh_testing.model_server import ModelServer, call

MCP_SERVER = Path(__file__).parents[1] / "packages/mcp/dsh-mcp/tests/stub_server.py"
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


@pytest.mark.parametrize("users_value", [None, "1", "my-plugin"])
def test_children_do_not_inherit_what_dsh_set_for_itself(dsh, tmp_path, monkeypatch, users_value):
    name = "PYDANTIC_DISABLE_PLUGINS"
    monkeypatch.delenv(name, raising=False)
    tools = {"tools": [{"name": "env", "inputSchema": {}}]}
    (settings := tmp_path / "server.json").write_text(json.dumps(tools))
    (profile := tmp_path / "profile.toml").write_text(
        f"""
        extends = "default"
        [stub]
        use = "mcp"
        command = '{sys.executable}'
        args = ['{MCP_SERVER}', '{settings}']
        """
    )
    script = [call("bash", command=f'echo "[${{{name}-unset}}]"'), call("mcp__stub__env"), "Done."]
    with ModelServer(script) as server:
        env = {name: users_value} if users_value else {}
        dsh("run", "Look", "--profile", profile, server=server, env=env)
    shell, mcp = (seen.last_result for seen in server.requests[1:])
    assert f"[{users_value or 'unset'}]" in shell
    # An MCP server gets only what any program needs to start, so not the user's value either.
    assert {"PATH", name, "DSH_OWN_VARIABLE"} & json.loads(mcp).keys() == {"PATH"}


def test_pass_env_lets_one_variable_through_and_doctor_names_the_rest(dsh):
    planted = {"DATABASE_URL": "postgres://me:hunter2@db/app", "GH_TOKEN": "withheld-value"}
    flag = '--set=subprocess.pass_env=["DATABASE_URL", "NOT_SET"]'
    with ModelServer([call("bash", command='echo "$DATABASE_URL,$GH_TOKEN,"'), "done"]) as server:
        dsh("run", "go", flag, env=server.env | planted)
        report = dsh("doctor", flag, env=server.env | planted).stdout
    assert server.requests[-1].results[0].startswith("postgres://me:hunter2@db/app,,")
    assert "GH_TOKEN" in report
    assert "DATABASE_URL" not in report
    assert "withheld-value" not in report
