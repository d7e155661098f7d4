from dsh_llm import CallConfig, Llm
from dsh_stdio_server._methods import invalid

# For a model that its adapter does not know: every name that some vendor takes.
_ANY_EFFORT = ("off", "minimal", "low", "medium", "high", "xhigh", "max")


def with_effort(llm: Llm, model: CallConfig, effort: str | None) -> CallConfig:
    """Refuses a wrong effort now, and not in the middle of a turn."""
    known = llm.model_info(model).reasoning_efforts or _ANY_EFFORT
    if effort is not None and effort not in known:
        choices = ", ".join(known)
        raise invalid(f"{model.route} has no reasoning effort {effort!r:.80}. Choose: {choices}.")
    return model.model_copy(update={"reasoning_effort": effort})
