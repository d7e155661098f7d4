import json
from contextlib import asynccontextmanager

import anyio
import anyio.lowlevel
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dsh_jsonrpc import ConnectionLostError, Dialect, RpcError, connect
from dsh_kernel import DshError, task_group

LINES, HEADERS = Dialect("lines", 4_000_000), Dialect("content-length", 4_000_000)
both_framings = pytest.mark.parametrize("dialect", [LINES, HEADERS], ids=lambda d: d.framing)
values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.text(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(), inner, max_size=3),
    max_leaves=6,
)


class Pipe:
    """Delivers what it is sent in pieces, and makes the sender wait as a full pipe does."""

    def __init__(self, piece=65536):
        self.piece, self.data, self.ended = piece, bytearray(), False
        self.capacity, self.changed = float("inf"), anyio.Condition()

    async def send(self, data):
        for start in range(0, len(data), self.piece):
            async with self.changed:
                while len(self.data) >= self.capacity:
                    await self.changed.wait()
                self.data += data[start : start + self.piece]
                self.changed.notify_all()

    async def receive(self):
        async with self.changed:
            while not self.data:
                if self.ended:
                    raise anyio.EndOfStream
                await self.changed.wait()
            piece = bytes(self.data[: self.piece])
            del self.data[: self.piece]
            self.changed.notify_all()
            return piece


async def echo(method, params):
    return params


@asynccontextmanager
async def pair(dialect, piece=65536, client=None, **server):
    up, down = Pipe(piece), Pipe(piece)
    with anyio.fail_after(60):
        async with (
            connect(down, up, dialect, **client or {}) as near,
            connect(up, down, dialect, **{"on_request": echo} | server) as far,
        ):
            yield near, far


async def serve(data, dialect=LINES, piece=65536, on_request=echo):
    """Feed a server `data`. Gives its replies and why it stopped."""
    incoming, outgoing = Pipe(piece), Pipe()
    incoming.data += data
    incoming.ended = True
    with anyio.fail_after(60):
        async with connect(incoming, outgoing, dialect, on_request=on_request) as peer:
            lost = await peer.wait_closed()
            await peer.drain()
    lines = outgoing.data.replace(b"Content-Length", b"\n").splitlines()
    return [json.loads(line) for line in lines if line.startswith(b"{")], lost.code


@both_framings
@given(sent=st.lists(values, max_size=3), piece=st.integers(3, 200))
def test_any_value_survives_any_chunking(dialect, sent, piece):
    async def round_trip():
        async with pair(dialect, piece) as (near, _):
            return await near.request("echo", sent)

    assert anyio.run(round_trip) == sent


@both_framings
@given(st.lists(st.binary() | st.sampled_from([b"Content-Length: 2", b"\r\n", b"{}"])))
def test_noise_gets_only_error_replies(dialect, parts):
    replies, _ = anyio.run(serve, b"".join(parts), dialect, 7)
    assert all(reply["error"]["code"] in (-32700, -32600) for reply in replies)


@given(
    st.dictionaries(
        st.sampled_from(["jsonrpc", "id", "method", "params", "result", "error"]),
        values | st.just("2.0"),
    )
)
def test_no_object_stops_the_next_request(fields):
    after = b'\n{"jsonrpc":"2.0","id":"after","method":"m","params":[1]}'
    replies, _ = anyio.run(serve, json.dumps(fields).encode() + after)
    assert replies[-1] == {"jsonrpc": "2.0", "id": "after", "result": [1]}
    assert len(replies) <= 2


@pytest.mark.parametrize(
    ("line", "id_", "number"),
    [
        (b"{", None, -32700),
        (b'"\xff"', None, -32700),
        (b'{"jsonrpc":"2.0","id":1e999,"method":"m"}', None, -32700),
        pytest.param(b"[" * 200_000, None, -32700, id="deep"),
        (b"[]", None, -32600),
        (b'{"id":7,"method":"m"}', 7, -32600),
        (b'{"jsonrpc":"2.0","id":true,"method":"m"}', None, -32600),
        (b'{"jsonrpc":"2.0","id":"a","method":1}', "a", -32600),
        (b'{"jsonrpc":"2.0","id":0,"method":"m","params":1}', 0, -32600),
    ],
)
async def test_a_malformed_message_gets_its_error(line, id_, number):
    [reply], _ = await serve(line)
    assert (reply["id"], reply["error"]["code"]) == (id_, number)


async def test_stray_replies_get_no_reply():
    assert await serve(b'{"id":null,"error":{}}\n{"id":[],"result":1}') == ([], "RPC_CLOSED")


async def test_a_bom_crlf_blank_lines_and_no_version_can_be_tolerated():
    data = b'\xef\xbb\xbf{"id":1,"method":"m"}\r\n\r\n'
    replies, _ = await serve(data, LINES._replace(require_version=False))
    assert replies == [{"jsonrpc": "2.0", "id": 1, "result": None}]


