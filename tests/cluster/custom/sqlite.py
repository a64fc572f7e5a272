"""An `exec` client for every built-in workload, on one SQLite file.

With an argument, it misbehaves in that way, once, on its third operation.
"""

import json
import os
import sqlite3
import subprocess
import sys
import time
from typing import Any

db = sqlite3.connect("data.sqlite", timeout=60, isolation_level=None)
db.execute("PRAGMA synchronous = OFF")
FAIL = {"type": "fail", "error": "refused"}


def get(key: object, default: Any = None) -> Any:
    row = db.execute("SELECT value FROM data WHERE key = ?", [str(key)]).fetchone()
    return json.loads(row[0]) if row else default


def put(key: object, value: object) -> None:
    db.execute("REPLACE INTO data VALUES (?, ?)", [str(key), json.dumps(value)])


def play(f: str, key: Any, value: Any) -> list[Any]:
    if f == "r":
        return [f, key, get(key)]
    if f == "select":
        return [f, key, [[row, get(row)] for row in range(key[0], key[1] + 1) if get(row) is not None]]
    put(key, [*get(key, []), value] if f == "append" else value)
    return [f, key, value]


def transfer(value: dict[str, int]) -> dict[str, Any]:
    bank = get("bank")
    for account, change in (value["from"], -value["amount"]), (value["to"], value["amount"]):
        bank["value"][account] += change
        bank["versions"][account] += 1
    if min(bank["value"]) < 0:
        return FAIL
    put("bank", bank)
    return {"versions": bank["versions"]}


def serve(f: str, key: int | None, value: Any, schema: dict[str, Any]) -> dict[str, Any]:
    match f, schema["kind"]:
        case "set-up", _:
            db.execute("CREATE TABLE data (key PRIMARY KEY, value)")
            accounts = schema.get("accounts", 0)
            put("bank", {"value": [schema.get("balance")] * accounts, "versions": [0] * accounts})
        case "tear-down", _:
            db.execute("DROP TABLE data")
        case "read", "bank":
            return dict(get("bank"))
        case "read", kind:
            return {"value": get(key, {"set": [], "counter": 0}.get(kind))}
        case "write", _:
            put(key, value)
        case "cas", _ if get(key) != value[0]:
            return FAIL
        case "cas", _:
            put(key, value[1])
        case "add", "set":
            put(key, [*get(key, []), value])
        case "add", "counter":
            put(key, get(key, 0) + value)
        case "transfer", _:
            return transfer(value)
        case "txn", _:
            return {"value": [play(*step) for step in value]}
    return {}


def misbehave(how: str, answer: dict[str, Any]) -> None:
    if os.path.exists(how):
        return
    os.mkdir(how)
    child = subprocess.Popen(["sleep", "600"], stdout=subprocess.DEVNULL)
    with open("pids", "a") as pids:
        pids.write(f"{os.getpid()} {child.pid}\n")
    print(f"about to {how}", file=sys.stderr, flush=True)
    match how:
        case "hang":
            time.sleep(600)
        case "crash":
            sys.exit(3)
        case "chatter":
            print("\x1b[31mconnected!")
        case "repeat":
            print(json.dumps(answer))
        case "flood":
            while True:
                sys.stdout.write("x" * 65536)
        case "misshape":
            answer["value"] = "seven"


for line in sys.stdin:
    request = json.loads(line)
    reply = {"id": request["id"], "type": "ok"}
    if request["f"] == "open":
        print("opened", json.dumps(request["value"]), file=sys.stderr, flush=True)
    else:
        db.execute("BEGIN IMMEDIATE")
        reply |= serve(request["f"], request["key"], request["value"], request["schema"])
        db.execute("COMMIT")
    if request["id"] == 4 and len(sys.argv) > 1:
        misbehave(sys.argv[1], reply)
    print(json.dumps(reply), flush=True)
