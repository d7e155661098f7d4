"""One connection, through the official SDK. It is slow to import, so only `_server` loads this."""

import logging
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from importlib.metadata import version
from pathlib import Path
from typing import Any, TypeVar

import anyio
from mcp import Client, InputRequiredRoundsExceededError, types
from mcp.client.oauth import OAuthError
from mcp.client.subscriptions import ListenNotSupportedError, SubscriptionLost
from mcp.shared.exceptions import ConnectionClosedError, MCPError, SessionNotFoundError
from pydantic import JsonValue, TypeAdapter, ValidationError

from dsh_kernel import DshError
from dsh_mcp._config import McpConfig
from dsh_mcp._elicitation import Interviewer
from dsh_mcp._oauth import auth_for, explained
from dsh_mcp._results import Answer, Listed, Prompt, answer_of, answer_of_prompt, contents_of
from dsh_mcp._schema import adapt
from dsh_mcp._sign_in import SignIn
from dsh_mcp._transports import Lost, over_http, over_pipes
from dsh_mcp_resources import Contents, Page, Resource
from dsh_process_tree import Process

T = TypeVar("T")
P = TypeVar("P", bound=types.PaginatedResult)

_MAX_PAGES = 200
_BLOCK = TypeAdapter[types.ContentBlock](types.ContentBlock)

# Failures reach the user as notices. The SDK would add tracebacks, with URLs in them.
for _name in ("mcp", "client"):
    logging.getLogger(_name).addHandler(logging.NullHandler())


