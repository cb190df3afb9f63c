"""Local stand-ins for the services that collect answers.

Each keeps the contract of the real one's source code.
"""

import csv
import io
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

# What a page may use of jatos.js. As there, a write to the batch session fails if another came
# first.
JATOS_JS = """
async function call(path, body) {
  const response = await fetch(path, { method: "POST", body: JSON.stringify(body) });
  return response.ok ? response.json() : Promise.reject(response.status);
}
let session;
let result;
window.jatos = {
  async onLoad(then) {
    const reply = await call("/jatos/init", {});
    session = reply.session;
    result = reply.result;
    jatos.urlQueryParameters = reply.query;
    then();
  },
  submitResultData: (data) => call("/jatos/result", { result, data }),
  batchSession: {
    get: (name) => session.values[name],
    async set(name, value) {
      const reply = await call("/jatos/session", { name, value, version: session.version });
      session = reply.session;
      if (!reply.ok) throw new Error("Another write came first.");
    },
  },
  endStudy: () => jatos.endStudyAndRedirect("/end"),
  async endStudyAndRedirect(url) {
    await call("/jatos/end", {});
    location.href = url;
  },
};
"""
FAULT_STATUS = {"down": 503, "login": 303}


class Services(ThreadingHTTPServer):
    """DataPipe, JATOS and a lab's own server in one. It serves the current folder too."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.address = f"http://127.0.0.1:{self.server_port}"
        self.files = {}
        self.faults = []  # What goes wrong with the next uploads, in order.
        self.visits = []
        # DataPipe's counter.
        self.n_conditions = None
        self.turn = 0
        # What JATOS keeps.
        self.query = {}
        self.results = []
        self.session = {"version": 0, "values": {}}
        self.n_ended = 0
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def download(self, folder):
        Path(folder).mkdir(exist_ok=True)
        for name, text in self.files.items():
            Path(folder, name).write_bytes(text.encode())

    def reply_to(self, path, message):
        """The status and the reply."""
        if path == "/api/condition/":
            return self._next_condition()
        if path == "/api/data/":
            return self._store_in_datapipe(message)
        if path == "/save":
            return self._store(message, status_if_taken=409)
        return 200, self._jatos_reply(path, message)

    def _next_condition(self):
        if not self.n_conditions:
            return 400, {"error": "CONDITION_ASSIGNMENT_NOT_ACTIVE"}
        condition = self.turn % self.n_conditions
        self.turn += 1
        return 200, {"condition": condition}

    def _store_in_datapipe(self, message):
        if not all(message.get(name) for name in ("experimentID", "filename", "data")):
            return 400, {"error": "MISSING_PARAMETER"}
        header, *rows = csv.reader(io.StringIO(message["data"]))
        if "trial_type" not in header or any(len(row) != len(header) for row in rows):
            return 400, {"error": "INVALID_DATA"}
        return self._store(message, status_if_taken=400)

    def _store(self, message, status_if_taken):
        if message["filename"] in self.files:
            return status_if_taken, {"error": "FILE_EXISTS"}
        self.files[message["filename"]] = message["data"]
        return 201, {"message": "Success"}

    def _jatos_reply(self, path, message):
        if path == "/jatos/init":
            self.results.append("")
            return {"session": self.session, "result": len(self.results) - 1, "query": self.query}
        if path == "/jatos/session":
            is_current = message["version"] == self.session["version"]
            if is_current:
                values = {message["name"]: message["value"]}
                self.session = {"version": message["version"] + 1, "values": values}
            return {"ok": is_current, "session": self.session}
        if path == "/jatos/result":
            self.results[message["result"]] = message["data"]
        if path == "/jatos/end":
            self.n_ended += 1
        return {}


class _Handler(BaseHTTPRequestHandler):
    def do_OPTIONS(self):
        self.send(204, b"")

    def do_GET(self):
        self.server.visits.append(self.path)
        file = Path(self.path.partition("?")[0].lstrip("/"))
        if file.name == "jatos.js":
            self.send(200, JATOS_JS.encode())
        elif file.is_file():
            self.send(200, file.read_bytes())
        else:
            self.send(200, b"end")

    def do_POST(self):
        message = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        faults = self.server.faults
        fault = faults.pop(0) if faults and "data" in message else None
        if fault in FAULT_STATUS:
            self.send(FAULT_STATUS[fault], b"")
            return
        status, reply = self.server.reply_to(self.path, message)
        if fault == "reply lost":
            self.send(504, b"")
        else:
            self.send(status, json.dumps(reply).encode())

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
