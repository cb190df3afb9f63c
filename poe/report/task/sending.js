// Getting answers to the service that collects them. Sending twice does no harm, as the reader
// keeps each answer once.

// These three are in milliseconds.
const TIMEOUT = 15_000;
const FIRST_WAIT = 1000;
const LONGEST_WAIT = 30_000;
const BYTES_IN_A_TIMEOUT = 50_000; // A longer upload gets more time, for a slow connection.
const MOST_AFTER_CLOSING = 60_000; // Bytes that a browser still sends once the page has gone.
const FEWEST_STEPS_SENT = 5;
const PARTS_OF_A_RUN = 5; // DataPipe counts each file as a session, so there should be few.
const TRIES_FOR_A_TURN = 8;
const CONFLICT = 409; // The status for a file name that is taken.

const delay = (milliseconds) => new Promise((resolve) => setTimeout(resolve, milliseconds));

// The work gets a signal to stop by, so that a request which hangs gives its connection back.
function inTime(work, timeout = TIMEOUT) {
  const controller = new AbortController();
  return new Promise((resolve, reject) => {
    const timer = setTimeout(() => {
      reject(new Error("no reply"));
      controller.abort();
    }, timeout);
    work(controller.signal)
      .then(resolve, reject)
      .finally(() => clearTimeout(timer));
  });
}

async function post(url, message, { signal, isLeaving = false }) {
  const body = JSON.stringify(message);
  const response = await fetch(url, {
    method: "POST",
    headers: { "Content-Type": "application/json" },
    body,
    signal,
    // All such requests share one allowance, so it is kept for when the page may be gone.
    keepalive: isLeaving && new Blob([body]).size < MOST_AFTER_CLOSING,
    // The page that a redirect leads to may be a login form, which also says 200.
    redirect: "error",
    credentials: "omit",
  });
  const reply = await response.json().catch(() => null);
  return { ok: response.ok, status: response.status, reply };
}

// A service has these members:
//   ready()                     gives the parameters of the rater's link.
//   nextTurn(signal)            gives a number that counts the raters, if the service can count.
//   store(filename, csv, how)   adds a file to those it has, or throws. `how` has the signal, the
//                               timeout and isLeaving. Without it, raters save a file themselves.
//   finish(url)                 sends the rater on.
//   countsFiles                 is true if each file has a cost, so that there should be few.
const plainService = {
  ready: async () => Object.fromEntries(new URLSearchParams(location.search)),
  nextTurn: async () => null,
  countsFiles: true,
  finish: (url) => location.assign(url),
};

// A file's name fixes its content. So if the name is taken, an earlier try got through, and only
// its reply was lost.
const services = {
  url: {
    ...plainService,
    async store(filename, csv, how) {
      const { ok, status } = await post(data.address, { filename, data: csv }, how);
      if (!ok && status !== CONFLICT) throw new Error(`status ${status}`);
    },
  },
  datapipe: {
    ...plainService,
    // With 202, DataPipe keeps the file until it can pass it on, and asks not to get it again.
    async store(filename, csv, how) {
      const message = { experimentID: data.experiment, filename, data: csv };
      const { ok, status, reply } = await post(`${data.address}data/`, message, how);
      const isAccepted = ok && reply !== null; // DataPipe itself always replies in JSON.
      const isTaken = /^(OSF_)?FILE_EXISTS$/.test(reply?.error);
      if (!isAccepted && !isTaken) throw new Error(reply?.error ?? `status ${status}`);
    },
    async nextTurn(signal) {
      const message = { experimentID: data.experiment };
      const { reply } = await post(`${data.address}condition/`, message, { signal });
      return reply?.condition;
    },
  },
  jatos: {
    countsFiles: false,
    async ready() {
      if (!window.jatos) return plainService.ready();
      await new Promise((resolve) => jatos.onLoad(resolve));
      return jatos.urlQueryParameters ?? {};
    },
    // One result can hold several raters, and any tab can write to it, so nothing may replace it.
    async store(_, csv, { timeout }) {
      // jatos.js would go on trying for minutes, and every later upload would wait behind this one.
      const { httpRetry, httpTimeout } = jatos;
      Object.assign(jatos, { httpRetry: 0, httpTimeout: timeout });
      const appended = jatos.appendResultData(csv);
      Object.assign(jatos, { httpRetry, httpTimeout });
      await appended;
    },
    async nextTurn() {
      const counter = `poe-embed-${settings.batch}`;
      for (let tries = 0; tries < TRIES_FOR_A_TURN; tries++) {
        const turn = jatos.batchSession.get(counter) ?? 0;
        try {
          await jatos.batchSession.set(counter, turn + 1);
          return turn;
        } catch {
          await delay(500 * Math.random()); // Someone else took this turn first.
        }
      }
      return null;
    },
    finish: (url) => (url ? jatos.endStudyAndRedirect(url) : jatos.endStudy()),
  },
};
const service = services[data.service] ?? plainService;
const sendsAnswers = Boolean(service.store);

