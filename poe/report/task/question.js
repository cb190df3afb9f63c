// One question on the screen. Users' text reaches the page only through textContent and value.
const KEYS = "123456789abcdefghijk";
// By the number of options.
const ARROW_KEYS = { 2: ["ArrowLeft", "ArrowRight"], 3: ["ArrowLeft", "ArrowDown", "ArrowRight"] };
const DOUBLE_CLICK = 500; // Milliseconds, as systems allow by default.
const CONTROLS = "button, summary, a"; // Enter or Space presses the one that has the focus.
const CANNOT_TELL = "cannot tell";

// These are in pixels.
const WIDEST_CARD = 340;
const NARROWEST_CARD = 50;
const FINGER = 44; // The least width of a button.
const WIDEST_IN_A_PAIR = 230;
const CARD_GAP = 8; // As in style.css.
const USUAL_TEXT = 17;
const SCROLLED_TEXT = 15;
const LOW_SCREEN = 500;

const PINNED_SHARE = 0.4; // The most of the screen that an anchor may cover while options scroll.

const hasAnchor = data.columns[0] === "anchor";
const isTouch = matchMedia("(hover: none)").matches;
const stimuli = new Map(); // An Audio or an Image, by the item's name.
const faces = () => [...document.querySelectorAll("#options .face")];

let shownAt = null; // Null while no answer is taken.
let picked = []; // The numbers of options, in the order in which they were picked.
let lastPick = {};
let players = []; // The buttons that play sounds.
let unheard = new Set();
let lastPlayer = null;

const takesAnswers = () => shownAt !== null && !unheard.size;

// Stimuli

function loadStimulus([name, source]) {
  const element = source.startsWith("data:audio") ? new Audio() : new Image();
  stimuli.set(name, element);
  return new Promise((resolve, reject) => {
    element.onload = resolve;
    element.onloadeddata = resolve;
    element.onerror = () => reject(name);
    element.src = source;
    // Phones load no sound before a tap.
    if (element instanceof Audio) element.onsuspend = resolve;
  });
}

function silence() {
  for (const element of stimuli.values()) {
    if (!(element instanceof Audio)) continue;
    element.onended = null;
    element.ontimeupdate = null;
    element.pause();
  }
  for (const button of players) button.classList.remove("playing");
}

function addPlayer(element, sound) {
  const button = make("button", { className: "play", textContent: "▶ Play" });
  button.onclick = () => play(sound, button);
  players.push(button);
  unheard.add(button);
  element.append(button);
  element.classList.add("sound");
}

// A sound is heard once it has played to its end, or for long enough.
function play(sound, button) {
  silence();
  lastPlayer = button;
  sound.currentTime = 0;
  sound.ontimeupdate = () => {
    if (sound.currentTime >= data.enoughHeard) markHeard(button);
  };
  sound.onended = () => {
    silence();
    markHeard(button);
  };
  sound.play().catch((error) => {
    // This only says that another sound interrupted its start.
    if (error.name === "AbortError") return;
    warn("This browser could not play the sound. Please try again, or in another browser.");
  });
  button.classList.add("playing");
}

function markHeard(button) {
  unheard.delete(button);
  button.textContent = "✓ Play";
  button.classList.add("heard");
  showState();
}

// The first that is still to be heard, and after that each in turn.
function playNext() {
  const [firstUnheard] = unheard;
  const nextInTurn = players[(players.indexOf(lastPlayer) + 1) % players.length];
  const button = firstUnheard ?? nextInTurn;
  button.click();
}

// Cards

// Pictures and sounds go without their names, which could sway the answer.
function fillCard(card, face, names) {
  for (const name of names) {
    const stimulus = stimuli.get(name);
    if (stimulus instanceof Audio) addPlayer(card, stimulus);
    else if (stimulus) face.append(make("img", { src: stimulus.src, alt: "Picture" }));
    else face.append(make("span", { textContent: name, dir: "auto" }));
  }
}

function anchorCard(name) {
  const card = make("div", { className: "card" });
  const face = make("div", { className: "face" });
  fillCard(card, face, [name]);
  if (face.firstChild) card.append(face);
  return card;
}

