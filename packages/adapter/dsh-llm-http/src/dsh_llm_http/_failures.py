"""A server's refusal, as a stable code and a remedy."""

import math
import re
import time
from collections.abc import Mapping
from typing import NamedTuple

from pydantic_core import from_json

from dsh_llm import Failure, LlmError
from dsh_llm_http._endpoint import Endpoint

_OUT_OF_CREDIT = re.compile(
    r"insufficient[ _](balance|quota|credits?|funds)|credit balance|exceeded your current quota",
    re.IGNORECASE,
)
_TOO_LONG = re.compile(
    r"(prompt|input) is too long|context[ _](length|window|size|limit)|maximum prompt length"
    r"|exceeds the maximum number of tokens|reduce the length of the messages"
    r"|max_prompt_tokens|prompt token count.{0,40}exceeds|input tokens exceed|maximum model length"
    r"|too large for model|request_too_large",
    re.IGNORECASE,
)
# The rest are compiled only when a call fails.
_BAD_KEY = r"(?i)api.key (is )?(not valid|invalid|expired)|\b(in)?valid api.key|api.key.invalid"
_NO_SUCH_MODEL = (
    r"(?i)model_not_found|invalid.model|not a valid model|decommissioned"
    r"|\bmodel\b.{0,100}(not found|does not exist|deprecated|retired|no longer)"
)
_BAD_EFFORT = (
    r"(?i)reasoning.effort|output_config.effort|effort (level|param)|thinking.(type|level)"
)
_STATED_WAIT = r"(?i)(?:(?:retry|try again) in|retryDelay\W*)\s*((?:\d[\d.]{0,20} ?(?:ms|[hms]))+)"
_MILLISECONDS = {"ms": 1, "s": 1000, "m": 60_000, "h": 3_600_000}
_STATUS_OF_TYPE = {
    "invalid_request_error": 400,
    "authentication_error": 401,
    "billing_error": 402,
    "permission_error": 403,
    "not_found_error": 404,
    "request_too_large": 413,
    "rate_limit_error": 429,
    "rate_limit_exceeded": 429,
    "invalid_prompt": 400,
    "invalid_image": 400,
    "bio_policy": 400,
    "misalignment_policy_violation": 400,
}


class Complaint(NamedTuple):
    """Why a server refused a request, in its own words. It may hold secrets."""

    status: int
    text: str

    def mentions(self, pattern: str) -> bool:
        return bool(re.search(pattern, self.text, re.IGNORECASE))


class RefusedError(LlmError):
    """A refusal that the same request might not meet in another form."""

    def __init__(self, failure: Failure, complaint: Complaint) -> None:
        super().__init__(failure)
        self.complaint = complaint


def refusal(endpoint: Endpoint, status: int, headers: Mapping[str, str], body: bytes) -> LlmError:
    """For a response that is not an event stream."""
    error = _error_in(body)
    if status == 200 and error is not None:
        return stream_failure(endpoint, error)
    error = _without_echoes(error)
    words = _words(body.decode(errors="replace") if error is None else error)
    whole = f"{words} {error}"
    code, remedy = _classify(endpoint, status, whole)
    said = f": {quoted}" if (quoted := endpoint.quote(words)) else ""
    request_id = headers.get("request-id") or headers.get("x-request-id")
    wait = _retry_after_ms(headers)
    failure = Failure(
        code=code,
        message=f"{endpoint.address} answered {status}{said}. {remedy}",
        status=status,
        provider_retry_after_ms=_stated_wait_ms(whole) if wait is None else wait,
        request_id=request_id and endpoint.quote(request_id),
    )
    if code in ("INVALID_REQUEST", "UNSUPPORTED_REASONING_EFFORT", "HTTP_404"):
        return RefusedError(failure, Complaint(status, whole))
    return LlmError(failure)


