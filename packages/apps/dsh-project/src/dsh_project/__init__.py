"""A workspace's own settings, hooks and servers, and whether the user trusts them."""

from dsh_project._others import unused_files
from dsh_project._setup import ProjectSetup, find_setup
from dsh_project._trust import revoke

__all__ = ["ProjectSetup", "find_setup", "revoke", "unused_files"]