@pytest.mark.parametrize(
    ("dialect", "data", "code"),
    [
        (LINES, b"x" * 100, "RPC_CLOSED"),
        (LINES, b"x" * 101, "RPC_TOO_LARGE"),
        (HEADERS, b"content-length: 100\r\nContent-Type: a\r\n\r\n", "RPC_CLOSED"),
        (HEADERS, b"Content-Length: 101\r\n\r\n", "RPC_TOO_LARGE"),
        (HEADERS, b"Content-Length: -1\r\n\r\n", "RPC_BAD_FRAME"),
        (HEADERS, b"Starting up\n", "RPC_BAD_FRAME"),
        (HEADERS, b"info: hello\n" * 20, "RPC_BAD_FRAME"),
        pytest.param(HEADERS, b"x" * 5000, "RPC_BAD_FRAME", id="endless"),
    ],
)
async def test_a_broken_frame_ends_the_connection(dialect, data, code):
    assert (await serve(data, dialect._replace(max_bytes=100), 9))[1] == code


@both_framings
async def test_a_large_reply_and_then_a_small_one(dialect):
    async with pair(dialect) as (near, _):
        assert await near.request("echo", ["x" * 2_000_000]) == ["x" * 2_000_000]
        assert await near.request("echo", ["\ud800\n"]) == ["\ud800\n"]


async def test_a_dead_reader_fails_every_call_even_behind_a_full_pipe():
    incoming, outgoing, codes = Pipe(), Pipe(1), []
    outgoing.capacity = 1

    async def ask():
        with pytest.raises(ConnectionLostError) as caught:
            await peer.request("m")
        codes.append(caught.value.code)

    async with connect(incoming, outgoing, LINES._replace(max_bytes=10)) as peer:
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(ask)
            tasks.start_soon(ask)
            await anyio.wait_all_tasks_blocked()
            await incoming.send(b"x" * 20)
        await ask()
    assert codes == ["RPC_TOO_LARGE"] * 3
    with pytest.raises(ConnectionLostError):
        await peer.notify("late")


async def test_requests_nest_in_both_directions():
    async def count_down(method, params):
        other = far if params[0] % 2 else near
        return 1 + await other.request("down", [params[0] - 1]) if params[0] else 0

    handlers = {"on_request": count_down}
    async with pair(LINES, client=handlers, **handlers) as (near, far):
        assert await near.request("down", [9]) == 9


async def test_notifications_are_handled_in_order_and_before_the_reply(caplog):
    heard = []

    async def hear(method, params):
        await anyio.sleep(0.002 * (params[0] % 2))
        heard.append(params[0])
        if params[0] == 3:
            await near.request("would-deadlock")

    async def tell(method, params):
        for number in range(10):
            await far.notify("n", [number])

    async with pair(LINES, client={"on_notification": hear}, on_request=tell) as (near, far):
        await near.request("tell")
        assert heard == list(range(10))
    assert "cannot wait for a reply" in caplog.text


@pytest.mark.parametrize(
    ("outcome", "number", "data"),
    [
        (RpcError(5, "no", [1]), 5, [1]),
        (DshError("BUSY", "no"), -32603, {"code": "BUSY"}),
        (float("nan"), -32603, None),
    ],
)
async def test_a_failing_handler_becomes_an_error_reply(outcome, number, data):
    async def fail(method, params):
        if isinstance(outcome, Exception):
            raise outcome
        return outcome

    async with pair(LINES, on_request=fail) as (near, far):
        with pytest.raises(RpcError) as caught:
            await near.request("m")
        assert (caught.value.number, caught.value.data) == (number, data)
        with pytest.raises(RpcError, match="no method m"):
            await far.request("m")


async def test_cancelling_leaves_no_half_frame_and_tells_the_other_end():
    heard = []

    async def hear(method, params):
        heard.append((method, params))

    dialect = HEADERS._replace(cancel_method="cancel")
    async with pair(dialect, 1, on_notification=hear) as (near, _):
        async with task_group() as tasks:
            tasks.start_soon(near.request, "echo", ["x" * 200])
            for _ in range(20):
                await anyio.lowlevel.checkpoint()
        assert await near.request("echo", [2]) == [2]
    assert heard == [("cancel", {"id": 1})]


async def test_requests_past_the_limit_are_refused_and_the_rest_outlive_the_input():
    async def slow(method, params):
        await anyio.wait_all_tasks_blocked()

    data = b"".join(b'{"jsonrpc":"2.0","id":%d,"method":"m"}\n' % n for n in range(2))
    replies, _ = await serve(data, LINES._replace(max_incoming=1), on_request=slow)
    assert [(reply["id"], "error" in reply) for reply in replies] == [(1, True), (0, False)]
