"""What a command sends to the proxy. Bytes stand in for sockets: nothing is resolved or dialled."""

import io
from contextlib import suppress
from ipaddress import ip_address

import h11
import pytest

from dsh_host.gateway import _http, _socks
from dsh_host.gateway._stream import MalformedError, Stream
from dsh_network import HostRule, canonical_host

REQUESTS = (
    b"POST http://a.test:81/x?q HTTP/1.1\r\nHost: b.test\r\nContent-Length: 4\r\n\r\nbody",
    b"PUT http://[::1]/ HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n2;x\r\nhi\r\n0\r\n\r\n",
    b"CONNECT a.test:443 HTTP/1.1\r\nProxy-Authorization: x\r\n\r\n",
)
SECOND = b"GET http://other.test/ HTTP/1.1\r\nHost: other.test\r\n\r\n"


class Wire:
    """A socket that gives these pieces, and keeps what it is sent."""

    def __init__(self, *pieces):
        self.pieces, self.sent = [io.BytesIO(each) for each in pieces], b""

    def recv(self, most):
        return next(filter(None, (piece.read(most) for piece in self.pieces)), b"")

    def recv_into(self, buffer, most):
        data = self.recv(most)
        buffer[: len(data)] = data
        return len(data)

    def sendall(self, data):
        self.sent += data


def forwarded(*pieces):
    """The request, or why it is refused, and all that its server would get."""
    client, server = Stream(Wire(*pieces)), Stream(Wire())
    try:
        request = _http.read_request(client)
        head = request.head._replace(first_line=f"{request.method} {request.path} HTTP/1.1")
        server.send(head.passed_on(("Host", request.host)).encode())
        _http.copy_body(request, client, server)
    except (MalformedError, ConnectionAbortedError) as error:
        return str(error), server.socket.sent
    return request, server.socket.sent


def test_a_server_never_finds_a_second_request_in_what_is_passed_on(fuzz):
    whole = 0
    for attempt in fuzz(400):
        with attempt, suppress(h11.RemoteProtocolError):
            data = attempt.damaged(attempt.random.choice(REQUESTS)) + SECOND
            request, sent = forwarded(data)
            assert forwarded(*attempt.chunks(data)) == (request, sent)
            (server := h11.Connection(h11.SERVER)).receive_data(sent)
            while sent and (event := server.next_event()) not in (h11.NEED_DATA, h11.PAUSED):
                if isinstance(event, h11.Request) and not isinstance(request, str):
                    assert dict(event.headers)[b"host"] == request.host.encode()
                elif isinstance(event, h11.EndOfMessage):
                    assert not server.trailing_data[0]
                    whole += 1
    assert whole > 20


def test_a_refusal_is_one_response_whatever_it_quotes(fuzz):
    for attempt in fuzz(60):
        with attempt:
            client = h11.Connection(h11.CLIENT)
            client.send(h11.Request(method="GET", target="/", headers=[("Host", "a")]))
            client.receive_data(_http.error_response(403, attempt.text("a.test\r\nA: b")))
            response, _, end = (client.next_event() for _ in range(3))
            assert (response.status_code, len(response.headers)) == (403, 3)
            assert (end, client.trailing_data[0]) == (h11.EndOfMessage(), b"")


def test_a_socks_target_is_the_one_that_was_sent(fuzz):
    for attempt in fuzz(200):
        with attempt:
            random = attempt.random
            kind, size = random.choice([(1, 4), (4, 16), (3, random.randrange(256))])
            address, port = random.randbytes(size), random.randrange(1 << 16)
            data = bytes([5, 2, 2, 0, 5, 1, 0, kind, *[size] * (kind == 3)]) + address
            data += port.to_bytes(2)
            client = Stream(Wire(*attempt.chunks(data + b"early")))
            host, found = _socks.read_target(client)
            packed = host.encode("latin-1") if kind == 3 else ip_address(host).packed
            assert (packed, found, client.read(5)) == (address, port, b"early")

            broken = bytearray(data[: random.randint(len(data) - 3, len(data))])
            broken[random.randrange(8)] = random.choice([0, 1, 3, 4, 255])
            with suppress(MalformedError, ConnectionAbortedError):
                assert len(_socks.read_target(Stream(Wire(broken)))[0]) < 256


def test_a_host_has_one_spelling_and_fits_only_its_entry(fuzz):
    samples = ["A.b.test.", "*.b.test:80", "10.0.0.0/8", "[::ffff:10.0.0.1]:80", "0x7f.1", "é.test"]
    for attempt in fuzz(400):
        with attempt:
            text, host, rule = attempt.text(attempt.random.choice(samples)), None, None
            with suppress(ValueError):
                host = canonical_host(text)
            try:
                rule = HostRule.parse(text)
            except ValueError as error:
                assert "is not a host. " in str(error)  # noqa: PT017
            if host:
                assert (host.isascii(), host.isprintable(), " " in host) == (True, True, False)
                assert canonical_host(host.upper()) == host
                assert rule.matches(host, 80)
            if rule:
                assert HostRule.parse(str(rule)) == rule
                assert rule.host == "*" or not rule.matches("stranger.example", rule.port)


@pytest.mark.parametrize(
    ("template", "limit", "words"),
    [
        (b"GET http://a/ HTTP/1.1\r\nA: %b\r\n\r\n", 65_536 - 31, "head is longer than 64 KiB"),
        (b"CONNECT %b:1 HTTP/1.1\r\n\r\n", 254, "CONNECT HOST:PORT"),
        (REQUESTS[1].replace(b";x", b";%b"), 1024 - 4, "longer than 1 KiB"),
    ],
    ids=["head", "host", "chunk"],
)
def test_the_limits_of_a_request(template, limit, words):
    assert isinstance(forwarded(template % (b"a" * limit))[0], _http.Request)
    assert words in forwarded(template % (b"a" * (limit + 1)))[0]
