"""What the session's proxy costs a large download, and a command that does not use it."""

import os
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager

import anyio

import dsh_harness
from dsh_shell import Command, Shell

MEGABYTES = 500
DOWNLOADS, STEPS = 5, 300
# Not 127.0.0.1, which is forwarded and so skips the proxy's protocols.
ADDRESS = "127.0.0.2"
SERVER = f"""
import socket
server, block = socket.create_server(("{ADDRESS}", 0)), bytes(10**6)
print(server.getsockname()[1], flush=True)
while True:
    with server.accept()[0] as client:
        client.recv(65536)
        client.sendall(b"HTTP/1.1 200 OK\\r\\nContent-Length: {MEGABYTES}000000\\r\\n\\r\\n")
        for _ in range({MEGABYTES}):
            client.sendall(block)
"""
WAYS = {"HTTP": "", "CONNECT": "--proxytunnel", "SOCKS5": "-x socks5h://${http_proxy#*//}"}


@contextmanager
def download_url() -> Iterator[str]:
    with subprocess.Popen([sys.executable, "-c", SERVER], stdout=subprocess.PIPE) as server:
        assert server.stdout
        try:
            yield f"http://{ADDRESS}:{int(server.stdout.readline())}"
        finally:
            server.kill()


@asynccontextmanager
async def shell_with(settings: dict[str, object]) -> AsyncIterator[Shell]:
    with tempfile.TemporaryDirectory() as cwd:
        async with dsh_harness.open("default", cwd=cwd, set=settings) as harness:
            shell = harness.get(Shell)
            await shell.run(Command("true"))
            yield shell


async def rate(shell: Shell, options: str) -> float:
    """In MB/s, by curl's own clock."""
    curl = f"curl -sf -o /dev/null -w '%{{size_download}} %{{speed_download}}' {options}"
    size, speed = (await shell.run(Command(curl))).output.split()
    assert int(size) == MEGABYTES * 10**6
    return float(speed) / 1e6


async def step(shell: Shell) -> float:
    began = time.perf_counter()
    assert (await shell.run(Command("true"))).code == 0
    return (time.perf_counter() - began) * 1e3


def peak_megabytes() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e3


async def downloads(url: str) -> None:
    async with (
        shell_with({"sandbox-policy.network": True}) as direct,
        shell_with({"sandbox-policy.allow_hosts": [ADDRESS]}) as proxied,
    ):
        before = peak_megabytes()
        for way, options in WAYS.items():
            pairs = [
                (
                    await rate(direct, f"--noproxy '*' {url}"),
                    await rate(proxied, f"{options} {url}"),
                )
                for _ in range(DOWNLOADS)
            ]
            base, ours = map(statistics.median, zip(*pairs, strict=True))
            print(f"{way}: {ours:.0f} MB/s; direct: {base:.0f}; {ours / base:.2f}x (target: 0.5)")
        print(f"peak memory grew by {peak_megabytes() - before:.1f} MB")


async def steps() -> None:
    async with shell_with({"network.enabled": False}) as without, shell_with({}) as default:
        pairs = [(await step(without), await step(default)) for _ in range(STEPS)]
    base, ours = map(statistics.median, zip(*pairs, strict=True))
    print(f"a command: {ours:.2f} ms; with no proxy: {base:.2f} ms; {ours / base:.2f}x")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as home, download_url() as url:
        os.environ["DSH_HOME"] = home
        anyio.run(downloads, url)
        anyio.run(steps)
