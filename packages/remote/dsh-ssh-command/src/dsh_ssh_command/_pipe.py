import re

import anyio
from typing_extensions import override

from dsh_process_tree import Process
from dsh_remote import RemoteError
from dsh_remote_channel import Pipe, printable

_EXIT_SECONDS = 2.0
_RECEIVE_BYTES = 1 << 20
# What OpenSSH says, its code, and the remedy.
_KNOWN_FAILURES = (
    (
        r"host key for .* (has changed|is marked as revoked)",
        "SSH_HOST_KEY_CHANGED",
        "Someone may be intercepting the connection. If you know why the key changed, remove "
        "the old one with ssh-keygen -R and connect once with ssh.",
    ),
    (
        r"No \S+ host key is known.*|Host key verification failed",
        "SSH_HOST_KEY_UNKNOWN",
        "Connect once with ssh, and check the fingerprint before you accept it.",
    ),
    (
        r"Permission denied \(.*|Too many authentication failures",
        "SSH_LOGIN_FAILED",
        "Check the user, and set identity_file or add the key to your agent with ssh-add.",
    ),
)


class ProgramPipe(Pipe):
    def __init__(self, process: Process, name: str) -> None:
        self._process = process
        self._name = name

    @override
    async def send(self, data: bytes) -> None:
        await self._process.stdin.write(data)

    @override
    async def receive(self) -> bytes:
        return await self._process.readers["stdout"].read(_RECEIVE_BYTES)

    @override
    async def failure(self) -> RemoteError:
        with anyio.move_on_after(_EXIT_SECONDS):
            await self._process.wait()
        excerpt = self._process.collected("stderr")
        said, start = excerpt.head + excerpt.tail, f"Cannot connect to {self._name}"
        for pattern, code, remedy in _KNOWN_FAILURES:
            if found := re.search(pattern, said, re.IGNORECASE):
                return RemoteError(code, f"{start}: {printable(found[0]).rstrip('.')}. {remedy}")
        cause = printable(said).rstrip(".") or "it ended without a word"
        remedy = "Check that the command works by hand, and passes stdin on (docker needs -i)."
        return RemoteError("SSH_UNREACHABLE", f"{start}: {cause}. {remedy}")
