"""Trajectories and the agent for Harbor. The slow tests run Harbor itself, with no telemetry."""

import json
import os
import platform
import shutil
import subprocess
import sys
import tarfile
from pathlib import Path

import pytest

from dsh_llm import Usage
from dsh_testing.model_server import ModelServer, call, http_error, say
from dsh_testing.suites.attachments import png

ROOT = Path(__file__).parents[1]
HARBOR = "harbor==0.26.0"
QUIET = {"HARBOR_TELEMETRY": "0", "LITELLM_LOCAL_MODEL_COST_MAP": "True"}
MODEL = "anthropic/claude-sonnet-5-5"
USAGE = Usage(input_tokens=100, output_tokens=10, cache_read_tokens=900)
PRICE = {"input": 10.0, "output": 100.0, "cache_read": 0.0}
KEY = "sk-only-this-key-may-travel"
real_harbor = [pytest.mark.slow, pytest.mark.only_on("linux"), pytest.mark.timeout(1200)]


def metered(*steps):
    return [step.using(USAGE) for step in steps]


def delegating():
    return metered(
        call("subagent", description="Look", prompt="What is in a.png?").thinking("Ask another."),
        call("read_image", file_path="a.png"),
        say("A square."),
        say("It is a square."),
    )


def exported(dsh, session, path):
    dsh("sessions", "export", session, "--format", "atif", "-o", path)
    return json.loads(path.read_text())


def test_an_export_has_the_subagents_and_the_images(dsh, tmp_path):
    (dsh.workspace / "a.png").write_bytes(png())
    with ModelServer(delegating()) as server:
        dsh("run", "Look", "--model", MODEL, "--profile", "local", server=server)
    made = exported(dsh, dsh.log().stem, tmp_path / "t.json")
    (child,) = made["subagent_trajectories"]
    (asking,), (looking,) = ([s for s in t["steps"] if "tool_calls" in s] for t in (made, child))
    (reference,) = asking["observation"]["results"][0]["subagent_trajectory_ref"]
    assert reference["trajectory_id"] == child["trajectory_id"]
    assert asking["reasoning_content"] == "Ask another."
    image = looking["observation"]["results"][0]["content"][-1]["source"]
    assert (tmp_path / image["path"]).read_bytes().startswith(b"\x89PNG")
    assert [each["final_metrics"]["total_prompt_tokens"] for each in (made, child)] == [4000, 2000]
    assert made["agent"]["model_name"] == MODEL
    assert "bash" in [tool["function"]["name"] for tool in made["agent"]["tool_definitions"]]


@pytest.fixture(scope="session")
def harbor_bin(tmp_path_factory, find_python):
    """Away from the checkout, whose pins Harbor's own rule out."""
    folder = tmp_path_factory.mktemp("harbor")
    for step in (
        ["venv", "--python", find_python("3.12"), "."],
        ["pip", "install", "--python", "bin/python", HARBOR],
    ):
        subprocess.run(["uv", "--quiet", *step], cwd=folder, check=True)
    return folder / "bin"


@pytest.fixture
def validate(harbor_bin):
    def validate(path):
        argv = [harbor_bin / "python", "-m", "harbor.utils.trajectory_validator", path]
        done = subprocess.run(argv, env=os.environ | QUIET, capture_output=True, text=True)
        return done.stdout + done.stderr if done.returncode else None

    return validate


@pytest.fixture(scope="session")
def python_downloads(tmp_path_factory, conda_prefix):
    """A list of builds for uv, which has conda-forge's Python in place of the one on the web."""
    folder, prefix = tmp_path_factory.mktemp("python"), conda_prefix("python=3.13")
    with tarfile.open(archive := folder / "python.tar.gz", "w:gz", compresslevel=0) as tar:
        for name in ("bin", "lib"):
            tar.add(prefix / name, f"python/{name}")
    build = {"name": "cpython", "arch": {"family": platform.machine(), "variant": None}}
    build |= {"os": "linux", "libc": "gnu", "major": 3, "minor": 13, "patch": 0, "prerelease": ""}
    build |= {"url": archive.as_uri(), "sha256": None, "variant": None}
    key = f"cpython-3.13.0-linux-{platform.machine()}-gnu"
    (listing := folder / "builds.json").write_text(json.dumps({key: build}))
    return listing


