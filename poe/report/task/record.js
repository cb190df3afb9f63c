// A rater's run through a batch: its questions, its answers, where they are kept, and the table
// that they make. A question is its position in `data.shown`, where the practice comes first.
const byId = (id) => document.getElementById(id);
const make = (tag, properties) => Object.assign(document.createElement(tag), properties);
const data = JSON.parse(byId("data").textContent);
const settings = JSON.parse(byId("settings").textContent);
const lists = [...new Set(data.lists.filter(Boolean))];
const allQuestions = data.shown.map((_, question) => question);
let run = null; // That of the rater who is answering.

// Storage

const memory = new Map(); // For a browser that refuses to store anything.
let canStore = true;
const storageKey = (name) => `poe-embed ${settings.batch} ${name}`;

function remember(name, value) {
  memory.set(name, value);
  try {
    localStorage.setItem(storageKey(name), JSON.stringify(value));
  } catch {
    canStore = false;
  }
}

// A browser whose storage is full still gives what was stored before.
function recall(name) {
  if (!canStore && memory.has(name)) return memory.get(name);
  try {
    return JSON.parse(localStorage.getItem(storageKey(name)));
  } catch {
    canStore = false;
    return memory.get(name) ?? null;
  }
}

function rememberedNames() {
  const names = new Set(memory.keys());
  const prefix = storageKey("");
  try {
    for (const key of Object.keys(localStorage)) {
      if (key.startsWith(prefix)) names.add(key.slice(prefix.length));
    }
  } catch {
    canStore = false;
  }
  return [...names];
}

// Runs

const runOf = (rater) => recall(`rater ${rater}`);
const rememberRun = (run) => remember(`rater ${run.rater}`, run);
const storedRuns = () => rememberedNames().filter((name) => name.startsWith("rater ")).map(recall);
const latestOf = (run) => [runOf(run.rater), run].find((copy) => copy?.step >= run.step);
const isFinished = (run) => run.answers.length === run.order.length;
const nextQuestion = (run) => run.order[run.answers.length];
const isPractice = (question) => question < settings.practice;

function questionsOf(list) {
  return allQuestions.filter((question) => !isPractice(question) && data.lists[question] === list);
}

function newRun(rater) {
  return {
    rater,
    list: null,
    started: new Date().toISOString(),
    order: allQuestions.filter(isPractice),
    answers: [], // Each is [response, seconds], and they follow `order`.
    step: 0, // Every answer, and every taking back, is a step.
    changes: {}, // For each question, its last step and how often its answer was taken back.
    canUndo: false,
  };
}

function shuffled(questions) {
  const lots = questions.map((question) => ({ question, lot: Math.random() }));
  lots.sort((a, b) => a.lot - b.lot);
  return lots.map(({ question }) => question);
}

// Answers that were given on another list are real answers, so they stay.
function setList(run, list) {
  if (run.list === list) return;
  const kept = run.order.slice(0, Math.max(run.answers.length, settings.practice));
  const coming = questionsOf(list).filter((question) => !kept.includes(question));
  run.list = list;
  run.order = [...kept, ...shuffled(coming)];
}

// With an answer it adds one, and with null it takes the last one back.
function record(answer) {
  const isUndo = answer === null;
  if (isUndo) run.answers.pop();
  const question = nextQuestion(run);
  let undone = run.changes[question]?.undone ?? 0;
  if (isUndo) undone += 1;
  else run.answers.push(answer);

  run.step += 1;
  run.changes[question] = { step: run.step, undone };
  run.canUndo = !isUndo;
  rememberRun(run);
}

// Someone else may be at the keyboard next, and must not take back this rater's answer.
function forbidUndo(run) {
  rememberRun({ ...latestOf(run), canUndo: false });
}

// The table

const HEADER = [
  "rater",
  ...data.columns,
  "purpose",
  "response",
  "seconds",
  "undone",
  "question",
  "list",
  "list_size",
  "n_lists",
  "started",
  "batch",
  "trial_type", // By default, DataPipe refuses a file that has no such column.
];
const LIKE_A_FORMULA = /^'*[=+\-@]/;
const LIKE_A_NUMBER = /^[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d+)?$/i;
const BYTE_ORDER_MARK = "\ufeff";

// As the package writes a cell: text that a spreadsheet would run gets an apostrophe, which the
// reader takes off.
function csvCell(value) {
  let text = String(value);
  if (LIKE_A_FORMULA.test(text) && !LIKE_A_NUMBER.test(text)) text = "'" + text;
  return '"' + text.replaceAll('"', '""') + '"';
}

const csvLine = (values) => values.map(csvCell).join(",") + "\r\n";

// The questions that have changed since a step, in the order in which they last did.
function changedQuestions(run, since) {
  const lastStep = (question) => run.changes[question].step;
  const questions = Object.keys(run.changes).map(Number);
  const changed = questions.filter((question) => lastStep(question) > since);
  return changed.sort((a, b) => lastStep(a) - lastStep(b));
}

// A question that was taken back has a blank response, which cancels any that was sent.
function rowsOf(run, since) {
  const sizes = new Map(["", ...lists].map((list) => [list, questionsOf(list).length]));
  const answers = new Map(run.answers.map((answer, position) => [run.order[position], answer]));
  return changedQuestions(run, since).map((question) => {
    const list = isPractice(question) ? run.list : data.lists[question];
    const [response, seconds] = answers.get(question) ?? ["", ""];
    return [
      run.rater,
      ...data.shown[question],
      data.purposes[question],
      response,
      seconds,
      run.changes[question].undone,
      question + 1,
      list,
      sizes.get(list),
      lists.length,
      run.started,
      settings.batch,
      data.kind,
    ];
  });
}

function asCsv(runs, since = 0) {
  const rows = runs.flatMap((run) => rowsOf(run, since));
  return [HEADER, ...rows].map(csvLine).join("");
}

function fileStem(run) {
  const plainId = run.rater.replace(/[^\p{L}\p{N}-]/gu, "_").slice(0, 50);
  return `answers-${settings.batch}-${plainId}`;
}

function download(filename, runs) {
  const file = new Blob([BYTE_ORDER_MARK, asCsv(runs)], { type: "text/csv" });
  make("a", { href: URL.createObjectURL(file), download: filename }).click();
}

const save = () => download(`${fileStem(run)}.csv`, [latestOf(run)]);
