"""From a new home to a working model: keys, the choice of a model, and the checks."""

import json
import re

import pytest

import dsh_harness
from dsh_llm import CallConfig
from dsh_runtime import choose_model, remember_model
from dsh_testing.model_server import CURRENT_ROUTES, ModelServer, call, http_error, say

VENDORS = ["deepseek", "anthropic", "openai", "gemini", "openrouter", "mistral", "groq", "ollama"]


def addresses(server):
    return {name: value for name, value in server.env.items() if name.endswith("_BASE_URL")}


def only(server, *vendors):
    return addresses(server) | {f"{vendor.upper()}_API_KEY": server.key for vendor in vendors}


@pytest.mark.parametrize("vendor", VENDORS)
def test_any_one_key_runs_with_no_flag_and_under_a_cost_limit(dsh, vendor):
    with ModelServer([call("bash", command="echo hi").thinking("Hm"), "Done"]) as server:
        done = dsh("run", "go", "--max-cost", "1", env=only(server, vendor))
    assert {seen.wire for seen in server.requests} == {vendor.replace("openai", "responses")}
    assert (done.stdout, bool(re.search(r" \$0\.\d+, ", done.stderr))) == ("Done\n", True)


def test_among_several_vendors_none_is_picked(dsh):
    with ModelServer([]) as server:
        done = dsh("run", "go", env=only(server, "anthropic", "groq"), expect=1)
    assert "anthropic/claude-sonnet-5-5 or groq/openai/gpt-oss-120b" in done.stderr
    assert not server.requests


def test_a_batch_also_takes_the_one_vendor(dsh, tmp_path):
    (tasks := tmp_path / "tasks.jsonl").write_text('{"id": "a", "prompt": "go"}')
    with ModelServer(["Done"]) as server:
        dsh("batch", tasks, "--out", tmp_path / "out", env=only(server, "groq"))
    assert CURRENT_ROUTES["groq"] in (tmp_path / "out/results.jsonl").read_text()


def test_login_run_list_and_logout(dsh):
    with ModelServer(["Hi"]) as server:
        env = addresses(server)
        done = dsh("login", "anthropic", feed=f"\ufeff{server.key}\r\n", env=env)
        assert "dsh will use anthropic/claude-sonnet-5-5" in done.stderr
        assert dsh("run", "go", env=env).stdout == "Hi\n"
        listed = {row["model"]: row for row in json.loads(dsh("models", "--json", env=env).stdout)}
        assert "claude-sonnet-5-5 *" in dsh("models", env=env).stdout
        dsh("logout", "anthropic", env=env)
        assert "dsh login" in dsh("run", "go", env=env, expect=1).stderr
    row = listed["anthropic/claude-sonnet-5-5"]
    assert (row["default"], row["window"], row["price"]["output"]) == (True, 1_000_000, 10)
    assert {route.partition("/")[0] for route in listed} == {"anthropic", "ollama"}
    assert server.key not in (dsh.home / "credentials.json").read_text()


def test_with_no_key_the_listing_says_what_to_do(dsh):
    done = dsh("models", "--json")
    assert (json.loads(done.stdout), "dsh login" in done.stderr) == ([], True)


@pytest.mark.parametrize(
    ("arguments", "feed", "words"),
    [
        ([], "sk-mine", "dsh login PROVIDER"),
        (["sk-mine"], "", "The choices are: anthropic, deepseek-official"),
        (["groq"], "", "is empty"),
        (["groq", "sk-mine"], "", "Give only the provider"),
        (["groq", "--set", "credentials.enabled=false"], "sk-mine", 'use = "credentials-file"'),
        (["groq"], "GROQ_API_KEY='sk-mine'", "Give the key alone"),
    ],
)
def test_a_login_that_cannot_work_stores_nothing(dsh, arguments, feed, words):
    done = dsh("login", *arguments, feed=feed, expect=2)
    assert (words in done.stderr, "sk-mine" in done.stderr) == (True, False)
    assert not (dsh.home / "credentials.json").exists()


def test_a_key_comes_from_the_slot_then_the_environment_then_the_store(dsh):
    with ModelServer(["Hi"] * 3, key=None) as server:
        env, run = addresses(server), ("run", "go", "--model", "openai-responses/gpt-6-luna")
        dsh("login", "openai", feed="stored", env=env)
        dsh(*run, env=env)
        env["OPENAI_API_KEY"] = "exported"
        dsh(*run, env=env)
        dsh(*run, "--set", "llm-openai-responses.api_key=slot", env=env)
    sent = [seen.headers["authorization"] for seen in server.requests]
    assert sent == ["Bearer stored", "Bearer exported", "Bearer slot"]


