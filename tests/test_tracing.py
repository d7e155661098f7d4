"""Spans, as a receiver on loopback decodes them."""

import json
import re
import socket

import anyio
import pytest
from opentelemetry import trace
from opentelemetry.semconv._incubating.attributes import gen_ai_attributes

import dsh_harness
from dsh_llm import Usage
from dsh_subagent import External, Result, Subagents, Task
from dsh_testing.model_server import ModelServer, call, calls, http_error, say

CHAT, TURN = "chat deepseek-v4-pro", "invoke_agent dsh"


@pytest.fixture
def traced(served, collector):
    def traced(script, settings=(), **options):
        settings = {"tracing.endpoint": collector.url, **dict(settings)}
        return served(script, "deepseek", set=settings, **options)

    return traced


def sent(collector):
    return b"".join(body for _, body in collector.requests)


@pytest.mark.only_on("linux")
def test_a_run_is_one_nested_trace_by_the_conventions_with_no_content(dsh, collector):
    usage = Usage(input_tokens=7, cache_read_tokens=90, output_tokens=3)
    script = [
        calls(call("bash", command="echo classified; exit 3"), call("classified_tool")).using(
            usage
        ),
        call("subagent", description="classified", prompt="classified"),
        call("read", file_path="classified"),
        "classified",
        http_error(500, "classified"),
        "classified",
    ]
    flags = [f"--set=tracing.endpoint={collector.url}", "--set=llm-retry.first_delay=0"]
    env = {
        "OTEL_EXPORTER_OTLP_HEADERS": "x-key=classified",
        "OTEL_RESOURCE_ATTRIBUTES": "note=classified",
        "OTEL_TRACES_SAMPLER": "always_off",
        "OTEL_ATTRIBUTE_VALUE_LENGTH_LIMIT": "2",
    }
    with ModelServer(script) as server:
        dsh("run", "classified", *flags, server=server, env=env)

    assert collector.outline() == [
        TURN,
        f"  {CHAT}",
        "  execute_tool bash",
        "  execute_tool unknown",
        f"  {CHAT}",
        "  execute_tool subagent",
        "    invoke_agent spawn",
        f"      {CHAT}",
        "      execute_tool read",
        f"      {CHAT}",
        f"  {CHAT}",
        f"  {CHAT}",
    ]
    assert "classified" not in str(collector.requests)
    turn, first, command = collector.named("")[:3]
    assert (turn.kind, first.kind, turn.resource) == ("INTERNAL", "CLIENT", {"service.name": "dsh"})
    assert (
        first.attributes.items()
        >= {
            "gen_ai.provider.name": "deepseek",
            "gen_ai.usage.input_tokens": 97,
            "gen_ai.usage.cache_read.input_tokens": 90,
            "gen_ai.usage.output_tokens": 3,
        }.items()
    )
    assert first.attributes["gen_ai.response.finish_reasons"] == ["tool_call"]
    assert (dsh.home / f"sessions/{turn.attributes['gen_ai.conversation.id']}.jsonl").exists()
    tokens = [s.attributes.get("gen_ai.usage.input_tokens", 0) for s in collector.named("chat")]
    assert turn.attributes["gen_ai.usage.input_tokens"] == sum(tokens)
    assert (command.attributes["process.exit.code"], command.error) == (3, None)
    failed = [s.attributes["error.type"] for s in collector.named("") if s.error is not None]
    assert failed == ["UNKNOWN_TOOL", "FS_NOT_FOUND", "SERVER"]
    assert_conventional(collector)


def assert_conventional(collector):
    """Against the conventions' own package."""
    known = {value for name, value in vars(gen_ai_attributes).items() if name.startswith("GEN_AI")}
    operations = {each.value for each in gen_ai_attributes.GenAiOperationNameValues}
    for span in collector.spans:
        assert {name for name in span.attributes if name.startswith("gen_ai.")} <= known
        assert span.name.split()[0] == span.attributes["gen_ai.operation.name"] in operations
        assert "gen_ai.tool.name" in span.attributes or "gen_ai.provider.name" in span.attributes


def test_neither_variables_nor_an_untrusted_project_turn_it_on(dsh, collector):
    (dsh.workspace / ".dsh").mkdir()
    (dsh.workspace / ".dsh/profile.toml").write_text(f'[tracing]\nendpoint = "{collector.url}"')
    env = {"OTEL_EXPORTER_OTLP_ENDPOINT": collector.url, "OTEL_TRACES_EXPORTER": "otlp"}
    with ModelServer(["One.", "Two."]) as server:
        said = dsh("run", "Go", server=server, env=env | {"PYTHONPROFILEIMPORTTIME": "1"}).stderr
        assert "dsh_agent_loop" in said
        assert not re.search("opentelemetry|dsh_tracing", said)
        assert collector.requests == []
        assert collector.url in str(dsh("trust", "--yes"))
        dsh("run", "Go", server=server)
    assert collector.outline() == [TURN, f"  {CHAT}"]


