"""What the chat asks before it starts and after it ends, the page asks through commands."""

from collections.abc import Sequence
from typing import cast

from dsh_command import one_line, printable
from dsh_command.worktrees import merge_subject
from dsh_interactive import race_command
from dsh_kernel import DshError
from dsh_slash import Choice, Frontend, SlashCommand
from dsh_web_ui._chat import Chat
from dsh_web_ui._tab import Tab
from dsh_web_ui._workspaces import New
from dsh_web_ui._worktrees import Held
from dsh_worktree import Work

_MOST_SHOWN = 20


async def _trust(frontend: Frontend, _: str) -> None:
    tab = cast("Tab", frontend)
    harness, workspaces = tab.chat.harness, tab.workspaces
    setup = workspaces.harnesses.blueprint(str(harness.blueprint.launch.cwd)).project
    if setup is None:
        tab.show("This workspace has no set-up of its own.")
        return
    if setup.errors:
        raise DshError("INVALID_PROFILE", f"{' '.join(setup.errors)} Correct it first.")
    _require_idle(workspaces.chats_of(harness), "this workspace")
    tab.show(printable("\n".join(setup.description())))
    choices = [
        Choice("no", "No", "Do not ask again until they change"),
        Choice("yes", "Yes, trust them", "Its open sessions then start again with them"),
    ]
    if answer := await tab.pick("Trust this workspace's own set-up?", choices):
        _require_idle(workspaces.chats_of(harness), "this workspace")
        setup.decide(trusted=answer == "yes")
        await workspaces.reload(harness)


async def _worktree(frontend: Frontend, _: str) -> None:
    tab = cast("Tab", frontend)
    chat = tab.chat
    if (held := tab.workspaces.worktrees.get(chat)) is None:
        await tab.open(New(chat.harness.cwd, chat.carried, worktree=True))
        return
    _require_idle(_sharing(tab, held), "this worktree")
    work = await held.service.work(held.worktree)
    if work.is_empty:
        tab.show(
            f"The worktree holds nothing that {work.into} lacks. It goes when its sessions close."
        )
        return
    tab.show_table(_rows(work))
    choices = [Choice("keep", "Keep it"), Choice("drop", "Drop it for good", "All of this is lost")]
    if work.can_merge:
        choices.insert(0, Choice("merge", f"Merge into {work.into}"))
    answer = await tab.pick(f"The worktree {held.worktree.name} holds work", choices)
    _require_idle(_sharing(tab, held), "this worktree")
    if answer == "merge":
        await held.service.merge(held.worktree, await merge_subject(chat.harness, held.worktree))
        chat.say(f"Merged into {work.into}.")
    elif answer == "drop":
        await _drop(tab, held, work)


async def _drop(tab: Tab, held: Held, work: Work) -> None:
    sharing, held.discarding = _sharing(tab, held), work
    await tab.open(New(tab.chat.harness.cwd, tab.carried))
    for chat in sharing:
        chat.close()
    await held.released.wait()
    fate = "is kept, as it has changed or cannot be removed" if held.is_kept else "is dropped"
    tab.show(f"The worktree {held.worktree.name} {fate}.")


def _sharing(tab: Tab, held: Held) -> list[Chat]:
    return [chat for chat, its in tab.workspaces.worktrees.items() if its is held]


def _rows(work: Work) -> list[tuple[str, str]]:
    lists = {
        "Commit": work.commits,
        "Changed by them": work.committed,
        "Not committed": work.uncommitted,
        "Ignored or nested, so never merged": work.unmergeable,
    }
    rows = []
    for heading, names in lists.items():
        rows += [(heading, one_line(name, 200)) for name in names[:_MOST_SHOWN]]
        if more := len(names[_MOST_SHOWN:]):
            rows.append((heading, f"and {more:,} more"))
    return rows


def _require_idle(chats: Sequence[Chat], place: str) -> None:
    if any(chat.is_busy for chat in chats):
        raise DshError("AGENT_BUSY", f"A turn or a job is running in {place}. Stop it, or wait.")


COMMANDS = (
    SlashCommand("trust", "decide on this workspace's own set-up", _trust, gives_way=True),
    SlashCommand("worktree", "start in a worktree, or merge this one", _worktree, gives_way=True),
    race_command(lambda frontend: cast("Tab", frontend).chat.harness),
)
