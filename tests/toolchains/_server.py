import threading
from email.message import Message
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from socketserver import TCPServer
from typing import NamedTuple
from urllib.parse import unquote, urlsplit


class Request(NamedTuple):
    method: str
    target: str
    """As sent: a path, or a whole URL if the client took this server for a proxy."""
    headers: Message
    body: bytes


class PackageServer:
    """Serves what is published, and records every request. An empty one is a plain listener.

    `url` is the address that clients are given, where that is not the one it binds.
    `{port}` in it stands for the bound port.
    """

    def __init__(self, host="127.0.0.1", port=0, url=None):
        self.requests = []
        self._files = {}
        self._folders = {}
        self._http = _Listener((host, port), _Handler)
        self._http.packages = self
        self.port = self._http.server_address[1]
        self.url = (url or f"http://{host}:{{port}}").format(port=self.port).rstrip("/")
        self.authority = urlsplit(self.url).netloc
        """The host and port in `url`."""

    def __enter__(self):
        self._thread = threading.Thread(target=self._http.serve_forever, args=[0.02], daemon=True)
        self._thread.start()
        return self

    def __exit__(self, *_):
        self._http.shutdown()
        self._thread.join()
        self._http.server_close()

    def publish(self, path, content, media_type="application/octet-stream"):
        """Returns the file's URL."""
        self._files[path] = (content.encode() if isinstance(content, str) else content, media_type)
        return self.url + path

    def publish_folder(self, prefix, read):
        """`read` is given the rest of a path under `prefix`, and returns bytes or None."""
        self._folders[prefix] = read

    def find(self, path):
        if path in self._files:
            return self._files[path]
        for prefix, read in self._folders.items():
            if path.startswith(prefix) and (content := read(path[len(prefix) :])) is not None:
                return content, "application/octet-stream"
        return None


class _Listener(ThreadingHTTPServer):
    request_queue_size = 64

    def server_bind(self):
        # HTTPServer's own would ask a name server what this address is called.
        TCPServer.server_bind(self)


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        try:
            super().handle()
        except ConnectionError:
            self.close_connection = True

    def answer(self):
        packages = self.server.packages
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        packages.requests.append(Request(self.command, self.path, self.headers, body))
        if self.command == "POST":
            found = b"{}", "application/json"
        else:
            found = packages.find(unquote(urlsplit(self.path).path))
        content, media_type = found or (b"", "text/plain")
        self.send_response(200 if found else 404)
        self.send_header("Content-Type", media_type)
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(content)

    do_GET = do_HEAD = do_POST = do_CONNECT = answer  # noqa: N815

    def log_message(self, *_):
        pass