async def test_content_is_sent_if_asked_for_and_secrets_are_not(
    traced, collector, dsh, monkeypatch
):
    secrets = ['in-the-"env"', "in-the-profile", "for-the-collector", "in-the-store", "in-a-url"]
    monkeypatch.setenv("SOME_TOKEN", secrets[0])
    monkeypatch.setenv("CUT_TOKEN", cut := "in-the-middle-of-which-a-cut-for-the-model-falls")
    dsh("login", "groq", feed=secrets[3])
    settings = {
        "tracing.content": True,
        "tracing.headers.Authorization": f"Bearer {secrets[2]}",
        "tracing.attributes": {"user.id": "a"},
        "llm-anthropic.api_key": secrets[1],
    }
    words = (
        f"{' '.join(secrets[:4])} https://me:{secrets[4]}@example.com sk-scripted-0123456789 中文"
    )
    script = [
        call("bash", command=f"echo '{words} {cut[:20]}[cut]{cut[-20:]}'"),
        say("x" * 15_995 + secrets[1] + "y" * 50, reasoning=words),
    ]
    async with traced(script, settings) as (harness, _):
        await harness.run(f"Say {words}")

    assert not re.search(rb"in-the|for-the|in-a-url|sk-scripted|xin-t", sent(collector))
    assert collector.requests[0][0]["authorization"] == f"Bearer {secrets[2]}"
    first, second = (span.attributes for span in collector.named("chat"))
    hidden = "[hidden] " * 4 + "https://me:[hidden]@example.com [hidden] 中文"
    asked = {"role": "user", "parts": [{"type": "text", "content": f"Say {hidden}"}]}
    assert json.loads(first["gen_ai.input.messages"])[0] == asked
    assert "You are dsh" in first["gen_ai.system_instructions"]
    [[made]] = (each["parts"] for each in json.loads(first["gen_ai.output.messages"]))
    assert (made["type"], made["arguments"]) == (
        "tool_call",
        {"command": f"echo '{hidden} [hidden][cut][hidden]'"},
    )
    assert [each["role"] for each in json.loads(second["gen_ai.input.messages"])] == ["tool"]
    assert "characters left out" in second["gen_ai.output.messages"]
    [tool] = collector.named("execute_tool")
    assert tool.attributes["gen_ai.tool.call.result"].startswith(hidden)
    assert tool.resource["user.id"] == "a"
    assert_conventional(collector)


async def test_turns_at_once_get_a_trace_each_and_the_global_provider_is_left(traced, collector):
    def script(seen):
        return "Done." if seen.results else call("subagent", description="a", prompt="Child")

    before = trace.get_tracer_provider()
    async with traced(lambda seen: "Hi." if "Child" in seen.prompts else script(seen)) as (
        harness,
        _,
    ):
        async with anyio.create_task_group() as tasks:
            for _ in range(3):
                tasks.start_soon(harness.run, "Go")
        assert trace.get_tracer_provider() is before
    child = ["  execute_tool subagent", "    invoke_agent spawn", f"      {CHAT}"]
    assert collector.outline() == [TURN, f"  {CHAT}", *child, f"  {CHAT}"] * 3
    assert len({span.trace_id for span in collector.spans}) == 3


async def test_an_external_subagent_and_a_refusal_have_spans(traced, collector, dsh):
    class Program(External):
        async def run(self, task, child):
            return Result("error", diagnostic="classified", usage=Usage(output_tokens=4))

    async def delegate() -> str:
        """Delegate."""
        return (await subagents.run("other", Task(agent.agent, "Go")))[1].stop_reason

    (dsh.workspace / "a.txt").write_text("A mention is checked as a read, and is no call.")
    script = [call("delegate"), call("bash", command="true"), "Done."]
    async with traced(script, {"rules.ask": ["bash"]}, profile="default") as (harness, _):
        with (subagents := harness.get(Subagents)).register("other", Program()):
            async with harness.agent(tools=[delegate]) as agent:
                await agent.run("Go @a.txt")
    lines = [line for line in collector.outline() if CHAT not in line]
    assert lines == [
        TURN,
        "  execute_tool delegate",
        "    invoke_agent other",
        "  execute_tool bash",
    ]
    [program], [refused] = (
        collector.named("invoke_agent other"),
        collector.named("execute_tool bash"),
    )
    assert (program.kind, program.error, program.attributes["gen_ai.usage.output_tokens"]) == (
        "CLIENT",
        "",
        4,
    )
    assert refused.events == [
        ("dsh.approval.asked", {}),
        ("dsh.approval.decided", {"dsh.outcome": "unavailable"}),
    ]
    assert refused.attributes["error.type"] == "APPROVAL_UNAVAILABLE"


