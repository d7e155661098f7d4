"""Git's own ignore rules, for each repository in the workspace and the one around it."""

from __future__ import annotations

import os
import time

from dsh_checkpoint_git._world.places import borrows_hidden, is_hidden, locate, upwards
from dsh_checkpoint_git._world.stamps import has_settled, stamp_of
from dsh_checkpoint_git._world.store import GitError, Store, content, within

TYPE_CHECKING = False
if TYPE_CHECKING:
    from dsh_checkpoint_git._world.stamps import Stamp

    # The stamps of the files that were read, the work tree that the rules start from, its
    # repository, the excludes, the rules above the workspace, and what is tracked all the same.
    Known = tuple[dict[str, Stamp | None], str, tuple[str, str] | None, bytes, bytes, list[str]]

MOST_BYTES = 500_000_000
UNSURE = (0, 0, 0, 0, 0)


def stamp(path: str) -> Stamp | None:
    try:
        seen = stamp_of(os.stat(path))
    except OSError:
        return None
    # A repository's directory changes with every command, and only its presence matters.
    return (seen[0], 0, seen[2], 0, 0) if path.endswith("/.git") and os.path.isdir(path) else seen


class Rules:
    """A top is the root, or a directory with a `.git`. Each has rules of its own."""

    def __init__(self, store: Store, old: dict[str, Known], *, has_files: bool) -> None:
        self.store, self.old, self.has_files = store, old, has_files
        self.known = {
            top: known
            for top, known in old.items()
            if all(stamp(path) == seen for path, seen in known[0].items())
        }
        self.are_as_before = len(self.known) == len(old)
        self.fresh: set[str] = set()

    def of(self, top: str) -> Known:
        if top not in self.known:
            self.known[top] = Reader(self.store).rules(top)
            self.fresh.add(top)
        return self.known[top]

    def have_changed(self, top: str) -> bool:
        return top not in self.old or self.of(top)[1:] != self.old[top][1:]

    def ignored(self, top: str, paths: list[str]) -> set[str]:
        _, tree, _, excludes, above, _ = self.of(top)
        if not (paths and (self.has_files or above or has_patterns(excludes))):
            return set()
        full = {f"{self.store.root}/{path}"[len(tree) + 1 :]: path for path in paths}
        found = ask(self.store, tree, excludes, list(full))
        if found and top not in self.fresh:  # A new rule may name what is tracked.
            del self.known[top]
        tracked = set(self.of(top)[5])
        wanted = self.store.settings["copy_ignored"]
        ignored = {full[path] for path in found if path not in tracked}
        return {path for path in ignored if not (wanted and is_asked_for(path, wanted))}


class Reader:
    def __init__(self, store: Store) -> None:
        self.store, self.began = store, time.time_ns()
        self.stamps: dict[str, Stamp | None] = {}

    def note(self, path: str) -> None:
        seen = stamp(path)
        self.stamps[path] = seen if not seen or has_settled(seen, self.began) else UNSURE

    def read(self, path: str) -> bytes:
        self.note(path)
        real, store = os.path.realpath(path), self.store
        # What is ignored would tell the agent which lines a hidden file has.
        if real != path and within(path, store.untrusted) and is_hidden(store, real):
            return b""
        return content("/", real, MOST_BYTES) or b""

    def rules(self, top: str) -> Known:
        store = self.store
        start = os.path.join(store.root, top).rstrip("/")
        folders = [start] if top else upwards(start)
        for folder in folders:
            self.note(os.path.join(folder, ".git"))
        tree = folders[-1]
        place = locate(store, tree)
        # As git does, we take no stranger's repository above us for our own.
        if not place or (tree != start and os.stat(tree).st_uid != os.stat(start).st_uid):
            return self.stamps, start, None, b"", b"", []
        config = self.read(place[0] + "/config")
        excludes = self.read(self.excludes_file(tree, config))
        excludes += b"\n" + self.read(place[0] + "/info/exclude")
        above = b"\0".join(self.read(folder + "/.gitignore") for folder in folders[1:])
        if tree != start and ask(store, tree, excludes, [os.path.relpath(start, tree)]):
            # Such as a project in a home directory whose settings are kept in git.
            return self.stamps, start, None, b"", b"", []
        return (
            self.stamps,
            tree,
            place,
            excludes,
            above,
            self.tracked(tree, place, excludes, config),
        )

    def excludes_file(self, tree: str, config: bytes) -> str:
        home = os.path.expanduser("~")
        folder = os.environ.get("XDG_CONFIG_HOME") or home + "/.config"
        named = os.environ.get("GIT_CONFIG_GLOBAL")
        files = [named] if named else [home + "/.gitconfig", folder + "/git/config"]
        sources = [(["--file=-"], config)]
        sources += [([f"--file={file}", "--includes"], self.read(file)) for file in files]
        for options, data in sources:
            if b"excludesfile" in data.lower() or b"[include]" in data:
                question = ("config", *options, "--path", "-z", "core.excludesFile")
                try:
                    path = self.store.git(*question, feed=[data], env={"HOME": home})
                except GitError:
                    continue
                file = os.path.join(tree, os.fsdecode(path[:-1]))
                is_the_users = options != sources[0][0]
                if path and (is_the_users or not is_hidden(self.store, os.path.realpath(file))):
                    return file
        return folder + "/git/ignore"

    def tracked(
        self, tree: str, place: tuple[str, str], excludes: bytes, config: bytes
    ) -> list[str]:
        """What the rules name though it is in the index, and the directories on the way there."""
        folder = "/".join(place)
        if not (index := self.read(folder + "index")):
            return []
        files = {"index": index, "info/exclude": excludes}
        shared = (name for name in os.listdir(folder) if name.startswith("sharedindex."))
        files.update((name, self.read(folder + name)) for name in shared)
        env = {"GIT_WORK_TREE": tree}
        if not borrows_hidden(self.store, [objects := place[0] + "/objects"]):
            env["GIT_OBJECT_DIRECTORY"] = objects
        env.update(self.store.view(files, config))
        try:
            listed = self.store.git("ls-files", "-ciz", "--exclude-standard", env=env)
        except GitError:  # Git cannot read this index, so it tracks nothing.
            return []
        found: set[str] = set()
        for each in os.fsdecode(listed).split("\0"):
            parts = each.split("/")
            found.update("/".join(parts[:count]) for count in range(1, len(parts) + 1))
        return sorted(found)


def has_patterns(rules: bytes) -> bool:
    return any(line and not line.startswith(b"#") for line in rules.splitlines())


def ask(store: Store, tree: str, excludes: bytes, paths: list[str]) -> list[str]:
    env = {"GIT_WORK_TREE": tree, **store.view({"info/exclude": excludes}, b"")}
    feed = (os.fsencode(f"./{path}\0") for path in paths)
    found = store.git("check-ignore", "--no-index", "--stdin", "-z", feed=feed, env=env)
    return [path[2:] for path in os.fsdecode(found).split("\0")[:-1]]


def is_asked_for(path: str, patterns: list[str]) -> bool:
    """A pattern with no slash fits a name at any depth. A directory brings all that is in it."""
    from fnmatch import fnmatchcase

    names = path.split("/")
    for pattern in patterns:
        if "/" not in pattern.rstrip("/"):
            if any(fnmatchcase(name, pattern.rstrip("/")) for name in names):
                return True
        elif all(map(fnmatchcase, names, pattern.strip("/").split("/"))):
            return True
    return False
