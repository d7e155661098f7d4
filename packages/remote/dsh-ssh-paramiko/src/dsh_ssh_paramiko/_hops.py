"""From an alias to the machines on the way to it.

OpenSSH reads the config where it is installed, as paramiko ignores `Include` and misreads `Match`.
"""

import getpass
import os
import re
import shlex
import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import paramiko

from dsh_portable.errors import HostError
from dsh_process_tree import find_executable
from dsh_remote import RemoteError
from dsh_remote_channel import printable
from dsh_ssh import SshConfig, is_destination

_MAX_HOPS = 8
_JUMP = re.compile(
    r"(?:ssh://)?(?P<user>.+@)?(?:\[(?P<six>.+)\]|(?P<host>[^:]+))(?::(?P<port>\d+))?"
)
_DEFAULT_KEYS = ["~/.ssh/id_ed25519", "~/.ssh/id_ecdsa", "~/.ssh/id_rsa"]

_Settings = Mapping[str, Sequence[str]]


class Hop(NamedTuple):
    alias: str
    hostname: str
    port: int
    user: str
    key_name: str
    """The name under which known_hosts lists it."""
    known_hosts: Sequence[str]
    revoked_keys: bool
    identity_files: Sequence[str]
    identities_only: bool
    agent: str | None
    proxy_command: str | None


def hops_to(config: SshConfig, env: Mapping[str, str], depth: int = 0) -> list[Hop]:
    """The jump hosts in order, then the host itself."""
    if depth > _MAX_HOPS:
        raise _bad_config(f"ProxyJump leads through more than {_MAX_HOPS} hosts, or in a circle")
    settings = _settings(config, env)
    last = _hop(config, settings, env)
    if (jumps := _one(settings, "proxyjump")) is None:
        return [last]
    first, *later = (_jump(each, config) for each in jumps.split(","))
    between = [_hop(each, _settings(each, env), env) for each in later]
    return [*hops_to(first, env, depth + 1), *between, last]


def _jump(text: str, config: SshConfig) -> SshConfig:
    if found := _JUMP.fullmatch(text.strip()):
        host, port = (found["user"] or "") + (found["six"] or found["host"]), found["port"]
        if is_destination(host) and _is_port(port or "22"):
            return SshConfig(
                host=host,
                port=int(port) if port else None,
                config_file=config.config_file,
                connect_timeout=config.connect_timeout,
            )
    raise _bad_config(f"ProxyJump {printable(text)} is not [user@]host[:port]")


def _hop(config: SshConfig, settings: _Settings, env: Mapping[str, str]) -> Hop:
    alias = str(config.host).rpartition("@")[2]
    if not _is_port(written := _one(settings, "port") or "22"):
        raise _bad_config(f"Port {printable(written[:80])} is not a number from 1 to 65535")
    hostname, port = _one(settings, "hostname") or alias, int(written)
    user = _one(settings, "user") or getpass.getuser()
    tokens = {"%": "%", "h": hostname, "n": alias, "p": str(port), "r": user}
    tokens["d"] = os.path.expanduser("~")

    def expand(text: str) -> str:
        return os.path.expanduser(re.sub("%(.)", lambda each: tokens.get(each[1], each[0]), text))

    own = (_one(settings, "userknownhostsfile") or "").split()
    shared = (_one(settings, "globalknownhostsfile") or "").split()
    agent = settings.get("identityagent", ["SSH_AUTH_SOCK"])[0]
    proxy = _one(settings, "proxycommand")
    return Hop(
        alias,
        hostname,
        port,
        user,
        _one(settings, "hostkeyalias") or (hostname if port == 22 else f"[{hostname}]:{port}"),
        [
            expand(path)
            for path in (*([config.known_hosts] if config.known_hosts else own), *shared)
        ],
        _one(settings, "revokedhostkeys") is not None,
        [expand(path) for path in settings.get("identityfile", ())],
        _one(settings, "identitiesonly") == "yes",
        _agent_socket(expand(agent), env),
        proxy and expand(proxy),
    )


def _is_port(text: str) -> bool:
    return text.isdecimal() and len(text) < 20 and 0 < int(text) < 65536


def _agent_socket(setting: str, env: Mapping[str, str]) -> str | None:
    if setting == "SSH_AUTH_SOCK" or setting.startswith("$"):
        return env.get(setting.removeprefix("$"), "")
    return None if setting == "none" else setting


def _one(settings: _Settings, name: str) -> str | None:
    value = settings.get(name, ["none"])[0]
    return None if value == "none" else value


def _settings(config: SshConfig, env: Mapping[str, str]) -> _Settings:
    try:
        argv = [find_executable("ssh", env), "-G", *config.options(), "--", str(config.host)]
    except HostError:
        return _settings_without_openssh(config)
    try:
        done = subprocess.run(
            argv,
            env=env,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=config.connect_timeout,
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        raise _bad_config(f"`{shlex.join(argv)}` failed: {error}") from None
    if done.returncode:
        raise _bad_config(printable(os.fsdecode(done.stderr)))
    settings: dict[str, list[str]] = {}
    for line in os.fsdecode(done.stdout).splitlines():
        name, _, value = line.partition(" ")
        settings.setdefault(name, []).append(value)
    return settings


def _settings_without_openssh(config: SshConfig) -> _Settings:
    path = Path(os.path.expanduser(config.config_file or "~/.ssh/config"))
    user, _, alias = str(config.host).rpartition("@")
    try:
        text = path.read_text("utf-8-sig") if config.config_file or path.exists() else ""
        if found := re.search(r"^[ \t]*(Include|Match)\b", text, re.IGNORECASE | re.MULTILINE):
            raise _bad_config(f"{path} uses {found[1]}, which needs OpenSSH's ssh on PATH")
        listed = paramiko.SSHConfig.from_text(text).lookup(alias)
    except (OSError, ValueError, paramiko.SSHException) as error:
        raise _bad_config(f"{path}: {error}") from None
    settings = {
        "userknownhostsfile": ["~/.ssh/known_hosts"],
        "globalknownhostsfile": ["/etc/ssh/ssh_known_hosts"],
        **{name: v if isinstance(v, list) else [v] for name, v in listed.items() if v is not None},
        **{name: [str(value)] for name, value in (("user", user), ("port", config.port)) if value},
    }
    keys = [*filter(None, [config.identity_file]), *settings.get("identityfile", ())]
    return {**settings, "identityfile": keys or _DEFAULT_KEYS}


def _bad_config(problem: str) -> RemoteError:
    return RemoteError("SSH_CONFIG", f"Fix your SSH config: {problem.rstrip('.')}.")
