"""Reads TOML profiles and finds the plugins that they name."""

from dsh_kernel import decode_text
from dsh_profile._discovery import installed, installed_plugins, load_plugin
from dsh_profile._extras import HOW_TO_INSTALL, how_to_add
from dsh_profile._layers import Folders, ProfileError, Setting, parse_assignment, read_layers
from dsh_profile._profile import Profile, load_profile
from dsh_profile._settings import plain, values_of
from dsh_profile._suggestions import suggestion

__all__ = [
    "HOW_TO_INSTALL",
    "Folders",
    "Profile",
    "ProfileError",
    "Setting",
    "decode_text",
    "how_to_add",
    "installed",
    "installed_plugins",
    "load_plugin",
    "load_profile",
    "parse_assignment",
    "plain",
    "read_layers",
    "suggestion",
    "values_of",
]
