"""Checking and ordering plugins, with no effects."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from graphlib import CycleError, TopologicalSorter

from dsh_kernel._errors import PlanError
from dsh_kernel._plugin import Plugin
from dsh_kernel._values import Config


@dataclass(frozen=True)
class Mount:
    """A plugin in a slot. Without `config` it gets its default settings."""

    slot: str
    plugin: Plugin
    config: Config | None = None


def plan(mounts: Sequence[Mount], inherited: Mapping[type, Mount] | None = None) -> list[Mount]:
    """The order in which to start `mounts`: each after what it needs, and otherwise as given.

    `inherited` holds the providers of enclosing scopes. Raises one `PlanError` for all problems.
    """
    inherited = inherited or {}
    own = {mount.plugin.provides for mount in mounts}
    missing: dict[type, list[str]] = {}
    for mount in mounts:
        for need in mount.plugin.needs:
            if not (need.optional or need.key in own or need.key in inherited):
                missing.setdefault(need.key, []).append(mount.slot)
    problems = [
        *(f"Nothing provides {key.__name__} for {_listed(by)}." for key, by in missing.items()),
        *_duplicates(mounts),
        *_split_world(mounts, inherited),
    ]
    needed = _needed_slots(mounts)
    try:
        TopologicalSorter(needed).prepare()
    except CycleError as cycle:
        problems.append(f"These slots need each other: {_listed(cycle.args[1][1:])}.")
    if problems:
        raise PlanError(problems, list(missing))

    order: dict[str, Mount] = {}
    waiting = list(mounts)
    while waiting:
        ready = next(n for n, m in enumerate(waiting) if all(s in order for s in needed[m.slot]))
        mount = waiting.pop(ready)
        order[mount.slot] = mount
    return list(order.values())


def serving(services: Iterable[object], planned: Sequence[Mount]) -> list[Mount]:
    """The providers and wrappers of `services` in a plan, and whatever those cannot do without."""
    wanted, mounts = set(services), list[Mount]()
    for mount in reversed(planned):
        if mount.plugin.yields in wanted:
            wanted.update(need.key for need in mount.plugin.needs if not need.optional)
            mounts.insert(0, mount)
    return mounts


def outdated(
    old: Sequence[Mount], new: Sequence[Mount], changed: Iterable[object]
) -> tuple[list[Mount], set[object]]:
    """The mounts that `new` drops or rewires, and all services that change, `changed` included."""
    services = {*changed, *(mount.plugin.yields for mount in new if mount not in old)}
    stale = []
    for mount in old:
        if mount not in new or any(need.key in services for need in mount.plugin.needs):
            stale.append(mount)
            services.add(mount.plugin.yields)
    return stale, services


def _needed_slots(mounts: Sequence[Mount]) -> dict[str, list[str]]:
    """A wrapper waits for those inside it. Any other plugin waits for the outermost."""
    chains: dict[object, list[str]] = {}
    for mount in sorted(mounts, key=lambda mount: mount.plugin.wraps is not None):
        chains.setdefault(mount.plugin.yields, []).append(mount.slot)
    needed: dict[str, list[str]] = {mount.slot: [] for mount in mounts}
    for mount in mounts:
        for need in mount.plugin.needs:
            chain = chains.get(need.key, [])
            is_wrapped = need.key is mount.plugin.wraps
            needed[mount.slot] += chain[: chain.index(mount.slot)] if is_wrapped else chain
    return needed


def _duplicates(mounts: Sequence[Mount]) -> Iterator[str]:
    for position, mount in enumerate(mounts):
        key = mount.plugin.provides
        for earlier in mounts[:position]:
            if earlier.slot == mount.slot:
                yield f"The slot [{mount.slot}] is already taken."
            elif key and earlier.plugin.provides is key:
                yield (
                    f"[{mount.slot}] provides {key.__name__}, which [{earlier.slot}] already "
                    "provides. Remove one, set `enabled = false` on it, or make it a @wrapper."
                )


def _split_world(mounts: Sequence[Mount], inherited: Mapping[type, Mount]) -> Iterator[str]:
    provided = {mount.plugin.provides for mount in mounts}
    kept = [mount for key, mount in inherited.items() if key not in provided]
    worlds: dict[str, list[str]] = {}
    for mount in (*kept, *mounts):
        if mount.plugin.world:
            worlds.setdefault(mount.plugin.world, []).append(mount.slot)
    if len(worlds) > 1:
        parts = "; ".join(f"{_listed(slots)} in {world}" for world, slots in worlds.items())
        yield f"Files, processes and sandbox must share one world, but they are split: {parts}."
    moved = {mount.plugin.provides for mount in mounts if mount.plugin.world} & set(inherited)
    for mount in kept:
        if any(need.key in moved for need in mount.plugin.needs):
            yield f"[{mount.slot}] would stay in the parent scope's world. Mount it here too."


def _listed(slots: Sequence[str]) -> str:
    return ", ".join(f"[{slot}]" for slot in slots)
