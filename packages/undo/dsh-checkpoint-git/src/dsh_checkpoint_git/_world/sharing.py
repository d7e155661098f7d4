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
SCRIPT_BYTES, MOST_COPIED_PATHS = 1 << 16, 500


def is_cache(name: str) -> bool:
    return name.startswith((".", "__")) and (name in OUTPUTS or name.endswith("_cache"))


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
        self.shared: set[str] = set()
        self.mention = re.compile(re.escape(tree) + r"(?![^/\s:;'\"])")

    def left_out(self, path: str) -> None:
        above, _, name = path.rpartition("/")
        if name.lower() == ".git" or name in OUTPUTS or any(map(is_cache, path.split("/"))):
            return
        if name == "pyvenv.cfg" and above:  # uv's holds a .gitignore, and may be in no other.
            path = above
        elif status(self.tree, f"{above}/pyvenv.cfg".lstrip("/")):
            return
        seen = status(self.tree, path)
        if status(self.tree, f"{path}/pyvenv.cfg"):
            self.has_venv = True
            self.mirror(path, IN_VENV)
        elif name == "node_modules" and seen and stat.S_ISDIR(seen.st_mode):
            self.mirror(path, IN_NODE_MODULES)
        else:
            self.copy_some(path)

    def copy_some(self, top: str) -> None:
        """Tests write to folders such as `logs`, so a little of each is really copied."""
        waiting, paths, size = [top], MOST_COPIED_PATHS, self.store.settings["max_file_bytes"]
        for path in waiting:
            if not (seen := status(self.tree, path)) or self.is_hidden(path):
                continue
            is_folder = stat.S_ISDIR(seen.st_mode)
            names = names_in(self.tree, path) if is_folder else []
            if is_folder and (path == top or len(names) <= paths):
                os.makedirs(f"{self.copy}/{path}", 0o755, exist_ok=True)
                waiting += [f"{path}/{name}" for name in sorted(names) if not is_cache(name)]
                paths -= len(names)
            elif self.place(path, size if paths >= 0 else -1, top):
                size -= seen.st_size

    def surroundings(self, inside: str) -> None:
        """The rest of the repository, where a package finds its siblings and their settings."""
        while inside:
            inside, _, own = inside.rpartition("/")
            for name in set(names_in(self.tree, inside)) - {own, ".git"}:
                path = os.path.join(inside, name)
                if name == "node_modules" or status(self.tree, f"{path}/pyvenv.cfg"):
                    self.left_out(path)
                else:
                    self.place(path, SCRIPT_BYTES, path)

    def mirror(self, top: str, opened: re.Pattern[str], below: str = "") -> None:
        """A directory of its own, so that tools can add to it, with a link for each entry."""
        folder = f"{top}/{below}".rstrip("/")
        if self.is_hidden(folder):
            return
        os.makedirs(f"{self.copy}/{folder}", 0o755, exist_ok=True)
        for name in names_in(self.tree, folder):
            path, within = f"{folder}/{name}", os.path.join(below, name)
            seen = status(self.tree, path) if opened.fullmatch(within) else None
            if seen and stat.S_ISDIR(seen.st_mode):
                self.mirror(top, opened, within)
            elif not is_cache(name):
                is_script = opened is IN_VENV or below == ".bin"
                self.place(path, SCRIPT_BYTES if is_script else -1, top, redirects=True)

    def place(self, path: str, largest: int, top: str, *, redirects: bool = False) -> bool:
        """Whether a file was copied. One over `largest` bytes is linked, and so shares `top`."""
        original, target = f"{self.tree}/{path}", f"{self.copy}/{path}"
        seen = status(self.tree, path)
        if not seen or self.is_hidden(path) or os.path.lexists(target):
            return False
        if (data := content(self.tree, path, largest)) is None:
            if stat.S_ISDIR(seen.st_mode) or stat.S_ISREG(seen.st_mode):
                os.symlink(original, target)
                self.shared.add(f"{self.tree}/{top}")
            return False
        if stat.S_ISLNK(seen.st_mode):
            os.symlink(self.redirected(os.fsdecode(data)), target)
            return False
        if redirects and b"\0" not in data:
            data = os.fsencode(self.redirected(os.fsdecode(data)))
        flags = os.O_WRONLY | os.O_CREAT | os.O_EXCL
        with open(os.open(target, flags, seen.st_mode & 0o777), "wb") as file:
            file.write(data)
        # Older than the copy's sources, or make would take a stale object file for a fresh one.
        os.utime(target, ns=(seen.st_atime_ns, seen.st_mtime_ns))
        return True

    def is_hidden(self, path: str) -> bool:
        return is_hidden(self.store, f"{self.tree}/{path}")

    def redirected(self, text: str) -> str:
        return self.mention.sub(lambda _: self.copy, text)

    def variables(self) -> dict[str, str]:
        named = (name for name in os.environ if name not in ("PWD", "OLDPWD", "HOME", "_"))
        changed = {name: self.redirected(os.environ[name]) for name in named}
        changed = {name: value for name, value in changed.items() if value != os.environ[name]}
        # A dependency runs from the original's folder, and may ask for one of the project's own.
        linked = sorted((p for p in self.shared if p.endswith("/node_modules")), key=len)[:1]
        if linked:
            own = changed.get("NODE_PATH") or os.environ.get("NODE_PATH")
            changed["NODE_PATH"] = ":".join(filter(None, [own, *map(self.redirected, linked)]))
        if self.has_venv:  # Or uv would install the project again, for its new path.
            changed["UV_NO_SYNC"] = "1"
        return changed
