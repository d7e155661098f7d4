"""Random turns, undone, redone and killed. Nothing differs unannounced, and nothing is lost."""

import os
import random
import re
from pathlib import Path

import pytest

PATHS = ["a", "x", "d", "d/a", "d/e", "data", "data/db", ".env", "lib", "lib/a", "big", "new"]
FILE_STEPS = [
    "echo {n} >{0}",
    "echo {n} >>{0}",
    "mv {0} {1}",
    "mv {0} {1}",
    "rm -rf {0}",
    "rm -rf {0}; mkdir -p {0}; echo {n} >{0}/a",
    "rm -rf {0}; echo {n} >{0}",
    "ln -sfn nowhere{n} {0}",
    "chmod 750 {0}",
    "seq {n} 99999 | head -c 9000 >{0}",
    "echo {0} >>.gitignore",
    "printf 'data/\\n.env\\n' >.gitignore",
    "rm .gitignore",
    "echo a >d/.gitignore",
]
GIT_STEPS = [
    "git add -A",
    "git add -f {0}",
    "git add -A; git commit -qm {n}",
    "git add -A; git commit -qm {n}; git push -qf {remote} HEAD:main; git fetch -q origin",
    "git commit -q --amend -m {n}",
    "git reset -q --hard HEAD~1",
    "git mv {0} {1}",
    "git stash -qu",
    "git stash pop -q",
    "git stash drop -q",
    "git switch -qc b{n}",
    "git switch -qf topic",
    "git branch -qD topic main",
    "git clean -qfdx",
    "git reflog expire --expire=now --all; git gc -q --prune=now",
    "rm -rf .git",
    "mv lib/.git lib/.git.bak",
    "git -C lib commit -q --allow-empty -m {n}",
    "git init -q d",
]
INSIDE_GIT = """
find . -name .git -prune | sort | while read -r git; do
  [ -e $git/HEAD ] || continue
  export GIT_DIR=$git; echo "$git $(cat $git/HEAD)"
  git for-each-ref; git log -g --format=%H refs/stash --; git ls-files -s
  git rev-list --objects --all | cut -c1-40 | sort
done 2>/dev/null
printf '\\0'; git status -s
"""
OBJECTS = """
for folder in $(find . {home}/checkpoints/*/pool -type d -name objects); do
  GIT_DIR={remote} GIT_OBJECT_DIRECTORY=$folder git cat-file --batch-all-objects --batch-check
done 2>/dev/null
"""


