"""A store and a log that the undo packages of the first release, commit 25afa22, really wrote.

In /tmp/example-project they ran `echo one >a; rm -r d`, then `echo two >a; echo new >c`, and then
undid the second turn.
"""

import os
import tarfile
from pathlib import Path


def test_the_first_releases_checkpoints_are_redone_and_undone(dsh, files):
    with tarfile.open(Path(__file__).with_name("first-release.tar.gz")) as archive:
        archive.extractall(dsh.home, filter="data")
    [store] = dsh.home.glob("checkpoints/*")

    def name(root):
        return f"{int.from_bytes(os.fsencode(root), 'big') % (2**127 - 2721):032x}.git"

    assert store.name == name("/tmp/example-project")
    store.rename(store.with_name(name(files.root)))
    for path in dsh.home.glob("checkpoints/**/*"):
        os.utime(path)
    dsh.log().write_text(dsh.log().read_text().replace("/tmp/example-project", str(files.root)))
    files.sh("umask 22; echo one >a; echo '*.log' >.gitignore; touch x.log; git init -q")
    assert "Turn 2 is back" in dsh("undo", "--redo", "--yes").stderr
    assert files.sh("cat a c") == "two\nnew\n"
    assert "Git was not recorded" in dsh("undo", "--turn", "1", "--git", "--yes").stderr
    assert files.sh("cat a d/b; test ! -e c; test -e .git/HEAD") == "zero\nb\n"
    assert files.tree()["d/b"][0] == "0o100640"
