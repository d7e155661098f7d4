"""Who may come in. The token is never in an environment, a command line or a request's address."""

import html
import secrets
import subprocess
import sys
import tempfile
import threading
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import urlencode

from dsh_launch import Launch
from dsh_secrets import child_environment

LOOPBACK = "127.0.0.1"


class Authenticator:
    def __init__(self, port: int, session_id: str | None) -> None:
        self._token = secrets.token_urlsafe(32)
        self._hosts = {f"{name}:{port}".removesuffix(":80") for name in (LOOPBACK, "localhost")}
        self._redirect: Path | None = None
        query = f"?{urlencode({'session': session_id})}" if session_id else ""
        self.link = f"http://{LOOPBACK}:{port}/{query}#{self._token}"

    def expects(self, headers: Mapping[str, str], *, needs_origin: bool) -> bool:
        """Another site's page has another Origin, or, if it rebinds its name, another Host."""
        host, origin = headers.get("host"), headers.get("origin")
        is_ours = origin == f"http://{host}" or (origin is None and not needs_origin)
        return host in self._hosts and is_ours

    def admits(self, token: str) -> bool:
        if admitted := secrets.compare_digest(token.encode(), self._token.encode()):
            self._remove_redirect()  # Before any agent can run a command.
        return admitted

    @contextmanager
    def opened_in_browser(self, launch: Launch) -> Iterator[None]:
        """By way of a file that only the user can read, as anyone can read a command line."""
        launch.home.mkdir(mode=0o700, parents=True, exist_ok=True)
        with tempfile.NamedTemporaryFile(
            "w", dir=launch.home, suffix=".html", delete=False
        ) as file:
            file.write(f'<meta http-equiv="refresh" content="0;url={html.escape(self.link)}">')
        self._redirect = Path(file.name)
        _open_browser(self._redirect.as_uri(), launch.secret_names)
        try:
            yield
        finally:
            self._remove_redirect()

    def _remove_redirect(self) -> None:
        if self._redirect:
            self._redirect.unlink(missing_ok=True)


def _open_browser(address: str, secret_names: Collection[str]) -> None:
    """It gets none of the user's keys, and outlives dsh."""
    browser = subprocess.Popen(
        [sys.executable, "-I", "-m", "webbrowser", "-t", address],
        env=child_environment(secret_names, {}),
        stdin=subprocess.DEVNULL,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
    )
    threading.Thread(target=browser.wait, daemon=True).start()
