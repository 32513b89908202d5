#!/usr/bin/env python3
"""Stands in for llama-server in tests. It answers with its pid, arguments and environment."""

import json
import os
import socketserver
import sys
from http.server import BaseHTTPRequestHandler


class Handler(BaseHTTPRequestHandler):
    loading = True

    def reply(self, status: int, body: object) -> None:
        self.send_response_only(status)
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())

    def do_GET(self) -> None:
        self.reply(503 if Handler.loading else 200, {})
        Handler.loading = False

    def do_POST(self) -> None:
        self.rfile.read(int(self.headers["Content-Length"]))
        seen = [str(os.getpid()), *sys.argv[1:], *os.environ, *self.headers]
        message = {"content": " ".join(seen)}
        self.reply(200, {"choices": [{"message": message, "finish_reason": "stop"}]})


if "--fail" in sys.argv:
    sys.exit("unknown model architecture")
socketserver.UnixStreamServer(sys.argv[-1], Handler).serve_forever()
