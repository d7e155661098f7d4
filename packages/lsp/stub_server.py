"""A language server that misbehaves to order. Its one argument is a JSON object of orders.

It calls each line that holds `BAD` an error, and appends what it hears to `.heard` if it may.
"""

import json
import os
import sys
import threading
import time
from contextlib import suppress

ORDERS = json.loads(sys.argv[1])
OFFERED = ("definition", "references", "hover", "documentSymbol", "workspaceSymbol")
writing = threading.Lock()


def write(data):
    with writing:
        sys.stdout.buffer.write(data)
        sys.stdout.buffer.flush()


def send(**fields):
    body = json.dumps({"jsonrpc": "2.0", **fields}).encode()
    write(b"Content-Length: %d\r\n\r\n%b" % (len(body), body))


def publish(uri, text, version):
    starts = [{"line": n, "character": 0} for n, x in enumerate(text.split("\n")) if "BAD" in x]
    found = [{"range": {"start": start, "end": start}, "message": "bad"} for start in starts]
    params = {"uri": uri, "diagnostics": found, "version": version}
    send(method="textDocument/publishDiagnostics", params=params)


def opened(uri, text, version, **_):
    if ORDERS.get("unversioned"):
        version = None
    elif version > 1:
        publish(uri, "BAD", version - 1)
    if "SILENT" not in text:
        threading.Timer(ORDERS.get("delay", 0), publish, (uri, text, version)).start()


def misbehave(how):
    if how == "die":
        print("out of cheese", file=sys.stderr, flush=True)
        os._exit(3)
    if how == "orphan":
        os._exit(3) if os.fork() else time.sleep(600)
    if how == "hang":
        time.sleep(600)
    if how == "huge":
        write(b"Content-Length: 99000000\r\n\r\n")
    while True:
        if how == "babble":
            write(b"la " * 1000)
        elif how == "chatter":
            publish(f"file:///{time.time_ns()}", "BAD\n" * 100, 1)
            sys.stderr.write("x" * 10_000)
        elif how == "nag":
            send(id=1, method="workspace/configuration", params={"items": [{}] * 100})
        else:
            time.sleep(600)


def handle(message):
    method, params = message.get("method"), message.get("params")
    with suppress(OSError), open(".heard", "a") as heard:
        print(json.dumps({"pid": os.getpid(), **message}), file=heard)
    if how := ORDERS.get("faults", {}).get(method):
        misbehave(how)
    if os.path.exists(".die-once") and method == "textDocument/hover":
        os.remove(".die-once")
        misbehave("die")
    if method == "exit":
        os._exit(0)
    if method == "initialized":
        for each in ORDERS.get("says", ()):
            send(**each)
    if method == "textDocument/didOpen":
        opened(**params["textDocument"])
    if method == "textDocument/didClose":
        publish(params["textDocument"]["uri"], "", None)
    if method and "id" in message and method not in ORDERS.get("ignores", ()):
        send(id=message["id"], **ORDERS.get("replies", {}).get(method) or usual(method, params))


def usual(method, params):
    if method == "initialize":
        return {"result": {"capabilities": {f"{name}Provider": {} for name in OFFERED}}}
    if method == "textDocument/hover":
        seen = [*params["position"].values(), os.path.exists(ORDERS.get("peek", ""))]
        return {"result": {"contents": " ".join(map(str, seen))}}
    return {"result": None}


while header := sys.stdin.buffer.readline():
    sys.stdin.buffer.readline()
    handle(json.loads(sys.stdin.buffer.read(int(header.split(b":")[1]))))
