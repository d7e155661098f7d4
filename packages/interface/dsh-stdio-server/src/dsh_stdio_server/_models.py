from dsh_llm import REASONING_EFFORTS, CallConfig, Llm, LlmError, check_effort
from dsh_stdio_server._methods import invalid


def with_effort(llm: Llm, model: CallConfig, effort: str | None) -> CallConfig:
    """Refuses a wrong effort now, and not in the middle of a turn."""
    known = llm.model_info(model).reasoning_efforts or REASONING_EFFORTS
    try:
        check_effort(model.route, effort, known)
    except LlmError as error:
        raise invalid(str(error)) from None
    return model.model_copy(update={"reasoning_effort": effort})
