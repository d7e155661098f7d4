"""Slots with `enabled = "if-installed"`. Those of one file stand or fall together.

They are an offer: a profile that arranges the same things itself gets only its own.
"""

from collections.abc import Mapping
from typing import Any

from dsh_kernel import Plugin
from dsh_profile._layers import Setting
from dsh_profile._settings import plain

IF_INSTALLED = "if-installed"

Slots = dict[str, dict[str, Setting]]


def is_optional(slot: Mapping[str, Setting]) -> bool:
    return "enabled" in slot and slot["enabled"].value == IF_INSTALLED


def make_way(slots: Slots, document: Mapping[str, Any]) -> dict[str, Any]:
    """Withdraws the offers that the document overrides, and gives it without any that come late."""
    tables = {name: table for name, table in document.items() if isinstance(table, dict)}
    offered = {name for name, table in tables.items() if table.get("enabled") == IF_INSTALLED}
    is_late = not offered.isdisjoint(slots)
    named = {name: table for name, table in tables.items() if name not in offered}
    for name, table in named.items():
        is_overridden = "use" in table or plain(table.get("enabled")) is False
        if is_overridden and is_optional(slots.get(name, {})):
            for member in _group(slots, name):
                slots[member] = {"use": slots[member]["use"]}
                if member not in named:
                    del slots[member]
    for name in named:
        # Whoever names a slot expects it to count, or to hear why it cannot.
        if is_optional(slots.get(name, {})):
            slots[name] = {key: each for key, each in slots[name].items() if key != "enabled"}
    return {name: value for name, value in document.items() if not (is_late and name in offered)}


def standing(slots: Slots, plugins: dict[str, Plugin]) -> dict[str, Plugin]:
    """Without the groups of which one is not installed, or has its job done by another slot."""
    chosen = [plugin for name, plugin in plugins.items() if not is_optional(slots[name])]
    taken = {*chosen, *(plugin.provides for plugin in chosen if plugin.provides)}
    fallen = set()
    for name in (name for name, slot in slots.items() if is_optional(slot)):
        if name not in plugins or taken & {plugins[name], plugins[name].provides}:
            fallen.update(_group(slots, name))
    return {name: plugin for name, plugin in plugins.items() if name not in fallen}


def _group(slots: Slots, name: str) -> list[str]:
    origin = slots[name]["enabled"].origin
    return [
        n for n, slot in slots.items() if is_optional(slot) and slot["enabled"].origin == origin
    ]
