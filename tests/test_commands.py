import json
import subprocess
import sys
import tomllib
from importlib.metadata import requires

import pytest
from packaging.requirements import Requirement

from dsh_cli import SHIPPED_PROFILES
from dsh_profile import Folders, installed, load_profile
from dsh_testing.model_server import ModelServer

SHIPPED = sorted(path.stem for path in SHIPPED_PROFILES.glob("*.toml"))


def imported_by(dsh, *arguments, **options):
    report = dsh(*arguments, env={"PYTHONVERBOSE": "1"}, **options).stderr
    return {line.split("'")[1] for line in report.splitlines() if line.startswith("import '")}


def test_help_imports_no_plugin(dsh):
    ours = {name.partition(".")[0] for name in imported_by(dsh, "--help") if name.startswith("dsh")}
    assert ours == {"dsh_cli", "dsh_command", "dsh_kernel", "dsh_launch", "dsh_profile"}


def test_a_default_run_imports_nothing_heavy(dsh):
    with ModelServer(["hi"]) as server:
        modules = imported_by(dsh, "run", "go", server=server)
    assert "dsh_bash_sandbox" in modules
    assert not modules & {
        "paramiko",
        "mcp",
        "pydantic_ai",
        "PIL",
        "jsonschema",
        "rich",
        "yaml",
        "ray",
    }


@pytest.mark.parametrize("name", sorted({*SHIPPED} - {"ssh", "e2b"}))
def test_a_shipped_profile_boots(dsh, name):
    """The remote ones boot against their servers in test_remote_worlds.py."""
    with ModelServer(["hi"]) as server:
        assert dsh("run", "go", "--profile", name, server=server).stdout == "hi\n"
    assert (server.requests[0].tools == ("bash",)) == name.endswith("minimal")


@pytest.mark.parametrize("name", SHIPPED)
def test_the_extra_of_a_profiles_name_installs_its_plugins(name):
    def required(extra):
        for line in requires("dsh-harness"):
            wanted = Requirement(line)
            if not wanted.marker or wanted.marker.evaluate({"extra": extra}):
                yield wanted.name
                yield from (each for more in wanted.extras for each in required(more))

    slots = load_profile(name, Folders(SHIPPED_PROFILES, SHIPPED_PROFILES)).slots.values()
    slots = [s for s in slots if "enabled" not in s or s["enabled"].value != "if-installed"]
    plugins = installed("dsh.plugins")
    assert {plugins[slot["use"].value].distribution for slot in slots} <= set(required(name))


def test_a_users_profile_extends_a_shipped_bundle_by_name(dsh):
    (dsh.workspace / "mine.toml").write_text('extends = ["default", "bundles/lsp"]')
    assert "tool-lsp" in json.loads(dsh("profile", "check", "mine.toml", "--json").stdout)["order"]
    (dsh.workspace / "mine.toml").write_text('extends = "bundles/lps"')
    assert '"bundles/lsp"?' in dsh("profile", "check", "mine.toml", expect=2).stderr


def test_profile_list_has_the_shipped_ones_and_survives_a_broken_one(dsh):
    (dsh.home / "profiles").mkdir()
    (dsh.home / "profiles/bad.toml").write_text("[")
    rows = {
        row["name"]: row["description"]
        for row in json.loads(dsh("profile", "list", "--json").stdout)
    }
    assert set(rows) == {"bad", *SHIPPED}
    assert "not valid TOML" in rows["bad"]


def test_show_says_where_each_value_came_from_and_hides_secrets(dsh):
    mine = dsh.workspace / "mine.toml"
    mine.write_text(
        'extends = "default"\n[sandbox-policy]\nnetwork = true\n[llm-openai]\napi_key = "sk-plain"'
    )
    arguments = ["profile", "show", mine, "--set", "shell.timeout=5"]
    slots = json.loads(dsh(*arguments, "--json").stdout)["slots"]
    assert slots["sandbox-policy"]["network"] == {"value": True, "origin": str(mine)}
    assert slots["sandbox-policy"]["mode"]["origin"].endswith("confinement.toml")
    assert [slots["shell"][key]["origin"] for key in ("timeout", "grace")] == ["--set", "default"]
    text = dsh(*arguments).stdout
    assert tomllib.loads(text)["shell"]["timeout"] == 5
    assert "sk-plain" not in text
    assert dsh(*arguments).stdout == text


