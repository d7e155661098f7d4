"""The part of a session that a task repeats, as far as the log tells."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from dsh_checkpoint import CheckpointSaved
from dsh_kernel import DshError
from dsh_llm import Image
from dsh_session import SessionEvent, SessionPersistence, StoredLog, WorkspaceMoved
from dsh_session_task._checks import Check, found_check
from dsh_transcript import Answer, Entry, Other, Prompt, Transcript, TurnStart


class Episode(NamedTuple):
    session: str
    turns: Sequence[int]
    is_whole: bool
    follows_others: bool
    """Whether the model knew earlier turns, which the task's agent will not."""
    prompt: str
    has_images: bool
    check: Check | None
    root: str
    """The workspace that the checkpoints belong to."""
    start: str
    end: str | None
    model: str | None
    """The last that answered, as `PROVIDER/MODEL`."""


async def episode_of(
    store: SessionPersistence, log: StoredLog, wanted: range | None = None
) -> Episode:
    """The `wanted` turns, or all. Undone turns are left out, unless no other is wanted.

    Raises `INVALID_BOUNDARY` or `CHECKPOINT_MISSING`.
    """
    transcript = Transcript(log.events)
    turns = _by_turn(transcript.entries)
    standing = [number for number in turns if number not in transcript.undone_turns]
    numbers = _chosen(log, list(turns), standing, wanted)
    entries = [entry for number in numbers for entry in turns[number]]
    (first, start), (last, end) = _checkpoints(entries)
    root = await _root_at(store, log, first)
    if root != await _root_at(store, log, last):
        message = "The session moved to another workspace. Name turns on one side with --turn."
        raise DshError("INVALID_BOUNDARY", message)
    worktree = log.header.worktree
    places = [root, worktree.checkout] if worktree else [root]
    messages = [entry.message for entry in entries if isinstance(entry, Prompt)]
    sources = [entry.message.source for entry in entries if isinstance(entry, Answer)]
    check = found_check(transcript.entries, entries, lambda text: _relative(text, places))
    return Episode(
        session=log.header.id,
        turns=numbers,
        is_whole=wanted is None,
        follows_others=any(number < numbers[0] for number in standing),
        prompt=_relative("\n\n".join(each.text for each in messages if each.text), places),
        has_images=any(isinstance(block, Image) for each in messages for block in each.content),
        check=check,
        root=root,
        start=str(start.name),
        end=end.name_at_end,
        model=f"{sources[-1].provider}/{sources[-1].model}" if sources else None,
    )


def _by_turn(entries: Sequence[Entry]) -> dict[int, list[Entry]]:
    turns: dict[int, list[Entry]] = {}
    current: list[Entry] = []
    for entry in entries:
        if isinstance(entry, TurnStart):
            current = turns[entry.turn] = []
        current.append(entry)
    return turns


def _chosen(log: StoredLog, had: list[int], standing: list[int], wanted: range | None) -> list[int]:
    if log.header.delegation_depth:
        message = f"This is a subagent's session. Name its parent, {log.header.parent_session}."
        raise DshError("INVALID_BOUNDARY", message)
    if not had:
        raise DshError("INVALID_BOUNDARY", f"{log.header.id} has no turn. Name another session.")
    if wanted and wanted[-1] > had[-1]:
        message = f"The last turn of {log.header.id} is {had[-1]}. Name no later one with --turn."
        raise DshError("INVALID_BOUNDARY", message)
    numbers = [number for number in had if wanted is None or number in wanted]
    return [number for number in numbers if number in standing] or numbers


def _checkpoints(entries: Sequence[Entry]) -> list[tuple[int, CheckpointSaved]]:
    saved = [
        (entry.seq, entry.record)
        for entry in entries
        if isinstance(entry, Other) and isinstance(entry.record, CheckpointSaved)
    ]
    if not (saved and saved[0][1].name):
        raise DshError(
            "CHECKPOINT_MISSING",
            "The files before these turns were not recorded: the turns changed nothing, or undo "
            "was off. Name another session, or other turns with --turn.",
        )
    return [saved[0], saved[-1]]


async def _root_at(store: SessionPersistence, log: StoredLog, seq: int) -> str:
    """A fork may work elsewhere than the turns that it copied did."""
    seen = {log.header.id}
    while seq < (log.header.seed_length or 0) and (parent := log.header.parent_session):
        if parent in seen:
            break
        seen.add(parent)
        try:
            log = await store.inspect(parent)
        except DshError as error:
            if error.code != "SESSION_NOT_FOUND":
                raise
    if root := _moved_from(log.events[seq:]) or log.header.cwd:
        return root
    raise DshError("CHECKPOINT_MISSING", "The session has no workspace. Name another.")


def _moved_from(events: Sequence[SessionEvent]) -> str | None:
    records = (event.record for event in events)
    return next((each.previous for each in records if isinstance(each, WorkspaceMoved)), None)


def _relative(text: str, places: Sequence[str]) -> str:
    """An attempt works in a copy, and the original holds the answer."""
    for place in places:
        text = re.sub(rf"(?<![\w./~-]){re.escape(place)}(?![\w-]|\.\w)", ".", text)
    return text
