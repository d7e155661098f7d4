"""Changing an environment through uv, wholly or not at all."""

import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from itertools import product
from pathlib import Path
from urllib.parse import parse_qs, urlsplit

from dsh_installer._environment import UMBRELLA, Environment, InstallError, name_in, origin_of
from dsh_installer._guard import guarded
from dsh_installer._requests import path_in, private_names, requirement_for, url_for
from dsh_installer._shipped import Shipped

_REPORT = "import sys; from dsh_cli._added import report; report(sys.argv[1:])"


class _HeldBackError(InstallError):
    pass


class Installer:
    def __init__(
        self, prefix: Path, uv: str, env: Mapping[str, str], on_notice: Callable[[str], None]
    ) -> None:
        if not (prefix / "pyvenv.cfg").exists():
            raise InstallError(
                f"{prefix} is not a virtual environment, so dsh does not change it. "
                "To give dsh one of its own, run this in a clone of dsh: python3 tools/install"
            )
        self._before = Environment(prefix)
        self._uv, self._env, self._on_notice = uv, env, on_notice
        self._store = prefix / "share/dsh-wheels"

    def add(self, words: Sequence[str]) -> str:
        """Install extras, shipped names, folders or git URLs. Returns how to turn them on."""
        with self._before.restored_on_failure():
            shipped = self._shipped()
            # What is installed stays at its version, unless the newcomer needs another.
            pins = [pin for pin in shipped.pins if name_in(pin) not in self._before.installed]
            return self._install(words, shipped, pins)

    def upgrade(self, build: Callable[[Path], str], words: Sequence[str] = ()) -> str:
        """Install or replace dsh itself. `build` fills a folder with wheels, and gives the version.

        The extras and plugins that the environment has are kept, and `words` are added.
        """
        with self._before.restored_on_failure(), tempfile.TemporaryDirectory() as scratch:
            version = build(Path(scratch))
            shipped = self._kept(Path(scratch), version)
            if retired := self._before.built_together - shipped.paths.keys():
                self._run([self._uv, "pip", "uninstall", *self._target, *retired])
                self._before = Environment(self._before.prefix)
            report = self._install(words, shipped, shipped.pins, UMBRELLA)
        for folder in self._store.iterdir():
            if folder.name != version:
                shutil.rmtree(folder)
        self._warn_of_broken(self._before.dependents - shipped.paths.keys())
        return report

    def _warn_of_broken(self, kept: Collection[str]) -> None:
        """Not a failure, as the mended plugin may need the new dsh."""
        for name in sorted(kept):
            try:
                self._report([name])
            except InstallError as error:
                self._on_notice(
                    f"Warning: {name} does not load with this version of dsh. {error}\n"
                    f"Add a version that does, or run: dsh plugins remove {name}"
                )

    def remove(self, words: Sequence[str]) -> list[str]:
        """Uninstall extras or plugins, and return the distributions. Their libraries stay."""
        before = self._before
        named = {word: self._installed_as(word) for word in words}
        going = set[str]().union(*named.values()) - {UMBRELLA}
        while needed := {name for name in going if before.needing(name) - going}:
            going -= needed
        for word, names in named.items():
            if not names & going:
                users = sorted({user for name in names for user in before.needing(name)} - going)
                raise InstallError(f'"{word}" stays, because {(users or ["dsh"])[0]} needs it.')
        with before.restored_on_failure():
            self._run([self._uv, "pip", "uninstall", *self._target, *going])
            self._report(())
        return sorted(going)

    def _installed_as(self, word: str) -> set[str]:
        before = self._before
        if url := url_for(word):
            if names := set(_installed_from(url, before)):
                return names
        elif word in before.offered_extras:
            names = before.members(word) & before.installed.keys()
            if word in before.extras or any(not before.needing(name) - names for name in names):
                return names
        elif names := {name_in(word), f"dsh-{word}"} & before.installed.keys() or {
            name for name in before.dependents if word in before.installed[name].entry_points.names
        }:
            return names
        raise InstallError(f'"{word}" is not installed. `dsh plugins` lists the plugins that are.')

    @property
    def _target(self) -> list[str]:
        return ["--quiet", "--python", str(self._before.python)]

    def _install(self, words: Sequence[str], shipped: Shipped, pins: list[str], *more: str) -> str:
        before = self._before
        wanted = [requirement_for(word, shipped) for word in words]
        present = before.installed.keys() & shipped.paths.keys()
        others = before.dependents - present
        # Naming all that is there makes uv refuse whatever would break some of it.
        kept = [*present, *others, *more]
        kept += [f"{UMBRELLA}[{extra}]" for extra in before.extras if extra in shipped.extras]
        if shipped.is_checkout:
            kept += _editable(shipped, present)
        try:
            self._resolve_and_install(kept, wanted, shipped, pins)
        except InstallError as error:
            is_all_ours = not others and all(name_in(each) in shipped.paths for each in wanted)
            if is_all_ours or isinstance(error, _HeldBackError):
                raise
            self._resolve_and_install(kept, wanted, shipped, [])
            self._on_notice(
                "A plugin needs other versions of some libraries than dsh is tested on."
            )
        after = Environment(before.prefix)
        new = after.installed.keys() - before.installed.keys()
        if shipped.is_checkout and (copies := _editable(shipped, new & shipped.paths.keys())):
            self._resolve_and_install(["--no-deps", *copies], [], shipped, [])
        asked = _asked_for(words, wanted, after)
        added = new | (set(map(name_in, asked)) & after.installed.keys())
        # An upgrade goes ahead even if dsh now ships a name that a kept plugin has.
        _refuse_clashes(added - shipped.paths.keys() if more else added, after, shipped)
        return self._report(asked)

    def _resolve_and_install(
        self, kept: list[str], wanted: list[str], shipped: Shipped, pins: list[str]
    ) -> None:
        installed = self._before.installed
        # A name that came from a folder or from git is not the same package on an index.
        private = {name for name in installed if origin_of(installed[name])}
        private.update(*(private_names(path_in(w)) for w in wanted if w.startswith("file:")))
        private -= {name_in(each) for each in wanted}
        lines = [*pins, *(f"{name} @ {path.as_uri()}" for name, path in shipped.paths.items())]
        with (
            self._before.scratch() as scratch,
            guarded(self._env, private) as (env, held),
        ):
            Path(scratch, "constraints.txt").write_text("\n".join(lines), encoding="utf-8")
            # A plugin's own `tool.uv.sources` could name an index, and so go round the guard.
            options = ["--no-sources", "--compile-bytecode", "--constraints", "constraints.txt"]
            argv = [self._uv, "pip", "install", *self._target, *options, *kept, *wanted]
            try:
                self._run(argv, env, scratch)
            except InstallError as error:
                if unknown := sorted(held - installed.keys() - shipped.paths.keys()):
                    raise _HeldBackError(
                        f"This needs {', '.join(unknown)}, which dsh does not ship. No index is "
                        "asked for a dsh name or for one in a plugin's `tool.uv.sources`, as it "
                        "may be a stranger's there. Give its folder or git URL as well."
                    ) from None
                # uv takes the guard's refusals for a wrong password, and says so.
                guard = env["UV_INDEX"].split()[0]
                said = (line for line in str(error).splitlines() if guard not in line)
                raise InstallError("\n".join(said).strip() or str(error)) from None

    def _report(self, names: Collection[str]) -> str:
        """It comes from the changed environment, and so proves that dsh still starts there."""
        return self._run([str(self._before.python), "-I", "-c", _REPORT, *names]).strip()

    def _shipped(self) -> Shipped:
        """Those that go with the installed dsh, from wherever that came."""
        ours = self._before.installed["dsh-installer"]
        origin = origin_of(ours)
        path = path_in(origin.get("url", ""))
        if "vcs_info" in origin:
            return self._from_git(origin["url"], origin["vcs_info"]["commit_id"])
        if "dir_info" in origin and path.match("packages/*/dsh-installer") and path.exists():
            return Shipped.in_checkout(path.parents[2])
        for folder in (self._store / ours.version, *([path.parent] if origin else [])):
            if shipped := Shipped.in_wheels(folder, ours.version):
                return shipped
        raise InstallError(
            f"The wheels that dsh {ours.version} was installed from are gone. Run this in a clone "
            f"of dsh, and then try again: python3 tools/install --into {self._before.prefix}"
        )

    def _from_git(self, url: str, commit: str) -> Shipped:
        with tempfile.TemporaryDirectory() as scratch:
            try:
                self._run(["git", "init", "--quiet"], cwd=scratch)
                self._run(["git", "fetch", "--quiet", "--depth=1", "--", url, commit], cwd=scratch)
            except InstallError as error:
                raise InstallError(
                    f"dsh's packages could not be fetched from {url}. {error}\nRun this in a clone "
                    "of dsh, and then try again: python3 tools/install"
                ) from None
            self._run(["git", "checkout", "--quiet", commit], cwd=scratch)
            path = f"{Path(self._uv).parent}{os.pathsep}{self._env.get('PATH', '')}"
            self._run([sys.executable, "tools/wheels"], {**self._env, "PATH": path}, scratch)
            (wheel,) = Path(scratch).glob("dist/dsh_harness-*.whl")
            return self._kept(wheel.parent, wheel.name.split("-")[1])

    def _kept(self, wheels: Path, version: str) -> Shipped:
        """Keeps the wheels in the environment, so that later additions need no clone."""
        shutil.copytree(wheels, self._store / version, dirs_exist_ok=True)
        shipped = Shipped.in_wheels(self._store / version, version)
        assert shipped
        return shipped

    def _run(
        self, argv: list[str], env: Mapping[str, str] | None = None, cwd: str | None = None
    ) -> str:
        """Not in the current directory, where a cloned repository's uv.toml would count."""
        try:
            done = subprocess.run(
                argv,
                cwd=cwd or self._before.prefix,
                env=env or self._env,
                stdin=subprocess.DEVNULL,
                capture_output=True,
                encoding="utf-8",
                errors="replace",
            )
        except FileNotFoundError:
            raise InstallError(f"{argv[0]} was not found. Install it, or put it on PATH.") from None
        if done.returncode:
            raise InstallError(done.stderr.strip() or f"{argv[0]} ended with {done.returncode}.")
        return done.stdout


