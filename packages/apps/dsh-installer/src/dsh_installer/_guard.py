"""An index on loopback that uv asks first, and that keeps some names from every other index.

uv goes on to the next index after a 404, and stops after a 403. So this also covers the names
that nobody could list beforehand: a dependency's dependencies, and what a build requires.
"""

import threading
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler
from socketserver import ThreadingTCPServer

from dsh_installer._environment import name_in


class _Server(ThreadingTCPServer):
    daemon_threads = True
    request_queue_size = 128  # uv opens fifty connections at once.


@contextmanager
def guarded(
    env: Mapping[str, str], private: Collection[str]
) -> Iterator[tuple[dict[str, str], set[str]]]:
    """Gives the variables for uv, and the set that collects the names that were held back."""
    held: set[str] = set()

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self) -> None:
            name = name_in(self.path.strip("/").rpartition("/")[2])
            if name.startswith("dsh") or name in private:
                held.add(name)
            self.send_error(403 if name in held else 404)

        def log_message(self, *_: object) -> None:  # type: ignore[explicit-override]
            pass

    with _Server(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        ours = f"http://127.0.0.1:{server.server_address[1]}/simple"
        direct = f"{env.get('NO_PROXY') or env.get('no_proxy', '')},127.0.0.1".lstrip(",")
        variables = {
            "UV_INDEX": f"{ours} {env.get('UV_INDEX', '')}".strip(),
            # With any other strategy, uv asks every index for every name.
            "UV_INDEX_STRATEGY": "first-index",
            "NO_PROXY": direct,
            "no_proxy": direct,
        }
        try:
            yield {**env, **variables}, held
        finally:
            server.shutdown()
