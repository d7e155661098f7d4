from collections.abc import Sequence


class DshError(Exception):
    """A failure that a person can act on.

    `code` is stable, for programs. The message names the cause and the remedy.
    """

    def __init__(self, code: str, message: str) -> None:
        super().__init__(message)
        self.code = code


class PlanError(DshError):
    """Everything that is wrong with a set of plugins, found before any of them starts."""

    def __init__(self, problems: Sequence[str], missing: Sequence[type] = ()) -> None:
        super().__init__("INVALID_PLAN", "\n".join(problems))
        self.missing = tuple(missing)
        """The services that were needed and had no provider."""


class PluginError(DshError):
    """A plugin failed to start, crashed, or failed to stop. It keeps its cause's code."""

    def __init__(self, slot: str, what: str, cause: BaseException) -> None:
        code = cause.code if isinstance(cause, DshError) else "PLUGIN_FAILED"
        super().__init__(code, f"[{slot}] {what}: {describe(cause)}")
        self.slot = slot
        self.__cause__ = cause


def describe(error: BaseException) -> str:
    """An error in words, with no traceback."""
    if isinstance(error, BaseExceptionGroup):
        return "; ".join(map(describe, error.exceptions))
    if isinstance(error, DshError):
        return str(error)
    return f"{type(error).__name__}: {error}".removesuffix(": ")
