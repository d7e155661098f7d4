"""A command's result, as a model reads it."""

from collections.abc import Iterator

from pydantic import JsonValue

from dsh_escalation import denial_advice
from dsh_shell import Finished, Output
from dsh_subprocess import Collected
from dsh_tools import ToolResult

_OFFLINE_SIGNS = (
    "network is unreachable",
    "could not resolve",
    "couldn't connect to server",
    "name resolution",
    "name or service not known",
    "nodename nor servname",
    "temporary failure resolving",
    "failed to lookup address",
    "failed to establish a new connection",
    "unable to resolve host",
    "no such host",
    "unknownhostexception",
    "getaddrinfo",
    "eai_again",
    "enetunreach",
    "dial tcp",
    "urlopen error",
)
_OFFLINE_ADVICE = (
    "[sandbox: the network is off, which may be why this failed. If the task needs it, retry once "
    'with sandbox_permissions "danger-full-access" and a justification; the user will be asked]'
)


def render(done: Finished, timeout: float) -> ToolResult:
    """A failing command is a result like any other, not a tool error."""
    output = render_output(Output(done.stdout, done.stderr)) or "(no output)"
    return ToolResult("\n".join([output, *_notes(done, timeout)]), meta=_facts(done))


def render_output(output: Output) -> str:
    """Both streams, or an empty string if neither has anything."""
    stdout, stderr = map(_stream, output)
    return "\n".join(filter(None, [stdout, stderr and f"[stderr]\n{stderr}"]))


def _stream(stream: Collected) -> str:
    text = stream.text.removesuffix("\n")
    if stream.omitted:
        return f"{text}\n[output truncated; full output: {stream.spill_path or '(unavailable)'}]"
    return text


def sandbox_advice(done: Finished) -> Iterator[str]:
    if done.sandbox and done.sandbox.denied:
        yield denial_advice(done.sandbox.mode)
    if _looks_offline(done):
        yield _OFFLINE_ADVICE


def _notes(done: Finished, timeout: float) -> Iterator[str]:
    yield from sandbox_advice(done)
    if done.timed_out:
        yield f"[timed out after {timeout * 1000:.0f}ms]"
    if done.signal:
        yield f"[killed by signal: {done.signal}]"
    elif done.code:
        yield f"[exit code: {done.code}]"


def _looks_offline(done: Finished) -> bool:
    if done.sandbox is None or done.sandbox.network:
        return False
    # `pip install x | tail` fails with 0. But a success's stdout may be only a file that it shows.
    text = (done.stderr.text if done.code == 0 else done.output).lower()
    return any(sign in text for sign in _OFFLINE_SIGNS)


def _facts(done: Finished) -> dict[str, JsonValue]:
    facts: dict[str, JsonValue] = {
        "exitCode": done.code,
        "signal": done.signal,
        "timedOut": done.timed_out,
        "truncated": bool(done.stdout.omitted or done.stderr.omitted),
    }
    if done.sandbox:
        facts["sandbox"] = {
            "mode": done.sandbox.mode,
            "denied": done.sandbox.denied,
            "enforcement": "partial" if done.sandbox.gaps else "full",
        }
    return facts
