import json
from base64 import b64encode
from hashlib import sha512

from ._archives import tarball_of
from ._project import TOKEN, Project

_TEST = """\
const assert = require("node:assert");
const test = require("node:test");
const { answer } = require("tinydep");

test("answer", () => {
  assert.strictEqual(answer(), 42);
  console.log("the dependency answered", answer());
});
"""


def node_project(server):
    manifest = {
        "name": "app",
        "version": "0.1.0",
        "scripts": {"test": "node app.test.js"},
        "dependencies": {"tinydep": "1.0.0"},
    }
    files = {"package.json": json.dumps(manifest), "app.test.js": _TEST}
    return Project(
        files={**files, ".gitignore": "node_modules\n*.tgz\n"},
        home_files=npm_settings(server),
        commands=["npm install", "npm pack", "npm test"],
        download=publish_package(server, "tinydep", {"index.js": "exports.answer = () => 42;\n"}),
        programs=["node", "npm"],
    )


def npm_settings(server):
    registry = f"{server.url}/npm/"
    return {".npmrc": f"registry={registry}\n{registry.partition(':')[2]}:_authToken={TOKEN}\n"}


def publish_package(server, name, files, **fields):
    """Returns its tarball's path on the server. `fields` go in its manifest."""
    manifest = {"name": name, "version": "1.0.0", **fields}
    tarball = tarball_of("package", {"package.json": json.dumps(manifest), **files})
    path = f"/npm/{name}/-/{name}-1.0.0.tgz"
    dist = {
        "tarball": server.publish(path, tarball),
        "integrity": f"sha512-{b64encode(sha512(tarball).digest()).decode()}",
    }
    packument = {
        "name": name,
        "dist-tags": {"latest": "1.0.0"},
        "versions": {"1.0.0": {**manifest, "dist": dist}},
    }
    server.publish(f"/npm/{name}", json.dumps(packument), "application/json")
    return path
