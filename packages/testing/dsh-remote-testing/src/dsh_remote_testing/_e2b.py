"""As much of E2B's published API as dsh uses, over real processes and files.

Sandboxes are managed by REST, and their processes by the Connect protocol with JSON.
"""

import base64
import json
import os
import selectors
import socket
import struct
import subprocess
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any, Self

from typing_extensions import override

from dsh_remote_testing._machine import Machine

_END_OF_STREAM = 2


def in_private_network() -> bool:
    """Whether loopback is all that there is, so that the SDK cannot reach the real service."""
    return os.environ.get("PRIVATE_NETWORK") == "yes" and socket.if_nameindex() == [(1, "lo")]


def privately(argv: Sequence[str]) -> list[str]:
    """`argv`, in a network namespace of its own."""
    namespace = ["bwrap", "--dev-bind", "/", "/", "--unshare-net", "--die-with-parent"]
    return [*namespace, "--setenv", "PRIVATE_NETWORK", "yes", *argv]


@dataclass
class EmulatedSandbox:
    request: Mapping[str, object]
    expires: float
    token: str = field(default_factory=lambda: os.urandom(8).hex())
    processes: dict[int, subprocess.Popen[bytes]] = field(default_factory=dict)
    renewals: int = 0
    deleted: bool = False

    @property
    def alive(self) -> bool:
        return not self.deleted and time.monotonic() < self.expires

    def delete(self) -> None:
        self.deleted = True
        for process in list(self.processes.values()):
            process.kill()


