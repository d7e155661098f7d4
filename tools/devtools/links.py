"""Makes the checkout's editable install launch about as fast as a plain one.

Each editable package adds a folder to sys.path, and imports search them all. One folder of links
is as editable. It is apart from site-packages, where an installer would write through a link.
"""

from contextlib import suppress
from pathlib import Path


def link_editable_packages(site_packages: Path) -> None:
    links = site_packages.with_name("dsh-links")
    links.mkdir(exist_ok=True)
    if not (entry := site_packages / "dsh-links.pth").exists():
        entry.write_text(f"../{links.name}\n")
    installed = {info.name.partition("-")[0] for info in site_packages.glob("dsh_*.dist-info")}
    for link in links.iterdir():
        if link.name not in installed:
            link.unlink()
    for pointer in site_packages.glob("*dsh_*.pth"):
        for package in Path(pointer.read_text().strip()).glob("dsh_*/"):
            with suppress(OSError):  # Where links cannot be made, the pointer goes on working.
                (links / package.name).unlink(missing_ok=True)
                (links / package.name).symlink_to(package)
                pointer.unlink()
