"""What is in the directories that changed, and which of it to record."""

from __future__ import annotations

import marshal
import os
import stat
import time

from dsh_checkpoint_git._world.stamps import TooManyError, fingerprint, has_settled, look
from dsh_checkpoint_git._world.store import LEFT_OUT, PLAIN, Folder, RefusalError, Store

TYPE_CHECKING = False
if TYPE_CHECKING:
    from dsh_checkpoint_git._world.rules import Rules
    from dsh_checkpoint_git._world.stamps import Stamp

    # Of one directory: fingerprint, packed fates, modes, directories below, paths, bytes, and the
    # stamps of what is left out.
    Summary = tuple[bytes, bytes, bytes, list[str], int, int, dict[str, Stamp]]
    # For each directory: whether the rules above it have changed, and its repository's top.
    Level = dict[str, tuple[bool, str]]

RULES = ".gitignore"
OMITTED, STORED, NOT_STORED = range(3)


class Listing:
    """A directory that is looked at afresh."""

    def __init__(
        self, root: str, folder: str, old: Summary | None, most: int, *, has_new_rules: bool
    ) -> None:
        self.folder, self.prefix, self.began = folder, folder and folder + "/", time.time_ns()
        self.before: dict[str, tuple[Stamp, int]] = marshal.loads(old[1]) if old else {}
        try:
            seen = look(Folder(root, folder), most)
            self.fingerprint = fingerprint(seen)
        except OSError:
            if not folder:
                raise
            seen, self.fingerprint = ([], []), b""
        self.stamps = dict(zip(*seen))
        is_new_top = (".git" in self.stamps) != (".git" in self.before)
        self.has_new_rules = has_new_rules or is_new_top or not self.is_as_before(RULES)
        self.fates: dict[str, int] = {}

    def is_as_before(self, name: str) -> bool:
        return self.stamps.get(name) == self.before.get(name, (None,))[0]

    def undecided(self) -> list[str]:
        """The paths to ask the ignore rules about. The rest get the answer that they had."""
        paths = []
        for name, stamp in self.stamps.items():
            old = None if self.has_new_rules else self.before.get(name)
            if not old or stat.S_IFMT(old[0][0]) != stat.S_IFMT(stamp[0]):
                paths.append(self.prefix + name)
            elif old[1] == OMITTED:
                self.fates[name] = OMITTED
        return paths

    def omit(self, paths: set[str]) -> None:
        for name in self.stamps:
            # In any case of letters, as some file systems do not tell them apart.
            if self.prefix + name in paths or name.lower() == ".git":
                self.fates[name] = OMITTED

    def kept(self) -> list[tuple[str, Stamp]]:
        return [each for each in self.stamps.items() if self.fates.get(each[0]) != OMITTED]

    def below(self) -> list[str]:
        return [self.prefix + name for name, stamp in self.kept() if stat.S_ISDIR(stamp[0])]

    def size(self, largest: int) -> int:
        return sum(s[1] for _, s in self.kept() if s[1] <= largest and not stat.S_ISDIR(s[0]))

    def summary(self, largest: int) -> Summary:
        """Once every path has its fate."""
        fates, left_out, is_sure = {}, {}, True
        modes = [] if self.fingerprint else [(LEFT_OUT, self.folder)]
        for name, stamp in self.stamps.items():
            fate, mode = self.fates[name], stamp[0]
            is_folder = stat.S_ISDIR(mode)
            was_read = name == RULES or not (fate == OMITTED or is_folder)
            has_failed = fate == NOT_STORED and stat.S_ISREG(mode) and stamp[1] <= largest
            if has_failed or (was_read and not has_settled(stamp, self.began)):
                fates[name], is_sure = ((mode, -1, 0, 0, 0), fate), False
            else:
                fates[name] = stamp, fate
            if fate == OMITTED or not (fate == STORED or is_folder):
                mode, left_out[name] = LEFT_OUT, stamp
            if mode != PLAIN and name != ".git":
                modes.append((mode, self.prefix + name))
        listed = os.fsencode("".join(f"{mode:o} {path}\0" for mode, path in modes))
        known = self.fingerprint if is_sure else b""
        size = self.size(largest)
        return known, marshal.dumps(fates), listed, self.below(), len(fates), size, left_out


class Survey:
    """Level by level, so that an omitted directory is never entered."""

    def __init__(self, store: Store, old: dict[str, Summary], same: set[str], rules: Rules):
        self.store, self.old, self.same, self.rules = store, old, same, rules
        self.folders: list[str] = []
        self.fresh: dict[str, Listing] = {}
        self.paths = self.size = 0
        level = {"": (False, "")}
        try:
            while level:
                level = self.descend(level)
        except TooManyError:
            raise too_large(store, "max_files") from None
        if self.size > store.settings["max_bytes"]:
            raise too_large(store, "max_bytes")

    def descend(self, level: Level) -> Level:
        store, below = self.store, {}
        listings: dict[str, list[Listing]] = {}
        for folder, (inherits_new_rules, outer) in level.items():
            old, room = self.old.get(folder), store.settings["max_files"] - self.paths
            was_top = bool(old and (not folder or ".git" in old[6]))
            is_new = inherits_new_rules or (was_top and self.rules.have_changed(folder))
            if old and folder in self.same and not is_new:
                below.update(dict.fromkeys(old[3], (False, folder if was_top else outer)))
                self.paths += old[4]
                self.size += old[5]
            else:
                listing = Listing(store.root, folder, old, room, has_new_rules=is_new)
                top = folder if ".git" in listing.stamps else outer
                listings.setdefault(top, []).append(listing)
                self.paths += len(listing.stamps)
            if self.paths > store.settings["max_files"]:
                raise TooManyError
        self.folders += level
        for top, alike in listings.items():
            self.rules.has_files |= any(RULES in each.stamps for each in alike)
            undecided = [path for each in alike for path in each.undecided()]
            omitted = self.rules.ignored(top, undecided).union(store.hidden)
            for each in alike:
                each.omit(omitted)
                self.fresh[each.folder] = each
                self.size += each.size(store.settings["max_file_bytes"])
                below.update(dict.fromkeys(each.below(), (each.has_new_rules, top)))
        return below


class TooLargeError(RefusalError):
    pass


def too_large(store: Store, limit: str) -> TooLargeError:
    amount = f"{store.settings[limit]:,} {limit[4:]}"
    message = f"{store.root} holds over {amount}. Ignore some or raise checkpoint.{limit}."
    return TooLargeError("CHECKPOINT_UNAVAILABLE", message)