def stream_failure(endpoint: Endpoint, error: object) -> LlmError:
    """For an error that arrives as an event, after a status of 200."""
    match error := _without_echoes(error):
        case {"code": int(status)} if 400 <= status < 600:
            pass
        case {"type": str(name)} | {"code": str(name)}:
            status = _STATUS_OF_TYPE.get(name, 500)
        case _:
            status = 500
    code, remedy = _classify(endpoint, status, whole := str(error))
    message = f"{endpoint.address} failed: {endpoint.quote(_words(error))}. {remedy}"
    wait = _stated_wait_ms(whole[:8192])
    return LlmError(Failure(code=code, message=message, provider_retry_after_ms=wait))


def _classify(endpoint: Endpoint, status: int, words: str) -> tuple[str, str]:
    if "tool_use_failed" in words:  # Groq refuses the model's own call.
        return "MALFORMED_RESPONSE", "Try again."
    if status in (401, 403) or (status == 400 and re.search(_BAD_KEY, words)):
        return "AUTH", endpoint.key_remedy
    if status == 402 or _is_out_of_credit(words):
        return "QUOTA", "Add credit to the account, or choose another model with --model."
    if status == 429:
        return "RATE_LIMIT", "Try again later."
    if status == 413 or (status >= 400 and _TOO_LONG.search(words)):
        return "CONTEXT_WINDOW_EXCEEDED", "Start a new session, or choose a larger model."
    if status in (400, 422):
        return _invalid_request(words)
    if status >= 500 or status == 408:
        return "SERVER", "Try again later."
    if status < 300:
        return "NOT_A_STREAM", f"That is not a model's event stream. Check {endpoint.url_source}."
    if status < 400:
        remedy = f"Redirects are not followed. Put the final address in {endpoint.url_source}."
        return f"HTTP_{status}", remedy
    remedy = f"Check the model's name against `dsh models`, and check {endpoint.url_source}."
    return f"HTTP_{status}", remedy


def _is_out_of_credit(words: str) -> bool:
    """Gemini words its limit for a minute as OpenAI words an empty account."""
    if "RESOURCE_EXHAUSTED" in words or re.search(_STATED_WAIT, words):
        return "PerDay" in words or "credits are depleted" in words
    return bool(_OUT_OF_CREDIT.search(words))


def _invalid_request(words: str) -> tuple[str, str]:
    if re.search(_BAD_EFFORT, words):
        return "UNSUPPORTED_REASONING_EFFORT", "Choose another with /model, or in the profile."
    if re.search(_NO_SUCH_MODEL, words):
        return "INVALID_REQUEST", "Choose another model: `dsh models` lists them."
    return "INVALID_REQUEST", "Check the model's name and settings."


def _error_in(body: bytes | str) -> object:
    try:
        document = from_json(body)
    except (TypeError, ValueError):  # The first is for text with half a character.
        return None
    match document:
        case {"error": error} | [{"error": error}] | {"detail": error}:
            return error
        case {"message": _}:
            return document
    return None


def _without_echoes(error: object, depth: int = 0) -> object:
    """Some errors repeat the request or the answer, whose words say nothing of the cause."""
    if depth > 16:
        return None
    if isinstance(error, list):
        return [_without_echoes(each, depth + 1) for each in error]
    if isinstance(error, dict):
        kept = (key for key in error if key not in ("input", "failed_generation"))
        return {key: _without_echoes(error[key], depth + 1) for key in kept}
    return error


def _words(error: object) -> str:
    """The deepest reason. A gateway wraps its upstream's error, often as JSON inside a string."""
    for _ in range(8):
        match error:
            case {"metadata": {"raw": inner}} if inner:
                error = inner
            case {"message": inner} | {"error": inner} if inner:
                error = inner
            case str() if inner := _error_in(error[error.find("{") : error.rfind("}") + 1]):
                error = inner
            case _:
                break
    return str(error)


def _stated_wait_ms(words: str) -> int | None:
    if not (stated := re.search(_STATED_WAIT, words)):
        return None
    amounts = re.findall(r"(\d+(?:\.\d+)?) ?(ms|[hms])", stated[1].lower())
    return round(min(sum(float(amount) * _MILLISECONDS[unit] for amount, unit in amounts), 2**53))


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
