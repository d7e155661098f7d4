"""The private repository, and the one way into the workspace."""

from __future__ import annotations

import fcntl
import os

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Collection, Iterable
    from typing import Any

    Entries = dict[str, tuple[int, str]]  # Mode and blob.

LEFT_OUT, PLAIN = 0, 0o100644
PARTIAL = ".dsh-undo-partial"
GIT_OPTIONS = ("core.protectNTFS=false", "core.protectHFS=false", "gc.packRefs=false")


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

    def git(self, *arguments: str, feed: Iterable[bytes] = ()) -> bytes:
        import subprocess

        command = [self.program, f"--git-dir={self.path}"]
        command += [word for option in GIT_OPTIONS for word in ("-c", option)]
        env = {"HOME": self.path, "GIT_CONFIG_NOSYSTEM": "1", "PATH": os.defpath}
        cwd = self.path
        if asks_rules := arguments[0] == "check-ignore":
            env["GIT_WORK_TREE"] = cwd = self.root
        with open(self.path + "/input", "w+b") as file:
            os.unlink(file.name)
            file.writelines(feed)
            file.seek(0)
            done = subprocess.run(
                [*command, *arguments], stdin=file, capture_output=True, env=env, cwd=cwd
            )
        if done.returncode not in ((0, 1) if asks_rules else (0,)):
            why = done.stderr.decode(errors="replace").strip().partition("\n")[0]
            message = f"git {arguments[0]} failed: {why}. If it is damaged, delete {self.path}."
            raise RefusalError("CHECKPOINT_FAILED", message)
        return done.stdout

    def ignored(self, paths: list[str]) -> set[str]:
        feed = (os.fsencode(f"./{path}\0") for path in paths)
        found = self.git("check-ignore", "--no-index", "--stdin", "-z", feed=feed)
        return {path[2:] for path in os.fsdecode(found).split("\0")}

    def entries(self, name: str) -> Entries:
        import json

        if name not in os.listdir(self.refs):
            raise RefusalError("CHECKPOINT_MISSING", "The checkpoint was pruned, or never made.")
        ref = f"refs/checkpoints/{name}"
        modes = json.loads(self.git("cat-file", "blob", f"{ref}:modes"))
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

    def __init__(self, root: str, path: str) -> None:
        flags = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW
        self.fd = os.open(root, flags)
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

        print(json.dumps(reply))
