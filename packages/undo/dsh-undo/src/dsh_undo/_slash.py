"""`/undo` and `/redo`."""

from dsh_checkpoint import Checkpoints
from dsh_slash import Choice, Frontend
from dsh_undo._recorder import workspace_of
from dsh_undo._rewind import Rewind
from dsh_undo._wording import some


async def ask_and_rewind(frontend: Frontend, checkpoints: Checkpoints, *, redo: bool) -> None:
    agent = frontend.agent
    workspace = await workspace_of(agent.scope, agent.session)
    rewind = Rewind(checkpoints, workspace, agent.session, redo=redo)
    await rewind.prepare()
    rows, diff = await rewind.preview()
    if diff:
        frontend.show_diff(diff)
    if rows:
        frontend.show_table(rows)
    for remark in rewind.files.remarks:
        frontend.show(remark)
    choices = [Choice("yes", "Yes", rewind.summary)]
    if rewind.files.edited:
        choices = [
            Choice(
                "yes", "Yes, but keep the files edited since", some(sorted(rewind.files.edited))
            ),
            Choice("overwrite", "Yes, and overwrite them", rewind.summary),
        ]
    answer = await frontend.pick(f"{rewind.title}?", [*choices, Choice("no", "No")])
    if answer in ("yes", "overwrite"):
        frontend.show(await rewind.perform(overwrite=answer == "overwrite"))
