"""The private repository, and the one way into the workspace."""

from __future__ import annotations

import errno
import fcntl
import os
import stat

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Collection, Iterable
    from typing import Any, BinaryIO

    Entries = dict[str, tuple[int, str]]  # Mode and blob.

LEFT_OUT, PLAIN = 0, 0o100644
UNREAD = 1
"""In place of a mode: a path that was recorded once and no longer can be. Its blob is its stamp."""
NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
NO_ROOM_WORDS = (*map(os.strerror, NO_ROOM), "Out of diskspace")
PARTIAL = ".dsh-undo-partial"
GIT_OPTIONS = (
    "core.compression=1",
    "core.fsmonitor=",
    "core.logAllRefUpdates=false",
    "core.protectHFS=false",
    "core.protectNTFS=false",
    "core.quotePath=false",
    "fastimport.unpackLimit=0",
    "gc.packRefs=false",
)


class RefusalError(Exception):
    """Its arguments are a code and a message."""


class GitError(RefusalError):
    pass


def unavailable(message: str) -> RefusalError:
    return RefusalError("CHECKPOINT_UNAVAILABLE", message)


def within(path: str, roots: Iterable[str]) -> bool:
    return any((path + "/").startswith(root.rstrip("/") + "/") for root in roots)


def is_within(path: str, places: Collection[str]) -> bool:
    """For relative paths. Unlike `within`, it does not try every place: there may be thousands."""
    while path and path not in places:
        path = path.rpartition("/")[0]
    return bool(path)


def skeleton(config: bytes) -> dict[str, bytes]:
    """The files of an empty repository that names objects as the one with `config` does."""
    is_long = b"objectformat=sha256" in b"".join(config.lower().split())
    extension = b"[core]\nrepositoryformatversion=1\n[extensions]\nobjectformat=sha256\n"
    return {"HEAD": b"ref: refs/heads/main\n", "config": extension if is_long else b""}


def read(path: str) -> bytes:
    with open(path, "rb") as file:
        return file.read()


class Store:
    """One workspace's bare repository. It is locked until this process ends."""

    def __init__(self, settings: dict[str, Any]) -> None:
        self.settings, self.root = settings, settings["root"]
        if os.path.realpath(self.root) != self.root or not os.path.isdir(self.root):
            raise unavailable(f"The workspace {self.root} is gone, or has become a link.")
        untrusted = [self.root, *settings["writable"]]
        self.untrusted = untrusted
        self.program = find_git(untrusted)
        inside = (path for path in settings["hidden"] if within(path, [self.root]))
        self.hidden = sorted(os.path.relpath(path, self.root) for path in inside)
        home = settings["home"]
        if not os.access(home, os.W_OK):
            home = os.path.expanduser("~/.dsh")
        named = os.path.join(home, "checkpoints")
        stores = os.path.realpath(named)
        if any(within(p, untrusted) and not within(p, settings["hidden"]) for p in (named, stores)):
            raise unavailable(f"The agent could change {stores}. Work in a narrower directory.")
        os.makedirs(stores, 0o700, exist_ok=True)
        self.path = os.path.join(stores, store_name(self.root))
        self.refs = self.path + "/refs/checkpoints"
        os.makedirs(self.refs, exist_ok=True)
        fcntl.flock(os.open(self.path, os.O_RDONLY), fcntl.LOCK_EX)
        if not os.path.exists(self.path + "/HEAD"):
            os.makedirs(self.path + "/objects/pack", exist_ok=True)
            self.write("HEAD", b"ref: refs/heads/main\n")

    def write(self, name: str, data: bytes) -> None:
        with open(f"{self.path}/{PARTIAL}", "wb") as file:
            file.write(data)
        os.makedirs(os.path.dirname(f"{self.path}/{name}"), exist_ok=True)
        os.replace(file.name, f"{self.path}/{name}")

    def names(self, folder: str) -> list[str]:
        path = f"{self.path}/{folder}"
        return os.listdir(path) if os.path.isdir(path) else []

    def git(
        self,
        *arguments: str,
        feed: Iterable[bytes] = (),
        most: int = -1,
        env: dict[str, str] | None = None,
    ) -> bytes:
        """The first `most` bytes of its output. Importing `subprocess` would outlast the call."""
        own = {"HOME": self.path, "GIT_DIR": self.path, "GIT_CONFIG_NOSYSTEM": "1"}
        env = {**own, "PATH": os.defpath, **(env or {})}
        if arguments[0] != "check-ignore":
            env["GIT_LITERAL_PATHSPECS"] = "1"
        command = [self.program, "-C", env.get("GIT_WORK_TREE", self.path)]
        command += [word for option in GIT_OPTIONS for word in ("-c", option)]
        reader, writer = os.pipe()
        # The errors go to a pipe, since a full disk would swallow the one that says so.
        complaints, errors = os.pipe()
        os.set_blocking(errors, False)
        with self.scratch() as given, open(reader, "rb") as pipe, open(complaints, "rb") as said:
            given.writelines(feed)
            given.seek(0)
            streams = (given.fileno(), writer, errors)
            actions = [(os.POSIX_SPAWN_DUP2, fd, number) for number, fd in enumerate(streams)]
            child = os.posix_spawn(self.program, [*command, *arguments], env, file_actions=actions)
            os.close(writer)
            os.close(errors)
            output = pipe.read(most)
            pipe.close()
            status = os.waitpid(child, 0)[1]
            # 256 is exit code 1: nothing was found.
            is_search = arguments[0] in ("check-ignore", "config")
            if status == 0 or (is_search and status == 256) or len(output) == most:
                return output
            why = said.read().decode(errors="replace").strip()
        if any(words in why for words in NO_ROOM_WORDS):
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC), self.path)
        why = why.partition("\n")[0]
        raise GitError(
            "CHECKPOINT_FAILED",
            f"git {arguments[0]} failed: {why}. If {self.path} is damaged, move it aside.",
        )

    def scratch(self) -> BinaryIO:
        name = f"{self.path}/scratch{os.getpid()}"
        file = open(name, "w+b")  # noqa: SIM115 - the caller closes it
        os.unlink(file.name)
        return file

    def view(self, files: dict[str, bytes], config: bytes) -> dict[str, str]:
        """The environment of a repository that holds only `files`, and no setting of `config`."""
        folder = self.path + "/view"
        for name in ("refs", "objects", "info"):
            os.makedirs(f"{folder}/{name}", exist_ok=True)
        for name in os.listdir(folder):
            if name not in ("refs", "objects", "info"):
                os.unlink(f"{folder}/{name}")
        for name, data in {"info/exclude": b"", **files, **skeleton(config)}.items():
            with open(f"{folder}/{name}", "wb") as file:
                file.write(data)
        return {"GIT_DIR": folder}

    def blobs(self, wanted: Collection[str]) -> dict[str, bytes]:
        import io

        feed = (f"{blob}\n".encode() for blob in wanted)
        stream, blobs = io.BytesIO(self.git("cat-file", "--batch", feed=feed)), {}
        for blob in wanted:
            blobs[blob] = stream.read(int(stream.readline().split()[2]))
            stream.read(1)
        return blobs


