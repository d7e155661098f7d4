"""The private repository, and the one way into the workspace."""

from __future__ import annotations

import fcntl
import os

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Collection, Iterable
    from typing import Any, BinaryIO

    Entries = dict[str, tuple[int, str]]  # Mode and blob.

LEFT_OUT, PLAIN = 0, 0o100644
PARTIAL = ".dsh-undo-partial"
GIT_OPTIONS = (
    "core.compression=1",
    "core.protectHFS=false",
    "core.protectNTFS=false",
    "core.quotePath=false",
    "fastimport.unpackLimit=0",
    "gc.packRefs=false",
)


class RefusalError(Exception):
    """Its arguments are a code and a message."""


def unavailable(message: str) -> RefusalError:
    return RefusalError("CHECKPOINT_UNAVAILABLE", message)


def within(path: str, roots: Iterable[str]) -> bool:
    return any((path + "/").startswith(root.rstrip("/") + "/") for root in roots)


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
        os.replace(file.name, f"{self.path}/{name}")

    def git(self, *arguments: str, feed: Iterable[bytes] = (), most: int = -1) -> bytes:
        """The first `most` bytes of its output. Importing `subprocess` would outlast the call."""
        env = {"HOME": self.path, "GIT_CONFIG_NOSYSTEM": "1", "PATH": os.defpath}
        cwd = self.path
        if asks_rules := arguments[0] == "check-ignore":
            env["GIT_WORK_TREE"] = cwd = self.root
        else:
            env["GIT_LITERAL_PATHSPECS"] = "1"
        command = [self.program, "-C", cwd, f"--git-dir={self.path}"]
        command += [word for option in GIT_OPTIONS for word in ("-c", option)]
        reader, writer = os.pipe()
        with self.scratch() as given, self.scratch() as errors, open(reader, "rb") as pipe:
            given.writelines(feed)
            given.seek(0)
            streams = (given.fileno(), writer, errors.fileno())
            actions = [(os.POSIX_SPAWN_DUP2, fd, number) for number, fd in enumerate(streams)]
            child = os.posix_spawn(self.program, [*command, *arguments], env, file_actions=actions)
            os.close(writer)
            output = pipe.read(most)
            pipe.close()
            status = os.waitpid(child, 0)[1]
            # 256 is exit code 1: nothing is ignored.
            if status in ((0, 256) if asks_rules else (0,)) or len(output) == most:
                return output
            errors.seek(0)
            why = errors.read().decode(errors="replace").strip().partition("\n")[0]
        message = f"git {arguments[0]} failed: {why}. If it is damaged, delete {self.path}."
        raise RefusalError("CHECKPOINT_FAILED", message)

    def scratch(self) -> BinaryIO:
        file = open(self.path + "/scratch", "w+b")  # noqa: SIM115 - the caller closes it
        os.unlink(file.name)
        return file

    def ignored(self, paths: list[str]) -> set[str]:
        feed = (os.fsencode(f"./{path}\0") for path in paths)
        found = self.git("check-ignore", "--no-index", "--stdin", "-z", feed=feed)
        return {path[2:] for path in os.fsdecode(found).split("\0")}

    def entries(self, name: str) -> Entries:
        if name not in os.listdir(self.refs):
            raise RefusalError("CHECKPOINT_MISSING", "The checkpoint was pruned, or never made.")
        ref = f"refs/checkpoints/{name}"
        listed = os.fsdecode(self.git("cat-file", "blob", f"{ref}:modes")).split("\0")[:-1]
        # An unreadable directory comes twice, and is left out by the second.
        modes = {path: int(mode, 8) for mode, path in (each.split(" ", 1) for each in listed)}
        entries = {path: (mode, "") for path, mode in modes.items()}
        for line in os.fsdecode(self.git("ls-tree", "-r", "-z", ref)).split("\0"):
            facts, is_file, path = line.partition("\tfiles/")
            if is_file:
                entries[path] = modes.get(path, PLAIN), facts.split()[2]
        return entries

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

    def __init__(self, root: str, path: str = "", dir_fd: int | None = None) -> None:
        flags = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW
        self.fd = os.open(root, flags, dir_fd=dir_fd)
        for name in filter(None, path.split("/")):
            parent = self.fd
            try:
                self.fd = os.open(name, flags, dir_fd=parent)
            finally:
                os.close(parent)

    def __enter__(self) -> int:
        return self.fd

    def __exit__(self, *_: object) -> None:
        os.close(self.fd)


def main(settings: dict[str, Any], verb: Callable[..., object], arguments: list[object]) -> None:
    reply: tuple[object, ...]
    try:
        reply = None, verb(Store(settings), *arguments)
    except RefusalError as refusal:
        reply = refusal.args
    except OSError as error:
        reply = "CHECKPOINT_FAILED", f"The checkpoint store failed: {error}."
    if reply != (None, None):
        import json

        print(json.dumps(reply), flush=True)
    os._exit(0)  # The interpreter's own way out takes milliseconds.
