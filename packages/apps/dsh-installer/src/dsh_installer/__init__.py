"""Installs, upgrades and removes dsh's packages and plugins, and asks no index for a dsh name."""

from dsh_installer._environment import Environment, InstallError, interrupt_on_signals
from dsh_installer._installer import Installer

__all__ = ["Environment", "InstallError", "Installer", "interrupt_on_signals"]
