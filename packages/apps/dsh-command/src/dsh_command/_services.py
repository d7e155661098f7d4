"""Starting only a part of a profile, so that a listing opens no sandbox, connection or server."""

from argparse import Namespace
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager
from typing import TYPE_CHECKING, TypeVar

from dsh_command._options import blueprint_from
from dsh_command._terminal import note

if TYPE_CHECKING:
    from dsh_kernel import Config, Mount, Service

C = TypeVar("C", bound="Config")
S = TypeVar("S", bound="Service")


def mounts_providing(services: Sequence[object], plan: Sequence["Mount"]) -> list["Mount"]:
    """The providers and wrappers of `services` in a plan, and whatever those cannot do without."""
    from dsh_kernel import serving

    return serving(services, plan)


def settings_from(options: Namespace, kind: type[C]) -> C:
    """The profile's settings for the plugin that takes `kind`, or else the defaults."""
    configs = (mount.config for mount in blueprint_from(options).mounts())
    return next((config for config in configs if isinstance(config, kind)), None) or kind()


@asynccontextmanager
async def service_from(
    options: Namespace, key: Callable[..., S], *, slot: str, otherwise: str | None = None
) -> AsyncIterator[S]:
    """The profile's provider of `key`.

    If it has none, `slot` is filled by the plugin `otherwise`, or as the bundle of its name does.
    """
    from dataclasses import replace

    from dsh_kernel import open_scope

    blueprint = blueprint_from(options)
    if not (mounts := mounts_providing([key], blueprint.mounts())):
        otherwise = otherwise or blueprint.bundle(slot).slots[slot]["use"].value
        profile = blueprint.profile.overridden({f"{slot}.use": otherwise}, "the default")
        mounts = mounts_providing([key], replace(blueprint, profile=profile).mounts())
        lacking = f'The profile "{options.profile}" has no [{slot}]'
        note(f"{lacking}, so this is what {otherwise} holds. For another, pass --profile.", "dim")
    async with open_scope(*mounts) as scope:
        yield scope.get(key)