def _refuse_clashes(added: Collection[str], after: Environment, shipped: Shipped) -> None:
    claims = {name: after.claims(name) for name in after.installed}
    for name, other in product(sorted(added), claims):
        are_ours = {name, other} <= shipped.paths.keys()
        if name != other and not are_ours and (both := claims[name] & claims[other]):
            raise InstallError(
                f"{name} has {min(both)}, and so does {other}. "
                "Give it another name in the plugin's pyproject.toml."
            )


def _editable(shipped: Shipped, names: Collection[str]) -> list[str]:
    return [f"--editable={shipped.paths[name]}" for name in names]


def _asked_for(words: Sequence[str], wanted: Sequence[str], after: Environment) -> list[str]:
    """What the words stand for, in the form that the report takes."""
    names: list[str] = []
    for word, requirement in zip(words, wanted, strict=True):
        if "://" in requirement:
            names += _installed_from(requirement, after)
        elif requirement.startswith(f"{UMBRELLA}["):
            names.append(requirement)
        else:
            names.append(f"{name_in(requirement)}:{word}")
    return names


def _installed_from(url: str, environment: Environment) -> Iterator[str]:
    asked = (path_in(url), parse_qs(urlsplit(url).fragment).get("subdirectory", [""])[0])
    for name, each in environment.installed.items():
        origin = origin_of(each)
        if origin and (path_in(origin["url"]), origin.get("subdirectory", "")) == asked:
            yield name
