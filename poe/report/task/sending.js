// Getting answers to the service that collects them. Sending twice does no harm, as the reader
// keeps each answer once.

// These three are in milliseconds.
const TIMEOUT = 15_000;
const FIRST_WAIT = 1000;
const LONGEST_WAIT = 30_000;
const MOST_AFTER_CLOSING = 60_000; // Bytes that a browser still sends once the page has gone.
const FEWEST_STEPS_SENT = 5;
const PARTS_OF_A_RUN = 5; // DataPipe counts each file as a session, so there should be few.
const TRIES_FOR_A_TURN = 8;
const CONFLICT = 409; // The status for a file name that is taken.

const delay = (milliseconds) => new Promise((resolve) => setTimeout(resolve, milliseconds));

function inTime(promise) {
  const timeout = delay(TIMEOUT).then(() => Promise.reject(new Error("no reply")));
  return Promise.race([promise, timeout]);
}

async function post(url, message) {
  const body = JSON.stringify(message);
  const response = await fetch(url, {
    method: "POST",
    headers: { "Content-Type": "application/json" },
    body,
    keepalive: new Blob([body]).size < MOST_AFTER_CLOSING,
    // The page that a redirect leads to may be a login form, which also says 200.
    redirect: "error",
    credentials: "omit",
  });
  const reply = await response.json().catch(() => null);
  return { ok: response.ok, status: response.status, reply };
}

// A service has these members:
//   ready()                gives the parameters of the rater's link.
//   nextTurn()             gives a number that counts the raters, if the service can count.
//   store(filename, csv)   keeps a file, or throws. Without it, raters save a file themselves.
//   finish(url)            sends the rater on.
//   replacesEarlier        is true if each file takes the place of the one before.
const plainService = {
  ready: async () => Object.fromEntries(new URLSearchParams(location.search)),
  nextTurn: async () => null,
  finish: (url) => location.assign(url),
};

// A file's name fixes its content. So if the name is taken, an earlier try got through, and only
// its reply was lost.
const services = {
  url: {
    ...plainService,
    async store(filename, csv) {
      const { ok, status } = await post(data.address, { filename, data: csv });
      if (!ok && status !== CONFLICT) throw new Error(`status ${status}`);
    },
  },
  datapipe: {
    ...plainService,
    async store(filename, csv) {
      const message = { experimentID: data.experiment, filename, data: csv };
      const { ok, status, reply } = await post(`${data.address}data/`, message);
      const isTaken = /^(OSF_)?FILE_EXISTS$/.test(reply?.error);
      if (!ok && !isTaken) throw new Error(reply?.error ?? `status ${status}`);
    },
    async nextTurn() {
      const { reply } = await post(`${data.address}condition/`, { experimentID: data.experiment });
      return reply?.condition;
    },
  },
  jatos: {
    replacesEarlier: true,
    async ready() {
      if (!window.jatos) return plainService.ready();
      await new Promise((resolve) => jatos.onLoad(resolve));
      return jatos.urlQueryParameters ?? {};
    },
    store: async (_, csv) => jatos.submitResultData(csv),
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
  const turn = await inTime(service.nextTurn()).catch(() => null);
  const number = Number.isInteger(turn) ? turn : hashOf(`${settings.batch} ${rater}`);
  return lists[number % lists.length];
}

const sentName = (run) => `sent ${run.started} ${run.rater}`;
const sentSteps = (run) => recall(sentName(run)) ?? 0;
const isSafe = (run) => sentSteps(run) >= run.step;

// The last file of a run holds all its answers. An earlier one holds what is new.
async function send(run) {
  if (!sendsAnswers || isSafe(run)) return;
  const sendsAll = service.replacesEarlier || isFinished(run);
  const since = sendsAll ? 0 : sentSteps(run);
  const until = run.step;
  const session = hashOf(sentName(run)).toString(36);
  const filename = `${fileStem(run)}-${session}-${since + 1}-${until}.csv`;
  await inTime(service.store(filename, asCsv(run, since)));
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
  outbox.runs.set(sentName(run), run);
  emptyOutbox();
}

function deliverIfDue(run) {
  const part = service.replacesEarlier ? 0 : Math.ceil(run.order.length / PARTS_OF_A_RUN);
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

addEventListener("online", emptyOutbox);
document.addEventListener("visibilitychange", () => {
  if (!document.hidden || !run) return;
  const leftRun = run;
  send(leftRun).catch(() => deliver(leftRun));
});