// FNV-1a, and then a mix, so that ids which differ in one digit fall on any list.
function hashOf(text) {
  let hash = 0x811c9dc5;
  for (const letter of text) hash = Math.imul(hash ^ letter.codePointAt(0), 0x01000193);
  hash = Math.imul(hash ^ (hash >>> 16), 0x85ebca6b);
  return (hash ^ (hash >>> 13)) >>> 0;
}

// In turn if the service can count, and otherwise by the id.
async function listFor(rater) {
  if (!lists.length) return "";
  const turn = await inTime(service.nextTurn).catch(() => null);
  const number = Number.isInteger(turn) ? turn : hashOf(`${settings.batch} ${rater}`);
  return lists[number % lists.length];
}

const sentName = (run) => `sent ${run.started} ${run.rater}`;
const sentSteps = (run) => recall(sentName(run)) ?? 0;
const isSafe = (run) => sentSteps(run) >= run.step;
const unsentRuns = () => (sendsAnswers ? storedRuns().filter((run) => !isSafe(run)) : []);

// The last file of a run holds all its answers. An earlier one holds what is new, as does one that
// must be small because the rater is leaving.
async function send(run, { isLeaving = false } = {}) {
  if (!sendsAnswers || isSafe(run)) return;
  const since = isFinished(run) && !isLeaving ? 0 : sentSteps(run);
  const until = run.step;
  const session = hashOf(sentName(run)).toString(36);
  const filename = `${fileStem(run)}-${session}-${since + 1}-${until}.csv`;
  const csv = asCsv([run], since);
  const timeout = TIMEOUT * Math.ceil(new Blob([csv]).size / BYTES_IN_A_TIMEOUT);
  await inTime((signal) => service.store(filename, csv, { signal, timeout, isLeaving }), timeout);
  remember(sentName(run), Math.max(until, sentSteps(run)));
}

const outbox = {
  runs: new Map(),
  isBusy: false,
  timer: null,
  failures: 0, // In a row.
  cause: "", // Of the last failure.
  onchange: null,
};

function deliver(run) {
  const queued = outbox.runs.get(sentName(run));
  if (!queued || queued.step <= run.step) outbox.runs.set(sentName(run), run);
  emptyOutbox();
}

function deliverIfDue(run) {
  const part = service.countsFiles ? Math.ceil(run.order.length / PARTS_OF_A_RUN) : 0;
  const interval = Math.max(FEWEST_STEPS_SENT, part);
  if (isFinished(run) || run.step % interval === 0) deliver(run);
}

async function emptyOutbox() {
  if (outbox.isBusy) return;
  clearTimeout(outbox.timer);
  outbox.isBusy = true;
  for (const [name, queued] of outbox.runs) {
    outbox.runs.delete(name);
    try {
      await send(queued);
      outbox.failures = 0;
    } catch (error) {
      if (!outbox.runs.has(name)) outbox.runs.set(name, queued);
      tryAgainLater(error);
      break;
    }
  }
  outbox.isBusy = false;
  outbox.onchange();
}

// Keep trying, at longer and longer intervals, for as long as the page is open.
function tryAgainLater(error) {
  const wait = Math.min(FIRST_WAIT * 2 ** outbox.failures, LONGEST_WAIT);
  outbox.failures += 1;
  outbox.cause = error?.message ?? String(error ?? "refused");
  outbox.timer = setTimeout(emptyOutbox, wait);
}

// The page may never be seen again, so this does not wait for an upload that is under way.
function sendOnLeaving() {
  for (const unsent of unsentRuns()) {
    send(unsent, { isLeaving: true }).then(outbox.onchange, () => deliver(unsent));
  }
}

addEventListener("online", emptyOutbox);
document.addEventListener("visibilitychange", () => {
  if (document.hidden) sendOnLeaving();
});
