import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.only_on("linux")

PRIVATE = [
    *("unshare", "--net", "--pid", "--fork", "--kill-child", "--mount-proc"),
    *([] if os.name == "posix" and os.geteuid() == 0 else ["--map-root-user"]),
    *("sh", "-c", '"$@"; exit', "init"),  # It reaps the process that each sandbox leaves.
]
RAY = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_AUTH_MODE": "token",
    "RAY_AUTH_TOKEN": "only-for-this-test",
}


def rows(out):
    return [json.loads(line) for line in (out / "results.jsonl").read_text().splitlines()]


def outcomes(out):
    return sorted(
        (int(row["id"]), row["verdict"], (out / row["directory"] / "patch.diff").read_text())
        for row in rows(out)
    )


def compare(tmp_path, count, *extras):
    root, scratch = tmp_path / "driver", tmp_path / "scratch"
    root.mkdir()
    scratch.mkdir()
    env = {name: value for name, value in os.environ.items() if not name.startswith("RAY_")}
    env |= RAY | {"TMPDIR": str(scratch), "HOME": str(scratch)}
    script = Path(__file__).with_name("two_nodes.py")
    argv = [*PRIVATE, sys.executable, script, root, str(count), *extras]
    subprocess.run(argv, env=env, check=True, timeout=750)

    expected = [(n, "passed" if n % 3 else "failed") for n in range(count)]
    assert [outcome[:2] for outcome in outcomes(root / "local")] == expected
    assert outcomes(root / "ray") == outcomes(root / "local")
    assert "A worker was lost" in (root / "ray.txt").read_text()
    return root


@pytest.mark.slow
@pytest.mark.timeout(800)
def test_ray_conforms_and_gives_the_local_verdicts_though_a_worker_is_killed(tmp_path):
    compare(tmp_path, 4, "conformance")


@pytest.mark.slow
@pytest.mark.timeout(800)
def test_200_tasks_use_both_nodes_and_one_budget(tmp_path):
    root = compare(tmp_path, 200, "budget", "no-cluster")
    nodes = {path.read_text().split()[0] for path in root.glob("ray/attempts/*/1/setup.txt")}
    assert nodes == {"head", "second"}

    assert (root / "budget.txt").read_text().endswith("exit 3")
    assert len((root / "budget/spending.txt").read_text().split()) == 3
    assert len(rows(root / "budget")) == 1

    assert "No Ray cluster answers" in (root / "no-cluster.txt").read_text()
    assert rows(root / "no-cluster") == []
