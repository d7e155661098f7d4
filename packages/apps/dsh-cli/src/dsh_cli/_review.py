"""Choices that a plan allows, but that a person should know about."""

from collections.abc import Iterator, Sequence

from dsh_fs import FileSystem
from dsh_kernel import Mount
from dsh_launch import Finding
from dsh_sandbox import SandboxPolicy
from dsh_shell import Shell


def review_plan(mounts: Sequence[Mount]) -> Iterator[Finding]:
    for key, what, remedy in (
        (Shell, "Shell commands", "bash-sandbox"),
        (FileSystem, "The file tools", "fs-sandbox"),
    ):
        for mount in mounts:
            obeys = any(need.key is SandboxPolicy for need in mount.plugin.needs)
            if mount.plugin.provides is key and not obeys:
                yield Finding(
                    "warning",
                    mount.slot,
                    f"{what} are unconfined: they can do whatever you can.",
                    f'To confine them, set use = "{remedy}" under [{mount.slot}].',
                )
