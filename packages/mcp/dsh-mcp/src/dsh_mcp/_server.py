"""One server's life: connecting, losing the connection, and connecting again."""

import math
import os
from collections.abc import Awaitable, Callable, Sequence
from contextlib import AsyncExitStack, suppress
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, TypeVar

import anyio
from anyio import to_thread

from dsh_credentials import Credentials
from dsh_kernel import DshError, FromEnv, describe, reveal, task_group
from dsh_launch import Finding, Launch
from dsh_mcp._calls import Caller, Calls
from dsh_mcp._config import McpConfig, OAuthConfig
from dsh_mcp._elicitation import Interviewer
from dsh_mcp._results import Answer, Listed, Prompt
from dsh_mcp._sign_in import SIGN_IN_NEEDED, SignIn
from dsh_mcp._stdio import Launcher, stderr_tail
from dsh_process_tree import Process
from dsh_secrets import excerpt, redact, url_secrets

if TYPE_CHECKING:
    from dsh_mcp._link import Link

T = TypeVar("T")

RETRY_DELAYS = tuple(min(0.5 * 2**attempt, 30) for attempt in range(10))
_STABLE_SECONDS = 30
_MAX_INSTRUCTION_BYTES = 32_768


class Catalogue(NamedTuple):
    tools: Sequence[Listed] = ()
    instructions: str = ""
    has_resources: bool = False
    prompts: Sequence[Prompt] = ()


class _Attempt:
    """One try at a connection, and what became of it."""

    def __init__(self) -> None:
        self.link: Link | None = None
        self.process: Process | None = None
        self.problem: str | None = None
        self.lacks_sign_in = False
        self.connected_at = math.inf
        self.wanted, self.settled, self.ended = anyio.Event(), anyio.Event(), anyio.Event()
        self.scope = anyio.CancelScope()

    def lose(self, problem: str) -> None:
        self.problem = self.problem or problem
        self.scope.cancel()


