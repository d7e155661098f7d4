"""What a command's words say about the sandbox's part in its outcome.

These are hints for the model, and never permissions: a command can print anything.
"""

import posixpath
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import PurePosixPath
from typing import NamedTuple

from dsh_kernel import DshError
from dsh_sandbox import Confined, Policy, Sandbox, SandboxPolicy
from dsh_shell import Confinement, Denial, Output, Request

_OFFLINE_SIGNS = (
    "network is unreachable",
    "could not resolve",
    "couldn't connect to server",
    "name resolution",
    "name or service not known",
    "nodename nor servname",
    "temporary failure resolving",
    "failed to lookup address",
    "failed to establish a new connection",
    "unable to resolve host",
    "no such host",
    "unknownhostexception",
    "getaddrinfo",
    "eai_again",
    "enetunreach",
    "dial tcp",
    "urlopen error",
)
_NOT_OFFLINE = ("dsh sandbox:", "localhost", "127.0.0.1", "connection refused")
_ABSENT_SIGNS = ("no such file", "enoent", "not found", "permission denied", "cannot connect")
_MERGES_STREAMS = re.compile(r"2>&1|\|&|&>")
_HOME = re.compile(r"^(~|\$HOME|\$\{HOME\})(?=/|$)")
_MAX_LINES, _MAX_PATHS, _MAX_DENIALS = 20, 20, 3


class Ran(NamedTuple):
    request: Request
    policy: Policy
    confined: Confined
    code: int | None
    output: Output


async def confinement_of(ran: Ran, sandbox: Sandbox, policies: SandboxPolicy) -> Confinement:
    policy, (stdout, stderr) = ran.policy, ran.output
    # `make 2>&1 | tail` fails with 0. But a plain success's stdout may be a file that it shows.
    may_hold_errors = ran.code != 0 or _MERGES_STREAMS.search(ran.request.script)
    errors = f"{stderr.text}\n{stdout.text if may_hold_errors else ''}"
    offline = not policy.network and any(
        not any(sign in line.lower() for sign in _NOT_OFFLINE)
        for line in _lines_with(_OFFLINE_SIGNS, errors)
    )
    signs = [sign for sign in ran.confined.denial_signatures if not _is_offline(sign)]
    refusals = _lines_with(signs, errors)
    denials: list[Denial] = []
    if policy.isolated:  # A hint would tell of other users' files, and no grant opens those.
        refusals = refusals if policy.mode == "read-only" else []
    else:
        with suppress(DshError):  # The result matters more than its explanation.
            denials += await _hidden(ran, _lines_with(_ABSENT_SIGNS, errors), sandbox)
            unseen = [each.path for each in denials]
            denials += await _unwritable(ran, refusals, unseen, sandbox, policies)
    return Confinement(
        policy.mode,
        policy.network,
        denied=bool(refusals or denials),
        gaps=ran.confined.gaps,
        denials=tuple(dict.fromkeys(denials))[:_MAX_DENIALS],
        offline=offline,
        proxied=policy.proxy_port is not None,
    )


async def _hidden(ran: Ran, complaints: Sequence[str], sandbox: Sandbox) -> list[Denial]:
    """A hidden directory looks empty, so even a command that says nothing may have met one."""
    policy, named = ran.policy, {}
    for word in dict.fromkeys(_words([ran.request.script[:10_000], *complaints])):
        path = _absolute(word, ran)
        hidden = _deepest(policy.deny_read, path)
        if hidden and len(hidden) > len(_deepest([*policy.allow_read, *_roots(policy)], path)):
            is_closed = policy.private and _deepest(filter(None, [policy.private.root]), path)
            named[path] = Denial(
                "read", path, None if is_closed else hidden if "*" in path else path
            )
    for word in _words(complaints):
        if (path := word.removeprefix("//")).startswith(("/run/", "/var/run/")):
            named[path] = Denial("connect", path, None)
        elif _is_replaced(path := _absolute(word, ran), policy):
            named[path] = Denial("read", path, path)
    suspects = list(named.values())[:_MAX_PATHS]
    if not suspects:
        return []
    survey = await sandbox.survey(policy.workspace_root, [x.grant or x.path for x in suspects])
    return [each for each in suspects if (each.grant or each.path) not in survey.missing]


def _is_replaced(path: str, policy: Policy) -> bool:
    """Whether the project's own cache stands where the user's file is."""
    cache = _deepest(policy.private.caches if policy.private else (), path)
    return cache not in ("", path) and not _deepest(_roots(policy), path)


async def _unwritable(
    ran: Ran,
    refusals: Sequence[str],
    unseen: Sequence[str],
    sandbox: Sandbox,
    policies: SandboxPolicy,
) -> list[Denial]:
    policy, denials = ran.policy, []
    paths = dict.fromkeys(_absolute(word, ran) for line in refusals for word in _operands(line))
    for path in [each for each in paths if each not in unseen][:_MAX_DENIALS]:
        upward = [path, *map(str, PurePosixPath(path).parents)]
        survey = await sandbox.survey(policy.workspace_root, upward)
        real = dict(zip(upward, survey.paths, strict=True))
        if _deepest(policy.deny_write, real[path]):
            denials.append(Denial("write", real[path], None, forbidden=True))
            continue
        protected = _deepest(policy.protected, real[path])
        if not protected and _deepest(_writable(policy), real[path]):
            continue
        grant = protected or next(real[each] for each in upward if each not in survey.missing)
        try:
            await policies.widened(policy, (), [grant])
        except DshError:
            denials.append(Denial("write", real[path], None))
        else:
            denials.append(Denial("write", real[path], None if grant == "/" else grant))
    return denials


def _lines_with(signs: Sequence[str], text: str) -> list[str]:
    folded = text.lower()
    if not (present := [sign for sign in signs if sign in folded]):
        return []
    lines = (line for line in text.split("\n") if any(sign in line.lower() for sign in present))
    return [line[:2000] for line in lines][:_MAX_LINES]


def _is_offline(sign: str) -> bool:
    return any(each in sign for each in _OFFLINE_SIGNS)


def _words(texts: Iterable[str]) -> Iterator[str]:
    for text in texts:
        yield from re.findall(r"[^\s'`‘’“”:;,=()<>|&]+", text.replace('"', ""))


def _operands(line: str) -> list[str]:
    """The paths in an error: those in quotes, or else those that a colon follows."""
    quoted = re.findall(r"(?<!\w)['\"`‘“]([^'\"`’”]+)['\"`’”]", line)
    # The first is mostly the program's own name.
    return quoted[-1:] or re.findall(r"(?<=\s)([^\s:]+):\s", line)[-1:]


def _absolute(word: str, ran: Ran) -> str:
    word = _HOME.sub(lambda _: ran.policy.home or "~", word)
    return posixpath.normpath(posixpath.join(ran.request.cwd, word))


def _roots(policy: Policy) -> list[str]:
    return [policy.temp_directory, *policy.granted, policy.workspace_root, *policy.writable_roots]


def _writable(policy: Policy) -> list[str]:
    everywhere = [policy.temp_directory, *policy.granted]
    return _roots(policy) if policy.mode == "workspace-write" else everywhere


def _deepest(roots: Iterable[str], path: str) -> str:
    below = f"{path}/"
    # Each word of each command is held against dozens of roots, and few pass the first test.
    likely = filter(below.startswith, roots)
    holding = (root for root in likely if below.startswith(f"{root.rstrip('/')}/"))
    return max(holding, key=len, default="")
