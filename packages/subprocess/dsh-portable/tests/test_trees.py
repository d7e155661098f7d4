import subprocess
import sys

from dsh_portable.trees import remove_tree

# Permissions do not bind root.
AS_A_USER = """
import os, shutil
from dsh_portable.trees import remove_tree
if os.geteuid() == 0:
    os.setuid(65534)
os.makedirs("tree/closed/read-only")
open("tree/closed/read-only/file", "w").close()
for path, mode in (("tree/closed/read-only", 0o500), ("tree/closed", 0), ("tree", 0o500)):
    os.chmod(path, mode)
remove_tree("tree")
"""


def test_read_only_and_closed_directories_are_removed(tmp_path):
    tmp_path.chmod(0o777)
    subprocess.run([sys.executable, "-c", AS_A_USER], cwd=tmp_path, check=True)
    assert not (tmp_path / "tree").exists()


def test_what_a_link_leads_to_keeps_its_files_and_its_permissions(tmp_path):
    (kept := tmp_path / "outside/kept").mkdir(parents=True)
    kept.chmod(0o555)
    (tree := tmp_path / "tree").mkdir()
    for link in (tree / "link", tmp_path / "link"):
        link.symlink_to(kept.parent)
    for name in ("tree", "link", "missing"):
        remove_tree(str(tmp_path / name))
    assert not tree.exists()
    assert kept.stat().st_mode & 0o777 == 0o555