class Server:
    """It never raises out of `run`: a crashed plugin would stop every tool of the harness."""

    def __init__(
        self,
        name: str,
        config: McpConfig,
        launcher: Launcher,
        warn: Callable[[str], None],
        secrets: Sequence[str],
        launch: Launch,
        credentials: Credentials | None,
    ) -> None:
        self.name = name
        self.config = config
        self._launcher = launcher
        self._warn = warn
        self._expanded = secrets
        self._warned: set[str] = set()
        self._first = self._last = self._attempt = _Attempt()
        self._stateless = False
        self._workspace = launch.cwd
        self._sign_in = SignIn(name, config, credentials, launch.profile)
        self._calls = Calls()
        self.catalogue = Catalogue()

    async def run(self, show: Callable[[Catalogue], None]) -> None:
        failures = 0
        try:
            while True:
                attempt = self._attempt
                await self._try(attempt, show)
                before, self._last = self._last, attempt
                if anyio.current_time() - attempt.connected_at > _STABLE_SECONDS:
                    failures = 0
                is_news = attempt.lacks_sign_in != before.lacks_sign_in
                if attempt is self._first or attempt.link or is_news:
                    what = "stopped" if attempt.link else "did not start"
                    self._warn(f'MCP server "{self.name}" {what}: {attempt.problem}')
                if attempt.lacks_sign_in:  # No further try can help until the user acts.
                    self._attempt = _Attempt()
                    await self._attempt.wanted.wait()
                    continue
                if failures == len(RETRY_DELAYS):
                    return self.warn(f"dsh gave up after {failures} more tries. Restart to retry")
                self._attempt = _Attempt()
                with anyio.move_on_after(RETRY_DELAYS[failures]):
                    await self._attempt.wanted.wait()
                failures += 1
        finally:
            show(Catalogue())
            self._end(self._attempt)

    async def settled(self) -> None:
        """Wait until the first try has listed the tools, or failed."""
        await self._first.settled.wait()
        await self.notice_sign_in()

    async def notice_sign_in(self) -> None:
        """Connect, if it lacked a sign-in and the user has since made one in another terminal."""
        attempt = self._attempt
        if self._last.lacks_sign_in and not attempt.settled.is_set():
            if await self._sign_in.has_changed():
                attempt.wanted.set()
            if attempt.wanted.is_set():
                await attempt.settled.wait()

    @property
    def state(self) -> str:
        if not self._first.settled.is_set():
            return "starting"
        return f"not connected: {self._problem}" if self._problem else "connected"

    @property
    def _problem(self) -> str | None:
        attempt = self._attempt
        if attempt.link and not attempt.problem:
            return None
        return attempt.problem or self._last.problem or "it is reconnecting"

    async def examine(self) -> Finding:
        await self.settled()
        subject = f"mcp {self.name}"
        if problem := self._problem:
            if self._last.lacks_sign_in:
                return Finding("failed", subject, problem)
            return Finding("failed", subject, problem, "Correct its settings, or disable it.")
        detail = "; ".join([f"{len(self.catalogue.tools)} tools", *sorted(self._warned)])
        return Finding("warning" if self._warned else "ok", subject, detail)

    async def ask(
        self, request: "Callable[[Link], Awaitable[T]]", caller: Caller | None = None
    ) -> T:
        """Make one request. A stopped server is started for it, but it is never sent twice."""
        attempt = self._attempt
        if attempt.problem:
            await attempt.ended.wait()
            attempt = self._attempt
        attempt.wanted.set()
        await attempt.settled.wait()
        if attempt.problem or not attempt.link:
            raise self._error("MCP_UNAVAILABLE", f"is not running: {attempt.problem}")
        try:
            with self._calls.making(caller, self.config.timeout):
                return await request(attempt.link)
            raise DshError("MCP_TIMEOUT", f"no answer in {self.config.timeout:g} s")
        except DshError as error:
            if not attempt.problem:
                failure = self._error(error.code, f"failed: {error}")
                if error.code == SIGN_IN_NEEDED:  # It is for the user, whom the model may not tell.
                    self._warn(str(failure))
                raise failure from None
        await attempt.ended.wait()
        message = f"stopped during the call, which may have had effects: {attempt.problem}"
        raise self._error("MCP_DISCONNECTED", message)

    def without_tokens(self, text: str) -> str:
        """A server may repeat the token that it was sent, and what it says is logged."""
        tokens = list(self._sign_in.tokens)
        for name, value in {**self.config.headers, "": self.config.bearer_token or ""}.items():
            if name.lower() in ("", "authorization"):
                with suppress(DshError):
                    tokens += reveal(value).split()[-1:]
        # A short one may be an ordinary word.
        return redact(text, [token for token in tokens if len(token) >= 12])

    async def answer(
        self, request: "Callable[[Link], Awaitable[Answer]]", caller: Caller
    ) -> Answer:
        answer = await self.ask(request, caller)
        return answer._replace(texts=list(map(self.without_tokens, answer.texts)))

    def warn(self, problem: str) -> None:
        if (problem := redact(problem, self._secrets())) not in self._warned:
            self._warned.add(problem)
            self._warn(f'MCP server "{self.name}": {problem}.')

    async def _try(self, attempt: _Attempt, show: Callable[[Catalogue], None]) -> None:
        with attempt.scope:
            try:
                try:
                    await self._serve(attempt, show)
                except* DshError as group:
                    if not _has_code(group, "MCP_STATELESS"):
                        raise
                    self._stateless = True
                    await self._serve(attempt, show)
            except Exception as error:
                attempt.lacks_sign_in = _has_code(error, SIGN_IN_NEEDED)
                attempt.lose(describe(error))
        problem = attempt.problem or f"no answer in {self.config.startup_timeout:g} s"
        stderr, secrets = stderr_tail(attempt.process) if attempt.process else "", self._secrets()
        said = excerpt(stderr, secrets, 500, tail=True)
        attempt.problem = redact(problem, secrets) + (f". It said: {said}" if said else "")
        self._end(attempt)

    async def _serve(self, attempt: _Attempt, show: Callable[[Catalogue], None]) -> None:
        async with AsyncExitStack() as held:
            if command := self.config.command:
                started = self._launcher.started(command, self.config)
                attempt.process = await held.enter_async_context(started)
            # While the server starts, and without holding up the other plugins.
            await to_thread.run_sync(import_module, "dsh_mcp._link")
            from dsh_mcp._link import Link

            attempt.scope.deadline = anyio.current_time() + self.config.startup_timeout
            interviewer = Interviewer(self.name, self.config, self._calls, self.warn)
            root = self._root()
            link = Link(self.config, attempt.lose, self.warn, self._sign_in, interviewer, root)
            async with link.connected(attempt.process, stateless=self._stateless):
                if len(link.instructions.encode()) > _MAX_INSTRUCTION_BYTES:
                    message = f"its instructions are over {_MAX_INSTRUCTION_BYTES:,} bytes"
                    raise DshError("MCP_ERROR", message)
                tools = await link.list_tools()
                attempt.scope.deadline = math.inf
                prompts = await self._prompts(link)
                self.catalogue = Catalogue(tools, link.instructions, link.has_resources, prompts)
                show(self.catalogue)
                attempt.link, attempt.connected_at = link, anyio.current_time()
                attempt.settled.set()
                await self._follow_changes(link, show)

    async def _follow_changes(self, link: "Link", show: Callable[[Catalogue], None]) -> None:
        async with task_group() as tasks:
            tasks.start_soon(link.subscribe)
            while True:
                await link.lists_changed()
                try:
                    with anyio.fail_after(self.config.timeout):
                        tools = await link.list_tools()
                except (DshError, TimeoutError) as error:
                    self.warn(f"its tools stay as they were: {describe(error)}")
                else:
                    prompts = await self._prompts(link)
                    self.catalogue = self.catalogue._replace(tools=tools, prompts=prompts)
                    show(self.catalogue)
                # A server that announces changes without end must not keep the harness busy.
                await anyio.sleep(0.1)

    async def _prompts(self, link: "Link") -> Sequence[Prompt]:
        """Broken prompts must not cost a server its tools."""
        try:
            with anyio.fail_after(self.config.startup_timeout):
                return await link.list_prompts()
        except (DshError, TimeoutError) as error:
            self.warn(f"its prompts could not be listed: {describe(error)}")
            return self.catalogue.prompts

    def _root(self) -> Path | None:
        """A file server drops the folders in its arguments for the roots that it is told."""
        if (is_told := self.config.roots) is None:
            start = self.config.cwd or self._workspace
            named = (start / os.path.expanduser(reveal(each)) for each in self.config.args)
            folders = {each.resolve() for each in named if os.path.isdir(each)}
            is_told = folders <= {self._workspace}
        return self._workspace if is_told else None

    def _end(self, attempt: _Attempt) -> None:
        attempt.problem = attempt.problem or "it was stopped"
        attempt.settled.set()
        attempt.ended.set()

    def _error(self, code: str, what: str) -> DshError:
        return DshError(code, redact(f'MCP server "{self.name}" {what}', self._secrets()))

    def _secrets(self) -> list[str]:
        config, secrets = self.config, [*self._expanded, *self._sign_in.tokens]
        oauth = config.oauth or OAuthConfig.model_construct()
        keys = (config.bearer_token, oauth.client_secret, oauth.private_key)
        plain = (*config.env.values(), *config.headers.values(), *keys)
        for value in (config.url, *config.args, *plain):
            if isinstance(value, FromEnv):
                with suppress(DshError):
                    secrets.append(reveal(value))
        # Values written in a file, or sent by an editor, are often keys too.
        secrets += [value for value in plain if isinstance(value, str) and len(value) >= 12]
        secrets += [each.split()[-1] for each in secrets if each.lower().startswith("bearer ")]
        with suppress(DshError):
            secrets += url_secrets(reveal(config.url or ""))
        return [each for each in secrets if len(each.strip()) >= 4]


def _has_code(error: BaseException, code: str) -> bool:
    if isinstance(error, BaseExceptionGroup):
        return any(_has_code(each, code) for each in error.exceptions)
    return isinstance(error, DshError) and error.code == code
