"""List, add or remove MCP servers, and sign in to them."""

import shlex
from argparse import SUPPRESS, ArgumentParser, Namespace
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from typing import Any, NamedTuple

from typing_extensions import override

from dsh_command import (
    DONE,
    add_json_option,
    add_profile_options,
    blueprint_from,
    mounts_providing,
    note,
    one_line,
    print_json,
    print_table,
    run_until_signal,
)
from dsh_credentials import Credentials
from dsh_kernel import DshError, FromEnv, Scope, Secret, open_scope
from dsh_mcp._config import McpConfig, McpFileConfig
from dsh_mcp._file import read_servers
from dsh_mcp._new_server import add_server_options, one_variable_each, settings_of
from dsh_mcp._sign_in import SignIn
from dsh_mcp._variables import Variables
from dsh_profile import Folders, suggestion
from dsh_runtime import Blueprint, credentials_of, dsh_home
from dsh_secrets import redact, redact_settings

__all__ = ["add_arguments", "main"]

_HOW = "`dsh mcp add` adds one, and `dsh trust` a project's."


class _Known(NamedTuple):
    config: McpConfig
    origin: str
    secrets: Sequence[str] = ()


class _Parser(ArgumentParser):
    @override
    def parse_known_args(self, args: Any = None, namespace: Any = None) -> Any:
        """argparse would also drop a `--` of the server's own command line."""
        if not self.prog.endswith(" add"):
            return super().parse_known_args(args, namespace)
        words = list(args)
        cut = words.index("--") if "--" in words else len(words)
        options, unknown = super().parse_known_args(one_variable_each(words[:cut]), namespace)
        if unknown and cut == len(words):
            flag = unknown[0].partition("=")[0] if unknown[0].startswith("-") else "a word"
            self.error(f"{flag} was not expected. If it is the server's, put -- before the command")
        options.after_dashes = words[cut + 1 :]
        return options, unknown


def add_arguments(parser: ArgumentParser) -> None:
    actions = parser.add_subparsers(dest="action", metavar="ACTION", parser_class=_Parser)
    listing = actions.add_parser("list", help="list the servers, and start none; the default")
    adding = actions.add_parser("add", help="add a server to your profile")
    removing = actions.add_parser("remove", help="take a server out of your profile")
    login = actions.add_parser("login", help="sign in to a server, in the browser")
    logout = actions.add_parser("logout", help="forget a sign-in, and revoke its tokens")
    add_json_option(listing)
    add_server_options(adding)
    removing.add_argument("name", metavar="NAME", help="the server's name")
    for each in (login, logout):
        each.add_argument("name", metavar="SERVER", help="the server's name, or its URL")
    login.add_argument("--scope", action="append", default=[], help="also ask for this; repeatable")
    for each in (adding, removing):
        each.add_argument("--profile", default="default", metavar="P", help="the profile to edit")
        each.add_argument("-s", "--scope", default="user", help="only user; --profile picks a file")
    for each in (listing, login, logout):
        add_profile_options(each)
    for each in actions.choices.values():
        each.allow_abbrev = False
        each.add_argument("--debug", action="store_true", default=SUPPRESS, help=SUPPRESS)
    parser.set_defaults(**vars(listing.parse_args([])))


def main(options: Namespace) -> int:
    if options.action in ("add", "remove"):
        return _edit(options)
    action = {"login": _login, "logout": _logout}.get(options.action, _list)
    return run_until_signal(lambda: action(options, blueprint_from(options)))


def _edit(options: Namespace) -> int:
    from dsh_mcp._profile_file import ProfileFile

    if options.scope != "user":
        message = (
            f"dsh has no scope {options.scope!r:.40}. Leave it out to edit your own profile, "
            "or pass --profile .dsh/profile.toml for this project's."
        )
        raise DshError("INVALID_USAGE", message)
    file = ProfileFile(options.profile, Folders(dsh_home() / "profiles", options.shipped_profiles))
    if options.action == "remove":
        file.remove(options.name)
        note(f"Removed {options.name} from {file.path}.")
    else:
        file.add(options.name, settings_of(options))
        flag = f" --profile {shlex.quote(options.profile)}" * (options.profile != "default")
        note(f"Added {options.name} to {file.path}. To try it: dsh doctor{flag}")
    return DONE