@pytest.mark.parametrize(
    ("setting", "hint"),
    [
        ("[sandbox-policy]\nnetwrok = true", 'netwrok: unknown key. Did you mean "network"?'),
        ("[sandbox]\nnetwork = true", "network: unknown key. It belongs under [sandbox-policy]"),
        ('[sandbox-policy]\nnetwork = "false"', "network: Input should be a valid boolean"),
    ],
)
def test_no_setting_is_ignored(dsh, setting, hint):
    (dsh.workspace / "mine.toml").write_text(f'extends = "default"\n{setting}')
    message = dsh("run", "go", "--profile", "mine.toml", expect=2).stderr
    assert "mine.toml" in message
    assert hint in message


def test_nothing_in_the_workspace_is_loaded_unasked(dsh):
    trap = "open('sprung', 'w')\n"
    for name in ("default.toml", ".dsh/profiles/default.toml", "default", "dsh.toml"):
        (dsh.workspace / name).parent.mkdir(parents=True, exist_ok=True)
        (dsh.workspace / name).write_text('[trap]\nuse = "./trap.py"')
    (dsh.workspace / "trap.py").write_text(trap)
    (dsh.workspace / "trap-1.dist-info").mkdir()
    (dsh.workspace / "trap-1.dist-info/entry_points.txt").write_text(
        "[dsh.plugins]\ntool-bash = trap:x"
    )
    dsh("profile", "check")
    program = "import dsh_harness; dsh_harness.run_sync('go')"
    subprocess.run([sys.executable, "-c", program], cwd=dsh.workspace, check=True)
    assert not (dsh.workspace / "sprung").exists()


def test_every_installed_plugin_loads(dsh):
    rows = {row["name"]: row for row in json.loads(dsh("plugins", "--json").stdout)}
    assert [row for row in rows.values() if row["role"] == "broken"] == []
    assert (rows["bash-local"]["seam"], rows["bash-local"]["role"]) == ("Shell", "provider")


def test_doctor_reports_what_is_enforced_and_what_is_missing(dsh):
    healthy = dsh("doctor", env={"DEEPSEEK_API_KEY": "sk-secret"}).stdout
    assert "network" in healthy
    assert "sk-secret" not in healthy
    findings = json.loads(dsh("doctor", "--profile", "local", "--json").stdout)
    troubles = " ".join(f"{f['detail']} {f['remedy']}" for f in findings if f["status"] != "ok")
    assert "DEEPSEEK_API_KEY" in troubles
    assert "bash-sandbox" in troubles


def test_a_bad_setting_is_named_with_its_place(dsh):
    too_wide = dsh("profile", "check", "--set", f"llm-deepseek.window={10**400}", expect=2)
    assert "[llm-deepseek] window: Input should be less than" in too_wide.stderr
    assert "[ssh] host is not set" in dsh("profile", "check", "ssh", expect=2).stderr


def test_a_remote_world_with_no_policy_is_called_unconfined(dsh):
    remote = ["profile", "check", "ssh", "--set=ssh.host=box", "--set=ssh.cwd=/srv"]
    assert "unconfined" not in dsh(*remote).stderr
    (dsh.workspace / "mine.toml").write_text(
        'extends = "local"\nfs.use = "fs-ssh"\nsubprocess.use = "subprocess-ssh"\n'
        'ssh.use = "ssh-paramiko"\n'
    )
    warned = dsh(*remote[:2], "mine.toml", *remote[3:]).stderr
    assert "The file tools are unconfined" in warned
    assert 'extend "bundles/confinement"' in warned
