"""The messages that wait in a session's log."""

from collections.abc import Collection

from dsh_llm import Message
from dsh_session import INBOX, InboxSpliced, Session


def queued(session: Session) -> list[Message]:
    return [message for queue in session.project(INBOX).values() for message in queue]


def withdraw(session: Session, ids: Collection[str], instead: Message | None = None) -> None:
    """Take back those of these messages that still wait. `instead` takes the place of each."""
    new = (instead,) if instead else ()
    for target, queue in session.project(INBOX).items():
        for at in reversed([index for index, each in enumerate(queue) if each.id in ids]):
            session.append(
                InboxSpliced(
                    target=target, start=at, removed_count=1, inserted=new, outcome="canceled"
                )
            )


def reminder(session: Session) -> str | None:
    """For whoever resumes it, so that nothing reaches the model unannounced."""
    if not (typed := [each for each in queued(session) if each.source.kind == "user"]):
        return None
    first = " ".join(typed[0].text[:1000].split())
    more = f" (and {len(typed) - 1} more)" if typed[1:] else ""
    shown = first if len(first) <= 80 else f"{first[:79]}…"
    return f'Queued when this session closed, and sent with your next message: "{shown}"{more}'
