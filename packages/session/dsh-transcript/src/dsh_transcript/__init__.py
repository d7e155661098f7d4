"""What was said and done in a session, as typed entries. Drawing them is the interface's job."""

from dsh_transcript._calls import Call, Result, call_gist, traits_of
from dsh_transcript._entries import (
    Answer,
    Context,
    Dequeued,
    Entry,
    Notice,
    Other,
    Prompt,
    Rewind,
    StepStart,
    TurnEnd,
    TurnStart,
)
from dsh_transcript._fold import TRANSCRIPT, Transcript, entry_of

__all__ = [
    "TRANSCRIPT",
    "Answer",
    "Call",
    "Context",
    "Dequeued",
    "Entry",
    "Notice",
    "Other",
    "Prompt",
    "Result",
    "Rewind",
    "StepStart",
    "Transcript",
    "TurnEnd",
    "TurnStart",
    "call_gist",
    "entry_of",
    "traits_of",
]
