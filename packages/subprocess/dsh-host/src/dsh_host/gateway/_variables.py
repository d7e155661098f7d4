"""How programs are told of the proxy."""

from __future__ import annotations

from typing import Mapping

from dsh_secrets import child_environment


def proxy_variables(
    port: int, *, own_loopback: bool, environment: Mapping[str, str] | None = None
) -> dict[str, str]:
    """They replace the user's own, which may hold a password, and could not be reached."""
    users = child_environment((), {}, (), environment)
    url = f"http://127.0.0.1:{port}"
    direct = ["localhost", "127.0.0.1", "::1", "0.0.0.0"] if own_loopback else []
    usual = dict.fromkeys(("http_proxy", "https_proxy", "ftp_proxy", "all_proxy"), url)
    usual["no_proxy"] = ",".join(direct)
    # Java reads no proxy variable, and Maven 3.9 must be told to read Java's settings.
    java = [
        *(f"-D{each}.proxyHost=127.0.0.1 -D{each}.proxyPort={port}" for each in ("http", "https")),
        f"-Dhttp.nonProxyHosts={'localhost|127.0.0.1|[::1]|0.0.0.0' if direct else ''}",
    ]
    return {
        **usual,
        **{name.upper(): value for name, value in usual.items()},
        # These outrank a proxy that the tool's own settings name.
        **dict.fromkeys(("npm_config_proxy", "npm_config_https_proxy", "CARGO_HTTP_PROXY"), url),
        **dict.fromkeys(("YARN_HTTP_PROXY", "YARN_HTTPS_PROXY"), url),
        **_git_setting(users, "http.proxy", url),
        "NODE_USE_ENV_PROXY": "1",
        "JAVA_TOOL_OPTIONS": _after_the_users(users, "JAVA_TOOL_OPTIONS", " ".join(java)),
        "MAVEN_OPTS": _after_the_users(
            users, "MAVEN_OPTS", "-Daether.connector.http.useSystemProperties=true"
        ),
    }


def _after_the_users(users: Mapping[str, str], name: str, options: str) -> str:
    return f"{users.get(name, '')} {options}".strip()


def _git_setting(users: Mapping[str, str], name: str, value: str) -> dict[str, str]:
    given = users.get("GIT_CONFIG_COUNT", "")
    count = int(given) if given.isdecimal() else 0
    return {
        "GIT_CONFIG_COUNT": str(count + 1),
        f"GIT_CONFIG_KEY_{count}": name,
        f"GIT_CONFIG_VALUE_{count}": value,
    }
