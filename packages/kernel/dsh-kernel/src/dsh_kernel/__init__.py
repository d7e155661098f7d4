"""Joins definitions, providers and consumers. It knows nothing about agents."""

from dsh_kernel._errors import DshError, PlanError, PluginError, describe
from dsh_kernel._events import Event, Events, Next, Waterfall
from dsh_kernel._json import parse_loose_json
from dsh_kernel._plan import Mount, plan, serving
from dsh_kernel._plugin import Need, Plugin, Slot, plugin, provided, provider, wrapper
from dsh_kernel._registration import registration
from dsh_kernel._registry import Registry
from dsh_kernel._scope import PLUGIN_CRASHED, SWAP, Scope, Swap, open_scope
from dsh_kernel._service import Layered, Service
from dsh_kernel._tasks import BlockingCalls, PausableDeadline, task_group
from dsh_kernel._text import UNICODE, decode_text, text_encoding, well_formed
from dsh_kernel._tuples import unpacks_first
from dsh_kernel._values import Config, FromEnv, Secret, Value, reveal
from dsh_kernel._wrapper import Wrapper

__all__ = [
    "PLUGIN_CRASHED",
    "SWAP",
    "UNICODE",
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
    "PausableDeadline",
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
    "Wrapper",
    "decode_text",
    "describe",
    "open_scope",
    "parse_loose_json",
    "plan",
    "plugin",
    "provided",
    "provider",
    "registration",
    "reveal",
    "serving",
    "task_group",
    "text_encoding",
    "unpacks_first",
    "well_formed",
    "wrapper",
]
