"""Local stand-ins for the services that collect answers.

Each keeps the contract of the real one's source code.
"""

import csv
import io
import json
import sys
import threading
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

# What a page may use of jatos.js. As there, uploads wait in one queue, where each has its own time
# limit and retries, and a write to the batch session fails if another came first.
JATOS_JS = """
{
  let session;
  let run;
  let queue = Promise.resolve();

  async function call(path, body, timeout = jatos.httpTimeout) {
    const request = new AbortController();
    setTimeout(() => request.abort(), timeout);
    const options = { method: "POST", body: JSON.stringify({ run, ...body }) };
    const response = await fetch(path, { ...options, signal: request.signal });
    return response.ok ? response.json() : Promise.reject(response.status);
  }

  function upload(data, append) {
    const { httpTimeout, httpRetry } = jatos;
    const attempt = (left) =>
      call("/jatos/result", { data, append }, httpTimeout).catch((error) => {
        if (!left) throw error;
        return new Promise((resolve) => setTimeout(resolve, 1000)).then(() => attempt(left - 1));
      });
    const done = queue.then(() => attempt(httpRetry));
    queue = done.catch(() => null);
    return done;
  }

  window.jatos = {
    httpTimeout: 30000,
    httpRetry: 5,
    async onLoad(then) {
      const reply = await call("/jatos/init", { run: document.cookie.split("=")[1] }, 1e6);
      ({ session, run } = reply);
      document.cookie = `run=${run}`;
      jatos.urlQueryParameters = reply.query;
      then();
    },
    submitResultData: (data) => upload(data, false),
    appendResultData: (data) => upload(data, true),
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
      await queue;
      await call("/jatos/end", {}, 1e6);
      location.href = url;
    },
  };
}
"""
FAULT_STATUS = {"down": 503, "login": 303, "web page": 200}


@dataclass
class JatosRun:
    """One use of a study's link. Each load of the page begins another result, which gets all
    that any tab sends from then on.
    """

    query: dict
    result: int = 0
    has_ended: bool = False


class Services(ThreadingHTTPServer):
    """DataPipe, JATOS and a lab's own server in one. It serves the current folder too."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.address = f"http://127.0.0.1:{self.server_port}"
        self.files = {}
        self.faults = []  # What goes wrong with the next uploads, in order.
        self.visits = []
        self.refused = None  # Every upload that holds this text fails.
        # DataPipe keeps these itself, while it cannot reach the researcher's storage.
        self.is_storage_down = False
        self.queued = {}
        # DataPipe's counter.
        self.n_conditions = None
        self.turn = 0
        # What JATOS keeps.
        self.query = {}  # Of the link that the next rater uses.
        self.runs = {}
        self.results = []
        self.session = {"version": 0, "values": {}}
        self.n_ended = 0
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def handle_error(self, request, address):
        """A browser may hang up at any time."""
        if not isinstance(sys.exception(), ConnectionError):
            super().handle_error(request, address)

    def download(self, folder):
        Path(folder).mkdir(exist_ok=True)
        for name, text in self.files.items():
            Path(folder, name).write_bytes(text.encode())
        for number, text in enumerate(self.results):
            if text:
                Path(folder, f"result_{number}.txt").write_bytes(text.encode())

    def reply_to(self, path, message):
        """The status and the reply."""
        if path == "/api/condition/":
            return self._next_condition()
        if path == "/api/data/":
            return self._store_in_datapipe(message)
        if path == "/save":
            return self._store(message, status_if_taken=409)
        return self._jatos_reply(path, message)

    def _next_condition(self):
        if not self.n_conditions:
            return 400, {"error": "CONDITION_ASSIGNMENT_NOT_ACTIVE"}
        condition = self.turn % self.n_conditions
        self.turn += 1
        return 200, {"condition": condition}

    def _store_in_datapipe(self, message):
        if not all(message.get(name) for name in ("experimentID", "filename", "data")):
            return 400, {"error": "MISSING_PARAMETER"}
        header, *rows = csv.reader(io.StringIO(message["data"], newline=""))
        if "trial_type" not in header or any(len(row) != len(header) for row in rows):
            return 400, {"error": "INVALID_DATA"}
        if message["filename"] in self.queued:
            return 400, {"error": "FILE_EXISTS"}
        if self.is_storage_down:
            self.queued[message["filename"]] = message["data"]
            return 202, {"error": None, "message": "Queued"}
        return self._store(message, status_if_taken=400)

    def _store(self, message, status_if_taken):
        if message["filename"] in self.files:
            return status_if_taken, {"error": "FILE_EXISTS"}
        self.files[message["filename"]] = message["data"]
        return 201, {"message": "Success"}

    def _jatos_reply(self, path, message):
        if path == "/jatos/init":
            return 200, self._start_component(message.get("run"))
        run = self.runs[message["run"]]
        if run.has_ended:
            return 403, {}
        if path == "/jatos/session":
            is_current = message["version"] == self.session["version"]
            if is_current:
                values = {message["name"]: message["value"]}
                self.session = {"version": message["version"] + 1, "values": values}
            return 200, {"ok": is_current, "session": self.session}
        if path == "/jatos/result":
            kept = self.results[run.result] if message["append"] else ""
            self.results[run.result] = kept + message["data"]
        if path == "/jatos/end":
            run.has_ended = True
            self.n_ended += 1
        return 200, {}

    def _start_component(self, name):
        if name not in self.runs or self.runs[name].has_ended:
            name = str(len(self.runs))
            self.runs[name] = JatosRun(self.query)
        run = self.runs[name]
        run.result = len(self.results)
        self.results.append("")
        return {"session": self.session, "run": name, "query": run.query}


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
        if self.server.refused and self.server.refused in message.get("data", ""):
            fault = "down"
        if fault == "hang":
            self.rfile.read()  # Until the browser gives up.
            return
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