// An option is one item or a pair.
function optionCard(names, option) {
  const card = make("div", { className: "card" });
  const face = make("button", { className: "face", onclick: () => pick(option) });
  fillCard(card, face, names);
  if (!face.firstChild) face.append(make("span", { textContent: "Choose" }));
  card.append(face, make("kbd", { textContent: KEYS[option] }));
  return card;
}

// The names in each option.
function currentOptions() {
  const shown = data.shown[nextQuestion(run)];
  if (data.kind === "quadruplet") return [shown.slice(0, 2), shown.slice(2)];
  const names = hasAnchor ? shown.slice(1) : shown;
  return names.map((name) => [name]);
}

function showQuestion() {
  picked = [];
  lastPick = {};
  players = [];
  unheard = new Set();
  lastPlayer = null;

  if (hasAnchor) {
    const [anchor] = data.shown[nextQuestion(run)];
    byId("anchor").replaceChildren(anchorCard(anchor));
  }
  byId("options").replaceChildren(...currentOptions().map(optionCard));
  byId("progress").max = run.order.length;
  byId("progress").value = run.answers.length;
  showState();
  fitToScreen();
}

// The line above the question.
function statusLine() {
  const nDone = run.answers.length;
  const nPractice = settings.practice;
  const notes = [];
  if (nDone < nPractice) notes.push(`Practice ${nDone + 1} of ${nPractice}`);
  else notes.push(`Question ${nDone - nPractice + 1} of ${run.order.length - nPractice}`);
  if (nPractice && nDone === nPractice) notes.push("The practice is over");
  if (players.length) {
    const keyHint = isTouch ? "" : " (Space plays)";
    notes.push(`Play each sound until it gets a ✓${keyHint}`);
  }
  const isOnItsSide = isTouch && innerWidth > innerHeight && innerHeight < LOW_SCREEN;
  if (isOnItsSide) notes.push("Turn your phone upright to see more");
  return notes.join(". ");
}

function showState() {
  const mustListen = unheard.size > 0;
  byId("count").textContent = statusLine();
  faces().forEach((face, option) => {
    const isPicked = picked.includes(option);
    face.disabled = mustListen;
    face.setAttribute("aria-pressed", isPicked);
    if (data.kind === "ranking" && isPicked) face.dataset.rank = picked.indexOf(option) + 1;
    else delete face.dataset.rank;
  });
  byId("unsure").disabled = mustListen;
  byId("confirm").hidden = data.toChoose === 1;
  byId("confirm").disabled = picked.length !== data.toChoose;
}

// Fitting the screen

// The largest layout in which the whole question is in view, and every card holds its contents.
function fitToScreen() {
  const count = faces().length;
  const hasPictures = byId("task").querySelector("img") !== null;
  const layouts = hasPictures ? pictureLayouts(count) : textLayouts(count);
  const goals = [pageFits, () => isAboveFold("undo"), () => isAboveFold("task")];
  if (goals.some((goal) => useFirst(layouts, goal))) return;

  // The rater must scroll. The anchor stays in view, if it leaves room for the options.
  const fallbacks = hasPictures ? [...layouts].reverse() : scrolledTextLayouts(count);
  if (!useFirst(fallbacks)) layOut({ across: 1, text: SCROLLED_TEXT, style: "cramped" });
  const leavesRoom = byId("anchor").offsetHeight <= PINNED_SHARE * innerHeight;
  byId("task").classList.toggle("pinned", leavesRoom);
}

// Whether any of the layouts will do. The first that does stays on the screen.
function useFirst(layouts, isInView = () => true) {
  return layouts.some((layout) => {
    layOut(layout);
    return cardsFit() && isInView();
  });
}

// How many cards to put in a row, up to `most`, so that the rows are about equally full.
function evenRow(count, most) {
  const nRows = Math.ceil(count / Math.max(most, 1));
  return Math.ceil(count / nRows);
}

function pictureLayouts(count) {
  const room = byId("task").clientWidth + CARD_GAP;
  const layouts = [];
  for (let width = WIDEST_CARD; width >= NARROWEST_CARD; width -= 10) {
    const mostAcross = Math.floor(room / (width + CARD_GAP + 1));
    layouts.push({ width, across: count <= 3 ? count : evenRow(count, mostAcross) });
  }
  return layouts;
}

