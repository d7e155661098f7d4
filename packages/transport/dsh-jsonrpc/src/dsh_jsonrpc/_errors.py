from typing import Self

from pydantic import JsonValue

from dsh_kernel import DshError

PARSE_ERROR = -32700
INVALID_REQUEST = -32600
METHOD_NOT_FOUND = -32601
INVALID_PARAMS = -32602
INTERNAL_ERROR = -32603


class RpcError(DshError):
    """An error reply. `Peer.request` raises it, and a handler raises it to send one."""

    def __init__(self, number: int, message: str, data: JsonValue = None) -> None:
        super().__init__("RPC_ERROR", message)
        self.number = number
        self.data = data

    @classmethod
    def no_method(cls, method: str) -> Self:
        return cls(METHOD_NOT_FOUND, f"There is no method {method:.80}.")


class ConnectionLostError(DshError):
    """Nothing more can arrive: `RPC_CLOSED`, `RPC_TOO_LARGE` or `RPC_BAD_FRAME`."""
