"""Narrow grants, as a model writes them."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from pydantic import JsonValue

from dsh_kernel import DshError
from dsh_network import HostRule


@dataclass
class Grants:
    hosts: list[HostRule] = field(default_factory=list)
    ports: list[int] = field(default_factory=list)
    reads: list[str] = field(default_factory=list)
    writes: list[str] = field(default_factory=list)

    @property
    def texts(self) -> JsonValue:
        lists: list[Iterable[object]] = [self.hosts, self.ports, self.reads, self.writes]
        kinds = zip(("host", "port", "read", "write"), lists, strict=True)
        return [f"{kind}:{each}" for kind, values in kinds for each in values]


def parse_grants(texts: Iterable[str]) -> Grants:
    grants = Grants()
    for text in texts:
        kind, _, value = text.partition(":")
        try:
            if kind == "host":
                grants.hosts.append(HostRule.parse(value))
            elif kind == "port" and value.isdecimal() and 0 < int(value) < 1 << 16:
                grants.ports.append(int(value))
            elif kind in ("read", "write") and value.isprintable() and value.strip():
                (grants.reads if kind == "read" else grants.writes).append(value)
            else:
                raise ValueError(
                    f"{text[:200]!r} is not host:NAME, port:N, read:PATH or write:PATH"
                )
        except ValueError as error:
            raise DshError("INVALID_ARGS", f"sandbox_grants: {error}") from None
    return grants
