"""The arguments of `dsh mcp add`, in the forms that Claude Code and Codex take."""

import json
import os
import re
from argparse import ArgumentParser, Namespace

from pydantic import ValidationError

from dsh_kernel import DshError
from dsh_mcp._config import McpConfig

_NAME = re.compile(r"[A-Za-z0-9][\w-]{0,63}", re.ASCII)
_VARIABLE = re.compile(r"[A-Za-z_]\w*", re.ASCII)
_HEADER = re.compile(r"([\w!#$%&'*+.^`|~-]+):[ \t]*([\t -~]+)", re.ASCII)
_REFERENCE = re.compile(r"\$\{([A-Za-z_]\w*)\}", re.ASCII)
_FORMS = "dsh mcp add NAME URL, or dsh mcp add NAME -- COMMAND ARGS"


def add_server_options(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("name", metavar="NAME", help="what to call the server")
    # With "*", argparse would take no target after an option that follows the name.
    target = add("target", nargs="+", metavar="TARGET", help="a URL, or after -- a command")
    target.required = False
    add("--url", metavar="URL", help="the server's address")
    add("-t", "--transport", choices=["stdio", "http", "sse"], help="sse is the older transport")
    add("-e", "--env", action="append", metavar="K=V", help="a variable; K alone passes on yours")
    add("-H", "--header", action="append", metavar="'K: V'", help="a header; repeatable")
    add("--bearer-token-env-var", metavar="VARIABLE", help="the variable that holds its token")
    add("--client-id", metavar="ID", help="an OAuth client that you registered")
    add("--callback-port", type=int, metavar="PORT", help="the port of that client's callback")
    add("-s", "--scope", choices=["user"], help="changes nothing; --profile chooses the file")


def settings_of(options: Namespace) -> dict[str, object]:
    """No error repeats a value, since it may be a key."""
    if not _NAME.fullmatch(options.name):
        raise _misuse(f"A name has up to 64 letters, digits, - and _. Write: {_FORMS}")
    oauth = {"client_id": options.client_id}
    if options.callback_port is not None:
        if not 0 < options.callback_port < 1 << 16:
            raise _misuse("--callback-port takes a port from 1 to 65535")
        oauth["redirect_uri"] = f"http://localhost:{options.callback_port}/callback"
    token = options.bearer_token_env_var
    if token and not _VARIABLE.fullmatch(token):
        raise _misuse("--bearer-token-env-var takes the name of a variable, not its value")
    given = {
        **_target(options),
        "env": dict(map(_variable, options.env or ())),
        "headers": dict(map(_header, options.header or ())),
        "bearer_token": token and {"env": token},
        "oauth": {key: value for key, value in oauth.items() if value},
    }
    settings = {key: value for key, value in given.items() if value}
    try:
        McpConfig.model_validate_json(json.dumps(settings))
    except ValidationError as error:
        problem = error.errors()[0]["msg"].removeprefix("Value error, ")
        raise _misuse(f"These options do not make a server: {problem}") from None
    return {"use": "mcp", **settings}


def _target(options: Namespace) -> dict[str, object]:
    words = [*filter(None, [options.url]), *(options.target or ()), *options.after_dashes]
    if not words:
        raise _misuse(f"Give a URL or a command: {_FORMS}")
    first, *rest = words
    is_url = first.lower().startswith(("http://", "https://"))
    if not (is_url or options.url or options.transport in ("http", "sse") or "://" in first):
        # A relative path would name another program in every workspace.
        is_relative = os.path.dirname(first) and not first.startswith("~")
        command = os.path.abspath(first) if is_relative else first
        return {"command": command, "args": list(map(_value, rest))}
    if rest or options.transport == "stdio":
        raise _misuse(f"Give either a URL or a command: {_FORMS}")
    if not is_url:
        raise _misuse("A URL must start with http:// or https://")
    return {"url": first, "transport": "sse" if options.transport == "sse" else None}


def _variable(text: str) -> tuple[str, object]:
    name, equals, value = text.partition("=")
    if not _VARIABLE.fullmatch(name):
        raise _misuse("Write a variable as -e NAME=VALUE")
    return name, _value(value) if equals else {"env": name}


def _header(text: str) -> tuple[str, object]:
    if not (found := _HEADER.fullmatch(text.strip())):
        raise _misuse("Write a header as -H 'Name: value', on one line of ASCII")
    if _REFERENCE.search(found[2]) and not _REFERENCE.fullmatch(found[2]):
        raise _misuse("${NAME} must be a header's whole value. For a token: --bearer-token-env-var")
    return found[1], _value(found[2])


def _value(text: str) -> object:
    return {"env": found[1]} if (found := _REFERENCE.fullmatch(text)) else text


def _misuse(problem: str) -> DshError:
    return DshError("INVALID_USAGE", f"{problem}.")
