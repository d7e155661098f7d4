"""Choices that a plan allows, but that a person should know about."""

from collections.abc import Iterator, Sequence

from dsh_fs import FileSystem
from dsh_kernel import Mount, Plugin
from dsh_launch import Finding
from dsh_profile import installed_plugins
from dsh_sandbox import SandboxPolicy
from dsh_shell import Shell


def review_plan(mounts: Sequence[Mount]) -> Iterator[Finding]:
    has_policy = any(mount.plugin.provides is SandboxPolicy for mount in mounts)
    for key, what in ((Shell, "Shell commands"), (FileSystem, "The file tools")):
        for mount in mounts:
            if mount.plugin.provides is key and not (has_policy and _takes_policy(mount.plugin)):
                detail = f"{what} are unconfined: they can do whatever you can."
                yield Finding("warning", mount.slot, detail, _remedy(mount, mounts))


def _takes_policy(plugin: Plugin) -> bool:
    return any(need.key is SandboxPolicy for need in plugin.needs)


def _remedy(mount: Mount, mounts: Sequence[Mount]) -> str:
    if _takes_policy(mount.plugin):
        return 'To confine them, extend "bundles/confinement".'
    worlds = {None, *(each.plugin.world for each in mounts)}
    plugins = {n: p for n, p in installed_plugins().items() if isinstance(p, Plugin)}
    own = next((name for name, plugin in plugins.items() if plugin is mount.plugin), "")
    peers = [
        name
        for name, plugin in plugins.items()
        if plugin.provides is mount.plugin.provides
        and plugin.world in worlds
        and _takes_policy(plugin)
    ]
    if not peers:
        return "No installed provider confines them in this world."
    nearest = max(peers, key=lambda name: name.partition("-")[0] == own.partition("-")[0])
    return f'To confine them, set use = "{nearest}" under [{mount.slot}].'
