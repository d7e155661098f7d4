"""Which model an agent's file means. It can only choose among the vendors that the user set up."""

import re

from dsh_kernel import DshError
from dsh_llm import CallConfig, Llm

_FAMILIES = ("sonnet", "opus", "haiku", "fable")


def choose_model(wanted: str, parents: CallConfig, llm: Llm) -> str | None:
    """A `PROVIDER/MODEL`, or `None` for the parent's. Raises `DshError` with why it cannot be."""
    family = wanted.lower().removesuffix("[1m]")
    if family in ("", "inherit") or wanted in (parents.route, parents.model):
        return None
    if family in _FAMILIES and family in parents.model.lower():
        return None
    if "/" in wanted:
        config = CallConfig.parse(wanted)
        if config.provider != parents.provider and not _is_set_up(config, llm):
            raise DshError("INVALID_MODEL", f'"{config.provider}" is not set up')
        return config.route
    for provider in dict.fromkeys([parents.provider, "anthropic"]):
        if provider in llm.list_providers() and not llm.problem(provider):
            listed = llm.adapter(provider).list_models()
            fitting = [each for each in listed if each == wanted or _version(each, family)]
            if fitting:
                return f"{provider}/{max(fitting, key=lambda each: _version(each, family))}"
    raise DshError("INVALID_MODEL", "no vendor that is set up has it")


def _is_set_up(config: CallConfig, llm: Llm) -> bool:
    """A shipped provider that needs no key has no problem either, though nobody chose it."""
    if config.provider not in llm.list_providers() or llm.problem(config.provider):
        return False
    adapter = llm.adapter(config.provider)
    account = adapter.account()
    return account is None or bool(account.key_source) or config.model in adapter.list_models()


def _version(model: str, family: str) -> tuple[int, ...]:
    found = re.search(rf"claude-{re.escape(family)}-(\d+)(?:[-.](\d\d?))?$", model)
    return (int(found[1]), int(found[2] or 0)) if found else ()
