"""Skills as the model reads them."""

import re

from dsh_skill import Catalog, Skill

MAX_DESCRIPTION_CHARS = 500
MAX_LISTING_CHARS = 24_000

WITHDRAWN = "<available_skills>\nThere are none any more.\n</available_skills>"
_OPENING = "When one of these fits the task, load it with the skill tool before you start."


def listing(catalog: Catalog) -> str | None:
    """Descriptions shrink to share the budget, so that every name is listed."""
    if not (skills := [skill for skill in catalog.skills.values() if skill.for_model]):
        return None
    width = min(MAX_DESCRIPTION_CHARS, MAX_LISTING_CHARS // len(skills))
    lines = (f"- {skill.name}: {skill.description[:width]}" for skill in skills)
    return enclosed("available_skills", "", "\n".join([_OPENING, *lines]))


def content(skill: Skill, arguments: str | None = None) -> str:
    where = (
        f"Its relative paths start at {skill.directory}"
        if skill.directory
        else "Any other files of this skill are out of your reach."
    )
    body = skill.body if arguments is None else skill.body.replace("$ARGUMENTS", arguments)
    return enclosed("skill_content", f' name="{skill.name}"', f"{where}\n\n{body}")


def enclosed(tag: str, attributes: str, text: str) -> str:
    escaped = re.sub(rf"<(?=\s*/\s*{tag})", "&lt;", text, flags=re.IGNORECASE)
    return f"<{tag}{attributes}>\n{escaped}\n</{tag}>"
