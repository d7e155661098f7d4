"""Starting only a part of a profile, so that a listing opens no sandbox, connection or server."""

from argparse import Namespace
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager
from typing import TYPE_CHECKING, TypeVar

from dsh_command._options import blueprint_from
from dsh_command._terminal import note

if TYPE_CHECKING:
    from dsh_kernel import Mount, Service

S = TypeVar("S", bound="Service")


def mounts_providing(services: Sequence[object], plan: Sequence["Mount"]) -> list["Mount"]:
    """The providers of `services` in a plan, and whatever those cannot do without."""
    wanted, mounts = set(services), list["Mount"]()
    for mount in reversed(plan):
        if mount.plugin.provides in wanted:
            wanted.update(need.key for need in mount.plugin.needs if not need.optional)
            mounts.insert(0, mount)
    return mounts


@asynccontextmanager
async def service_from(
    options: Namespace, key: Callable[..., S], *, slot: str, otherwise: str
) -> AsyncIterator[S]:
    """The profile's provider of `key`. If it has none, the plugin `otherwise` fills `slot`."""
    from dataclasses import replace

    from dsh_kernel import open_scope

    blueprint = blueprint_from(options)
    if not (mounts := mounts_providing([key], blueprint.mounts())):
        profile = blueprint.profile.overridden({f"{slot}.use": otherwise}, "the default")
        mounts = mounts_providing([key], replace(blueprint, profile=profile).mounts())
        lacking = f'The profile "{options.profile}" has no [{slot}]'
        note(f"{lacking}, so this is what {otherwise} holds. For another, pass --profile.", "dim")
    async with open_scope(*mounts) as scope:
        yield scope.get(key)