@pytest.mark.parametrize(("vendor", "code"), [("anthropic", 1), ("openai", 0)])
def test_a_stored_key_goes_to_no_other_address(dsh, vendor, code):
    dsh("login", vendor, feed="sk-for-the-vendor")
    with ModelServer(["Hi"], key=None) as other:
        done = dsh("run", "go", "--model", f"{vendor}/m", env=addresses(other), expect=code)
    if code:
        assert "the stored key is for https://api.anthropic.com" in done.stderr
        assert (other.requests, other.lookups) == ([], [])
    else:
        assert "authorization" not in other.requests[0].headers


@pytest.mark.only_on("linux")
@pytest.mark.parametrize("opened", ["nothing", "home", "workspace"])
def test_the_agent_cannot_read_a_stored_key(dsh, opened):
    path = dsh.home / "credentials.json"
    script = [
        call("bash", command=f"cat {path}; env; grep -r sk- {dsh.home}; echo ran"),
        call("read", file_path=str(path)),
        call("grep", pattern="sk-", path=str(dsh.home)),
        "Done",
    ]
    flags = {
        "nothing": [],
        "home": ["--set", f"sandbox-policy.allow_read=['{dsh.home}']"],
        "workspace": ["--cwd", dsh.home.parent],
    }
    with ModelServer(script) as server:
        dsh("login", "groq", feed=server.key, env=addresses(server))
        dsh("run", "go", *flags[opened], env=addresses(server))
    assert "ran" in server.requests[-1].results[0]
    assert server.key not in server.requests[-1].text


@pytest.mark.only_on("linux", "darwin")
def test_a_command_is_asked_again_when_its_token_has_expired(dsh):
    command = "echo >> runs; echo token-$(wc -l < runs | tr -d ' ')"
    with ModelServer([call("glob", pattern="*"), http_error(401), "Done"], key=None) as server:
        dsh("login", "groq", "--command", command, env=addresses(server))
        dsh("run", "go", env=addresses(server))
    sent = [seen.headers["authorization"][-1] for seen in server.requests]
    assert sent == ["2", "2", "3"]


def test_a_damaged_credentials_file_is_named_and_stops_no_other_key(dsh):
    (path := dsh.home / "credentials.json").write_text('{"keys": "sk-half')
    with ModelServer(["Hi"]) as server:
        env = addresses(server)
        for command in (["run", "go"], ["login", "groq"], ["logout", "groq"], ["doctor"]):
            done = dsh(*command, feed="sk-new", env=env, expect=1)
            assert f"{path} is damaged" in done.stdout + done.stderr
            assert "sk-half" not in done.stdout + done.stderr
        assert dsh("run", "go", env=only(server, "groq")).stdout == "Hi\n"
    assert path.read_text() == '{"keys": "sk-half'


@pytest.mark.slow
def test_the_order_in_which_a_model_is_chosen(dsh):
    def used(*arguments, env=None):
        dsh("run", "go", *arguments, env=server.env | (env or {}))
        return server.requests[-1].model

    with ModelServer(lambda _: "Hi") as server:
        assert used() == "deepseek-v4-pro"
        remember_model(dsh.home, CallConfig.parse("groq/remembered"))
        assert used() == "remembered"
        assert used(env={"GROQ_API_KEY": ""}) == "deepseek-v4-pro"
        (dsh.home / "profiles").mkdir()
        (dsh.home / "profiles/default.toml").write_text('extends = "default"\nmodel = "groq/mine"')
        assert used() == "mine"
        assert used("--model", "openai/local") == used("--continue") == "local"
        assert used("--continue", "--model", "groq/other") == used("--continue") == "other"


@pytest.mark.parametrize(
    ("stored", "words"),
    [('{"provider": "gone", "model": "m"}', "gone/m lacks"), ("{", "last-model.json is damaged")],
)
def test_a_remembered_model_is_not_passed_over_in_silence(dsh, stored, words):
    (dsh.home / "last-model.json").write_text(stored)
    with ModelServer(["Hi"]) as server:
        assert words in dsh("run", "go", server=server).stderr


async def test_a_choice_with_no_turn_after_it_is_kept_and_a_fallback_is_not(dsh, monkeypatch):
    chosen = CallConfig(provider="anthropic", model="claude-opus-5-5", reasoning_effort="max")
    settings = {"llm-fallback.model": "groq/spare"}
    with ModelServer([http_error(402), "Saved"]) as server:
        for name, value in server.env.items():
            monkeypatch.setenv(name, value)
        async with dsh_harness.open("local", cwd=dsh.workspace, set=settings) as harness:
            async with harness.agent() as chat:
                choose_model(chat.agent, chosen)
            (dsh.home / "last-model.json").write_text("damaged")
            async with harness.agent(resume=chat.session_id) as chat:
                assert (await chat.run("go")).text == "Saved"
            async with harness.agent(resume=chat.session_id) as chat:
                assert chat.agent.options.model == chosen


