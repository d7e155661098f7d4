"""A git that runs no program that the repository names.

Its common directory is a private one, with links to the repository's data and a config that dsh
writes. So a setting has effect only if it is listed here. Use no command that enters a submodule
(`add`, `status`, `diff-files`, `merge`): git would obey that one's own config.
"""

from __future__ import annotations

import os
import re
import shlex
import shutil
import subprocess
import tempfile
from typing import Iterable, Sequence

from dsh_worktree_git._world.repository import (
    Checkout,
    RefusalError,
    invalid,
    require_plain,
    within,
    write,
)

_OBEYED = re.compile(
    r"(user|author|committer)\.(name|email)|extensions\.objectformat|index\.sparse"
    r"|core\.(repositoryformatversion|filemode|symlinks|ignorecase|precomposeunicode|autocrlf|eol"
    r"|sharedrepository|excludesfile|attributesfile|sparsecheckout|sparsecheckoutcone)"
)
_SHARED = ("objects", "refs", "packed-refs", "shallow", "info/exclude", "info/attributes")
_IDENTITY = re.compile(r"GIT_(AUTHOR|COMMITTER)_(NAME|EMAIL)|EMAIL|TZ")


class Tools:
    """The programs that may be run, and a directory for private files."""

    def __init__(self, untrusted: Sequence[str], scratch: str) -> None:
        self.scratch = scratch
        self.lfs = _find("git-lfs", untrusted)
        if not (git := _find("git", untrusted)):
            raise invalid("git was not found outside the workspace. Install it.")
        self.git = git


