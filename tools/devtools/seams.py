"""The seam graph: who defines, provides and consumes each service."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from devtools.packages import Package


@dataclass(frozen=True)
class Seam:
    service: str
    definition: Package
    providers: list[Package]
    consumers: list[Package]


def read_seams(packages: Sequence[Package]) -> list[Seam]:
    # The conformance kit uses every service, which would hide one that nothing else does.
    product = [package for package in packages if package.name != "dsh-testing"]
    return [
        Seam(
            service,
            definition,
            providers=[package for package in product if service in package.provides],
            consumers=[package for package in product if service in package.uses],
        )
        for definition in product
        for service in sorted(definition.defines)
    ]


def loose_ends(seams: Sequence[Seam]) -> Iterator[str]:
    for seam in seams:
        if not seam.providers:
            yield f"{seam.service} ({seam.definition.name}) has no provider"
        if not seam.consumers:
            yield f"{seam.service} ({seam.definition.name}) has no consumer"


def _graph(seams: Sequence[Seam]) -> list[str]:
    edges = [
        f"    {built.service} --> {used.service}"
        for built in seams
        for used in seams
        if built is not used
        and used.service != "Launch"
        and any(p.role == "provider" and p in used.consumers for p in built.providers)
    ]
    return ["```mermaid", "graph LR", *edges, "```"]


def seams_page(seams: Sequence[Seam]) -> str:
    def links(*packages: Package) -> str:
        return ", ".join(
            f"[{package.name}](../packages/{package.folder.parent.name}/{package.name})"
            for package in packages
        )

    rows = [
        f"| `{s.service}` | {links(s.definition)} | {links(*s.providers)} | {links(*s.consumers)} |"
        for s in seams
    ]
    lines = [
        "<!-- Written by tools/sync. -->",
        "# Seams",
        "",
        "Who defines, provides and consumes each service. See [Architecture](architecture.md).",
        "",
        "| Service | Definition | Providers | Consumers |",
        "|---|---|---|---|",
        *rows,
        "",
        "An arrow means that some provider of one service uses the other.",
        "",
        *_graph(seams),
    ]
    return "\n".join(lines) + "\n"
