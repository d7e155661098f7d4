"""A server's refusal, as a stable code and a remedy."""

import math
import re
import time
from collections.abc import Mapping

from pydantic_core import from_json

from dsh_llm import Failure, LlmError
from dsh_llm_http._endpoint import Endpoint

_OUT_OF_CREDIT = re.compile(
    r"insufficient[ _](balance|quota|credits?|funds)|credit balance|exceeded your current quota",
    re.IGNORECASE,
)
_TOO_LONG = re.compile(
    r"(prompt|input) is too long|context[ _](length|window|size|limit)|maximum prompt length"
    r"|exceeds the maximum number of tokens|reduce the length of the messages",
    re.IGNORECASE,
)
_STATUS_OF_TYPE = {
    "invalid_request_error": 400,
    "authentication_error": 401,
    "billing_error": 402,
    "permission_error": 403,
    "not_found_error": 404,
    "request_too_large": 413,
    "rate_limit_error": 429,
    "rate_limit_exceeded": 429,
}


def refusal(endpoint: Endpoint, status: int, headers: Mapping[str, str], body: bytes) -> LlmError:
    """For a response that is not an event stream."""
    error = _error_in(body)
    if status == 200 and error is not None:
        return stream_failure(endpoint, error)
    words = _words(body.decode(errors="replace") if error is None else error)
    code, remedy = _classify(endpoint, status, f"{words} {error}")
    said = f": {quoted}" if (quoted := endpoint.quote(words)) else ""
    request_id = headers.get("request-id") or headers.get("x-request-id")
    failure = Failure(
        code=code,
        message=f"{endpoint.address} answered {status}{said}. {remedy}",
        status=status,
        provider_retry_after_ms=_retry_after_ms(headers),
        request_id=request_id and endpoint.quote(request_id),
    )
    return LlmError(failure)


def stream_failure(endpoint: Endpoint, error: object) -> LlmError:
    """For an error that arrives as an event, after a status of 200."""
    match error:
        case {"code": int(status)} if 400 <= status < 600:
            pass
        case {"type": str(name)} | {"code": str(name)}:
            status = _STATUS_OF_TYPE.get(name, 500)
        case _:
            status = 500
    code, remedy = _classify(endpoint, status, str(error))
    return LlmError.of(
        code, f"{endpoint.address} failed: {endpoint.quote(_words(error))}. {remedy}"
    )


def _classify(endpoint: Endpoint, status: int, words: str) -> tuple[str, str]:
    if status in (401, 403):
        return "AUTH", f"{'Check' if endpoint.key else 'Set'} the key in {endpoint.key_source}."
    if status == 402 or _OUT_OF_CREDIT.search(words):
        return "QUOTA", "Add credit to the account, or choose another model with --model."
    if status == 429:
        return "RATE_LIMIT", "Try again later."
    if status >= 400 and _TOO_LONG.search(words):
        return "CONTEXT_WINDOW_EXCEEDED", "Start a new session, or choose a larger model."
    if status in (400, 413, 422):
        return "INVALID_REQUEST", "Check the model's name and settings."
    if status >= 500 or status == 408:
        return "SERVER", "Try again later."
    if status < 300:
        return "NOT_A_STREAM", f"That is not a model's event stream. Check {endpoint.url_source}."
    if status < 400:
        remedy = f"Redirects are not followed. Put the final address in {endpoint.url_source}."
        return f"HTTP_{status}", remedy
    return f"HTTP_{status}", f"Check the model's name and {endpoint.url_source}."


def _error_in(body: bytes) -> object:
    try:
        document = from_json(body)
    except ValueError:
        return None
    match document:
        case {"error": error} | [{"error": error}] | {"detail": error}:
            return error
        case {"message": str()}:
            return document
    return None


def _words(error: object) -> str:
    match error:
        case {"message": str(message)}:
            return message
    return str(error)


def _retry_after_ms(headers: Mapping[str, str]) -> int | None:
    text = headers.get("retry-after-ms") or headers.get("retry-after")
    if not text:
        return None
    try:
        wait = float(text) * (1 if headers.get("retry-after-ms") else 1000)
    except ValueError:
        from email.utils import mktime_tz, parsedate_tz

        try:
            date = parsedate_tz(text)
            wait = (mktime_tz(date) - time.time()) * 1000 if date else math.nan
        except (ValueError, OverflowError):
            return None
    return None if math.isnan(wait) else round(min(max(wait, 0), 2**53))