@pytest.fixture
def trial(harbor_bin, python_downloads, wheels, tmp_path):
    """Runs one task through `harbor run`, and gives its result and the agent's logs."""

    def trial(server, check, *flags, instruction="Do it", seconds=300, model=MODEL):
        task = tmp_path / "task"
        for name, text in {
            "task.toml": f"[agent]\ntimeout_sec = {seconds}\n",
            "instruction.md": instruction,
            "environment/Dockerfile": "",
            "tests/test.sh": f"#!/bin/bash\n! ({check}); echo $? > /logs/verifier/reward.txt\n",
        }.items():
            (task / name).parent.mkdir(parents=True, exist_ok=True)
            (task / name).write_text(text)
        env = os.environ | server.env | QUIET
        env |= {"PYTHONPATH": f"{ROOT}/tools/harbor:{ROOT}/tests", "CONTAINERS": str(tmp_path)}
        env |= {"UV_PYTHON_DOWNLOADS_JSON_URL": str(python_downloads), "HOME": str(tmp_path)}
        env["UV_CACHE_DIR"] = subprocess.check_output(["uv", "cache", "dir"], text=True).strip()
        argv = [harbor_bin / "harbor", "run", "-p", task, "-o", tmp_path / "jobs", "-m", model]
        argv += ["-a", "dsh_harbor:Dsh", "-e", "harbor_container:Container", "--yes", "--quiet"]
        argv += ["--agent-setup-timeout-multiplier=3", "--ak", f"wheels={wheels}", *flags]
        done = subprocess.run(argv, cwd=tmp_path, env=env, capture_output=True, text=True)
        if not (results := list(tmp_path.glob("jobs/*/*/result.json"))):
            return done.stdout + done.stderr, None
        return json.loads(results[0].read_text()), results[0].with_name("agent")

    return trial


