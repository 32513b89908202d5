"""A before_tool hook: keeps passwords out of memory, and writes keys in lower case."""

import json
import sys

args = json.load(sys.stdin)["args"]
if "password" in args["key"].lower():
    print(json.dumps({"block": "passwords are not to be remembered"}))
else:
    print(json.dumps({"args": {**args, "key": args["key"].lower()}}))
