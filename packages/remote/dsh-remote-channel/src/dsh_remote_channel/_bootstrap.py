"""From a bare shell to a running helper. Nothing is written to the far side's disk."""

import secrets
import shlex
from collections.abc import Collection

from typing_extensions import override

from dsh_host.remote.packets import Unpacker
from dsh_portable import Program
from dsh_remote import RemoteConfig, RemoteError
from dsh_remote_channel._pipe import Pipe, Route, printable

_MAX_NOISE_BYTES = 1 << 20

# It is one compound command, so that the shell has read all of it before any of it runs. The
# interpreter is never taken from the workspace, where a sandboxed command could have left one.
_SCRIPT = """{
say() { printf '%s:%s\\n' "$mark" "$1"; exit 1; }
[ -t 0 ] && say terminal
case $cwd in "~") cwd=$HOME ;; "~/"*) cwd=$HOME/${cwd#??} ;; /*) ;; *) cwd=./$cwd ;; esac
[ -z "$make" ] || mkdir -p "$cwd"
cd "$cwd" || say directory
named=$PWD real=$(pwd -P)
cd /
start() { [ -f "$1" ] && [ -x "$1" ] && exec "$1" -IS -c "$loader" "$mark" "$real" "$searched"; }
searched=$python
case $python in /*) start "$python"; say python ;; esac
searched= IFS=:
set -f
for each in $PATH; do
    case $each/ in [!/]* | / | "$named"/* | "$real"/*) continue ;; esac
    case $(cd "$each" 2>/dev/null && pwd -P)/ in "$real"/*) continue ;; esac
    searched=$searched:$each/$python
    start "$each/$python"
done
say python
}
"""

# Any Python can parse it, so that an old one gets as far as saying so.
_GREETING = """
import os, sys
mark, workspace, searched = sys.argv[1:]
word = "ready" if sys.version_info >= (3, 8) else "version %d.%d" % sys.version_info[:2]
os.write(1, ("%s:%s\\n" % (mark, word)).encode())
"""
_HELPER = Program("""
from dsh_host.remote.helper import main
main(request, workspace, [each for each in searched.split(":") if each])
""")


async def start_helper(
    pipe: Pipe, route: Route, config: RemoteConfig, secret_names: Collection[str]
) -> Pipe:
    """Gives a pipe out of which comes only what the helper wrote."""
    mark = secrets.token_hex(16)
    variables = {
        "mark": mark,
        "cwd": config.cwd,
        "python": config.python,
        "make": "yes" if config.create_cwd else "",
        "loader": _GREETING + _HELPER.source,
    }
    # An exported variable of the same name would carry the new value to every command.
    lines = [f"unset {' '.join(variables)} named real searched each"]
    lines += [f"{name}={shlex.quote(value)}" for name, value in variables.items()]
    settings = {
        "lease": config.lease,
        "as_text": not pipe.carries_bytes,
        # Not the first mark, which a list of processes shows among the helper's arguments.
        "mark": (packet_mark := secrets.token_hex(8)),
        "login_timeout": config.login_timeout,
        "secret_names": sorted(secret_names),
    }
    try:
        await pipe.send("\n".join([*lines, _SCRIPT]).encode(errors="surrogateescape"))
        if (word := await _word_after(f"{mark}:".encode(), pipe, route)) != "ready":
            raise _refusal(word, route, config)
        await pipe.send(_HELPER.payload(settings, compressed=True))
    except OSError:
        raise await pipe.failure() from None
    return _HelperPipe(pipe, packet_mark)


class _HelperPipe(Pipe):
    def __init__(self, shared: Pipe, mark: str) -> None:
        self.carries_bytes = shared.carries_bytes
        self._shared = shared
        self._packets = Unpacker(mark.encode())

    @override
    async def send(self, data: bytes) -> None:
        await self._shared.send(data)

    @override
    async def receive(self) -> bytes:
        while not self._packets.ended and (heard := await self._shared.receive()):
            if data := self._packets.feed(heard):
                return data
        return b""

    @override
    async def failure(self) -> RemoteError:
        return await self._shared.failure()


async def _word_after(mark: bytes, pipe: Pipe, route: Route) -> str:
    heard = bytearray()
    while len(heard) <= _MAX_NOISE_BYTES:
        word, ended, _ = heard.partition(mark)[2].partition(b"\n")
        if ended:
            return printable(word.decode(errors="replace"))
        if not (data := await pipe.receive()):
            raise await pipe.failure()
        heard += data
    message = f"{route.name} prints without end at login. Keep its shell's start-up files quiet."
    raise RemoteError("REMOTE_PROTOCOL", message)


def _refusal(word: str, route: Route, config: RemoteConfig) -> RemoteError:
    if word == "directory":
        message = f"{config.cwd} is not a directory that you can enter on {route.name}. "
        return RemoteError("REMOTE_NO_DIRECTORY", message + "Create it, or set cwd to another.")
    if word == "terminal":
        message = f"{route.name} gave a terminal, which garbles data. Take -t out of the command."
        return RemoteError("REMOTE_PROTOCOL", message)
    found = f"is {word}" if word.startswith("version") else "was not found outside the workspace"
    return RemoteError(
        "REMOTE_NO_PYTHON",
        f"{config.python} {found} on {route.name}. "
        "Install Python 3.8 or later there, or set python to the absolute path of one.",
    )