async def test_a_cancelled_turn_ends_its_spans(traced, collector):
    script = [say("Never finished, this one").stalled()]
    async with traced(script) as (harness, server), anyio.create_task_group() as tasks:
        tasks.start_soon(harness.run, "Go")
        await server.until(lambda: server.stalled)
        tasks.cancel_scope.cancel()
    turn, chat = collector.named("")
    assert (turn.attributes["dsh.outcome"], chat.attributes["error.type"]) == ("aborted", "ABORTED")


def test_a_resume_completes_the_trace_of_a_killed_turn(dsh, collector):
    flags = ["--profile=local", f"--set=tracing.endpoint={collector.url}"]
    with ModelServer([call("bash", command="touch up; sleep 60"), "Done."]) as server:
        process = dsh.start("run", "Go", *flags, server=server)
        dsh.wait_until(lambda: collector.spans and (dsh.workspace / "up").exists())
        process.kill()
        process.wait()
        assert collector.outline() == [f"{CHAT} ?"]
        dsh("run", "Go on", "--resume", dsh.log().stem, *flags, server=server)
    assert collector.outline() == [TURN, f"  {CHAT}", "  execute_tool bash", TURN, f"  {CHAT}"]
    killed, resumed = collector.named(TURN)
    assert killed.attributes["error.type"] == "INTERRUPTED"
    assert killed.start < killed.end < resumed.start
    assert_conventional(collector)


@pytest.mark.parametrize("status", [None, 401, 307, 503, "refused"])
async def test_a_broken_collector_costs_only_a_notice(
    traced, collector, deaf_address, caplog, status
):
    collector.status = status
    url = deaf_address if status == "refused" else collector.url
    settings = {"tracing.endpoint": f"{url}?token=classified", "tracing.exit_timeout": 0.1}
    async with traced(["One.", "Two."], settings) as (harness, server):
        await harness.run("Go")
        await server.until(lambda: collector.requests if status is None else caplog.text)
        assert (await harness.run("Go")).text == "Two."
    assert caplog.text.count("not reaching") == (status is not None)
    assert "did not accept 4 " in caplog.text
    assert "classified" not in caplog.text


async def test_spans_wait_for_a_collector_up_to_a_limit(traced, collector, caplog, monkeypatch):
    monkeypatch.setattr("dsh_tracing._sender.MAX_WAITING", 4)
    collector.status = 503
    async with traced(lambda _: "Done.") as (harness, server):
        await harness.run("Go")
        await server.until(lambda: caplog.text)
        for _ in range(3):
            await harness.run("Go")
        collector.status = 200
    assert collector.outline()[:4] == [TURN, f"  {CHAT}"] * 2
    assert f"did not accept {8 - len(collector.spans)} " in caplog.text


@pytest.mark.parametrize(
    "endpoint",
    ["", "localhost:4318", "grpc://a", "http://me:classified@a", "http://a:b", "http://a..b"],
)
async def test_a_bad_endpoint_is_refused_and_not_quoted(tmp_path, endpoint):
    with pytest.raises(dsh_harness.DshError, match="an address like") as raised:
        async with dsh_harness.open(cwd=tmp_path, set={"tracing.endpoint": endpoint}):
            pass
    assert "classified" not in str(raised.value)


@pytest.mark.slow
@pytest.mark.only_on("linux")
@pytest.mark.timeout(900)
def test_the_opentelemetry_collectors_own_receiver_takes_them(dsh, chat, conda_prefix, monkeypatch):
    """otel-tui is a build of the Collector, with a screen as its exporter."""
    with socket.create_server(("127.0.0.1", 0)) as a, socket.create_server(("127.0.0.1", 0)) as b:
        http, grpc = a.getsockname()[1], b.getsockname()[1]
    flags = ["--host=127.0.0.1", f"--http={http}", f"--grpc={grpc}", "--disable-internal-metrics"]
    with monkeypatch.context() as patch:
        patch.setattr(dsh, "program", str(conda_prefix("otel-tui") / "bin/otel-tui"))
        screen = chat(*flags, until="Traces")
    screen.resize(200, 50)
    settings = [f"--set=tracing.endpoint=http://127.0.0.1:{http}", "--set=tracing.content=true"]
    with ModelServer([call("bash", command="true"), "Done."]) as server:
        assert "collector" not in dsh("run", "Go", *settings, server=server).stderr
    screen.expect("dsh")
    screen.press("\r")
    screen.expect(TURN, "execute_tool bash", CHAT)
