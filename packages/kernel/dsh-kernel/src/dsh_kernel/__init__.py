"""Joins definitions, providers and consumers. It knows nothing about agents."""

from dsh_kernel._errors import DshError, PlanError, PluginError, describe
from dsh_kernel._events import Event, Events, Next, Waterfall
from dsh_kernel._plan import Mount, plan
from dsh_kernel._plugin import Layered, Need, Plugin, Service, Slot, plugin, provider
from dsh_kernel._registry import Registry
from dsh_kernel._scope import PLUGIN_CRASHED, SWAP, Scope, Swap, open_scope
from dsh_kernel._tasks import BlockingCalls, task_group
from dsh_kernel._values import Config, FromEnv, Secret, Value, reveal, well_formed

__all__ = [
    "PLUGIN_CRASHED",
    "SWAP",
    "BlockingCalls",
    "Config",
    "DshError",
    "Event",
    "Events",
    "FromEnv",
    "Layered",
    "Mount",
    "Need",
    "Next",
    "PlanError",
    "Plugin",
    "PluginError",
    "Registry",
    "Scope",
    "Secret",
    "Service",
    "Slot",
    "Swap",
    "Value",
    "Waterfall",
    "describe",
    "open_scope",
    "plan",
    "plugin",
    "provider",
    "reveal",
    "task_group",
    "well_formed",
]
