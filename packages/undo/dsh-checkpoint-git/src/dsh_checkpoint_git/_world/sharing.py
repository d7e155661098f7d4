"""What a copy gets of the paths that checkpoints leave out, such as installed dependencies.

They are mostly links to the original, which a sandbox keeps read-only. An installation also names
the project's own code by its path. That must lead into the copy, or tests would run the original.
"""

from __future__ import annotations

import os
import re
import stat

from dsh_checkpoint_git._world.places import is_hidden
from dsh_checkpoint_git._world.store import Folder, Store, content, status
from dsh_checkpoint_git._world.watch import REBUILT_NAMES

# What a build writes is made anew, since the original's is read-only and knows its own path.
OUTPUTS = (REBUILT_NAMES - {"node_modules", ".venv", "venv"}) | {".vite", ".vite-temp"}
# The folders of an installation in which something may name the project.
IN_VENV = re.compile(r"bin|lib(64)?(/[^/]+(/site-packages)?)?")
IN_NODE_MODULES = re.compile(r"\.bin|@[^/]+")
SCRIPT_BYTES = 1 << 16


def names_in(root: str, path: str) -> list[str]:
    try:
        with Folder(root, path) as fd:
            return os.listdir(fd)
    except OSError:
        return []


class Sharing:
    """Paths are relative to `tree`, of which `copy` is the copy. No link is followed."""

    def __init__(self, store: Store, tree: str, copy: str) -> None:
        self.store, self.tree, self.copy = store, tree, copy
        self.has_venv = False
        self.mention = re.compile(re.escape(tree) + r"(?![^/\s:;'\"])")

    def left_out(self, path: str) -> None:
        name = os.path.basename(path)
        if name.lower() == ".git" or name in OUTPUTS or name.endswith("_cache"):
            return
        if status(self.tree, f"{path}/pyvenv.cfg"):
            self.has_venv = True
            self.mirror(path, IN_VENV)
        elif (seen := status(self.tree, path)) and stat.S_ISDIR(seen.st_mode):
            self.mirror(path, IN_NODE_MODULES)
        else:
            self.place(path, self.store.settings["max_file_bytes"])

    def surroundings(self, inside: str) -> None:
        """The rest of the repository, where a package finds its siblings and their settings."""
        while inside:
            inside, _, own = inside.rpartition("/")
            for name in set(names_in(self.tree, inside)) - {own, ".git"}:
                path = os.path.join(inside, name)
                if name == "node_modules" or status(self.tree, f"{path}/pyvenv.cfg"):
                    self.left_out(path)
                else:
                    self.place(path, SCRIPT_BYTES)

    def mirror(self, top: str, opened: re.Pattern[str], below: str = "") -> None:
        """A directory of its own, so that tools can add to it, with a link for each entry."""
        folder = f"{top}/{below}".rstrip("/")
        if is_hidden(self.store, f"{self.tree}/{folder}"):
            return
        os.makedirs(f"{self.copy}/{folder}", 0o755, exist_ok=True)
        for name in names_in(self.tree, folder):
            path, within = f"{folder}/{name}", os.path.join(below, name)
            seen = status(self.tree, path) if opened.fullmatch(within) else None
            if seen and stat.S_ISDIR(seen.st_mode):
                self.mirror(top, opened, within)
            elif not (name in OUTPUTS and name.startswith((".", "_"))):
                is_script = opened is IN_VENV or below == ".bin"
                self.place(path, SCRIPT_BYTES if is_script else -1, redirects=True)

    def place(self, path: str, largest: int, *, redirects: bool = False) -> None:
        """A copy of a link or of a file up to `largest` bytes, and otherwise a link to it."""
        original, target = f"{self.tree}/{path}", f"{self.copy}/{path}"
        if is_hidden(self.store, original) or not (seen := status(self.tree, path)):
            return
        if (data := content(self.tree, path, largest)) is None:
            if stat.S_ISDIR(seen.st_mode) or stat.S_ISREG(seen.st_mode):
                os.symlink(original, target)
        elif stat.S_ISLNK(seen.st_mode):
            os.symlink(self.redirected(os.fsdecode(data)), target)
        else:
            if redirects and b"\0" not in data:
                data = os.fsencode(self.redirected(os.fsdecode(data)))
            flags = os.O_WRONLY | os.O_CREAT | os.O_EXCL
            with open(os.open(target, flags, seen.st_mode & 0o777), "wb") as file:
                file.write(data)

    def redirected(self, text: str) -> str:
        return self.mention.sub(lambda _: self.copy, text)

    def variables(self) -> dict[str, str]:
        named = (name for name in os.environ if name not in ("PWD", "OLDPWD", "HOME", "_"))
        changed = {name: self.redirected(os.environ[name]) for name in named}
        changed = {name: value for name, value in changed.items() if value != os.environ[name]}
        if sources := self.editable_sources():
            own = changed.get("PYTHONPATH") or os.environ.get("PYTHONPATH")
            changed["PYTHONPATH"] = os.pathsep.join(filter(None, [own, *sources]))
        if self.has_venv:  # Or uv would install the project again, for its new path.
            changed["UV_NO_SYNC"] = "1"
        return changed

    def editable_sources(self) -> list[str]:
        """The copy's folders that a Python on PATH, such as conda's, imports from the original."""
        from glob import escape, glob

        folders = [*os.get_exec_path(), os.path.expanduser("~/.local/bin")]
        paths = re.compile(self.mention.pattern + r"[^'\"\n]*")
        found: list[str] = []
        for prefix in dict.fromkeys(map(os.path.dirname, folders)):
            if os.path.exists(prefix + "/pyvenv.cfg") and self.mention.match(prefix):
                continue  # Its mirror leads into the copy.
            packages = f"{escape(prefix)}/lib/python*/site-packages"
            for file in (*glob(f"{packages}/*.pth"), *glob(f"{packages}/__editable__*.py")):
                text = os.fsdecode(content("/", os.path.realpath(file), SCRIPT_BYTES) or b"")
                # A finder names each package, and a .pth file the folder that holds them.
                named = map(self.redirected, paths.findall(text))
                found += map(os.path.dirname, named) if file.endswith(".py") else named
        return list(dict.fromkeys(found))
