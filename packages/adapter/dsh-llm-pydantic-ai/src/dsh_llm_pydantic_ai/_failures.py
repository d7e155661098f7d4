"""pydantic-ai's errors as our codes."""

import os

from pydantic_ai import exceptions as theirs

from dsh_kernel import describe
from dsh_llm import Failure, LlmError
from dsh_secrets import excerpt, secret_values

_LATER, _SETTINGS = "Try again later.", "Check the model's name and settings."
_KINDS: tuple[tuple[type[Exception], str, str], ...] = (
    (theirs.ModelAuthenticationError, "AUTH", "Check the vendor's key."),
    (theirs.ModelQuotaExceededError, "QUOTA", "Add credit, or choose another model."),
    (theirs.ModelRateLimitError, "RATE_LIMIT", _LATER),
    (theirs.ModelContextWindowExceededError, "CONTEXT_WINDOW_EXCEEDED", "Choose a larger model."),
    (theirs.ModelRequestRejectedError, "INVALID_REQUEST", _SETTINGS),
    (theirs.ModelTimeoutError, "TIMEOUT", _LATER),
    (theirs.ModelConnectionError, "TRANSPORT", "Check the network and the vendor's address."),
    (theirs.ModelEmptyResponseError, "EMPTY_RESPONSE", _LATER),
    (theirs.ContentFilterError, "CONTENT_FILTERED", "Rephrase the request."),
    (theirs.UnexpectedModelBehavior, "MALFORMED_RESPONSE", _LATER),
    (theirs.ModelAPIError, "SERVER", _LATER),
    (theirs.UserError, "INVALID_MODEL", "Name it pydantic-ai/VENDOR:MODEL, and set its key."),
    (ImportError, "INVALID_MODEL", "Install it: dsh plugins add 'pydantic-ai-slim[VENDOR]'"),
    (Exception, "ADAPTER_FAILED", _SETTINGS),
)


def as_llm_error(error: Exception) -> LlmError:
    code, remedy = next(rest for kind, *rest in _KINDS if isinstance(error, kind))
    status = getattr(error, "status_code", None)
    if code == "SERVER" and status and status < 500 and status != 408:
        code, remedy = f"HTTP_{status}", _SETTINGS
    wait = getattr(error, "retry_after", None)
    # Vendors repeat keys, and which variable pydantic-ai read is not known here.
    said = excerpt(describe(error), secret_values(os.environ)).removesuffix(".")
    failure = Failure(
        code=code,
        message=f"{said}. {remedy}",
        status=status,
        provider_retry_after_ms=None if wait is None else round(min(wait, 2**40) * 1000),
    )
    return LlmError(failure)
