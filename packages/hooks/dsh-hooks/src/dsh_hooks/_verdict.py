"""What a hook's exit status and output mean."""

import re
from collections.abc import Mapping
from typing import Literal, NamedTuple

from pydantic import JsonValue, ValidationError

from dsh_kernel import Value
from dsh_shell import Finished

_PLAIN_TEXT_IS_CONTEXT = ("SessionStart", "UserPromptSubmit")
_MAX_REASON_CHARS = 10_000
_DECISION = re.compile(r'"permissionDecision"|"decision":\s*"(block|deny)"|"continue":\s*false')


class HookFailedError(Exception):
    """The hook gave no verdict."""


class Verdict(NamedTuple):
    block: str | None = None
    ask: str | None = None
    halt: str | None = None
    """Why the whole turn must end."""
    updated_input: Mapping[str, JsonValue] | None = None
    context: str | None = None
    notice: str | None = None


class _Specific(Value):
    hook_event_name: str | None = None
    permission_decision: Literal["allow", "deny", "ask"] | None = None
    permission_decision_reason: str | None = None
    updated_input: dict[str, JsonValue] | None = None
    additional_context: str | None = None


class _Output(_Specific):
    """Misplacing a decision at the top level is common, and a refusal must not be lost to it."""

    decision: Literal["approve", "allow", "block", "deny"] | None = None
    reason: str | None = None
    hook_specific_output: _Specific | None = None
    stop_reason: str | None = None
    system_message: str | None = None
    model_config = Value.model_config | {"extra": "allow"}


def verdict_of(event: str, done: Finished, timeout: float) -> Verdict:
    stdout, stderr = done.stdout.text.lstrip("\ufeff").strip(), done.stderr.text.strip()
    if done.timed_out:
        raise HookFailedError(f"it did not finish in {timeout:g} s")
    if done.code == 2:
        return Verdict(block=stderr[:_MAX_REASON_CHARS] or "A hook refused, and gave no reason.")
    if done.code != 0:
        ending = f"was killed by {done.signal}" if done.signal else f"exited with {done.code}"
        raise HookFailedError(f"it {ending}: {stderr[-500:]}".removesuffix(": "))
    if done.stdout.omitted:
        raise HookFailedError("it printed too much")
    if stdout.startswith("{"):
        return _from_json(event, stdout)
    if _DECISION.search(stdout):
        raise HookFailedError("it printed other text before its JSON")
    return Verdict(context=stdout[:_MAX_REASON_CHARS] if event in _PLAIN_TEXT_IS_CONTEXT else None)


def _from_json(event: str, text: str) -> Verdict:
    try:
        output = _Output.model_validate_json(text)
    except ValidationError as error:
        first = error.errors()[0]
        where = ".".join(map(str, first["loc"])) or "its output"
        raise HookFailedError(f"{where}: {first['msg']}") from None
    specific = output.hook_specific_output or output
    if specific.hook_event_name not in (None, event):
        raise HookFailedError(f"it answered for {specific.hook_event_name}")
    reason = specific.permission_decision_reason or output.permission_decision_reason
    reason = reason or output.reason or "A hook gave no reason."
    decisions = {specific.permission_decision, output.permission_decision, output.decision}
    halts = (output.model_extra or {}).get("continue") is False
    return Verdict(
        block=reason[:_MAX_REASON_CHARS] if decisions & {"block", "deny"} else None,
        ask=reason if "ask" in decisions else None,
        halt=(output.stop_reason or "it gave no reason") if halts else None,
        updated_input=specific.updated_input,
        context=(specific.additional_context or "")[:_MAX_REASON_CHARS],
        notice=output.system_message,
    )
