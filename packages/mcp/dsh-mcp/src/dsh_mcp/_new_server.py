"""The arguments of `dsh mcp add`, in the forms that Claude Code and Codex take."""

import json
import os
import re
import shutil
from argparse import ArgumentParser, Namespace
from collections.abc import Sequence

from pydantic import ValidationError

from dsh_kernel import DshError
from dsh_mcp._config import McpConfig

_NAME = re.compile(r"[A-Za-z0-9][\w-]{0,63}", re.ASCII)
_VARIABLE = re.compile(r"[A-Za-z_]\w*", re.ASCII)
_ASSIGNMENT = re.compile(r"[A-Za-z_]\w*=", re.ASCII)
_URL = re.compile(r"https?://[^\s/?#:]\S*", re.IGNORECASE)
_HEADER = re.compile(r"([\w!#$%&'*+.^`|~-]+):[ \t]*([\t -~]+)", re.ASCII)
_REFERENCE = re.compile(r"\$\{([A-Za-z_]\w*)\}", re.ASCII)
_BEARER = re.compile(rf"authorization:\s*bearer\s+{_REFERENCE.pattern}", re.ASCII | re.IGNORECASE)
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


def one_variable_each(words: Sequence[str]) -> list[str]:
    """Claude Code's `-e A=1 B=2`, as `-e A=1 -e B=2`."""
    spelt: list[str] = []
    for word in words:
        if spelt[-2:-1] in (["-e"], ["--env"]) and _ASSIGNMENT.match(word):
            spelt.append("-e")
        spelt.append(word)
    return spelt


def settings_of(options: Namespace) -> dict[str, object]:
    """No error repeats a value, since it may be a key."""
    if not _NAME.fullmatch(options.name):
        raise _misuse(f"A name has up to 64 letters, digits, - and _. Write: {_FORMS}")
    oauth = {"client_id": options.client_id}
    if options.callback_port is not None:
        if not 0 < options.callback_port < 1 << 16:
            raise _misuse("--callback-port takes a port from 1 to 65535")
        oauth["redirect_uri"] = f"http://localhost:{options.callback_port}/callback"
    token, headers = options.bearer_token_env_var, []
    for header in options.header or ():
        if not token and (bearer := _BEARER.fullmatch(header.strip())):
            token = bearer[1]
        else:
            headers.append(header)
    if token and not _VARIABLE.fullmatch(token):
        raise _misuse("--bearer-token-env-var takes the name of a variable, not its value")
    given = {
        **_target(options),
        "env": dict(map(_variable, options.env or ())),
        "headers": dict(map(_header, headers)),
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
    words: list[str] = [
        *filter(None, [options.url]),
        *(options.target or ()),
        *options.after_dashes,
    ]
    if not words:
        raise _misuse(f"Give a URL or a command: {_FORMS}")
    first, *rest = words
    is_url = first.lower().startswith(("http://", "https://"))
    if not (is_url or options.url or options.transport in ("http", "sse") or "://" in first):
        return {"command": _command(first), "args": list(map(_value, rest))}
    if rest or options.transport == "stdio":
        raise _misuse(f"Give either a URL or a command: {_FORMS}")
    if not (_URL.fullmatch(first) or _REFERENCE.fullmatch(first)):
        raise _misuse("A URL must start with http:// or https://, name a host, and hold no space")
    url = _whole_value(first, "a URL")
    return {"url": url, "transport": "sse" if options.transport == "sse" else None}


def _command(word: str) -> str:
    if not word.strip():
        raise _misuse(f"The command is empty. Write: {_FORMS}")
    if not (os.path.exists(os.path.expanduser(word)) or shutil.which(word)):
        if _ASSIGNMENT.match(word):
            raise _misuse("A command cannot begin with a variable. Write it as -e NAME=VALUE")
        if " " in word:
            raise _misuse("There is no such program. Write the command's words without quotes")
        if os.path.dirname(word):
            raise _misuse("There is no such program. A URL must start with http:// or https://")
    # A relative path would name another program in every workspace.
    is_relative = os.path.dirname(word) and not word.startswith("~")
    return os.path.abspath(word) if is_relative else word


def _variable(text: str) -> tuple[str, object]:
    name, equals, value = text.partition("=")
    if not _VARIABLE.fullmatch(name):
        raise _misuse("Write a variable as -e NAME=VALUE")
    return name, _whole_value(value, "a variable") if equals else {"env": name}


def _header(text: str) -> tuple[str, object]:
    if not (found := _HEADER.fullmatch(text.strip())):
        raise _misuse("Write a header as -H 'Name: value', on one line of ASCII")
    return found[1], _whole_value(found[2], "a header")


def _whole_value(text: str, what: str) -> object:
    """A profile expands nothing inside a text, so the server would get `${NAME}` as it stands."""
    if _REFERENCE.search(text) and not _REFERENCE.fullmatch(text):
        raise _misuse(f"${{NAME}} cannot be a part of {what}. Put the whole value in the variable")
    return _value(text)


def _value(text: str) -> object:
    return {"env": found[1]} if (found := _REFERENCE.fullmatch(text)) else text


def _misuse(problem: str) -> DshError:
    return DshError("INVALID_USAGE", f"{problem}.")