class Git:
    def __init__(self, tools: Tools, checkout: Checkout) -> None:
        require_plain(checkout)
        self.tools, self.checkout, self.tree = tools, checkout, checkout.tree
        self.private = tempfile.mkdtemp(dir=tools.scratch)
        self.complaints = ""
        """What the last command wrote to stderr."""
        theirs = self._their_settings()
        if theirs.get("extensions.refstorage", "files") != "files":
            raise invalid("dsh cannot make worktrees in a repository that uses reftable.")
        named = (re.fullmatch(r"filter\.(.+)\.(clean|smudge|process)", key) for key in theirs)
        self.filters = {found[1] for found in named if found}
        """Those that the user's git would run, and this one does not."""
        settings = self._settings(theirs)
        if tools.lfs and "lfs" in self.filters:
            self.filters.remove("lfs")
            settings.update(_lfs_settings(tools.lfs, checkout.common))
        write(f"{self.private}/config", "".join(_config_line(*each) for each in settings.items()))
        os.mkdir(f"{self.private}/info")
        for name in _SHARED:
            os.symlink(f"{checkout.common}/{name}", f"{self.private}/{name}")
        self.env = {name: value for name, value in os.environ.items() if _IDENTITY.fullmatch(name)}
        self.env.update(
            PATH=f"{os.path.dirname(tools.git)}:{os.defpath}",
            HOME=self.private,
            GIT_DIR=checkout.gitdir,
            GIT_COMMON_DIR=self.private,
            GIT_OBJECT_DIRECTORY=f"{checkout.common}/objects",
            GIT_WORK_TREE=checkout.tree,
            GIT_CONFIG_NOSYSTEM="1",
            GIT_NO_REPLACE_OBJECTS="1",
            GIT_LITERAL_PATHSPECS="1",
            GIT_ALLOW_PROTOCOL="",
        )

    def attempt(self, *arguments: str, feed: str = "") -> tuple[int, str]:
        done = subprocess.run(
            [self.tools.git, *arguments],
            cwd=self.tree,
            env=self.env,
            input=os.fsencode(feed),
            capture_output=True,
        )
        self.complaints = done.stderr.decode(errors="replace").strip()
        return done.returncode, os.fsdecode(done.stdout)

    def __call__(self, *arguments: str, feed: str = "") -> str:
        code, output = self.attempt(*arguments, feed=feed)
        if code:
            raise self.failure(arguments[0])
        return output.rstrip("\n")

    def failure(self, command: str) -> RefusalError:
        why = self.complaints[-1000:]
        return RefusalError("WORKTREE_FAILED", f"git {command} failed in {self.tree}: {why}")

    def names(self, command: str, *arguments: str) -> list[str]:
        return self(command, "-z", *arguments).split("\0")[:-1]

    def commit(self, name: str) -> str | None:
        return self.attempt("rev-parse", "-q", "--verify", f"{name}^{{commit}}")[1].strip() or None

    def contains(self, commit: str, ancestor: str) -> bool:
        return self.attempt("merge-base", "--is-ancestor", ancestor, commit)[0] == 0

    def branch(self) -> str:
        name = self.attempt("symbolic-ref", "-q", "--short", "HEAD")[1].strip()
        return name or "the detached HEAD"

    def submodules(self) -> dict[str, str]:
        """The commit at each path."""
        entries = (line.partition("\t") for line in self.names("ls-files", "--stage"))
        return {path: facts.split()[1] for facts, _, path in entries if facts.startswith("160000")}

    def filtered(self, paths: Iterable[str]) -> dict[str, str]:
        """Those of `paths` whose filter is not run, each with that filter's name."""
        if not self.filters:
            return {}
        found = self("check-attr", "-z", "--stdin", "filter", feed=listed(paths)).split("\0")
        return {path: name for path, name in zip(found[::3], found[2::3]) if name in self.filters}

    def use_a_copy_of_the_index(self) -> None:
        copy = self.env["GIT_INDEX_FILE"] = f"{self.private}/index"
        if os.path.isfile(index := f"{self.checkout.gitdir}/index"):
            shutil.copy2(index, copy)  # With its time, by which git knows what it must read again.

    def _their_settings(self) -> dict[str, str]:
        env = {k: v for k, v in os.environ.items() if not re.match("GIT_(?!CONFIG_)", k)}
        argv = [self.tools.git, f"--git-dir={self.checkout.gitdir}", "config", "--list", "-z"]
        done = subprocess.run(argv, cwd="/", env=env, input=b"", capture_output=True)
        if done.returncode:
            self.complaints = done.stderr.decode(errors="replace").strip()
            raise self.failure("config")
        entries = (each.partition("\n") for each in os.fsdecode(done.stdout).split("\0")[:-1])
        return {key: value if has_value else "true" for key, has_value, value in entries}

    def _settings(self, theirs: dict[str, str]) -> dict[str, str]:
        settings = {key: value for key, value in theirs.items() if _OBEYED.fullmatch(key)}
        folder = os.environ.get("XDG_CONFIG_HOME") or "~/.config"
        for key, name in (("core.excludesfile", "ignore"), ("core.attributesfile", "attributes")):
            settings[key] = os.path.expanduser(settings.get(key, f"{folder}/git/{name}"))
        return {**settings, "core.hookspath": os.devnull, "core.logallrefupdates": "true"}


def listed(paths: Iterable[str]) -> str:
    return "".join(f"{path}\0" for path in paths)


def _lfs_settings(program: str, common: str) -> dict[str, str]:
    return {
        "filter.lfs.process": f"{shlex.quote(program)} filter-process",
        "filter.lfs.required": "true",
        "lfs.storage": f"{common}/lfs",
        # It outranks the tree's own .lfsconfig, which could send a download to any host.
        "lfs.url": f"file://{os.devnull}",
        "lfs.skipdownloaderrors": "true",
    }


def _config_line(key: str, value: str) -> str:
    section, _, name = key.rpartition(".")
    section = re.sub(r"\.(.+)", r' "\1"', section)
    quoted = re.sub(r'(["\\])', r"\\\1", value).replace("\n", r"\n")
    return f'[{section}]\n{name} = "{quoted}"\n'


def _find(name: str, untrusted: Sequence[str]) -> str | None:
    for folder in filter(os.path.isabs, os.environ.get("PATH", os.defpath).split(os.pathsep)):
        program = os.path.join(folder, name)
        if os.path.isfile(program) and os.access(program, os.X_OK):
            places = (folder, os.path.realpath(folder), os.path.realpath(program))
            if not any(within(place, untrusted) for place in places):
                return places[-1]
    return None
