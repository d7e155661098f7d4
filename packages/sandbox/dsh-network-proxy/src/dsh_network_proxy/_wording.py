"""What the user is asked, and what the model and the refused program are told."""

from collections.abc import Sequence

from dsh_network import HostDecided, HostRule, is_address, is_public

MAX_REFUSED_HOSTS = 50
"""For one command. It cannot bury the user in questions, or fill the log."""


def host_exposes(rule: HostRule, address: str | None, gap: str | None) -> str:
    where = f"{rule}{'' if rule.port else ', at any port'}"
    lines = [f"Commands can download from {where}, and can send it anything that they can read."]
    if address:
        lines.append(f"This name leads to {address}, which is a private address.")
    if rule.is_loopback:
        lines.append("It is a service of the machine itself, which runs outside the sandbox.")
    elif address or "/" in rule.host or (is_address(rule.host) and not is_public(rule.host)):
        lines.append("It may be on your own network, where services often trust any caller.")
    elif rule.host.startswith("*"):
        lines.append("The * stands for any name.")
    if gap:
        lines.append(f"Under this sandbox, once any host is allowed, {gap}.")
    return "\n".join(lines)


def port_exposes(port: int) -> str:
    return (
        f"Your browser and other programs on this machine can then call it at localhost:{port}.\n"
        "Other machines cannot. A page that it serves runs in your browser, outside the sandbox."
    )


def refusal(decided: HostDecided, note: str | None = None) -> str:
    host = decided.host
    if decided.address:
        host = f"{host} (the private address {decided.address})"
    if host.startswith("withheld.invalid:"):
        return (
            "a registry's address in a hidden settings file, such as ~/.npmrc, may hold a token, "
            "so it is withheld. A read: grant or allow_read for that file restores it"
        )
    said = f" The user said: {note}" if note else ""
    remedy = f"The user can allow it with {decided.flag}"
    return {
        "profile": f"{host} is in the user's deny_hosts. Do not try to work around this",
        "user": f"the user refused {host}. Do not try to work around this.{said}",
        "unasked": f"{host} is not allowed, and nobody can be asked. {remedy}",
        "unanswered": f"the user had not answered about {host} when the command ended",
        "invalid": f"{host} is not a host's name or address",
        "limit": f"this command tried over {MAX_REFUSED_HOSTS} hosts, so new ones are refused",
    }[decided.reason].removesuffix(".")


def briefing(allowed: Sequence[str], *, asks_ahead: bool, own_loopback: bool) -> str:
    hosts = f" Allowed: {', '.join(allowed)}." if allowed else ""
    if asks_ahead:
        text = "Network: ask for each host that a command needs, with sandbox_grants."
    else:
        text = "Network: commands use a proxy, which asks the user about each new host."
    if not own_loopback:
        return f"{text}{hosts} Servers cannot run."
    return (
        f"{text}{hosts} localhost is this session's own: your commands reach your jobs' servers, "
        "and the user does once the port is published, which they are asked about."
    )
