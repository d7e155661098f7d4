"""The rows of `dsh doctor`."""

from dsh_launch import Finding
from dsh_markdown_files import unused_keys
from dsh_skill import Skills


async def examine(skills: Skills) -> list[Finding]:
    catalog, findings = await skills.catalog(), []
    for subject, are_commands in (("skills", False), ("commands", True)):
        found = [each for each in catalog.skills.values() if bool(each.command) == are_commands]
        if found:
            findings.append(Finding("ok", subject, f"{len(found)} found"))
        findings += unused_keys(subject, ((each.location, each.unused_keys) for each in found))
    remedy = "It is left out until you correct it."
    for each in catalog.broken:
        detail = f"{each.location}: {each.reason}"
        findings.append(Finding("warning", f"{each.kind}s", detail, remedy))
    return findings
