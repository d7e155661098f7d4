"""What a frame means."""

import json
import math
from typing import NamedTuple

from pydantic import JsonValue

from dsh_jsonrpc._errors import INVALID_REQUEST, PARSE_ERROR, RpcError

Id = str | int | float | None
Fields = dict[str, JsonValue]


class Request(NamedTuple):
    id: Id
    method: str
    params: JsonValue


class Notification(NamedTuple):
    method: str
    params: JsonValue


class Response(NamedTuple):
    id: Id
    outcome: JsonValue | RpcError


class Malformed(NamedTuple):
    id: Id
    error: RpcError


def parse(body: bytes, require_version: bool) -> Request | Notification | Response | Malformed:
    try:
        fields = json.loads(body.decode("utf-8-sig"), parse_constant=_finite, parse_float=_finite)
    except (ValueError, RecursionError) as error:
        return Malformed(None, RpcError(PARSE_ERROR, f"The message is not JSON: {error}"))
    if not isinstance(fields, dict):
        return _invalid(None, "A message must be one object. Batches are not supported.")
    id_ = fields.get("id")
    usable = not isinstance(id_, bool | list | dict)
    versioned = fields.get("jsonrpc", None if require_version else "2.0") == "2.0"
    # Even a broken response gets no reply, or two peers could trade errors for ever.
    if "method" not in fields and ("result" in fields or "error" in fields):
        unversioned = RpcError(INVALID_REQUEST, 'The reply lacks "jsonrpc": "2.0".')
        return Response(id_ if usable else None, _outcome(fields) if versioned else unversioned)
    if not usable:
        return _invalid(None, '"id" must be a string or a number.')
    if not versioned:
        return _invalid(id_, '"jsonrpc" must be "2.0".')
    method, params = fields.get("method"), fields.get("params")
    if not isinstance(method, str):
        return _invalid(id_, '"method" must be a string.')
    if not isinstance(params, dict | list | None):
        return _invalid(id_, '"params" must be an object or an array.')
    return Request(id_, method, params) if "id" in fields else Notification(method, params)


def serialise(fields: Fields) -> bytes:
    """ASCII alone, so that no text can break a line or fail to encode."""
    return json.dumps({"jsonrpc": "2.0", **fields}, separators=(",", ":"), allow_nan=False).encode()


def call(method: str, params: JsonValue) -> Fields:
    return {"method": method} if params is None else {"method": method, "params": params}


def failure(id_: Id, error: RpcError) -> Fields:
    data = {} if error.data is None else {"data": error.data}
    return {"id": id_, "error": {"code": error.number, "message": str(error), **data}}


def _outcome(fields: Fields) -> JsonValue | RpcError:
    match fields.get("error"):
        case None if "result" in fields:
            return fields["result"]
        case {"code": int(number), "message": str(message)} as error if isinstance(error, dict):
            return RpcError(number, message, error.get("data"))
        case other:
            return RpcError(INVALID_REQUEST, "The reply holds a malformed error.", other)


def _invalid(id_: Id, message: str) -> Malformed:
    return Malformed(id_, RpcError(INVALID_REQUEST, message))


def _finite(text: str) -> float:
    if not math.isfinite(number := float(text)):
        raise ValueError(f"{text[:20]} is not a finite number")
    return number
