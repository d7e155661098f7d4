import json

from ._archives import zip_of
from ._project import Project

_MODULE = "example.com/tinydep"
_SOURCE = f"""\
package app

import "{_MODULE}"

func Answer() int {{ return tinydep.Answer() }}
"""
_TEST = """\
package app

import "testing"

func TestAnswer(t *testing.T) {
	if Answer() != 42 {
		t.Fatal(Answer())
	}
	t.Log("the dependency answered", Answer())
}
"""


def go_project(server):
    """Go never sends a request for a loopback address to a proxy. Give it a name for that."""
    return Project(
        files={
            "go.mod": f"module example.com/app\n\ngo 1.19\n\nrequire {_MODULE} v1.0.0\n",
            "app.go": _SOURCE,
            "app_test.go": _TEST,
        },
        home_files={".config/go/env": f"GOPROXY={server.url}/go\nGOSUMDB=off\n"},
        commands=["go mod tidy", "go build ./...", "go test -count=1 -v ./..."],
        download=_publish_dependency(server),
        programs=["go"],
    )


def _publish_dependency(server):
    folder, manifest = f"/go/{_MODULE}/@v", f"module {_MODULE}\n\ngo 1.19\n"
    files = {"go.mod": manifest, "dep.go": "package tinydep\n\nfunc Answer() int { return 42 }\n"}
    archive = zip_of({f"{_MODULE}@v1.0.0/{name}": text for name, text in files.items()})
    server.publish(f"{folder}/list", "v1.0.0\n")
    server.publish(f"{folder}/v1.0.0.info", json.dumps({"Version": "v1.0.0"}))
    server.publish(f"{folder}/v1.0.0.mod", manifest)
    server.publish(f"{folder}/v1.0.0.zip", archive)
    return f"{folder}/v1.0.0.zip"
