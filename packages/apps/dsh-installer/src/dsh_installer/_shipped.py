"""The packages that dsh ships, installed or not, and where each can be had."""

import tomllib
import zipfile
from importlib.metadata import PathDistribution
from pathlib import Path

from dsh_installer._environment import UMBRELLA, name_in


class Shipped:
    """Either a folder of wheels, or the projects of a checkout."""

    def __init__(self, paths: dict[str, Path], pins: list[str]) -> None:
        self.paths = paths
        self.pins = pins
        """The tested version of everything else."""

    @classmethod
    def in_wheels(cls, folder: Path, version: str) -> "Shipped | None":
        paths = {
            name_in(w.name.partition("-")[0]): w for w in folder.glob(f"dsh_*-{version}-*.whl")
        }
        if UMBRELLA not in paths:
            return None
        listed = folder / "constraints.txt"
        lines = listed.read_text(encoding="utf-8").splitlines() if listed.exists() else []
        return cls(paths, [line for line in lines if " @ " not in line])

    @classmethod
    def in_checkout(cls, root: Path) -> "Shipped":
        projects = root.glob("packages/*/dsh-*/pyproject.toml")
        workspace = tomllib.loads((root / "pyproject.toml").read_text(encoding="utf-8"))
        pins = workspace["tool"]["uv"]["constraint-dependencies"]
        return cls({project.parent.name: project.parent for project in projects}, pins)

    @property
    def is_checkout(self) -> bool:
        return self.paths[UMBRELLA].is_dir()

    @property
    def extras(self) -> list[str]:
        if self.is_checkout:
            return list(self._project(UMBRELLA)["optional-dependencies"])
        return self._wheel(UMBRELLA).metadata.get_all("Provides-Extra", [])

    def holder_of(self, word: str) -> str | None:
        """The distribution of this name, or else the one with such a plugin or command."""
        named = (name for name in (word, f"dsh-{word}") if name in self.paths)
        holding = (name for name in self.paths if word in self._entry_points(name))
        return next(named, None) or next(holding, None)

    def _entry_points(self, name: str) -> set[str]:
        if self.is_checkout:
            groups = self._project(name).get("entry-points", {})
            return {point for points in groups.values() for point in points}
        return {point.name for point in self._wheel(name).entry_points if "dsh." in point.group}

    def _project(self, name: str) -> dict[str, dict[str, list[str]]]:
        text = (self.paths[name] / "pyproject.toml").read_text(encoding="utf-8")
        project: dict[str, dict[str, list[str]]] = tomllib.loads(text)["project"]
        return project

    def _wheel(self, name: str) -> PathDistribution:
        wheel = self.paths[name]
        info = "-".join(wheel.name.split("-")[:2]) + ".dist-info/"
        return PathDistribution(zipfile.Path(wheel, info))
