"""How to install those of dsh's own plugins and commands that are missing."""

import json
from collections.abc import Sequence
from functools import cache
from pathlib import Path

from dsh_profile._layers import ProfileError

HOW_TO_INSTALL = (
    "To install one, run `dsh plugins add` with its folder or git URL. "
    "On a package index, a dsh name may be a stranger's."
)


class NotInstalledError(ProfileError):
    def __init__(self, plugins: Sequence[str]) -> None:
        self.plugins = plugins
        first, *others = plugins
        subject = f'The plugins "{first}" and {len(others)} more are' if others else ""
        subject = subject or f'The plugin "{first}" is'
        super().__init__(f"{subject} not installed. {how_to_add('dsh.plugins', plugins)}")


def is_ours(plugin: str) -> bool:
    return any(plugin in groups["dsh.plugins"] for groups in _extras().values())


def how_to_add(group: str, names: Sequence[str]) -> str:
    """The command that installs these entry points, with the fewest extras that have them."""
    extras, missing, chosen = _extras(), set(names) - set(_extras()[""][group]), list[str]()
    while holders := [extra for extra in extras if missing & set(extras[extra][group])]:
        # Smallest first, so that a tie goes to the one that installs least.
        chosen.append(min(holders, key=lambda extra: len(missing - set(extras[extra][group]))))
        missing -= set(extras[chosen[-1]][group])
    plain = set(names) & set(extras[""][group])
    return f"Run: dsh plugins add {' '.join(sorted({*chosen, *plain, *missing}))}"


@cache
def _extras() -> dict[str, dict[str, list[str]]]:
    """The entry points that each extra adds to the plain install, "". tools/reference writes it."""
    text = Path(__file__).with_name("extras.json").read_text(encoding="utf-8")
    extras: dict[str, dict[str, list[str]]] = json.loads(text)
    return extras