async def _list(options: Namespace, blueprint: Blueprint) -> int:
    rows = []
    async with _key_store(blueprint) as scope:
        for name, known in _servers(blueprint).items():
            sign_in = SignIn(name, known.config, scope.find(Credentials), options.profile)
            rows.append(
                {
                    "name": name,
                    "transport": known.config.transport if known.config.url else "stdio",
                    "target": _target(known),
                    "signed_in": bool(known.config.url) and await sign_in.state() == "signed in",
                    "origin": known.origin,
                }
            )
            if sign_in.unreadable:
                note(f"{name}: {sign_in.unreadable}", "yellow")
    if options.json:
        print_json(rows)
    elif rows:
        shown = [row | {"signed_in": "yes" if row["signed_in"] else ""} for row in rows]
        cells = [[one_line(str(cell), 160) for cell in row.values()] for row in shown]
        print_table(["NAME", "TRANSPORT", "TARGET", "SIGNED IN", "FROM"], cells)
    else:
        note(f"There are no MCP servers. {_HOW}")
    return DONE


async def _login(options: Namespace, blueprint: Blueprint) -> int:
    name, config = _remote(options.name, blueprint)
    from dsh_mcp._login import log_in

    scopes = " ".join(options.scope).split()
    async with _key_store(blueprint) as scope:
        sign_in = SignIn(name, config, credentials_of(scope), options.profile)
        note(await log_in(sign_in, scopes, blueprint.launch.secret_names), "green")
    return DONE


async def _logout(options: Namespace, blueprint: Blueprint) -> int:
    name, config = _remote(options.name, blueprint)
    async with _key_store(blueprint) as scope:
        sign_in = SignIn(name, config, credentials_of(scope), options.profile)
        if await sign_in.state() == "none":
            if sign_in.unreadable:
                raise sign_in.unreadable
            await sign_in.forget()
            note(f"You are not signed in to {name}.")
            return DONE
        from dsh_mcp._login import log_out

        is_revoked = await log_out(sign_in)
    fate = "revoked" if is_revoked else "forgotten, but the server did not revoke them"
    note(f"Signed out of {name}. The tokens are {fate}.")
    return DONE


@asynccontextmanager
async def _key_store(blueprint: Blueprint) -> AsyncIterator[Scope]:
    async with open_scope(*mounts_providing([Credentials], blueprint.mounts())) as scope:
        yield scope


def _servers(blueprint: Blueprint) -> dict[str, _Known]:
    found: dict[str, _Known] = {}
    for mount in blueprint.mounts():
        if isinstance(config := mount.config, McpConfig):
            origin = blueprint.profile.slots[mount.slot]["use"].origin
            found.setdefault(mount.slot, _Known(config, origin))
        elif isinstance(config, McpFileConfig):
            variables = Variables()
            servers, problems = read_servers(config, variables.expand)
            blueprint.launch.secret_names.update(variables.secrets)
            for problem in problems:
                note(problem, "yellow")
            for name, server in servers.items():
                known = _Known(server, str(config.file), [*variables.secrets.values()])
                found.setdefault(name, known)
    return found


def _remote(name: str, blueprint: Blueprint) -> tuple[str, McpConfig]:
    """A URL serves for a server that no profile names, such as an editor's."""
    if name.lower().startswith(("http://", "https://")):
        config = McpConfig(url=name)
        return _target(_Known(config, "")), config
    if name not in (servers := _servers(blueprint)):
        hint = f"{suggestion(name, servers)} " if servers else ""
        raise DshError("INVALID_SERVER", f'The profile has no MCP server "{name}". {hint}{_HOW}')
    if not servers[name].config.url:
        message = f'"{name}" is a program on this machine, and has no sign-in. Give it `env`.'
        raise DshError("INVALID_SERVER", message)
    return name, servers[name].config


def _target(known: _Known) -> str:
    def shown(word: Secret) -> str:
        return f"${word.env}" if isinstance(word, FromEnv) else redact(word, known.secrets)

    config = known.config
    words = redact_settings(
        "args", [*map(shown, [config.url or config.command or "", *config.args])]
    )
    assert isinstance(words, list)
    return " ".join(words)
