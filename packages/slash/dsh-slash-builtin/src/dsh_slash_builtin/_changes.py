"""/diff."""

from dsh_interactive import uncommitted
from dsh_slash import Frontend


async def show_changes(frontend: Frontend, _: str) -> None:
    diff, untracked, _cut = await uncommitted(frontend.agent, with_new=False, most_bytes=1 << 20)
    if diff:
        frontend.show_diff(diff)
    if untracked:
        more = f"\n  and {len(untracked) - 50:,} more" if untracked[50:] else ""
        frontend.show("\n  ".join(["Not tracked by git:", *untracked[:50]]) + more)
    if not (diff or untracked):
        frontend.show("Nothing has changed since the last commit.")
