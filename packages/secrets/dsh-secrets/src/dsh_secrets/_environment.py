"""The secrets in an environment, and what a child process may inherit."""

from __future__ import annotations

import os
import re
from collections.abc import Collection, Mapping
from functools import lru_cache

from dsh_secrets._names import looks_secret
from dsh_secrets._urls import SHORTEST_SECRET, url_credentials

_HARNESS_PREFIXES = ("DSH_", "DEEPSEEK_", "ANTHROPIC_", "OPENAI_")
# Behind a proxy that wants a password, a command without these has no network at all.
_PROXIES = ("HTTP_PROXY", "HTTPS_PROXY", "FTP_PROXY", "ALL_PROXY")
_SWITCHES = ("0", "1", "false", "true", "no", "yes", "off", "on")
_SECRET_IN_A_VALUE = (
    # In Java's options or a connection string. Every Java trust store's password is "changeit".
    r"(?i:password|passwd|secret|token|api[-_]?key|;\s?pwd)=(?!false|true|changeit)[^\s;$]{4}"
    r"|^[^:\s]+:[^@\s]+@(tcp|unix)\("
    # Keys that their issuers mark.
    r"|^(gh[pousr]_|github_pat_|glpat-|xox[abprs]-|sk-|npm_|hf_|pypi-)(?=\S*[A-Z\d])[\w-]{20,}$"
    r"|^AKIA[A-Z\d]{16}$|PRIVATE KEY-----"
)


def secret_values(environment: Mapping[str, str]) -> list[str]:
    """What to hide in the words of a program that was given this environment."""
    found: list[str] = []
    for name, value in environment.items():
        found += [value] if _has_secret_name(name) else []
        found += url_credentials(value)
    return [each for each in found if len(each.strip()) >= SHORTEST_SECRET]


def child_environment(
    secret_names: Collection[str],
    extra: Mapping[str, str],
    pass_env: Collection[str] = (),
    environment: Mapping[str, str] | None = None,
) -> dict[str, str]:
    """`environment`, or this process's, less its secrets. `pass_env`, then `extra`, survive."""
    parent = os.environ if environment is None else environment
    named = {name.upper() for name in (*secret_names, _own_variable(parent))}
    inherited = {
        name: value
        for name, value in parent.items()
        if name.upper() not in named and not _is_withheld(name, value)
    }
    for name in parent.keys() - inherited.keys():
        # git refuses to run if GIT_CONFIG_COUNT promises a setting that is missing.
        if setting := re.fullmatch(r"GIT_CONFIG_(?:KEY|VALUE)_(\d+)", name):
            inherited[f"GIT_CONFIG_KEY_{setting[1]}"] = "dsh.withheld"
            inherited[f"GIT_CONFIG_VALUE_{setting[1]}"] = "true"
    extra = {**{name: parent[name] for name in pass_env if name in parent}, **extra}
    if os.name == "nt":
        extra = {name.upper(): value for name, value in extra.items()}
    return {**inherited, **extra}


def withheld_names(
    secret_names: Collection[str],
    pass_env: Collection[str],
    environment: Mapping[str, str] | None = None,
) -> list[str]:
    """The variables that a child does not inherit, apart from dsh's own."""
    parent = os.environ if environment is None else environment
    inherited = child_environment(secret_names, {}, pass_env, parent)
    withheld = parent.keys() - inherited.keys() - {_own_variable(parent)}
    return sorted(name for name in withheld if not name.startswith("DSH_"))


def _own_variable(environment: Mapping[str, str]) -> str:
    """One that the `dsh` command set for itself, and that the user had not."""
    return environment.get("DSH_OWN_VARIABLE", "")


@lru_cache(maxsize=1024)  # Every command asks about the same variables.
def _is_withheld(name: str, value: str) -> bool:
    if value.lower() in _SWITCHES:  # USE_AUTH=false holds no password, but DB_PASS=1 does.
        name = re.sub(r"(?i)_AUTH$|(FIRST|SECOND|SINGLE|MULTI)_PASS$", "_", name)
    if name.upper().startswith(_HARNESS_PREFIXES) or _has_secret_name(name):
        return True
    is_proxy = name.upper() in _PROXIES and name in (name.upper(), name.lower())
    return not is_proxy and _holds_secret(value)


def _holds_secret(value: str) -> bool:
    return bool(("://" in value and url_credentials(value)) or re.search(_SECRET_IN_A_VALUE, value))


def _has_secret_name(variable: str) -> bool:
    return looks_secret(variable) and not re.fullmatch(r"(OLD)?PWD|GIT_CONFIG_KEY_\d+", variable)
