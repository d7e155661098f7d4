"""The manual's examples run, and its links lead somewhere."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from dsh_testing.model_server import ModelServer, call

ROOT = Path(__file__).parents[1]
PAGES = sorted([ROOT / "README.md", *ROOT.glob("docs/*.md")])


def blocks(language, *pages):
    fenced = re.compile(rf"^```{language}\n(.*?)^```", re.MULTILINE | re.DOTALL)
    return [
        pytest.param(code, id=f"{page.stem}-{number}")
        for page in pages
        for number, code in enumerate(fenced.findall(page.read_text()), 1)
    ]


@pytest.mark.parametrize(
    "code", blocks("python", ROOT / "docs/python.md", ROOT / "docs/architecture.md")
)
def test_a_python_example_runs(code, tmp_path):
    def answer(seen):
        return call("structured_output", team="payments") if "owner_of" in seen.tools else "Done."

    with ModelServer(answer) as server:
        argv, environment = [sys.executable, "-c", code], {**os.environ, **server.env}
        done = subprocess.run(argv, cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    assert not server.requests or re.search("completed|payments", done.stdout)


@pytest.mark.parametrize(
    "text", [p for p in blocks("toml", *PAGES) if p.values[0].startswith("extends")]
)
def test_a_whole_profile_is_valid(dsh, text):
    (dsh.workspace / "example.toml").write_text(text)
    assert "is valid" in dsh("profile", "check", "example.toml").stdout


def test_links_lead_somewhere():
    broken = [
        f"{page.relative_to(ROOT)}: {target}"
        for page in [*PAGES, *ROOT.glob("packages/*/*/README.md")]
        for target in re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text())
        if not (page.parent / target).exists()
    ]
    assert broken == []
