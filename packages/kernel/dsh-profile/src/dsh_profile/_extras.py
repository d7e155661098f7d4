"""How to install those of dsh's own plugins and commands that are missing."""

import json
from collections.abc import Sequence
from functools import cache
from pathlib import Path

from dsh_profile._layers import ProfileError

HOW_TO_INSTALL = (
    "dsh's own packages come from its repository, as docs/getting-started.md shows. "
    "On a package index, such a name may be a stranger's."
)
_CHECKOUT = "git+file://$PWD#subdirectory=packages/apps/dsh-harness"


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
    """A command that fetches no `dsh*` name from an index, where strangers own some."""
    extras, missing, chosen = _extras(), set(names) - set(_extras()[""][group]), list[str]()
    while holders := [extra for extra in extras if missing & set(extras[extra][group])]:
        # Smallest first, so that a tie goes to the one that installs least.
        chosen.append(min(holders, key=lambda extra: len(missing - set(extras[extra][group]))))
        missing -= set(extras[chosen[-1]][group])
    if not chosen:
        return f'In a checkout of dsh, run: uv tool install "{_CHECKOUT}"'
    wanted = ",".join(sorted(chosen))
    return (
        f"Add the extra {wanted} to those that you have. "
        f'In a checkout of dsh, run: uv tool install "dsh-harness[{wanted}] @ {_CHECKOUT}"'
    )


@cache
def _extras() -> dict[str, dict[str, list[str]]]:
    """The entry points that each extra adds to the plain install, "". tools/reference writes it."""
    text = Path(__file__).with_name("extras.json").read_text(encoding="utf-8")
    extras: dict[str, dict[str, list[str]]] = json.loads(text)
    return extras
