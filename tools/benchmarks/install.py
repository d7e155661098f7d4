"""The size of the default install, and of the one with images, from freshly built wheels."""

import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

ROOT = Path(__file__).parents[2]


def measure(requirement: str, wheels: Path, target: Path) -> None:
    install = ["uv", "pip", "install", "--quiet", "--python", sys.executable, "--target", target]
    options = ["--compile-bytecode", "--constraints", wheels / "constraints.txt"]
    subprocess.run([*install, *options, requirement], cwd=wheels, check=True)
    files = {path: path.stat() for path in target.rglob("*") if path.is_file()}
    source = [stat for path, stat in files.items() if path.suffix != ".pyc"]
    print(f"{requirement}, {len(list(target.glob('*.dist-info')))} distributions")
    for label, stats in (("without bytecode", source), ("with bytecode", files.values())):
        size, disk = sum(s.st_size for s in stats), sum(s.st_blocks * 512 for s in stats)
        print(f"  {label:17} {size / 1e6:5.1f} MB in files, {disk / 1e6:5.1f} MB of disk blocks")
    parts = Counter[str]()
    for path, stat in files.items():
        name = path.relative_to(target).parts[0]
        parts["dsh" if name.startswith("dsh_") else name] += stat.st_size
    print(" ", ", ".join(f"{name} {size / 1e6:.1f}" for name, size in parts.most_common(10)))


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        wheels = Path(scratch, "wheels")
        build = [sys.executable, ROOT / "tools/wheels", wheels]
        subprocess.run(build, check=True, stdout=subprocess.DEVNULL)
        measure("dsh-harness", wheels, Path(scratch, "default"))
        measure("dsh-harness[images]", wheels, Path(scratch, "images"))


if __name__ == "__main__":
    main()