function textLayouts(count) {
  const rowLengths =
    count <= 3 ? [count, 1] : [4, 5, 3, 2, 7, 10, 1].map((most) => evenRow(count, most));
  const looks = [
    { text: USUAL_TEXT, style: "roomy" },
    { text: USUAL_TEXT },
    { text: 15 },
    { text: 13 },
    { text: 12 },
  ];
  return looks.flatMap((look) => rowLengths.map((across) => ({ ...look, across })));
}

function scrolledTextLayouts(count) {
  const rowLengths = players.length ? [4, 3, 2, 1] : [3, 2, 1];
  return rowLengths.map((most) => ({ across: evenRow(count, most), text: SCROLLED_TEXT }));
}

function layOut({ across, width = WIDEST_CARD, text = USUAL_TEXT, style = "" }) {
  const picture = data.kind === "quadruplet" ? Math.min(width, WIDEST_IN_A_PAIR) : width;
  const task = byId("task");
  task.className = style;
  task.style.setProperty("--across", across);
  task.style.setProperty("--most", `${width}px`);
  task.style.setProperty("--picture", `${picture}px`);
  task.style.setProperty("--text", `${text}px`);
}

function cardsFit() {
  const spans = [...byId("task").querySelectorAll(".face span")];
  // A face has 8 pixels of padding, and one is allowed for rounding.
  const wordsFit = spans.every((span) => span.offsetWidth <= span.parentNode.clientWidth - 7);
  const labelsFit = players.every((button) => button.scrollWidth <= button.clientWidth);
  return wordsFit && labelsFit && faces().every((face) => face.offsetWidth >= FINGER);
}

function pageFits() {
  const { scrollHeight, clientHeight } = document.documentElement;
  return scrollHeight <= clientHeight;
}

function isAboveFold(id) {
  const bottom = byId(id).getBoundingClientRect().bottom + scrollY;
  return bottom <= document.documentElement.clientHeight;
}

// Answering

function pick(option) {
  if (!takesAnswers()) return;
  const now = performance.now();
  if (option === lastPick.option && now - lastPick.at < DOUBLE_CLICK) return;
  lastPick = { option, at: now };
  if (picked.includes(option)) picked = picked.filter((other) => other !== option);
  else if (picked.length < data.toChoose) picked.push(option);
  document.activeElement.blur();
  if (data.toChoose === 1) confirmPicks();
  else showState();
}

function confirmPicks() {
  if (picked.length === data.toChoose) answer(pickedResponse());
}

function pickedResponse() {
  if (data.kind === "quadruplet") return picked[0] === 0 ? "first" : "second";
  const options = currentOptions();
  const names = picked.flatMap((option) => options[option]);
  return names.length > 1 ? JSON.stringify(names) : names[0];
}

function answer(response) {
  if (!takesAnswers()) return;
  const seconds = (performance.now() - shownAt) / 1000;
  advance([response, seconds.toFixed(3)]);
}

// What a key does at this moment, or null.
function actionOf(key) {
  if (key === "Backspace") return () => byId("undo").click();
  if (byId("task").hidden) return null;

  const count = faces().length;
  const arrows = ARROW_KEYS[count] ?? [];
  const optionKeys = [...KEYS.slice(0, count)];
  const option = arrows.includes(key) ? arrows.indexOf(key) : optionKeys.indexOf(key.toLowerCase());
  if (option >= 0) return () => pick(option);
  if (key === "0") return () => answer(CANNOT_TELL);
  if (key === " " && players.length) return playNext;
  if (key === "Enter" && picked.length === data.toChoose) return confirmPicks;
  return null;
}

document.onkeydown = (event) => {
  if (!run || event.ctrlKey || event.metaKey || event.altKey) return;
  const pressesFocused = ["Enter", " "].includes(event.key) && event.target.matches(CONTROLS);
  if (pressesFocused) return;
  const action = actionOf(event.key);
  if (!action) return;
  event.preventDefault();
  if (!event.repeat && !isWaiting()) action();
};
// Only the keyboard leaves the focus on a button. Otherwise Space would press it again after a
// click, and not play the next sound.
document.onclick = (event) => {
  const isByPointer = event.detail > 0;
  if (isByPointer) event.target.closest(CONTROLS)?.blur();
};
byId("unsure").onclick = () => answer(CANNOT_TELL);
byId("confirm").onclick = confirmPicks;
addEventListener("resize", () => {
  if (byId("task").hidden) return;
  showState();
  fitToScreen();
});
