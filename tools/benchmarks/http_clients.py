"""What the model path pays for its HTTP client, beside the alternatives. Linux only.

`h11` is the least that a hand-written client could cost: no pool, proxy or TLS. Each figure is
processor time or memory in a fresh process that has already imported what a launch needs anyway.
"""

import json
import os
import socket
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import aclosing, asynccontextmanager
from importlib import import_module
from pathlib import Path
from urllib.parse import urlsplit

import anyio

ROUNDS, REQUESTS, DELTAS = 9, 300, 20_000
EVENT = b'data: {"type":"content_block_delta","delta":{"type":"text_delta","text":"word"}}\n\n'
BODY = b"x" * 20_000


@asynccontextmanager
async def with_h11(port):
    import h11

    async def post(path):
        headers = [("host", "localhost"), ("content-length", str(len(BODY)))]
        head = h11.Request(method="POST", target=path, headers=headers)
        for event in (head, h11.Data(data=BODY), h11.EndOfMessage()):
            if data := state.send(event):
                await stream.send(data)
        while not isinstance(event := state.next_event(), h11.EndOfMessage):
            if event is h11.NEED_DATA:
                state.receive_data(await stream.receive())
            elif isinstance(event, h11.Data):
                yield bytes(event.data)
        state.start_next_cycle()

    state = h11.Connection(h11.CLIENT)
    async with await anyio.connect_tcp("127.0.0.1", port) as stream:
        yield post


@asynccontextmanager
async def with_dsh_http(port):
    from dsh_http import Client

    async def post(path):
        async with client.send(urlsplit(f"http://127.0.0.1:{port}{path}"), {}, BODY) as response:
            async for chunk in response.chunks:
                yield chunk

    async with aclosing(Client()) as client:
        yield post


@asynccontextmanager
async def with_httpx2(port):
    import httpx2

    async def post(path):
        async with client.stream("POST", f"http://127.0.0.1:{port}{path}", content=BODY) as reply:
            async for chunk in reply.aiter_raw():
                yield chunk

    # It would load the certificates, which the others are spared here.
    async with httpx2.AsyncClient(verify=False, trust_env=False) as client:
        yield post


CLIENTS = {"h11": with_h11, "dsh-http": with_dsh_http, "httpx2": with_httpx2}


def megabytes() -> float:
    return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGESIZE") / 1e6


async def measure(name: str, port: int) -> dict[str, float]:
    async def milliseconds(deltas: int, times: int) -> float:
        began = time.process_time()
        for _ in range(times):
            if sum([len(chunk) async for chunk in post(f"/{deltas}")]) != deltas * len(EVENT):
                raise SystemExit(f"{name} lost a part of the answer.")
        return (time.process_time() - began) * 1000 / times

    before, began = megabytes(), time.process_time()
    async with CLIENTS[name](port) as post:
        await milliseconds(1, 1)
        return {
            "import and first request, ms": (time.process_time() - began) * 1000,
            "memory, MB": megabytes() - before,
            "a later request, ms": await milliseconds(1, REQUESTS),
            f"{DELTAS:,} deltas, a chunk each, ms": await milliseconds(DELTAS, 1),
        }


def child(name: str, port: str) -> None:
    for module in ("dsh_llm_http.wire", "dsh_profile", "importlib.metadata"):
        import_module(module)
    import_module("dsh_cli._process").prepare_process()
    # httpcore imports h2 if it is there. The tests bring it, and a default install does not.
    sys.modules["h2"] = None
    print(json.dumps(anyio.run(measure, name, int(port))))


def serve(server: socket.socket) -> None:
    head = b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n"
    chunk = b"%x\r\n%b\r\n" % (len(EVENT), EVENT)
    while True:
        with server.accept()[0] as connection, connection.makefile("rb") as incoming:
            while line := incoming.readline():
                list(iter(incoming.readline, b"\r\n"))
                incoming.read(len(BODY))
                connection.sendall(head + chunk * int(line.split()[1][1:]) + b"0\r\n\r\n")


def launch() -> float:
    """The processor time of `dsh run` until it connects to the model, in milliseconds."""
    with socket.create_server(("127.0.0.1", 0)) as server, tempfile.TemporaryDirectory() as home:
        server.settimeout(60)
        (workspace := Path(home, "workspace")).mkdir()
        url = f"http://127.0.0.1:{server.getsockname()[1]}"
        env = {"PATH": os.defpath, "HOME": home, "DEEPSEEK_API_KEY": "-", "DEEPSEEK_BASE_URL": url}
        argv = [Path(sys.executable).with_name("dsh"), "run", "go"]
        quiet = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.DEVNULL)
        with subprocess.Popen(argv, cwd=workspace, env=env, **quiet) as process, server.accept()[0]:
            nanoseconds = Path(f"/proc/{process.pid}/schedstat").read_text().split()[0]
            process.terminate()
    return int(nanoseconds) / 1e6


def main() -> None:
    server = socket.create_server(("127.0.0.1", 0))
    threading.Thread(target=serve, args=(server,), daemon=True).start()
    rounds, launches = {name: [] for name in CLIENTS}, []
    for _ in range(ROUNDS):
        launches.append(launch())
        for name, results in rounds.items():
            argv = [sys.executable, __file__, name, str(server.getsockname()[1])]
            results.append(json.loads(subprocess.check_output(argv)))
    print(f"{'':<36}" + "".join(f"{name:>10}" for name in rounds))
    for row in rounds["h11"][0]:
        medians = (statistics.median(each[row] for each in results) for results in rounds.values())
        print(f"{row:<36}" + "".join(f"{value:10.2f}" for value in medians))
    print(f"launch to first request, ms: {statistics.median(launches):.0f}")


if __name__ == "__main__":
    child(*sys.argv[1:]) if sys.argv[1:] else main()
