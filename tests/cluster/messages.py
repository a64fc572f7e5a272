"""An `exec` client for `queue`, `log`, `watch` and `lock`, on one SQLite file.

With an argument, it answers some of the dequeues with no `value`.
"""

import json
import sqlite3
import sys
import time
from typing import Any

db = sqlite3.connect("messages.sqlite", timeout=60, isolation_level=None)
db.execute("PRAGMA synchronous = OFF")
FAIL = {"type": "fail", "error": "refused"}


def rows(statement: str, *values: object) -> list[Any]:
    return db.execute(statement, values).fetchall()


def serve(f: str, value: Any, kind: str) -> dict[str, Any]:
    match f, kind:
        case "set-up", _:
            rows("CREATE TABLE log (position INTEGER PRIMARY KEY AUTOINCREMENT, message)")
            rows("CREATE TABLE lock AS SELECT 0 AS token, 0 AS until, NULL AS guarded")
        case "tear-down", _:
            rows("DROP TABLE IF EXISTS log")
            rows("DROP TABLE IF EXISTS lock")
        case ("enqueue" | "append", _) | ("write", "watch"):
            return {"value": rows("INSERT INTO log (message) VALUES (?) RETURNING position", json.dumps(value))[0][0]}
        case "dequeue", _:
            front = rows("DELETE FROM log WHERE position = (SELECT min(position) FROM log) RETURNING message")
            return {"value": json.loads(front[0][0]) if front else None}
        case "poll" | "watch", _:
            later = rows("SELECT * FROM log WHERE position >= ? ORDER BY position LIMIT 30", value)
            return {"value": [[position, json.loads(message)] for position, message in later]}
        case "acquire", _:
            now = time.time() * 1000
            taken = rows("UPDATE lock SET token = token + 1, until = ? WHERE until < ? RETURNING token", now + value, now)
            return {"value": taken[0][0]} if taken else FAIL
        case "write", "fenced-lock":
            return {} if rows("UPDATE lock SET guarded = token WHERE token = ? RETURNING 1", value) else FAIL
        case "release", _:
            return {} if rows("UPDATE lock SET until = 0 WHERE token = ? RETURNING 1", value) else FAIL
        case "read", _:
            return {"value": rows("SELECT guarded FROM lock")[0][0]}
    return {}


for line in sys.stdin:
    request = json.loads(line)
    answer = serve(request["f"], request["value"], (request["schema"] or {}).get("kind", ""))
    if sys.argv[1:] and request["f"] == "dequeue" and request["id"] % 4 == 0:
        answer = {}
    print(json.dumps({"id": request["id"], "type": "ok", **answer}), flush=True)