class Trial:
    def __init__(self, seed, person, files, kill, home, remote):
        self.dice, self.person, self.files, self.kill = random.Random(seed), person, files, kill
        self.home, self.remote, self.count, self.story = home, remote, 0, []

    def command(self, steps):
        self.count += 1
        step = self.dice.choice(steps)
        return step.format(*self.dice.sample(PATHS, 2), n=self.count, remote=self.remote)

    def look(self):
        inside, _, status = self.files.sh(INSIDE_GIT, check=False).partition("\0")
        self.seen = self.files.tree(), inside, status
        return self.seen

    async def type(self, line, *answers):
        """Returns the outcome alone, without the list of what was meant to happen."""
        tree, inside, _ = self.seen
        self.story.append(f"{line} {answers}\n{await self.person.type(line, *answers)}")
        await self.assert_recoverable(tree, inside)
        return self.person.shown[-1]

    async def assert_recoverable(self, tree, inside):
        # A killed undo leaves its own half-written copy of a recorded file.
        whole = (entry for path, entry in tree.items() if not path.endswith(".dsh-undo-partial"))
        missing = {data for _, data in whole if isinstance(data, bytes)}
        missing -= {data for _, data in self.look()[0].values()}
        if missing:
            missing -= {Path(p).read_bytes() for p in await self.person.kept() if os.path.isfile(p)}
        moved_into_git = (path for path in self.files.root.glob("**/.git/**/*") if path.is_file())
        assert not (missing and missing - set(map(Path.read_bytes, moved_into_git))), self.told()
        if dropped := set(re.findall("(?m)^[0-9a-f]{40}$", inside)) - set(self.seen[1].split()):
            there = self.files.sh(OBJECTS.format(home=self.home, remote=self.remote), check=False)
            assert dropped <= set(there.split()), self.told()

    def assert_same_or_named(self, wanted, said, besides=()):
        tree, inside, status = self.seen
        differing = {path for path, _ in tree.items() ^ wanted[0].items()} - set(besides)
        named = set(re.split(r"[:,.]? |\.$", said))
        for path in differing:
            around = {path, *map(str, Path(path).parents)}
            is_named = around & named or any(each.startswith(path + "/") for each in named)
            assert is_named or re.search(r"and \d+ more", said), f"{path}\n{self.told()}"
        if inside != wanted[1]:
            is_named = re.search("Left in git|a push or a fetch|/.git", said) or differing
            assert is_named, f"{wanted[1]}\n{inside}\n{self.told()}"
        if not re.search("only in part|, and left", said):
            assert not differing, self.told()
            assert status == wanted[2] or besides, self.told()

    def told(self):
        return "\n".join(self.story[-8:])

    async def round(self):
        dice, files = self.dice, self.files
        if not (files / ".git/HEAD").exists() and dice.random() < 0.7:
            files.sh(f"git init -q; git remote add origin {self.remote}; git add -A", check=False)
            files.sh("git commit -qm Again; git branch topic", check=False)
        before = self.look()
        steps = (self.command(dice.choice([FILE_STEPS, GIT_STEPS])) for _ in range(3))
        self.story.append(command := "; ".join(steps))
        self.kill("end", dice.choice([0] * 12 + [1, 3]))
        self.story.append(await self.person.turn(command))
        if dice.random() < 0.15:
            return
        after = self.look()
        if is_edited := dice.random() < 0.15:
            self.story.append(f"the user: {(edit := self.command(['echo mine {n} >{0}']))}")
            files.sh(edit, check=False)
        edited = self.look() if is_edited else after
        mine = {path for path, _ in edited[0].items() ^ after[0].items()}
        self.kill("carry_out", dice.randint(1, 25) if dice.random() < 0.3 else 0)
        said = await self.type("/undo", dice.choice(["yes", "yes", "files", "overwrite"]))
        self.kill("", 0)
        if "Repeat it" in said:
            if (then := dice.choice(["/undo", "/redo", "turn"])) == "turn":
                self.story.append(said := await self.person.turn("look", "glob", pattern="*"))
                self.look()
            else:
                said = await self.type(then)
            if then != "/undo":
                self.assert_same_or_named(edited, said)
                return
        self.assert_same_or_named(before, said, mine)
        if dice.random() < 0.5:
            self.kill("carry_out", dice.randint(1, 15) if dice.random() < 0.2 else 0)
            said = await self.type("/redo")
            self.kill("", 0)
            if "Repeat it" in said:
                said = await self.type("/redo")
            self.assert_same_or_named(edited, said)


@pytest.mark.parametrize(
    ("seed", "turns"),
    [(0, 3), *(pytest.param(n, 10, marks=pytest.mark.slow) for n in range(1, 51))],
)
async def test_undo_restores_or_names_the_difference_and_destroys_nothing(
    desk, dsh, files, kill, tmp_path, monkeypatch, seed, turns
):
    monkeypatch.setenv("GIT_CEILING_DIRECTORIES", str(tmp_path))
    files.repository()
    files.repository("lib")
    files.sh(
        f"git init -q --bare {tmp_path}/remote; git remote add origin {tmp_path}/remote;"
        "mkdir d data; echo in >d/a; echo only >data/db; echo KEY >.env; seq 9999 >big;"
        "printf 'data/\\n.env\\n' >.gitignore"
    )
    async with desk(max_file_bytes=8000) as person:
        trial = Trial(seed, person, files, kill, dsh.home, tmp_path / "remote")
        for _ in range(turns):
            await trial.round()
