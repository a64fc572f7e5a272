"""An `exec` client for the `set` workload that never answers a read on node b, nor the tear-down."""

import json
import sys

node = ""
for line in sys.stdin:
    request = json.loads(line)
    reply = {"id": request["id"], "type": "ok"}
    with open("elements", "a+") as elements:
        match request["f"], node:
            case "open", _:
                node = request["value"]["node"]["name"]
            case ("read", "b") | ("tear-down", _):
                continue
            case "add", _:
                print(request["value"], file=elements)
            case "read", _:
                elements.seek(0)
                reply["value"] = [int(element) for element in elements]
    print(json.dumps(reply), flush=True)
