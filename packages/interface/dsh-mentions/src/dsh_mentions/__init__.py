"""Attaches the small files and the images that a message names with @."""

import re
from collections.abc import AsyncIterator

from dsh_agent import PRE_STEP, PreStep, Rejected, StepInput
from dsh_kernel import Events, Next, plugin

__all__ = ["mentions"]

_MENTION = r'(?<![^\s(])@(?:"([^"\n]{1,1000})"|([^\s"]{1,1000}))'


async def _attach(step: PreStep, rest: Next[PreStep, StepInput]) -> StepInput:
    messages = await rest(step)
    # A subagent's prompt is written by a model, which has tools for this.
    if isinstance(messages, Rejected) or step.agent.session.header.delegation_depth:
        return messages
    said = (each.text for each in messages if each.source.kind == "user" and "@" in each.text)
    names = ["".join(found) for text in said for found in re.findall(_MENTION, text)]
    if not names:
        return messages
    from dsh_mentions._files import attached

    return (*messages, *await attached(step.agent, names))


@plugin
async def mentions(events: Events) -> AsyncIterator[None]:
    with events.around(PRE_STEP, _attach):
        yield
