"""As much of HTTP/1.1 as a proxy needs to pass on one request, and no second one with it."""

from __future__ import annotations

import re
from typing import NamedTuple

from dsh_host.gateway._stream import MalformedError, Stream

MAX_HEAD_BYTES = 64 << 10

_TOKEN = r"[-!#$%&'*+.^_`|~0-9A-Za-z]+"
_AUTHORITY = r"(\[[0-9A-Fa-f:.]{2,45}\]|[-._0-9A-Za-z]{1,254})(?::([0-9]{1,5}))?"
_HOP_BY_HOP = ("connection", "keep-alive", "proxy-authorization", "proxy-connection")


class Head(NamedTuple):
    first_line: str
    fields: list[tuple[str, str]]

    def values(self, name: str) -> list[str]:
        return [value for each, value in self.fields if each.lower() == name]

    def passed_on(self, *added: tuple[str, str]) -> Head:
        """Without what concerns only the last hop. `added` replaces fields of the same name."""
        dropped = {*_HOP_BY_HOP, *(name.lower() for name, _ in added)}
        kept = [field for field in self.fields if field[0].lower() not in dropped]
        return self._replace(fields=[*added, *kept])

    def encode(self) -> bytes:
        lines = [self.first_line, *(f"{name}: {value}" for name, value in self.fields), "", ""]
        return "\r\n".join(lines).encode("latin-1")


class Request(NamedTuple):
    method: str
    host: str
    port: int
    path: str
    head: Head
    body_bytes: int | None
    """`None` for a body in chunks."""

    @property
    def version(self) -> str:
        return self.head.first_line.rpartition(" ")[2]


def read_head(stream: Stream) -> Head:
    text = stream.read_through(b"\r\n\r\n", MAX_HEAD_BYTES).decode("latin-1")
    first_line, *lines = text[:-4].split("\r\n")
    fields = []
    for line in lines:
        # A bare line feed could start a second request in the eyes of the next server.
        if not (field := re.fullmatch(rf"({_TOKEN}):([^\r\n\0]*)", line)):
            raise MalformedError("a header is not `name: value`")
        fields.append((field[1], field[2].strip(" \t")))
    return Head(first_line, fields)


def read_request(stream: Stream) -> Request:
    if not stream.peek().isalpha():  # Such as TLS, whose sender would wait for an answer.
        raise MalformedError("it is neither HTTP nor SOCKS5")
    head = read_head(stream)
    if not (line := re.fullmatch(rf"({_TOKEN}) ([!-~\x80-\xff]+) HTTP/1\.[01]", head.first_line)):
        raise MalformedError("its first line is not `METHOD TARGET HTTP/1.1`")
    method, is_tunnel = line[1], line[1] == "CONNECT"
    pattern = f"{_AUTHORITY}()" if is_tunnel else rf"(?i:http)://{_AUTHORITY}([/?].*|)"
    target = re.fullmatch(pattern, line[2])
    if not target or (is_tunnel and not target[2]):
        raise MalformedError("it must name http://HOST/PATH, or be CONNECT HOST:PORT")
    path = target[3] if target[3].startswith("/") else f"/{target[3]}"
    return Request(method, target[1].strip("[]"), int(target[2] or 80), path, head, _length(head))


def _length(head: Head) -> int | None:
    codings, lengths = head.values("transfer-encoding"), head.values("content-length")
    if [coding.lower() for coding in codings] == ["chunked"] and not lengths:
        return None
    if codings or len(lengths) > 1 or not re.fullmatch("[0-9]{1,18}", (lengths or ["0"])[0]):
        raise MalformedError("the length of its body is ambiguous")
    return int(lengths[0]) if lengths else 0


def copy_body(request: Request, client: Stream, server: Stream) -> None:
    if request.body_bytes is not None:
        client.copy_to(server, request.body_bytes)
        return
    while size := _chunk_size(client):
        server.send(b"%x\r\n" % size)
        client.copy_to(server, size)
        if client.read(2) != b"\r\n":
            raise MalformedError("a chunk is longer than it said")
        server.send(b"\r\n")
    server.send(b"0\r\n\r\n")


def _chunk_size(client: Stream) -> int:
    line = client.read_through(b"\r\n", 1 << 10)
    if not (size := re.fullmatch(rb"([0-9A-Fa-f]{1,15})(;.*)?\r\n", line)):
        raise MalformedError("a chunk has no size")
    return int(size[1], 16)


def status_of(head: Head) -> int:
    if not (line := re.match(r"HTTP/1\.[01] ([0-9]{3})\b", head.first_line)):
        raise MalformedError("the answer is not HTTP")
    return int(line[1])


def authority(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


def error_response(status: int, text: str) -> bytes:
    """Many clients show only the status line, so the reason is there as well."""
    line = re.sub(r"[^ -~]", "?", f"dsh sandbox: {text}")
    fields = [("Content-Type", "text/plain"), ("Content-Length", str(len(line) + 1))]
    head = Head(f"HTTP/1.1 {status} {line}", [*fields, ("Connection", "close")])
    return head.encode() + f"{line}\n".encode()
