"""Local stand-ins for the services that collect answers. Each keeps the contract of the real one's source code."""

import csv
import io
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

# What a page may use of jatos.js. As there, a write to the batch session fails if another came first.
JATOS_JS = """
const call = (path, body) => fetch(path, {method: "POST", body: JSON.stringify(body)}).then((reply) => reply.ok ? reply.json() : Promise.reject(reply.status));
let session, result;
window.jatos = {
  onLoad(then) { call("/jatos/init", {}).then((reply) => { ({session, result} = reply); jatos.urlQueryParameters = reply.query; then(); }); },
  submitResultData: (data) => call("/jatos/result", {result, data}),
  batchSession: {
    get: (name) => session.values[name],
    set: (name, value) => call("/jatos/session", {name, value, version: session.version}).then((reply) => { session = reply.session; return reply.ok || Promise.reject(); }),
  },
  endStudy: () => jatos.endStudyAndRedirect("/end"),
  endStudyAndRedirect: (url) => call("/jatos/end", {}).then(() => { location.href = url; }),
};
"""


class Services(ThreadingHTTPServer):
    """It serves the current folder too. ``faults`` holds what goes wrong with the next uploads, in order."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.address = f"http://127.0.0.1:{self.server_port}"
        self.files, self.faults, self.visits = {}, [], []
        self.n_conditions, self.turn = None, 0
        self.query, self.results, self.session, self.n_ended = (
            {},
            [],
            {"version": 0, "values": {}},
            0,
        )
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def download(self, folder):
        Path(folder).mkdir(exist_ok=True)
        for name, text in self.files.items():
            Path(folder, name).write_bytes(text.encode())

    def reply_to(self, path, message):
        if path == "/api/condition/":
            if not self.n_conditions:
                return 400, {"error": "CONDITION_ASSIGNMENT_NOT_ACTIVE"}
            self.turn += 1
            return 200, {"condition": (self.turn - 1) % self.n_conditions}
        if path == "/api/data/":
            if not all(message.get(name) for name in ("experimentID", "filename", "data")):
                return 400, {"error": "MISSING_PARAMETER"}
            header, *rows = csv.reader(io.StringIO(message["data"]))
            if "trial_type" not in header or any(len(row) != len(header) for row in rows):
                return 400, {"error": "INVALID_DATA"}
        if path in ("/api/data/", "/save"):
            if message["filename"] in self.files:
                return 400 if path == "/api/data/" else 409, {"error": "FILE_EXISTS"}
            self.files[message["filename"]] = message["data"]
            return 201, {"message": "Success"}
        if path == "/jatos/init":
            self.results.append("")
            return 200, {
                "session": self.session,
                "result": len(self.results) - 1,
                "query": self.query,
            }
        if path == "/jatos/session":
            if is_current := message["version"] == self.session["version"]:
                self.session = {
                    "version": message["version"] + 1,
                    "values": {message["name"]: message["value"]},
                }
            return 200, {"ok": is_current, "session": self.session}
        if path == "/jatos/result":
            self.results[message["result"]] = message["data"]
        self.n_ended += path == "/jatos/end"
        return 200, {}


class _Handler(BaseHTTPRequestHandler):
    def do_OPTIONS(self):
        self.send(204, b"")

    def do_GET(self):
        self.server.visits.append(self.path)
        file = Path(self.path.partition("?")[0].lstrip("/"))
        self.send(
            200,
            JATOS_JS.encode()
            if file.name == "jatos.js"
            else file.read_bytes()
            if file.is_file()
            else b"end",
        )

    def do_POST(self):
        message, faults = (
            json.loads(self.rfile.read(int(self.headers["Content-Length"]))),
            self.server.faults,
        )
        fault = faults.pop(0) if faults and "data" in message else None
        if fault in ("down", "login"):
            return self.send(503 if fault == "down" else 303, b"")
        status, reply = self.server.reply_to(self.path, message)
        return self.send(
            *((504, b"") if fault == "reply lost" else (status, json.dumps(reply).encode()))
        )

    def send(self, status, body):
        self.send_response(status)
        for name in ("Access-Control-Allow-Origin", "Access-Control-Allow-Headers"):
            self.send_header(name, "*")
        self.send_header("Location", "/save")
        self.send_header(
            "Content-Type",
            "text/javascript" if self.path.endswith(".js") else "text/html; charset=utf-8",
        )
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *arguments):
        pass
