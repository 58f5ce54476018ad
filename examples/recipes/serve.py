"""Serves a linear model on the port that covey has leased to the job."""

import json
import os
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

WEIGHTS = [0.5, -1.0, 2.0]


class Model(BaseHTTPRequestHandler):
    def do_POST(self):
        try:
            features = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            score = sum(weight * one for weight, one in zip(WEIGHTS, features, strict=True))
        except (TypeError, ValueError):
            self.send_error(400, f"Post a JSON list of {len(WEIGHTS)} numbers")
            return
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps({"score": score}).encode())


ThreadingHTTPServer(("127.0.0.1", int(os.environ["COVEY_PORTS"])), Model).serve_forever()
