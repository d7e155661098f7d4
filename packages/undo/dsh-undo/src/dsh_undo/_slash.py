"""`/undo`, `/redo` and `/rewind`."""

from dsh_checkpoint import Checkpoints, Workspace, some, workspace_of
from dsh_command import one_line
from dsh_kernel import DshError
from dsh_session import Session
from dsh_slash import Choice, Frontend
from dsh_undo._recovery import Recovery
from dsh_undo._rewind import Only, Rewind, rest_of_last_undo
from dsh_undo._timeline import TIMELINE

Parts = tuple[Checkpoints, Workspace, Session]

_NO = Choice("no", "No")
_EXTENTS: dict[str, tuple[str, Only | None]] = {
    "both": ("The files and the conversation", None),
    "files": ("Only the files", "files"),
    "conversation": ("Only the conversation", "conversation"),
}


class Dialogue:
    def __init__(self, frontend: Frontend, checkpoints: Checkpoints) -> None:
        self._frontend, self._checkpoints = frontend, checkpoints

    async def run(self, command: str, arguments: str) -> None:
        agent, redo = self._frontend.agent, command == "redo"
        parts = self._checkpoints, await workspace_of(agent.scope, agent.session), agent.session
        recovery = Recovery(*parts, redo=redo)
        question = f"{recovery.title}?", [Choice("yes", "Yes"), _NO]
        if recovery.title and await self._frontend.pick(*question) != "yes":
            return
        said, is_all = await recovery.perform()
        for each in said:
            self._frontend.show(each)
        if is_all:
            return
        if command == "rewind":
            rewind = await self._earlier_turn(parts, arguments)
        else:
            rewind = await _prepared(Rewind(*parts, redo=True)) if redo else await self._last(parts)
        if rewind:
            await self._ask_and_perform(rewind, redo=redo)

    async def _last(self, parts: Parts) -> Rewind | None:
        if rest := await rest_of_last_undo(*parts, overwrite=True):
            if not parts[2].project(TIMELINE).standing:
                return rest
            choices = [
                Choice("git", rest.title, some([change.label for change in rest.git])),
                Choice("turn", Rewind(*parts).title),
            ]
            answer = await self._frontend.pick("The last undo left changes in git.", choices)
            if answer != "turn":
                return rest if answer else None
        return await _prepared(Rewind(*parts))

    async def _earlier_turn(self, parts: Parts, typed: str) -> Rewind | None:
        Rewind(*parts)  # Which raises if there is no turn.
        turns = [
            Choice(str(turn.number), f"Turn {turn.number}", one_line(turn.prompt, 70))
            for turn in reversed(parts[2].project(TIMELINE).standing)
        ]
        number = typed or await self._frontend.pick("Go back to before which turn?", turns)
        if not number:
            return None
        if not (number.isdecimal() and len(number) < 10):
            raise DshError(
                "INVALID_USAGE", "/rewind takes a turn's number, or nothing to pick one."
            )
        title = Rewind(*parts, turn=int(number)).title
        extents = [Choice(value, label) for value, (label, _) in _EXTENTS.items()]
        if not (extent := await self._frontend.pick(f"{title}: what goes back?", extents)):
            return None
        return await _prepared(Rewind(*parts, turn=int(number), only=_EXTENTS[extent][1]))

    async def _ask_and_perform(self, rewind: Rewind, *, redo: bool) -> None:
        frontend, plan = self._frontend, rewind.plan
        rows, diff = await rewind.preview(git=True)
        if diff:
            frontend.show_diff(diff)
        if rows:
            frontend.show_table(rows)
        for remark in plan.remarks + plan.shortfalls:
            frontend.show(remark)
        choices = _choices(rewind, redo=redo)
        answer = await frontend.pick(f"{rewind.title}?", [*choices, _NO])
        if answer in [choice.value for choice in choices]:
            overwrite, git = answer == "overwrite", answer != "files"
            frontend.show(await rewind.perform(overwrite=overwrite, git=git))


async def _prepared(rewind: Rewind) -> Rewind:
    await rewind.prepare()
    return rewind


def _choices(rewind: Rewind, *, redo: bool) -> list[Choice]:
    """With git comes first, as that is what puts everything back."""
    marked = [*sorted(rewind.plan.doubts), *(each.label for each in rewind.git if each.doubt)]
    yes = "Yes, with git" if rewind.git else "Yes"
    choices = [Choice("yes", yes, rewind.summary)]
    if marked:
        is_plain = set(rewind.plan.doubts.values()) == {"edited since"} and not rewind.git
        what = "the files edited since" if is_plain else "what is marked"
        choices = [
            Choice("yes", f"{yes}, but keep {what}", some(marked)),
            Choice(
                "overwrite", f"{yes}, and overwrite {'them' if is_plain else what}", rewind.summary
            ),
        ]
    if rewind.git and rewind.plan.target and not redo:
        labels = some([change.label for change in rewind.git])
        choices.append(Choice("files", "Yes, but leave git as it is", labels))
    return choices