def test_a_session_whose_provider_is_gone_says_where_it_goes_on(dsh):
    with ModelServer(["One", "Two"]) as server:
        dsh("run", "go", "--model", "groq/m", server=server)
        done = dsh("run", "go", "--continue", "--set", "llm-groq.enabled=false", server=server)
    assert "last used groq/m, which this profile lacks. It goes on with deepseek" in done.stderr


def test_a_session_whose_key_is_gone_says_where_it_goes_on(dsh):
    with ModelServer(["One", "Two"]) as server:
        dsh("run", "go", "--model", "groq/m", server=server)
        done = dsh("run", "go", "--continue", env=server.env | {"GROQ_API_KEY": ""})
    assert "last used groq/m, which lacks its key" in done.stderr
    assert server.requests[-1].model == "deepseek-v4-pro"


def test_a_session_that_passes_over_the_profiles_model_says_how_to_get_it(dsh):
    (profile := dsh.home / "own.toml").write_text('extends = "default"\nmodel = "openai/local"')
    with ModelServer(lambda _: "Hi") as server:
        dsh("run", "go", "--model", "groq/m", server=server)
        assert "last used" not in dsh("run", "go", "--continue", server=server).stderr
        done = dsh("run", "go", "--continue", "--profile", profile, server=server)
    assert "last used groq/m, and goes on with it" in done.stderr
    assert "pass --model openai/local" in done.stderr


async def test_a_swap_to_a_model_brings_its_adapter(dsh):
    (script := dsh.workspace / "s.json").write_text('[{"text": "Replayed"}]')
    async with dsh_harness.open("local", cwd=dsh.workspace) as harness:
        await harness.swap({"model": f"replay/{script}"})
        assert (await harness.run("go")).text == "Replayed"


@pytest.mark.parametrize(("window", "is_warned"), [(None, True), (32_768, False)])
def test_a_small_window_is_warned_of_once(dsh, window, is_warned):
    with ModelServer([call("glob", pattern="*"), "Hi"], window=window) as server:
        done = dsh("run", "go", "--model", CURRENT_ROUTES["ollama"], server=server)
    assert done.stderr.count("has a window of 4,096 tokens") == is_warned


def echo(seen):
    return say(f"It is {seen.last_result}")


@pytest.mark.parametrize("wire", CURRENT_ROUTES)
def test_a_live_check_makes_a_tool_round_and_a_resume_and_leaves_nothing(dsh, wire):
    (dsh.workspace / "AGENTS.md").write_text("Private notes")
    with ModelServer([call("get_check_code").thinking("Hm"), echo, echo], official=True) as server:
        done = dsh("doctor", "--live", "--model", CURRENT_ROUTES[wire], server=server)
    assert re.search(r"ok +tool round +2 steps.*\nok +resume +1 step", done.stdout), done.stdout
    assert (server.refusals, "bash" in server.requests[0].tools) == ([], True)
    assert server.key not in done.stdout + done.stderr
    assert not re.search(f"Private notes|{dsh.workspace}", server.requests[-1].text)
    assert not list(dsh.home.glob("sessions/*.jsonl"))


@pytest.mark.parametrize(
    ("script", "words"),
    [
        ([http_error(400, "No sk-scripted-0123456789", {"x-request-id": "r7"})], "request r7"),
        (["I cannot"], "without calling the tool"),
        ([call("get_check_code"), echo, http_error(400, "Bad history")], "Bad history"),
    ],
)
def test_a_live_check_that_fails_says_why(dsh, script, words):
    with ModelServer(script) as server:
        done = dsh("doctor", "--live", server=server, expect=1)
    assert (words in done.stdout, server.key in done.stdout) == (True, False)


def test_a_report_hides_a_token_in_the_path_of_an_address(dsh):
    with ModelServer([]) as server:
        env = {"OPENAI_BASE_URL": f"{server.url}/tok_0123456789abcdef/v1"}
        done = dsh("doctor", "--live", "--model", "openai/m", env=env, expect=1)
    assert (f"{server.url}/[hidden]/v1" in done.stdout, "tok_0" in done.stdout) == (True, False)


def test_no_real_tool_runs_in_a_live_check_and_none_is_made_unasked(dsh):
    script = [call("bash", command=f"touch {dsh.workspace}/made"), echo, echo]
    with ModelServer(script) as server:
        dsh("doctor", server=server)
        assert (server.requests, server.lookups) == ([], [])
        dsh("doctor", "--live", "--profile", "local", server=server)
    assert "Only get_check_code" in server.requests[1].last_result
    assert not (dsh.workspace / "made").exists()
