from hashlib import sha256
from urllib.parse import urlsplit

from ._archives import zip_of
from ._project import Project

_TEST = """\
import unittest

import tinydep


class Answer(unittest.TestCase):
    def test_answer(self):
        self.assertEqual(tinydep.answer(), 42)
        print("the dependency answered", tinydep.answer())
"""
_PYPROJECT = """\
[project]
name = "app"
version = "0.1.0"
requires-python = ">=3.8"
dependencies = ["tinydep"]
"""


def pip_project(server):
    return Project(
        files={"requirements.txt": "tinydep\n", "test_app.py": _TEST, ".gitignore": ".venv\n"},
        home_files=pip_settings(server),
        commands=[
            "python3 -m venv .venv",
            ".venv/bin/pip install -r requirements.txt",
            ".venv/bin/python -m unittest",
        ],
        download=_publish_dependency(server),
    )


def uv_project(server):
    settings = f"""\
python-downloads = "never"

[[index]]
url = "{server.url}/simple"
default = true
"""
    return Project(
        files={"pyproject.toml": _PYPROJECT, "test_app.py": _TEST, ".gitignore": ".venv\n"},
        home_files={".config/uv/uv.toml": settings},
        commands=["uv sync", "uv run python -m unittest"],
        download=_publish_dependency(server),
        programs=["uv"],
    )


def pip_settings(server):
    # The empty values undo whatever the machine's own pip.conf adds.
    settings = f"""\
[global]
index-url = {server.url}/simple
trusted-host = {urlsplit(server.url).hostname}
disable-pip-version-check = true
extra-index-url =
find-links =
proxy =
"""
    return {".config/pip/pip.conf": settings}


def wheel_of(name, source):
    """The file name and the bytes of a wheel with one module."""
    info = f"{name}-1.0.0.dist-info"
    files = {
        f"{name}.py": source,
        f"{info}/METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: 1.0.0\n",
        f"{info}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
    }
    files[f"{info}/RECORD"] = "".join(f"{path},,\n" for path in [*files, f"{info}/RECORD"])
    return f"{name}-1.0.0-py3-none-any.whl", zip_of(files)


def publish_distribution(server, name, file_name, content):
    """Returns its path on the server."""
    path = f"/files/{file_name}"
    link = f"{server.publish(path, content)}#sha256={sha256(content).hexdigest()}"
    page = f'<!DOCTYPE html><html><body><a href="{link}">{file_name}</a></body></html>'
    server.publish(f"/simple/{name}/", page, "text/html")
    return path


def _publish_dependency(server):
    wheel = wheel_of("tinydep", "def answer():\n    return 42\n")
    return publish_distribution(server, "tinydep", *wheel)
