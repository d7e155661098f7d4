"""Public-key login: the agent's keys and the key files, with those that the config names first."""

import socket
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, suppress
from pathlib import Path

import paramiko
from cryptography.exceptions import UnsupportedAlgorithm
from paramiko.agent import AgentSSH
from paramiko.pkey import UnknownKeyType

from dsh_kernel import Secret, reveal
from dsh_remote import RemoteError
from dsh_ssh_paramiko._hops import Hop

_AGENT_SECONDS = 60.0


def log_in(transport: paramiko.Transport, hop: Hop, passphrase: Secret | None) -> None:
    notes: list[str] = []
    with ExitStack() as cleanup:
        for name, key in _keys(hop, _agent_keys(hop, cleanup), passphrase, notes):
            try:
                transport.auth_publickey(hop.user, key)
            except (paramiko.SSHException, EOFError, OSError):
                notes.append(f"{name} was refused")
            else:
                if transport.is_authenticated():
                    return
                notes.append(f"{name} is not enough, as the server wants a second factor")
            if not transport.is_active():
                break
    raise RemoteError(
        "SSH_LOGIN_FAILED",
        f"Cannot log in to {hop.alias} as {hop.user}: {'; '.join(notes) or 'there is no key'}. "
        "Check the user, and set identity_file or add the key to your agent with ssh-add.",
    )


def _keys(
    hop: Hop, in_agent: Sequence[paramiko.PKey], passphrase: Secret | None, notes: list[str]
) -> Iterator[tuple[str, paramiko.PKey]]:
    others = {key.get_base64(): key for key in in_agent}
    files = []
    for path in dict.fromkeys(hop.identity_files):
        if held := others.pop(_public_half(path), None):
            yield f"{path} (from the agent)", held
        elif Path(path).is_file():
            files.append(path)
    for path in files:
        if key := _load(path, passphrase, notes):
            yield path, key
    if not hop.identities_only:
        yield from ((f"the agent's key {key.fingerprint}", key) for key in others.values())


def _public_half(path: str) -> str:
    with suppress(OSError, ValueError, IndexError):
        return Path(path.removesuffix(".pub") + ".pub").read_text("utf-8").split()[1]
    return ""


def _load(path: str, passphrase: Secret | None, notes: list[str]) -> paramiko.PKey | None:
    try:
        try:
            return paramiko.PKey.from_path(path)
        except TypeError:  # It is encrypted.
            if passphrase is None:
                notes.append(f"{path} is encrypted, and passphrase is not set")
                return None
            secret = reveal(passphrase).encode()  # Whatever the stubs say, it has to be bytes.
            return paramiko.PKey.from_path(path, secret)  # type: ignore[arg-type]
    except (OSError, ValueError, UnsupportedAlgorithm, paramiko.SSHException, UnknownKeyType):
        notes.append(f"{path} cannot be read as a key, or its passphrase is wrong")
        return None


def _agent_keys(hop: Hop, cleanup: ExitStack) -> Sequence[paramiko.PKey]:
    """An agent that cannot be reached has no keys, as in OpenSSH."""
    if hop.agent is None:
        return ()
    with suppress(OSError, paramiko.SSHException):
        if not hasattr(socket, "AF_UNIX"):
            return cleanup.enter_context(closing(paramiko.Agent())).get_keys()
        connection = cleanup.enter_context(socket.socket(socket.AF_UNIX))
        connection.settimeout(_AGENT_SECONDS)
        connection.connect(hop.agent)
        # paramiko's public class knows only SSH_AUTH_SOCK, and not IdentityAgent.
        agent = AgentSSH()
        agent._connect(connection)  # type: ignore[attr-defined]
        return agent.get_keys()
    return ()