class Link:
    def __init__(
        self,
        config: McpConfig,
        lost: Lost,
        warn: Callable[[str], None],
        sign_in: SignIn,
        interviewer: Interviewer,
        root: Path | None,
    ) -> None:
        self._config = config
        self._sign_in = sign_in
        self._interviewer = interviewer
        self._root = root
        self._lost = lost
        self._warn = warn
        self._changed = anyio.Event()
        self._client: Client

    @asynccontextmanager
    async def connected(self, process: Process | None, *, stateless: bool) -> AsyncIterator[None]:
        """Raises `MCP_STATELESS` if the server refuses the handshake of the older revisions.

        That handshake comes first because some servers exit on any other first message.
        """
        config, lost = self._config, self._lost
        self._client = Client(
            over_pipes(process, lost)
            if process
            else over_http(config, auth_for(self._sign_in), lost),
            mode="auto" if stateless else "legacy",
            client_info=types.Implementation(name="dsh", version=version("dsh-mcp")),
            message_handler=self._hear,
            list_roots_callback=self._list_roots if self._root else None,
            elicitation_callback=self._elicit,
            middleware=[self._repair],
            validate_tool_results=False,
            cache=None,
        )
        try:
            async with self._client:
                yield
        except* MCPError as group:
            versions = (types.UNSUPPORTED_PROTOCOL_VERSION, types.METHOD_NOT_FOUND)
            if stateless or not group.subgroup(lambda e: getattr(e, "code", 0) in versions):
                raise
            raise DshError("MCP_STATELESS", "it refused the handshake") from None
        except* OAuthError as group:
            raise explained(group, self._sign_in) from None

    @property
    def instructions(self) -> str:
        return self._client.instructions or ""

    @property
    def has_resources(self) -> bool:
        return self._client.server_capabilities.resources is not None

    async def lists_changed(self) -> None:
        await self._changed.wait()
        self._changed = anyio.Event()

    async def subscribe(self) -> None:
        """Under the stateless revision, changes are announced only on request."""
        has_prompts = self._client.server_capabilities.prompts is not None
        with suppress(ListenNotSupportedError, SubscriptionLost, MCPError, OAuthError):
            async with self._client.listen(
                tools_list_changed=True, prompts_list_changed=has_prompts
            ) as changes:
                async for _ in changes:
                    self._changed.set()

    async def list_tools(self) -> list[Listed]:
        if self._client.server_capabilities.tools is None:
            return []
        pages = await self._pages("tools", self._client.list_tools)
        return [_listed(tool) for page in pages for tool in page.tools]

    async def call(self, name: str, arguments: Mapping[str, JsonValue]) -> Answer:
        result = await self._request(self._client.call_tool(name, dict(arguments)))
        return answer_of(result.model_dump(by_alias=True, mode="json", exclude_none=True))

    async def list_prompts(self) -> list[Prompt]:
        if self._client.server_capabilities.prompts is None:
            return []
        pages = await self._pages("prompts", self._client.list_prompts)
        return [_prompt(prompt) for page in pages for prompt in page.prompts]

    async def get_prompt(self, name: str, arguments: Mapping[str, str]) -> Answer:
        result = await self._request(self._client.get_prompt(name, dict(arguments)))
        return answer_of_prompt(result.model_dump(by_alias=True, mode="json", exclude_none=True))

    async def list_resources(self, cursor: str | None) -> Page:
        page = await self._request(self._client.list_resources(cursor=cursor))
        found = [Resource(r.uri, r.name, r.description, r.mime_type) for r in page.resources]
        return Page(found, page.next_cursor)

    async def list_templates(self, cursor: str | None) -> Page:
        page = await self._request(self._client.list_resource_templates(cursor=cursor))
        templates = page.resource_templates
        found = [Resource(t.uri_template, t.name, t.description, t.mime_type) for t in templates]
        return Page(found, page.next_cursor)

    async def read(self, uri: str) -> Sequence[Contents]:
        result = await self._request(self._client.read_resource(uri))
        return [contents_of(part.model_dump(by_alias=True)) for part in result.contents]

    async def _pages(self, what: str, fetch: Callable[..., Awaitable[P]]) -> list[P]:
        pages, cursor = [], None
        for _ in range(_MAX_PAGES):
            pages.append(await self._request(fetch(cursor=cursor)))
            if not (cursor := pages[-1].next_cursor):
                return pages
        raise DshError("MCP_ERROR", f"its list of {what} has over {_MAX_PAGES} pages")

    async def _request(self, request: Awaitable[T]) -> T:
        try:
            return await request
        except (ConnectionClosedError, SessionNotFoundError):
            self._lost("it ended the connection")
            raise DshError("MCP_DISCONNECTED", "it ended the connection") from None
        except OAuthError as error:
            raise explained(error, self._sign_in) from None
        except InputRequiredRoundsExceededError:
            raise DshError("MCP_ERROR", "it kept asking for more input") from None
        except MCPError as error:
            raise DshError("MCP_ERROR", str(error)) from None
        except ValidationError as error:
            where = ".".join(map(str, error.errors()[0]["loc"]))
            raise DshError("MCP_ERROR", f"its answer breaks the protocol at {where}") from None

    async def _hear(self, message: object) -> None:
        if isinstance(
            message, types.ToolListChangedNotification | types.PromptListChangedNotification
        ):
            self._changed.set()

    async def _list_roots(self, context: object) -> types.ListRootsResult:
        roots = [{"uri": self._root.as_uri(), "name": self._root.name}] if self._root else []
        return types.ListRootsResult.model_validate({"roots": roots})

    async def _elicit(
        self, context: object, params: types.ElicitRequestParams
    ) -> types.ElicitResult:
        request = params.model_dump(by_alias=True, mode="json", exclude_none=True)
        return types.ElicitResult.model_validate(await self._interviewer.answer(request))

    async def _repair(self, message: Any, call_next: Any) -> Any:
        """The SDK would refuse a whole answer for one bad tool, or one unknown block."""
        result = await call_next(message)
        match message.method, result:
            case "tools/list", {"tools": list(tools)}:
                return result | {"tools": list(filter(None, map(self._usable, tools)))}
            case "tools/call", {"content": list(blocks)}:
                return result | {"content": list(map(_readable, blocks))}
        return result

    def _usable(self, tool: Any) -> dict[str, object] | None:
        if not (isinstance(tool, dict) and isinstance(name := tool.get("name"), str) and name):
            self._warn("a tool without a name is left out")
            return None
        if not self._config.offers(name):
            return None
        try:
            schema = adapt(tool.get("inputSchema"))
        except ValueError as error:
            self._warn(f'the tool "{name[:80]}" is left out: {error}')
            return None
        hints = tool.get("annotations")
        read_only = isinstance(hints, dict) and hints.get("readOnlyHint") is True
        return {
            "name": name,
            "description": str(tool.get("description") or tool.get("title") or name),
            "inputSchema": schema,
            "annotations": {"readOnlyHint": read_only},
        }


def _listed(tool: types.Tool) -> Listed:
    read_only = bool(tool.annotations and tool.annotations.read_only_hint)
    return Listed(tool.name, tool.description or "", tool.input_schema, read_only)


def _prompt(prompt: types.Prompt) -> Prompt:
    arguments = {each.name: bool(each.required) for each in prompt.arguments or ()}
    return Prompt(prompt.name, prompt.description or prompt.title or "", arguments)


def _readable(block: object) -> object:
    with suppress(ValidationError):
        if isinstance(block, dict) and "type" in block and _BLOCK.validate_python(block):
            return block
    kind = block.get("type") if isinstance(block, dict) else None
    return {"type": "text", "text": f"[A block of type {kind} cannot be shown.]"}
