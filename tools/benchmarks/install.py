"""The time that the README's install takes, and the size of what it leaves."""

import os
import resource
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

ROOT = Path(__file__).parents[2]
FROM_GIT = f"dsh-harness[ssh] @ git+{ROOT.as_uri()}#subdirectory=packages/apps/dsh-harness"


def timed(label: str, *argv: str | Path) -> None:
    def used() -> float:
        return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])

    started, before = time.perf_counter(), used()
    subprocess.run(argv, check=True, capture_output=True)
    print(f"{label:36} {time.perf_counter() - started:5.1f} s, {used() - before:5.1f} s of CPU")


def measure(label: str, prefix: Path) -> None:
    (target,) = prefix.glob("lib/python*/site-packages")
    files = {path: path.stat() for path in target.rglob("*") if path.is_file()}
    source = [stat for path, stat in files.items() if path.suffix != ".pyc"]
    print(f"{label}, {len(list(target.glob('*.dist-info')))} distributions")
    wheels = [path.stat() for path in prefix.glob("share/dsh-wheels/*/*")]
    kinds = {"without bytecode": source, "with bytecode": files.values(), "kept wheels": wheels}
    for kind, stats in kinds.items():
        size, disk = sum(s.st_size for s in stats), sum(s.st_blocks * 512 for s in stats)
        print(f"  {kind:17} {size / 1e6:5.1f} MB in files, {disk / 1e6:5.1f} MB of disk blocks")
    parts = Counter[str]()
    for path, stat in files.items():
        name = path.relative_to(target).parts[0]
        parts["dsh" if name.startswith("dsh_") else name] += stat.st_size
    print(" ", ", ".join(f"{name} {size / 1e6:.1f}" for name, size in parts.most_common(10)))


def main() -> None:
    install = [sys.executable, ROOT / "tools/install"]
    with tempfile.TemporaryDirectory() as scratch:
        for name in ("XDG_DATA_HOME", "UV_TOOL_BIN_DIR", "UV_TOOL_DIR", "UV_CACHE_DIR"):
            os.environ[name] = str(Path(scratch, name))
        prefix, dsh = Path(scratch, "XDG_DATA_HOME/dsh-harness"), f"{scratch}/UV_TOOL_BIN_DIR/dsh"
        timed("tools/install ssh, empty cache", *install, "ssh")
        timed("tools/install --uninstall", *install, "--uninstall")
        timed("tools/install, warm cache", *install)
        timed("dsh --version", dsh, "--version")
        measure("dsh-harness", prefix)
        timed("dsh plugins add images", dsh, "plugins", "add", "images")
        measure("dsh-harness[images]", prefix)
        subprocess.run([*install, "--uninstall"], check=True, capture_output=True)
        os.environ["UV_CACHE_DIR"] += "-2"
        from_git = ["uv", "tool", "install", "--compile-bytecode", "--python", sys.executable]
        timed("uv tool install git+, empty cache", *from_git, FROM_GIT)


if __name__ == "__main__":
    main()
