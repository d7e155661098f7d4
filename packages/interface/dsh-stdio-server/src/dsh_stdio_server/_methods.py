from collections.abc import Awaitable, Callable
from typing import TypeVar

from pydantic import BaseModel, JsonValue, ValidationError

from dsh_jsonrpc import INVALID_PARAMS, RpcError

P = TypeVar("P", bound=BaseModel)
_Outcome = Awaitable[BaseModel | dict[str, JsonValue] | None]


def invalid(message: str) -> RpcError:
    return RpcError(INVALID_PARAMS, message)


def as_json(model: BaseModel) -> JsonValue:
    return model.model_dump(mode="json", by_alias=True, exclude_none=True)


class Method:
    """A handler, and the model that its params must fit. The result is always an object."""

    def __init__(self, params: type[P], handler: Callable[[P], _Outcome]) -> None:
        self.params: type[BaseModel] = params
        self._run: Callable[[JsonValue], _Outcome] = lambda given: handler(_parse(params, given))

    async def __call__(self, params: JsonValue) -> JsonValue:
        result = await self._run(params)
        return as_json(result) if isinstance(result, BaseModel) else result or {}


def _parse(model: type[P], params: JsonValue) -> P:
    try:
        return model.model_validate({} if params is None else params)
    except ValidationError as error:
        # Without the values, which may be secrets.
        problems = (
            f"{'.'.join(['params', *map(str, each['loc'])])}: {each['msg']:.200}"
            for each in error.errors()[:3]
        )
        raise invalid("; ".join(problems)) from None
