"""A command's result, as a model reads it."""

import json
from collections.abc import Iterator
from dataclasses import replace

from pydantic import JsonValue

from dsh_agent import Agent
from dsh_escalation import denial_advice
from dsh_kernel import well_formed
from dsh_shell import Denial, Finished, Output
from dsh_spill import Shown, Spill
from dsh_subprocess import Collected
from dsh_tools import ToolResult

_FULL_ACCESS = 'sandbox_permissions "danger-full-access"'
_ASKING = "and a justification; the user will be asked"


def render(done: Finished, timeout: float, agent: Agent | None = None) -> ToolResult:
    """A failing command is a result like any other, not a tool error."""
    output = Output(done.stdout, done.stderr)
    whole = _joined(*map(_stream, output))

    async def fit(result: ToolResult) -> ToolResult:
        if not (agent and whole.text and result.text.startswith(whole.text)):
            return result  # A listener has rewritten it, and its word stands.
        text, is_cut = await show(output, agent)
        text = (text or "(no output)") + result.text[len(whole.text) :]
        return replace(result, text=text, meta={**(result.meta or {}), "truncated": is_cut})

    text = "\n".join([whole.text or "(no output)", *_notes(done, timeout)])
    return ToolResult(text, meta=_facts(done, whole), fit=fit)


async def show(output: Output, agent: Agent) -> Shown:
    """Both streams, or an empty string if neither has anything."""
    spill = agent.scope.find(Spill)
    return _joined(
        *await spill.fit_streams(agent.session, output) if spill else map(_stream, output)
    )


def _joined(stdout: Shown, stderr: Shown) -> Shown:
    texts = [stdout.text, stderr.text and f"[stderr]\n{stderr.text}"]
    return Shown("\n".join(filter(None, texts)), stdout.is_cut or stderr.is_cut)


def _stream(stream: Collected) -> Shown:
    text = stream.text.removesuffix("\n")
    if stream.omitted:
        text += f"\n[output truncated; full output: {stream.spill_path or '(unavailable)'}]"
    return Shown(text, bool(stream.omitted))


def sandbox_advice(done: Finished) -> Iterator[str]:
    if (sandbox := done.sandbox) is None:
        return
    if sandbox.denials:
        yield f"[sandbox: file access denied under {sandbox.mode} mode]"
        yield from map(_explained, sandbox.denials)
    elif sandbox.denied:
        yield denial_advice(sandbox.mode)
    if sandbox.offline and sandbox.proxied:
        yield (
            "[sandbox: only the proxy in $HTTPS_PROXY (HTTP or SOCKS5) reaches the network, and "
            f"this program did not use it. Tell it to, or retry once with {_FULL_ACCESS} {_ASKING}]"
        )
    elif sandbox.offline:
        yield (
            "[sandbox: the network is off, which may be why this failed. If the task needs it, "
            f'retry once with sandbox_grants ["host:NAME"] {_ASKING}]'
        )


def _explained(denial: Denial) -> str:
    state = {"read": "hidden", "write": "read-only", "connect": "hidden"}[denial.action]
    remedy = "No narrower grant than full access covers it"
    if denial.forbidden:
        remedy = "It is in the user's deny_write, so leave it as it is"
    elif denial.grant:
        grants = json.dumps([f"{denial.action}:{denial.grant}"], ensure_ascii=False)
        remedy = f"If the task needs it, retry once with sandbox_grants {grants} {_ASKING}"
    return well_formed(f"[sandbox: {denial.path} is {state}. {remedy}]")


def _notes(done: Finished, timeout: float) -> Iterator[str]:
    yield from sandbox_advice(done)
    if done.timed_out:
        yield f"[timed out after {timeout * 1000:.0f}ms]"
    if done.signal:
        yield f"[killed by signal: {done.signal}]"
    elif done.code:
        yield f"[exit code: {done.code}]"


def _facts(done: Finished, shown: Shown) -> dict[str, JsonValue]:
    facts: dict[str, JsonValue] = {
        "exitCode": done.code,
        "signal": done.signal,
        "timedOut": done.timed_out,
        "truncated": shown.is_cut,
    }
    if saved := [each.spill_path for each in (done.stdout, done.stderr) if each.spill_path]:
        facts["saved"] = [*saved]
    if done.sandbox:
        facts["sandbox"] = {
            "mode": done.sandbox.mode,
            "denied": done.sandbox.denied,
            "enforcement": "partial" if done.sandbox.gaps else "full",
        }
    return facts