class E2bEmulator(ThreadingHTTPServer):
    """All of its sandboxes share one `Machine`."""

    api_key = "e2b_" + "0" * 40

    def __init__(self, machine: Machine) -> None:
        if not in_private_network():
            raise RuntimeError("Run the E2B SDK only in a private network: see `privately`.")
        super().__init__(("127.0.0.1", 0), _Handler)
        self.machine = machine
        self.sandboxes: dict[str, EmulatedSandbox] = {}
        url = f"http://127.0.0.1:{self.server_port}"
        self.env = {
            "E2B_API_KEY": self.api_key,
            "E2B_API_URL": url,
            "E2B_SANDBOX_URL": url,
            "E2B_HTTP_VERSION": "1.1",
        }
        """Points the SDK here."""

    @override
    def __enter__(self) -> Self:
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()
        return self

    @override
    def __exit__(self, *_: object) -> None:
        self.shutdown()
        self.server_close()
        for sandbox in self.sandboxes.values():
            sandbox.delete()


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: E2bEmulator

    @override
    def handle(self) -> None:
        with suppress(ConnectionError):
            super().handle()

    @override
    def log_message(self, *_: object) -> None:
        pass

    def do_POST(self) -> None:
        body = self._body()
        if self.path.startswith("/process.Process/") or self.path == "/health":
            self._in_sandbox(self.path.rpartition("/")[2], body)
        elif self.headers["X-API-Key"] != self.server.api_key:
            self._answer(401, {"code": 401, "message": "Invalid API key"})
        elif self.path == "/v2/sandboxes":
            self._create(json.loads(body))
        else:
            self._manage(body)

    do_GET = do_DELETE = do_POST  # noqa: N815 - the names are the standard library's

    def _create(self, request: Mapping[str, Any]) -> None:
        if request["templateID"] != "base":
            self._answer(
                404, {"code": 404, "message": f"template {request['templateID']} not found"}
            )
            return
        name = f"i{os.urandom(6).hex()}"  # Several may be made at once.
        sandbox = EmulatedSandbox(request, time.monotonic() + request["timeout"])
        self.server.sandboxes[name] = sandbox
        names = {"templateID": "base", "sandboxID": name, "clientID": "emulator"}
        self._answer(201, {**names, "envdVersion": "0.6.4", "envdAccessToken": sandbox.token})

    def _manage(self, body: bytes) -> None:
        _, _, name, *action = self.path.split("/")
        sandbox = self.server.sandboxes.get(name)
        if sandbox is None or not sandbox.alive:
            self._answer(404, {"code": 404, "message": "sandbox not found"})
        elif (self.command, action) == ("POST", ["timeout"]):
            sandbox.expires = time.monotonic() + json.loads(body)["timeout"]
            sandbox.renewals += 1
            self._answer(204)
        elif (self.command, action) == ("DELETE", []):
            sandbox.delete()
            self._answer(204)
        else:
            self._answer(501, {"code": 501, "message": "not emulated"})

    def _in_sandbox(self, method: str, body: bytes) -> None:
        sandbox = self.server.sandboxes.get(self.headers["E2b-Sandbox-Id"])
        if sandbox is None or not sandbox.alive:
            self._answer(502, {"code": 502, "message": "The sandbox was not found"})
        elif self.headers["X-Access-Token"] != sandbox.token:
            self._answer(401, {"code": "unauthenticated", "message": "wrong access token"})
        elif method == "health":
            self._answer(204)
        elif method == "Start":
            self._start(sandbox, json.loads(body[5:]))
        elif method in ("SendInput", "CloseStdin"):
            self._feed(sandbox, json.loads(body))
        else:
            self._answer(501, {"code": "unimplemented", "message": "not emulated"})

    def _feed(self, sandbox: EmulatedSandbox, request: Mapping[str, Any]) -> None:
        try:
            stdin = sandbox.processes[request["process"]["pid"]].stdin
            assert stdin
            if "input" in request:
                stdin.write(base64.b64decode(request["input"]["stdin"]))
                stdin.flush()
            else:
                stdin.close()
        except (KeyError, OSError, ValueError):
            self._answer(404, {"code": "not_found", "message": "process not found"})
        else:
            self._answer(200, {})

    def _start(self, sandbox: EmulatedSandbox, request: Mapping[str, Any]) -> None:
        wanted, pipe = request["process"], subprocess.PIPE
        variables = [f"{name}={value}" for name, value in wanted.get("envs", {}).items()]
        argv = [*self.server.machine.enter, *variables, wanted["cmd"], *wanted.get("args", ())]
        self.send_response(200)
        self.send_header("Content-Type", "application/connect+json")
        self.send_header("Transfer-Encoding", "chunked")
        self.end_headers()
        stdin = pipe if request.get("stdin", True) else subprocess.DEVNULL
        with subprocess.Popen(argv, stdin=stdin, stdout=pipe, stderr=pipe, cwd="/") as process:
            sandbox.processes[process.pid] = process
            for event in _events(process):
                self._stream(0, {"event": event})
        del sandbox.processes[process.pid]
        self._stream(_END_OF_STREAM, {})
        self.wfile.write(b"0\r\n\r\n")

    def _stream(self, flags: int, message: object) -> None:
        text = json.dumps(message).encode()
        envelope = struct.pack("!BI", flags, len(text)) + text
        with suppress(ConnectionError):  # A process outlives its listener.
            self.wfile.write(b"%x\r\n%s\r\n" % (len(envelope), envelope))

    def _body(self) -> bytes:
        if self.headers["Transfer-Encoding"] != "chunked":
            return self.rfile.read(int(self.headers["Content-Length"] or 0))
        body = b""
        while size := int(self.rfile.readline(), 16):
            body += self.rfile.read(size + 2)[:-2]
        self.rfile.readline()
        return body

    def _answer(self, status: int, value: object = None) -> None:
        body = b"" if value is None else json.dumps(value).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)


def _events(process: subprocess.Popen[bytes]) -> Iterator[Mapping[str, object]]:
    assert process.stdout
    assert process.stderr
    yield {"start": {"pid": process.pid}}
    with selectors.DefaultSelector() as outputs:
        outputs.register(process.stdout, selectors.EVENT_READ, "stdout")
        outputs.register(process.stderr, selectors.EVENT_READ, "stderr")
        while outputs.get_map():
            for key, _ in outputs.select():
                if data := os.read(key.fd, 32 << 10):
                    yield {"data": {key.data: base64.b64encode(data).decode()}}
                else:
                    outputs.unregister(key.fileobj)
    code = process.wait()
    yield {"end": {"exitCode": code, "exited": code >= 0, "status": f"exit status {code}"}}
