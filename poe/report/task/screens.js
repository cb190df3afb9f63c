// From screen to screen: consent, who is answering, the questions, and the end.

// Milliseconds after each change of screen, so that a second click cannot land on the new one.
const PAUSE = DOUBLE_CLICK + 100;
// Milliseconds in which to take back the last answer, before the page sends the rater on.
const LAST_CHANCE = 5000;
const TRIES_BEFORE_SAVING = 3;
const UNSENT_FILE = `unsent-answers-${settings.batch}.csv`;
// The parameters of a link that can hold a rater's id.
const RECRUITERS = ["prolific_pid", "sona_id", "survey_code"];
const ID_NAMES = [...RECRUITERS, "rater", "participant", "id"];
// A placeholder that the recruiting site has not filled in would make every participant one rater.
const PLACEHOLDER = /[%{\ufffd]/;

let link = { isRecruited: false }; // What the link says of the rater and the list.
let pauseTimer = null;
let leavingTimer = null;
let hasSaved = false;
let hasSavedEarlier = false; // The unsent answers of earlier raters.
let hasLeft = false;

const isWaiting = () => document.body.classList.contains("waiting");

function warn(message) {
  byId("trouble").textContent = message;
  byId("trouble").hidden = false;
}

// Screens

function show(id, { atOnce = false } = {}) {
  silence();
  clearTimeout(pauseTimer);
  clearTimeout(leavingTimer);
  leavingTimer = null;
  shownAt = null;
  document.activeElement.blur();
  for (const screen of document.querySelectorAll("section, form, main")) {
    screen.hidden = screen.id !== id;
  }
  offerToResume();
  showUnsent();
  byId("overtaken").hidden = true;
  byId("keep").hidden = !run;
  scrollTo(0, 0);
  if (atOnce) return;

  document.body.classList.add("waiting");
  pauseTimer = setTimeout(() => {
    document.body.classList.remove("waiting");
    if (id === "task") shownAt = performance.now();
  }, PAUSE);
}

// While nobody is known to be answering, the last rater in this browser can go on.
function offerToResume() {
  const isRaterKnown = Boolean(run || link.rater);
  const last = isRaterKnown ? null : runOf(recall("current"));
  byId("returning").hidden = !last || isFinished(last) || !byId("taken").hidden;
  if (last) byId("resume").textContent = `I am ${last.rater}: go on where I stopped`;
}

// Say that the browser holds answers which the service did not take. The end has its own words.
function showUnsent() {
  const isAtEnd = Boolean(run) && isFinished(run);
  byId("unsent").hidden = isAtEnd || !outbox.failures || !unsentRuns().length;
}

const saveUnsent = () => download(UNSENT_FILE, unsentRuns());

function showFirst(options) {
  byId("rater").value = link.rater ?? "";
  byId("rater").readOnly = link.isRecruited;
  byId("list").value = [link.list, link.rater].find((name) => lists.includes(name)) ?? "";
  byId("dealt").hidden = !lists.length || link.isRecruited;
  show(settings.consent ? "consent" : "welcome", options);
}

async function begin(rater, chosenList) {
  byId("start").disabled = true;
  let list = chosenList || runOf(rater)?.list;
  list ??= await listFor(rater);
  byId("start").disabled = false;

  run = runOf(rater) ?? newRun(rater);
  setList(run, list);
  hasSaved = false;
  hasSavedEarlier = false;
  rememberRun(run);
  // A recruited rater comes back by their own link.
  remember("current", link.isRecruited ? null : rater);
  if (!canStore) {
    warn("This browser cannot keep your progress. Do not reload or close the page before the end.");
  }
  present();
  deliver(run);
}

// Show the next question, or the end.
function present() {
  const namesList = run.list && run.list !== run.rater && !link.isRecruited;
  byId("who").textContent = run.rater;
  byId("whose-list").textContent = namesList ? `, on list ${run.list}` : "";
  byId("undo").disabled = !run.canUndo || hasLeft;
  byId("save").disabled = !run.answers.length;
  byId("leave").hidden = link.isRecruited;
  if (isFinished(run)) {
    show("done");
    showFate();
  } else {
    show("task");
    showQuestion();
  }
}

// With an answer, go on. With null, go back.
function advance(answer) {
  const latest = latestOf(run);
  const isOvertaken = latest.step > run.step; // By another tab.
  if (isOvertaken) run = latest;
  else record(answer);
  if (isFinished(run)) {
    outbox.failures = 0;
    hasSaved = false;
    if (!sendsAnswers) save();
  }
  present();
  byId("overtaken").hidden = !isOvertaken;
  deliverIfDue(run);
}

// The end

// SONA's address ends in survey_code=XXXX, for the participant's own.
function finishAddress() {
  if (!settings.finish) return null;
  const url = new URL(settings.finish.replaceAll("{id}", encodeURIComponent(run.rater)));
  if (url.searchParams.has("survey_code")) url.searchParams.set("survey_code", run.rater);
  return url.href;
}

// Once the study has ended, nothing more can be sent. So what is unsent goes into a file first.
function leaveStudy() {
  clearTimeout(leavingTimer);
  if (unsentRuns().length && !hasSavedEarlier) {
    saveUnsent();
    hasSavedEarlier = true;
    present();
    return;
  }
  hasLeft = true;
  byId("undo").disabled = true;
  byId("leave").disabled = true;
  service.finish(finishAddress());
}

// Say what has become of the answers, and send the rater on once they are safe.
function showFate() {
  if (!run || !isFinished(run)) return;
  const isStored = sendsAnswers && isSafe(run);
  const hasFailed = sendsAnswers && !isStored && outbox.failures >= TRIES_BEFORE_SAVING;
  const goesOn = isStored && (Boolean(settings.finish) || data.service === "jatos");
  const hasEarlierToSend = isStored && unsentRuns().length > 0;
  if (hasFailed && !hasSaved) {
    save();
    hasSaved = true;
  }

  byId("fate").textContent = fateInWords({ isStored, hasFailed, goesOn, hasEarlierToSend });
  byId("fate").className = hasFailed || hasEarlierToSend ? "caution" : "";
  byId("cause").textContent = hasFailed ? `The cause, for the researcher: ${outbox.cause}` : "";
  byId("retry").hidden = !hasFailed;
  byId("finish").hidden = !goesOn;
  if (!goesOn) return;
  byId("finish").href = finishAddress() ?? "#";
  if (!hasLeft && !hasEarlierToSend) leavingTimer ??= setTimeout(leaveStudy, LAST_CHANCE);
}

function fateInWords({ isStored, hasFailed, goesOn, hasEarlierToSend }) {
  if (isStored) {
    let next = "You can close this page.";
    if (goesOn) next = `You will be taken on in ${LAST_CHANCE / 1000} seconds.`;
    if (hasEarlierToSend) {
      next = "Those of an earlier rater have not arrived yet, so please keep this page open.";
    }
    if (hasEarlierToSend && hasSavedEarlier) {
      next +=
        ` If you cannot wait, send the file ${UNSENT_FILE} from your downloads to the ` +
        'researcher, and press "Finish now" again.';
    }
    return `Your answers have been sent to the researcher, and are safe. ${next}`;
  }
  const sendTheFile =
    `Please send the file ${fileStem(run)}.csv to the researcher. It is in your downloads: ` +
    'if there are several, send them all. If there is none, press "Save a copy".';
  if (hasFailed) {
    return (
      "Your answers could not be sent. This page keeps trying while it is open. " +
      `If this message stays: ${sendTheFile} It also shows that you finished.`
    );
  }
  if (!sendsAnswers) return `Your answers have not been sent anywhere. ${sendTheFile}`;
  return "Your answers are being sent to the researcher. Please keep this page open.";
}

// Whether closing the page could lose answers. What it sends as it closes may not arrive.
function areAnswersAtRisk() {
  if (hasLeft) return false;
  if (sendsAnswers) return unsentRuns().length > 0;
  return Boolean(run) && !canStore && run.step > 0 && !isFinished(run);
}

// The link

function readLink(parameters) {
  const values = new Map();
  for (const [name, value] of Object.entries(parameters)) {
    values.set(name.toLowerCase(), String(value).trim());
  }
  for (const name of droppedNames()) values.delete(name);
  const idName = ID_NAMES.find((name) => values.get(name) && !PLACEHOLDER.test(values.get(name)));

  // So that r02, R2 and 2 are the same list.
  const listNumber = (text) => text?.toLowerCase().replace(/^r?0*/, "");
  const wanted = values.get("list");
  const list = lists.find((name) => listNumber(name) === listNumber(wanted));
  if (wanted && !list) warn(`This study has no list called ${wanted}. Please tell the researcher.`);
  return { rater: values.get(idName), list, isRecruited: RECRUITERS.includes(idName) };
}

const droppedNames = () => history.state?.dropped ?? [];

// Otherwise a reload would bring back what the rater has corrected. JATOS keeps the link on its
// server, so the tab's history also records what no longer holds.
function dropFromLink(names) {
  const url = new URL(location);
  for (const name of [...url.searchParams.keys()]) {
    if (names.includes(name.toLowerCase())) url.searchParams.delete(name);
  }
  history.replaceState({ dropped: [...droppedNames(), ...names] }, "", url);
  for (const name of names) delete link[name];
}

// Events

function changeRater() {
  if (sendsAnswers) deliver(run);
  else if (run.step && !isFinished(run)) save();
  forbidUndo(run);
  run = null;
  dropFromLink([...ID_NAMES, "list"]);
  showFirst();
}

function submitWelcome(event) {
  event.preventDefault();
  const rater = byId("rater").value.trim();
  const list = byId("list").value;
  if (link.rater && link.rater !== rater) dropFromLink(ID_NAMES);
  if (link.list && link.list !== list) dropFromLink(["list"]);
  const isTaken = rater !== link.rater && runOf(rater)?.step > 0;
  if (isTaken) askWhoseId(rater, list);
  else begin(rater, list);
}

// Two people may type the same id, and the second must not get the run of the first.
function askWhoseId(rater, list) {
  byId("taken-id").textContent = rater;
  byId("same-person").onclick = () => {
    forbidUndo(runOf(rater));
    begin(rater, list);
  };
  show("taken");
}

outbox.onchange = () => {
  showUnsent();
  showFate();
};
byId("undo").onclick = () => advance(null);
byId("save").onclick = save;
byId("save-unsent").onclick = saveUnsent;
byId("other-id").onclick = () => {
  byId("rater").value = "";
  show("welcome");
};
byId("retry").onclick = () => deliver(run);
byId("resume").onclick = () => begin(recall("current"));
byId("leave").onclick = changeRater;
byId("welcome").onsubmit = submitWelcome;
byId("finish").onclick = (event) => {
  if (hasLeft) return; // The service did not take them on, so the link itself does.
  event.preventDefault();
  leaveStudy();
};
byId("rater").oninput = () => {
  const rater = byId("rater").value.trim();
  if (lists.includes(rater)) byId("list").value = rater;
};
if (settings.consent) {
  byId("agree").onclick = () => show("welcome");
  byId("decline").onclick = () => show("declined");
  byId("reconsider").onclick = () => show("consent");
}
addEventListener("beforeunload", (event) => {
  if (!areAnswersAtRisk()) return;
  event.preventDefault();
  unsentRuns().forEach(deliver);
});

// The start

function showDuration() {
  const nQuestions = settings.practice + questionsOf(lists[0] ?? "").length;
  const minutes = Math.ceil((nQuestions * (data.secondsEach + PAUSE / 1000)) / 60);
  const unit = minutes > 1 ? "minutes" : "minute";
  const text = `There are about ${nQuestions} questions, which take about ${minutes} ${unit}.`;
  for (const element of document.querySelectorAll(".duration")) element.textContent = text;
}

function onLoaded([parameters]) {
  link = readLink(parameters);
  if (link.rater && runOf(link.rater)) begin(link.rater, link.list);
  else showFirst({ atOnce: true });
  document.body.dataset.ready = "true";
}

function onFailedToLoad(name) {
  warn(
    `This browser cannot open the stimulus ${name}. ` +
      "Please try another, or tell the researcher.",
  );
}

for (const list of lists) byId("list").add(new Option(list, list));
showDuration();
if (data.service === "jatos" && !window.jatos) {
  warn("This page was not opened through JATOS, so it cannot send any answers.");
}
const connected = service.ready();
connected.then(() => unsentRuns().forEach(deliver));
Promise.all([connected, ...data.stimuli.map(loadStimulus)]).then(onLoaded, onFailedToLoad);
