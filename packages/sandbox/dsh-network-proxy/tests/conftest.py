"""A real sandbox with its proxy, and a small internet that exists only on loopback."""

import socket
import ssl
import threading
from contextlib import ExitStack, asynccontextmanager
from http.server import BaseHTTPRequestHandler
from socketserver import ThreadingTCPServer

import pytest

from dsh_approval import APPROVAL_REQUEST, Answer
from dsh_approval_broker import approval_broker
from dsh_approval_memory import approval_memory
from dsh_bash_sandbox import BashConfig, bash_sandbox
from dsh_jobs_local import jobs_local
from dsh_kernel import Mount
from dsh_launch import NOTICE
from dsh_network_proxy import network_proxy
from dsh_sandbox_local import SandboxConfig, sandbox_local
from dsh_sandbox_policy import PolicyConfig, sandbox_policy
from dsh_storage_json import storage_json
from dsh_subprocess_local import subprocess_local
from dsh_tool_bash import tool_bash
from dsh_tool_jobs import tool_jobs


class Site(ThreadingTCPServer):
    """Answers "served PATH", redirects `/to/URL`, and records each request."""

    daemon_threads = True

    def __init__(self, address, certificate=None):
        super().__init__((address, 0), Page)
        self.port, self.seen = self.server_address[1], []
        self.url = f"http://{address}:{self.port}"
        if certificate:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(certificate)
            self.socket = context.wrap_socket(self.socket, server_side=True)


class Page(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def answer(self):
        self.server.seen.append(self)
        self.body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        text = f"served {self.path}\n".encode()
        self.send_response(302 if self.path.startswith("/to/") else 200)
        self.send_header("Location", self.path.removeprefix("/to/"))
        self.send_header("Content-Length", str(len(text)))
        self.end_headers()
        self.wfile.write(text)

    do_GET = do_POST = answer  # noqa: N815

    def log_message(self, *_):
        pass


class Internet:
    """Names, and a public address that stands for one on loopback. Nothing else can be dialled."""

    PUBLIC, BEHIND = "192.31.196.1", "127.0.0.2"

    def __init__(self, stack):
        self.names, self.looked_up, self._stack = {}, [], stack
        self._real = socket.getaddrinfo

    def getaddrinfo(self, host, *arguments, **options):
        host = host.decode() if isinstance(host, bytes) else host
        if host in self.names:
            self.looked_up.append(host)
            answers = self.names[host]
            return self._real(answers.pop(0) if answers[1:] else answers[0], *arguments, **options)
        if host == self.PUBLIC:
            host = self.BEHIND
        if not (host in ("localhost", "::1") or host.startswith("127.")):
            self.looked_up.append(host)
            raise socket.gaierror("no such name")
        return self._real(host, *arguments, **options)

    def site(self, name=None, address=BEHIND, certificate=None):
        site = self._stack.enter_context(Site(address, certificate))
        threading.Thread(target=site.serve_forever, args=[0.01], daemon=True).start()
        self._stack.callback(site.shutdown)
        if name:
            self.names[name] = [self.PUBLIC if address == self.BEHIND else address]
            site.url = f"http{'s' * bool(certificate)}://{name}:{site.port}"
        site.host = site.url.partition("//")[2]
        return site


@pytest.fixture
def internet(monkeypatch):
    for scheme in ("http", "https", "all", "no"):
        for name in (f"{scheme}_proxy", f"{scheme}_proxy".upper()):
            monkeypatch.delenv(name, raising=False)
    with ExitStack() as stack:
        internet = Internet(stack)
        monkeypatch.setattr(socket, "getaddrinfo", internet.getaddrinfo)
        yield internet


@pytest.fixture
def confined(bench, tmp_path, internet):
    """`answers` are offers' names, or `Answer`s, or async functions. With none, nobody is there."""

    @asynccontextmanager
    async def confined(*answers, backend="bubblewrap", workspace="app", resume=None, **policy):
        (cwd := tmp_path / workspace).mkdir(exist_ok=True)
        mounts = [
            Mount("subprocess", subprocess_local),
            Mount("sandbox", sandbox_local, SandboxConfig(backend=backend)),
            Mount("sandbox-policy", sandbox_policy, PolicyConfig(mode="workspace-write", **policy)),
            Mount("network", network_proxy),
            Mount("shell", bash_sandbox, BashConfig(grace=0.1)),
            Mount("approval", approval_broker),
            Mount("storage", storage_json),
            Mount("approval-memory", approval_memory),
            Mount("jobs", jobs_local),
            Mount("tool-jobs", tool_jobs),
            Mount("tool-bash", tool_bash),
        ]

        async def answer(request, rest):
            b.asked.append(request)
            if len(b.asked) > len(answers):
                return await rest(request)
            if callable(given := answers[len(b.asked) - 1]):
                given = await given()
            offers = {offer.name: offer.answer for offer in request.offers}
            return (offers | {"no": Answer("rejected"), None: None}).get(given, given)

        async def bash(command, **arguments):
            return (await b.call("bash", command=command, **arguments)).text

        async with bench(*mounts, cwd=cwd, resume=resume) as b:
            b.asked, b.notices, b.bash, b.cwd = [], [], bash, cwd
            with (
                b.agent.events.around(APPROVAL_REQUEST, answer),
                b.scope.events.on(NOTICE, b.notices.append),
            ):
                yield b

    return confined
