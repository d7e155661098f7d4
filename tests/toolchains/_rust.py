import json
import os
from hashlib import sha256
from pathlib import Path

from ._archives import tarball_of
from ._project import Project

_MANIFEST = '[package]\nname = "{}"\nversion = "1.0.0"\nedition = "2021"\n'
_SOURCE = """\
#[test]
fn answer() {
    assert_eq!(tinydep::answer(), 42);
    println!("the dependency answered {}", tinydep::answer());
}
"""
# Read on import, before a test moves HOME.
_RUSTUP = {
    "RUSTUP_HOME": os.environ.get("RUSTUP_HOME", str(Path.home() / ".rustup")),
    "RUSTUP_AUTO_INSTALL": "0",
}


def rust_project(server):
    settings = f"""\
[source.crates-io]
replace-with = "mirror"

[source.mirror]
registry = "sparse+{server.url}/cargo/index/"
"""
    return Project(
        files={
            "Cargo.toml": _MANIFEST.format("app") + '\n[dependencies]\ntinydep = "1"\n',
            "src/lib.rs": _SOURCE,
            ".gitignore": "target\n",
        },
        home_files={".cargo/config.toml": settings},
        commands=["cargo fetch", "cargo build", "cargo test --lib -- --nocapture"],
        download=_publish_dependency(server),
        programs=["cargo", "cc"],
        variables=_RUSTUP,
    )


def _publish_dependency(server):
    files = {
        "Cargo.toml": _MANIFEST.format("tinydep"),
        "src/lib.rs": "pub fn answer() -> u32 { 42 }\n",
    }
    crate, path = tarball_of("tinydep-1.0.0", files), "/cargo/crates/tinydep/1.0.0/download"
    checksum = sha256(crate).hexdigest()
    entry = {"name": "tinydep", "vers": "1.0.0", "deps": [], "features": {}, "cksum": checksum}
    server.publish(path, crate)
    server.publish("/cargo/index/config.json", json.dumps({"dl": f"{server.url}/cargo/crates"}))
    server.publish("/cargo/index/ti/ny/tinydep", json.dumps(entry) + "\n")
    return path
