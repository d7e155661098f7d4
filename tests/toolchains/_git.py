import os
import subprocess
import tempfile
from pathlib import Path

from ._project import Project


def git_project(server):
    _publish_repository(server)
    return Project(
        files={".gitignore": "tinydep\n"},
        home_files={".gitconfig": "[user]\nname = Test\nemail = test@example.com\n"},
        commands=[f"git clone {server.url}/git/tinydep.git", "sh tinydep/answer.sh"],
        download="/git/tinydep.git/HEAD",
        programs=["git"],
    )


def _publish_repository(server):
    """As plain files, which git's "dumb" protocol reads."""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "answer.sh").write_text("echo the dependency answered $((6 * 7))\n")
        git = ["git", "-c", "user.name=Test", "-c", "user.email=test@example.com"]
        env = {"PATH": os.environ["PATH"], "HOME": folder, "GIT_CONFIG_NOSYSTEM": "1"}
        for step in ("init -q -b main", "add .", "commit -qm Answer", "update-server-info"):
            subprocess.run([*git, *step.split()], cwd=folder, env=env, check=True)
        repository = Path(folder, ".git")
        for file in filter(Path.is_file, repository.rglob("*")):
            server.publish(f"/git/tinydep.git/{file.relative_to(repository)}", file.read_bytes())