class TestWithHarbor:
    pytestmark = real_harbor

    def test_its_validator_accepts_every_kind_of_session(self, dsh, validate, tmp_path):
        (dsh.workspace / "a.png").write_bytes(png())
        program = call("run_code", code="await tools.subagent(description='A', prompt='B')")
        script = [*delegating(), program, "Inner.", "Ran.", http_error(400, "No")]
        with ModelServer(script) as server:
            flags = ["--model", MODEL, "--profile", "full"]
            dsh("run", "Look", "--attach", "a.png", *flags, server=server)
            dsh("run", "Run", "-c", *flags, server=server)
            dsh("undo", "--yes")
            dsh("run", "Fail", "-c", *flags, server=server, expect=1)
        dsh("sessions", "fork", dsh.log().stem)
        for sample in (ROOT / "tests/logs").glob("*.jsonl"):
            shutil.copy(sample, dsh.home / "sessions")
        header = dsh.log().read_bytes().splitlines(keepends=True)[0]
        (dsh.home / "sessions/empty.jsonl").write_bytes(header)
        sessions = [path.stem for path in (dsh.home / "sessions").glob("*.jsonl")]
        assert len(sessions) >= 9
        for session in sessions:
            made = exported(dsh, session, path := tmp_path / f"{session}.json")
            assert validate(path) is None
        path.write_text(json.dumps(made | {"unknown": 1}))
        assert "unexpected field" in validate(path)

    def test_a_task_is_solved_and_its_server_outlives_the_turn(self, trial, validate, tmp_path):
        instruction = "Say \"hi\" to $(touch /app/injected) `id` 'é' " + "x" * 200_000
        script = metered(
            call("bash", command="python3 -c 1 || echo no python; env; pkill python; touch done"),
            call(
                "bash", command="while sleep 0.1; do date +%N >> beat; done", run_in_background=True
            ),
            call("subagent", description="Look", prompt="Look"),
            say("Seen."),
            say("Done."),
        )
        alive = "rm -f beat; sleep 2; test -e beat"
        check = f"test -e done && ! test -e injected && {{ {alive}; }}"
        check += " && ! grep -qaE 'OPENAI|DEEPSEEK' /proc/[0-9]*/environ"
        (skill := tmp_path / "skills/tidy").mkdir(parents=True)
        (skill / "SKILL.md").write_text("---\nname: tidy\ndescription: Tidies up.\n---\nTidy.")
        own = tmp_path / "mine.toml"
        own.write_text('extends = "harbor"\n[llm-openai]\napi_key = "literal-key-one"\n')
        settings = {"llm-anthropic.price": PRICE, "llm-groq.api_key": "literal-key-two"}
        flags = ["--ak", f"set={json.dumps(settings)}", "--ak", f"config={own}", "--effort", "low"]
        with ModelServer(script, key=KEY) as server:
            result, logs = trial(server, check, *flags, "--skill", skill, instruction=instruction)
        assert logs, result
        assert result["exception_info"] is None
        assert result["verifier_result"]["rewards"] == {"reward": 1}
        counts = {"n_input_tokens": 5000, "n_cache_tokens": 4500, "n_output_tokens": 50}
        counts["cost_usd"] = pytest.approx(0.01)
        assert {name: result["agent_result"][name] for name in counts} == counts
        assert result["agent_result"]["model_usage"] == {MODEL: counts}
        assert result["agent_info"]["version"][0].isdigit()
        first, second = server.requests[:2]
        assert instruction in first.text
        assert "Tidies up." in first.text
        assert first.body["output_config"] == {"effort": "low"}
        assert "no python" in second.last_result
        assert validate(logs / "trajectory.json") is None
        assert "the task's container is the sandbox" in (logs / "dsh.txt").read_text()
        kept = [path for path in (tmp_path / "jobs").rglob("*") if path.is_file()]
        assert [path for path in kept if KEY.encode() in path.read_bytes()] == []
        assert [p for p in kept if logs in p.parents and b"literal-key" in p.read_bytes()] == []

    def test_when_time_is_up_the_agent_stops_and_leaves_its_trajectory(self, trial, validate):
        waiting = "touch begun; until test -e /tests; do sleep 0.1; done; touch late"
        check = "sleep 2; test -e begun && ! test -e late"
        with ModelServer(metered(call("bash", command=waiting))) as server:
            result, logs = trial(server, check, seconds=45, model="deepseek/deepseek-v4-pro")
        assert result["exception_info"]["exception_type"] == "AgentTimeoutError"
        assert result["verifier_result"]["rewards"] == {"reward": 1}
        assert result["agent_result"]["n_input_tokens"] == 1000
        assert validate(logs / "trajectory.json") is None
        steps = json.loads((logs / "trajectory.json").read_text())["steps"]
        assert steps[-1]["extra"]["ending"] == "aborted"

    def test_a_refused_key_is_an_error_of_its_kind(self, trial, tmp_path):
        (profile := tmp_path / "mine.toml").write_text('extends = "harbor"\n[tool-todo]\n')
        with ModelServer([http_error(401, "Wrong key")]) as server:
            result, _ = trial(server, "false", "--ak", f"config={profile}", model="openai/gpt-test")
        assert result["exception_info"]["exception_type"] == "AgentAuthenticationError"
        assert "todo_write" in server.requests[0].tools

    def test_without_wheels_no_trial_starts(self, trial, tmp_path):
        with ModelServer([]) as server:
            said, logs = trial(server, "true", "--ak", f"wheels={tmp_path}")
        assert logs is None
        assert "python3 tools/wheels" in " ".join(said.split())

    def test_the_agent_is_typed_against_it(self, harbor_bin, tmp_path):
        """tools/check cannot do this, as Harbor is not in the checkout's environment."""
        source = ROOT / "tools/harbor/dsh_harbor"
        theirs = [f"--python-executable={harbor_bin}/python", "--python-version=3.12"]
        for flags in (
            [*theirs, "--follow-untyped-imports", source / "__init__.py"],
            [shutil.copy(source / "driver.py", tmp_path)],
        ):
            argv = [sys.executable, "-m", "mypy", "--strict", *flags]
            done = subprocess.run(argv, cwd=tmp_path, capture_output=True, text=True)
            assert done.returncode == 0, done.stdout
