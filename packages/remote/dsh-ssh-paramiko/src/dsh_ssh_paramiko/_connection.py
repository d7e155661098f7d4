"""One session channel, at the end of a chain of transports. paramiko blocks, so threads wait."""

import logging
import socket
import subprocess
import threading
from collections.abc import AsyncIterator, Callable, Collection, Mapping
from contextlib import asynccontextmanager, suppress
from functools import partial
from typing import TypeVar

import anyio
import paramiko
from typing_extensions import override

from dsh_kernel import Secret
from dsh_remote import RemoteError
from dsh_remote_channel import SHELL, Pipe, printable
from dsh_secrets import child_environment
from dsh_ssh import SshConfig
from dsh_ssh_paramiko._hops import Hop, hops_to
from dsh_ssh_paramiko._host_keys import KnownKeys
from dsh_ssh_paramiko._login import log_in

T = TypeVar("T")

_WINDOW_BYTES = 4 << 20
_RECEIVE_BYTES = 1 << 20
# paramiko copies all that is left of a buffer for each packet that it sends.
_SEND_BYTES = 32 << 10
_STDERR_BYTES = 8192
_STDERR_SECONDS = 2.0
_FAILURES = (paramiko.SSHException, EOFError, OSError)
_QUIET = logging.NullHandler()


@asynccontextmanager
async def open_pipe(
    config: SshConfig, passphrase: Secret | None, secret_names: Collection[str]
) -> AsyncIterator[Pipe]:
    # Without a handler, Python prints paramiko's tracebacks over our one message.
    logging.getLogger("paramiko").addHandler(_QUIET)
    connection = _Connection(config, child_environment(secret_names, {}))
    try:
        await connection.open(passphrase)
        yield connection
    finally:
        with anyio.CancelScope(shield=True):
            await anyio.to_thread.run_sync(connection.close)


class _Connection(Pipe):
    _session: paramiko.Channel

    def __init__(self, config: SshConfig, env: Mapping[str, str]) -> None:
        self._config = config
        self._env = env
        self._threads = anyio.CapacityLimiter(3)
        self._transports: list[paramiko.Transport] = []
        self._proxy: subprocess.Popen[bytes] | None = None
        self._said = b""
        self._listener = threading.Thread(target=self._hear_stderr, name="dsh-ssh", daemon=True)

    async def open(self, passphrase: Secret | None) -> None:
        for hop in await self._blocking(partial(hops_to, self._config, self._env)):
            try:
                transport = paramiko.Transport(await self._reach(hop), _WINDOW_BYTES)
                self._transports.append(transport)
                await self._blocking(partial(self._shake_hands, transport, hop, passphrase))
            except _FAILURES as error:
                raise _unreachable(f"{hop.alias} ({hop.hostname}:{hop.port})", error) from None
        try:
            self._session = await self._blocking(transport.open_session)
            await self._blocking(partial(self._session.exec_command, SHELL))
        except _FAILURES as error:
            raise _unreachable(f"a shell on {hop.alias}", error) from None
        self._listener.start()

    @override
    async def send(self, data: bytes) -> None:
        await self._blocking(partial(self._send_in_slices, data))

    @override
    async def receive(self) -> bytes:
        return await self._blocking(partial(self._session.recv, _RECEIVE_BYTES))

    @override
    async def failure(self) -> RemoteError:
        await self._blocking(partial(self._listener.join, _STDERR_SECONDS))
        said = self._said.decode(errors="replace")
        cause = printable(said).rstrip(".") or "it ended without a word"
        return RemoteError(
            "SSH_UNREACHABLE",
            f"The shell on {self._config.host} did not start the helper: {cause}. "
            f"Check that `ssh {self._config.host} {SHELL}` gives a shell.",
        )

    def close(self) -> None:
        # The outermost first: the others would try to say goodbye through it, and might block.
        for transport in self._transports:
            with suppress(*_FAILURES):
                transport.close()
                transport.sock.close()
        if self._proxy:
            with self._proxy:
                self._proxy.kill()

    async def _reach(self, hop: Hop) -> socket.socket | paramiko.Channel:
        address = (hop.hostname, hop.port)
        if self._transports:
            jump = self._transports[-1]
            return await self._blocking(
                partial(jump.open_channel, "direct-tcpip", address, ("", 0))
            )
        if hop.proxy_command:
            return self._start_proxy(hop.proxy_command)
        timeout = self._config.connect_timeout
        connection = await self._blocking(partial(socket.create_connection, address, timeout))
        # Or each small message waits 40 ms for the one before it to be acknowledged.
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        return connection

    def _start_proxy(self, command: str) -> socket.socket:
        ours, theirs = socket.socketpair()
        with theirs:
            self._proxy = subprocess.Popen(
                [SHELL, "-c", f"exec {command}"],
                env=self._env,
                stdin=theirs.fileno(),
                stdout=theirs.fileno(),
                stderr=subprocess.DEVNULL,
                start_new_session=True,
            )
        return ours

    def _shake_hands(
        self, transport: paramiko.Transport, hop: Hop, passphrase: Secret | None
    ) -> None:
        known, options = KnownKeys(hop), transport.get_security_options()
        options.key_types = known.preferred(options.key_types)
        # GCM needs no second pass over the data for its checksum.
        options.ciphers = sorted(options.ciphers, key=lambda name: "gcm" not in name)
        # The link's own deadline comes first, and says more.
        transport.banner_timeout = transport.handshake_timeout = self._config.connect_timeout + 1
        transport.start_client()
        known.require(transport.get_remote_server_key())
        log_in(transport, hop, passphrase)

    def _hear_stderr(self) -> None:
        # It shares a window with stdout, so if it were left unread it would stop that too.
        with suppress(*_FAILURES):
            while data := self._session.recv_stderr(_RECEIVE_BYTES):
                self._said = (self._said + data)[-_STDERR_BYTES:]

    def _send_in_slices(self, data: bytes) -> None:
        try:
            for start in range(0, len(data), _SEND_BYTES):
                self._session.sendall(data[start : start + _SEND_BYTES])
        except _FAILURES:
            raise BrokenPipeError from None

    async def _blocking(self, call: Callable[[], T]) -> T:
        """A thread that is left behind is woken by `close`."""
        return await anyio.to_thread.run_sync(call, abandon_on_cancel=True, limiter=self._threads)


def _unreachable(what: str, error: Exception) -> RemoteError:
    cause = printable(getattr(error, "strerror", None) or str(error)) or "it hung up"
    remedy = "Check the host and port, and that ssh itself can connect."
    return RemoteError("SSH_UNREACHABLE", f"Cannot reach {what}: {cause}. {remedy}")
