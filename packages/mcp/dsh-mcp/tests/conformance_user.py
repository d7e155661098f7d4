"""The client that MCP's conformance suite starts: a user of the real `dsh` command.

It writes a profile, runs a task whose model calls every tool, and types each `dsh mcp login`
that dsh suggests, once. It speaks no MCP and no OAuth itself.
"""

import json
import os
import re
import shlex
import subprocess
import sys
from pathlib import Path
from urllib.parse import urljoin
from urllib.request import urlopen

import tomlkit

from dsh_testing.model_server import ModelServer, call, say

URL = sys.argv[1]
GIVEN = json.loads(os.environ.get("MCP_CONFORMANCE_CONTEXT", "{}"))
ARGUMENTS = {"mcp__s__add_numbers": {"a": 2, "b": 3}}
SETTINGS = {
    "elicitation-sep1034-client-defaults": {"accept_defaults": True},
    "auth/basic-cimd": {
        "oauth": {
            "client_metadata_url": "https://conformance-test.local/client-metadata.json",
            "redirect_uri": "http://127.0.0.1:0/callback",
        }
    },
    "auth/2025-03-26-oauth-metadata-backcompat": {"oauth": {"allow_issuer_mismatch": True}},
}


def registered_client():
    """Whoever registered a client knows where. The suite does not say, so this looks it up."""
    with urlopen(urljoin(URL, "/.well-known/oauth-protected-resource/mcp")) as page:
        oauth = {"issuer": json.load(page)["authorization_servers"][0]}
    oauth["client_id"] = GIVEN["client_id"]
    if "client-credentials" in GIVEN["name"]:
        oauth["grant"] = "client_credentials"
    if "private_key_pem" in GIVEN:
        os.environ["PROOF"] = GIVEN["private_key_pem"]
        return oauth | {"private_key": {"env": "PROOF"}, "algorithm": GIVEN["signing_algorithm"]}
    os.environ["PROOF"] = GIVEN["client_secret"]
    return oauth | {"client_secret": {"env": "PROOF"}}


def model(seen):
    tools = [name for name in seen.tools if name.startswith("mcp__")]
    if waiting := tools[len(seen.results) :]:
        return call(waiting[0], **ARGUMENTS.get(waiting[0], {}))
    return say("Done.")


def dsh(*arguments, env=None):
    browser = shlex.join([sys.executable, str(Path(__file__).with_name("browser.py")), "%s"])
    done = subprocess.run(
        [Path(sys.executable).with_name("dsh"), *arguments],
        env={**os.environ, "BROWSER": browser, **(env or {})},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
    )
    print("$ dsh", *arguments, f"\n{done.stdout}{done.stderr}", flush=True)
    if done.returncode:
        sys.exit(done.returncode)
    return done.stderr


def main():
    scenario = os.environ["MCP_CONFORMANCE_SCENARIO"]
    settings = {"oauth": registered_client()} if GIVEN else SETTINGS.get(scenario, {})
    slot = {"use": "mcp", "url": URL, "timeout": 120, "startup_timeout": 120, **settings}
    Path("suite.toml").write_text(tomlkit.dumps({"extends": "local", "s": slot}))
    typed = set()
    while True:
        with ModelServer(model) as server:
            said = dsh("run", "Try each tool", "--profile", "suite.toml", env=server.env)
        suggested = re.search(r"Run `dsh (mcp login [^`]+)`", said)
        if not suggested or suggested[1] in typed:
            break
        typed.add(suggested[1])
        dsh(*shlex.split(suggested[1]))
    if re.search(r'MCP server "s"', said):
        sys.exit("dsh still reports a problem with the server")


main()
