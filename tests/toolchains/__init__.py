"""Real package managers, pointed at a server of the test's own.

    with PackageServer() as server:
        project = PROJECTS["node"](server)
        project.write(workspace, home)
        run(project.script, cwd=workspace, env=project.environment(home))

A function that makes a project also publishes what the project needs on the server.
"""

from ._git import git_project
from ._go import go_project
from ._java import java_project
from ._node import node_project
from ._project import PASSED, TOKEN, Project
from ._python import pip_project, uv_project
from ._rust import rust_project
from ._server import PackageServer, Request
from ._thieves import THIEVES

__all__ = ["PASSED", "PROJECTS", "THIEVES", "TOKEN", "PackageServer", "Project", "Request"]

PROJECTS = {
    "pip": pip_project,
    "uv": uv_project,
    "node": node_project,
    "rust": rust_project,
    "go": go_project,
    "java": java_project,
    "git": git_project,
}
