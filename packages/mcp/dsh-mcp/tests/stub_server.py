"""An MCP server on stdio that misbehaves on request. Its argument is a JSON file of settings."""

import json
import os
import sys
import time
from pathlib import Path

SETTINGS = Path(sys.argv[1])


def send(**message):
    print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)


def call(name, arguments):
    with SETTINGS.with_suffix(".calls").open("a") as calls:
        print(name, file=calls)
    match name:
        case "die":
            sys.exit("out of cheese")
        case "hang":
            return None
        case "reply":
            return arguments
        case "change":
            send(method="notifications/tools/list_changed")
        case "flood":
            sys.stdout.write("x" * (66 << 20))
    texts = {"env": json.dumps(dict(os.environ)), "pid": str(os.getpid()), "big": "x" * (2 << 20)}
    texts["cwd"] = os.getcwd()
    return {"content": [{"type": "text", "text": texts.get(name, name)}]}


def answer(method, params, settings):
    match method:
        case "initialize":
            return {
                "protocolVersion": "2025-06-18",
                "capabilities": {"tools": {"listChanged": True}},
                "serverInfo": {"name": "stub", "version": "1"},
                "instructions": settings.get("instructions", ""),
            }
        case "tools/list" if settings["tools"] is None:
            return {"tools": "broken"}
        case "tools/list":
            start, tools = int(params.get("cursor", 0)), settings["tools"]
            more = {"nextCursor": str(start + 2)} if tools[start + 2 :] else {}
            return {"tools": tools[start : start + 2], **more}
        case "tools/call":
            return call(params["name"], params.get("arguments"))
    return None


print("A banner that is not JSON", flush=True)
SETTINGS.with_suffix(".up").touch()
if other := json.loads(SETTINGS.read_text()).get("wait_for"):
    while not SETTINGS.with_name(f"{other}.up").exists():
        time.sleep(0.01)
for line in sys.stdin:
    request = json.loads(line)
    result = answer(
        request["method"], request.get("params") or {}, json.loads(SETTINGS.read_text())
    )
    if result is not None:
        send(id=request["id"], result=result)
