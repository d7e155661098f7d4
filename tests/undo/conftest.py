"""A person at a chat, in this process, with real git in the workspace."""

import os
import stat
import subprocess
import sys
from contextlib import AsyncExitStack, asynccontextmanager

import pytest

from dsh_checkpoint import Checkpoints, Workspace
from dsh_kernel import DshError
from dsh_launch import NOTICE
from dsh_slash import Frontend, SlashCommands
from dsh_testing.model_server import call

IDENTITY = "[user]\nname = Test\nemail = test@example.com\n[init]\ndefaultBranch = main\n"
GIT_STATE = """
git status --porcelain=v2 --branch --untracked-files=all; git for-each-ref; git stash list
git rev-list --objects --all --quiet; git ls-files -s
"""
# It starts the real Python, and has that kill itself before its Nth change to a directory.
FUSED_PYTHON = """#!/bin/sh
[ -s {fuse} ] || exec {python} "$@"
exec {python} -I -S -X utf8 -c "
import os, sys
verb, left = open('{fuse}').read().split()
left = [int(left)]
def burn(event, _):
    if event in ('os.rename', 'os.remove', 'os.link', 'os.mkdir', 'os.rmdir'):
        left[0] -= 1
        if left[0] == 0:
            os.kill(os.getpid(), 9)
if 'import ' + verb + ' as' in sys.argv[1]:
    open('{fuse}', 'w').close()
    sys.addaudithook(burn)
exec(sys.argv[1])" "$6"
"""


class Files:
    def __init__(self, root):
        self.root = root

    def sh(self, script, check=True):
        argv = ["bash", "-ec" if check else "-c", script]
        done = subprocess.run(argv, cwd=self.root, capture_output=True, text=True)
        assert not (check and done.returncode), done.stderr
        return done.stdout

    def repository(self, folder="."):
        """Two commits, a second branch, a stash, and one staged and one unstaged change."""
        self.sh(
            f"mkdir -p {folder}; cd {folder}; git init -q; echo one >a; echo x >x; git add a x;"
            "git commit -qm One; git branch topic; echo two >a; git commit -qam Two;"
            "echo stashed >a; git stash -q; echo staged >s; git add s; echo unstaged >>x"
        )

    def tree(self):
        found = {}
        for folder, folders, names in os.walk(self.root):
            folders[:] = [name for name in folders if name != ".git"]
            for path in (os.path.join(folder, name) for name in folders + names):
                mode = os.lstat(path).st_mode
                data = os.readlink(path) if stat.S_ISLNK(mode) else None
                if stat.S_ISREG(mode):
                    with open(path, "rb") as file:
                        data = file.read()
                found[os.path.relpath(path, self.root)] = oct(mode), data
        return found

    def git(self, folder="."):
        return self.sh(f"exec 2>&1; cd {folder} && test -e .git || exit; {GIT_STATE}", check=False)

    def state(self, *folders):
        return self.tree(), [self.git(folder) for folder in folders or "."]

    def __truediv__(self, path):
        return self.root / path


class Person(Frontend):
    agent = switch = quit = None

    def __init__(self, conversation, script):
        self.conversation, self.agent, self.script = conversation, conversation.agent, script
        self.shown, self.offered, self.answers = [], [], []

    async def turn(self, command, tool="bash", **arguments):
        """Returns the notices."""
        self.script.append(call(tool, **arguments or {"command": command}))
        notices = []
        with self.agent.events.on(NOTICE, notices.append):
            assert (await self.conversation.run(f"Please: {command}")).reason == "completed"
        return "\n".join(notices)

    async def type(self, line, *answers):
        """Takes the first choice where `answers` run out. Returns all that was shown."""
        self.shown, self.offered, self.answers = [], [], list(answers)
        try:
            await self.agent.scope.get(SlashCommands).dispatch(self, line)
        except DshError as error:
            self.show(f"{error.code}: {error}")
        return "\n".join(self.shown)

    async def kept(self):
        """The files that undos have put aside."""
        workspace = Workspace(self.agent.session.header.cwd)
        listed = await self.agent.scope.get(Checkpoints).kept(workspace)
        return [f"{each.directory}/{path}" for each in listed for path in each.paths]

    @property
    def heard(self):
        return "\n".join(message.text for message in self.agent.session.derive_messages())

    async def pick(self, title, choices, current=""):
        self.offered.append([choice.label for choice in choices])
        answer = self.answers.pop(0) if self.answers else choices[0].value
        answer = answer() if callable(answer) else answer
        # Asking to overwrite when nothing is marked is a plain yes.
        return answer if answer in [choice.value for choice in choices] else choices[0].value

    def show(self, text):
        self.shown.append(text)

    def show_table(self, rows):
        self.shown += [" | ".join(row) for row in rows]

    def show_diff(self, diff):
        pass


@pytest.fixture
def files(dsh, tmp_path, monkeypatch):
    (config := tmp_path / "gitconfig").write_text(IDENTITY)
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", str(config))
    return Files(dsh.workspace)


@pytest.fixture
def desk(served, files):
    """`async with desk() as person`. With `people=2`, two sessions in one workspace."""

    @asynccontextmanager
    async def desk(*, people=1, cwd=files.root, profile="local", **checkpoint):
        script = []

        def model(seen):
            said = (each for each in reversed(seen.messages) if each.role in ("assistant", "tool"))
            is_answered = (last := next(said, None)) and last.role == "tool"
            return "done" if is_answered else script.pop(0)

        settings = {f"checkpoint.{key}": value for key, value in checkpoint.items()}
        settings["slash-commands.use"] = "slash-registry"
        async with AsyncExitStack() as stack:
            opening = served(model, "openai", cwd=cwd, profile=profile, set=settings)
            harness, _ = await stack.enter_async_context(opening)
            chats = [await stack.enter_async_context(harness.agent()) for _ in range(people)]
            everyone = [Person(chat, script) for chat in chats]
            yield everyone if people > 1 else everyone[0]

    return desk


@pytest.fixture
def kill(tmp_path, monkeypatch):
    """`kill(verb, n)` has the store's next such process die of SIGKILL at its Nth change."""
    fuse, python = tmp_path / "fuse", tmp_path / "python"
    python.write_text(FUSED_PYTHON.format(fuse=fuse, python=os.path.realpath(sys.executable)))
    python.chmod(0o755)
    monkeypatch.setattr(sys, "executable", str(python))
    return lambda verb, count: fuse.write_text(f"{verb} {count}" if count else "")