def store_name(root: str) -> str:
    # A remainder, since hashlib takes longer to import than a small workspace takes to scan.
    return f"{int.from_bytes(os.fsencode(root), 'big') % (2**127 - 2721):032x}.git"


def find_git(untrusted: list[str]) -> str:
    for folder in filter(os.path.isabs, os.environ.get("PATH", os.defpath).split(os.pathsep)):
        program = os.path.join(folder, "git")
        if os.path.isfile(program) and os.access(program, os.X_OK):
            places = (folder, os.path.realpath(folder), os.path.realpath(program))
            if not any(within(place, untrusted) for place in places):
                return places[-1]
    raise unavailable("git was not found outside the workspace. Install it.")


class Folder:
    """A descriptor for a directory below `root`, reached without following a link."""

    def __init__(
        self, root: str, path: str = "", dir_fd: int | None = None, *, makes: bool = False
    ) -> None:
        flags = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW
        names = [name for name in path.split("/") if name]
        # One may be let through a directory that one may not list.
        passing = flags | getattr(os, "O_PATH", 0)
        self.fd = os.open(root, passing if names else flags, dir_fd=dir_fd)
        for number, name in enumerate(names, 1):
            parent = self.fd
            try:
                if makes and not os.access(name, os.F_OK, dir_fd=parent):
                    os.mkdir(name, dir_fd=parent)
                self.fd = os.open(name, flags if number == len(names) else passing, dir_fd=parent)
            finally:
                os.close(parent)

    def __enter__(self) -> int:
        return self.fd

    def __exit__(self, *_: object) -> None:
        os.close(self.fd)


def open_file(name: str, dir_fd: int) -> BinaryIO:
    """Neither a link nor a pipe that would keep us waiting."""
    fd = os.open(name, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=dir_fd)
    if not stat.S_ISREG(os.fstat(fd).st_mode):
        os.close(fd)
        raise OSError(errno.EINVAL, "Not a plain file", name)
    return open(fd, "rb")


def content(root: str, path: str, largest: int) -> bytes | None:
    """A file's bytes or a link's target. `None` if it is neither, too large or unreadable."""
    folder, _, name = path.rpartition("/")
    try:
        with Folder(root, folder) as fd:
            seen = os.lstat(name, dir_fd=fd)
            if stat.S_ISLNK(seen.st_mode):
                return os.fsencode(os.readlink(name, dir_fd=fd))
            if stat.S_ISREG(seen.st_mode) and seen.st_size <= largest:
                with open_file(name, fd) as file:
                    data = file.read(seen.st_size + 1)
                    return data if len(data) == seen.st_size else None
    except OSError:
        pass
    return None


def status(root: str, path: str) -> os.stat_result | None:
    folder, _, name = path.rpartition("/")
    try:
        with Folder(root, folder) as fd:
            return os.lstat(name, dir_fd=fd)
    except OSError:
        return None


def put(path: str, data: bytes | None) -> bytes:
    """The command for `git fast-import` that sets a path of the commit, or deletes it."""
    name = os.fsencode(path).replace(b"\\", b"\\\\").replace(b'"', b'\\"').replace(b"\n", b"\\n")
    if data is None:
        return b'D "%s"\n' % name
    return b'M 100644 inline "%s"\ndata %d\n%s\n' % (name, len(data), data)


def explained(error: OSError) -> str:
    if error.errno in NO_ROOM:
        where = error.filename or "the checkpoints"
        return f"There is no room on the disk for {where}: {error.strerror}. Free some space."
    return f"The checkpoint store failed: {error}."


def main(settings: dict[str, Any], verb: Callable[..., object], arguments: list[object]) -> None:
    reply: tuple[object, ...]
    try:
        reply = None, verb(Store(settings), *arguments)
    except RefusalError as refusal:
        reply = refusal.args
    except OSError as error:
        reply = "CHECKPOINT_FAILED", explained(error)
    if reply != (None, None):
        import json

        print(json.dumps(reply), flush=True)
    os._exit(0)  # The interpreter's own way out takes milliseconds.
