// The search, the panel beside the map, the mouse and the keys.
// Users' text reaches the page only as text, and never as HTML.
const MOST_LISTED = 15;
const ZOOM_STEP = 0.7;
const PAN_STEP = 0.2;
const SWITCHES = ["names", "images", "regions", "sounds", "pan"];
const AXIS_MENUS = ["across", "up"];
const details = byId("details");
const tip = byId("tip");

function make(tag, properties, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
}

const paragraph = (className, text) => make("p", { className }, text);

// Sounds

// One sound plays at a time. It plays on while the panel is redrawn, so the buttons only show the
// player's state.
const player = new Audio();
let playing = null;

function showPlaying(item) {
  playing = item;
  for (const button of details.querySelectorAll(".play")) {
    button.setAttribute("aria-pressed", button.value === String(item));
  }
}

// With null, it only stops.
function play(item) {
  player.pause();
  showPlaying(item in data.sounds ? item : null);
  if (playing === null) return;
  player.src = data.sounds[item];
  // It is refused if another sound interrupts its start.
  player.play().catch(() => {});
}

player.onended = () => showPlaying(null);
player.onerror = () => {
  details.prepend(paragraph("caution", `This browser cannot play ${data.names[playing]}.`));
  showPlaying(null);
};

function addPlayButton(element, item) {
  if (!(item in data.sounds)) return;
  const button = make("button", {
    className: "play",
    value: item,
    title: `Play or stop ${data.names[item]}`,
    ariaLabel: `Play ${data.names[item]}`,
    onclick: () => play(item === playing ? null : item),
  });
  element.prepend(button);
}

// The panel

// It shows what the map shows of the item: its label, and its picture if it has one.
function itemButton(item) {
  const label = make("span", {});
  // A long name may break after an underscore.
  for (const word of data.labels[item].split(/(?<=_)/)) label.append(word, make("wbr"));
  const isThin = thinItems.has(item);
  if (isThin) label.append(" ", make("small", {}, "(uncertain)"));
  const look = { className: isThin ? "thin" : "", title: data.names[item] };
  const button = make("button", { ...look, onclick: () => pin(item) }, label);
  if (item in data.images) button.prepend(pictureOf(item));
  const entry = make("span", { className: "entry" }, button);
  addPlayButton(entry, item);
  return entry;
}

const pictureOf = (item) => make("img", { src: data.images[item].source, alt: "" });

function aboutItem(item) {
  const heading = make("h3", { tabIndex: -1 }, data.names[item]);
  addPlayButton(heading, item);
  const parts = [heading];
  if (item in data.images) parts.push(pictureOf(item));
  const { fullName } = data.classes[classOf[item]];
  if (fullName) parts.push(paragraph("class", fullName));
  parts.push(aboutAnswers(item), neighboursTable(item));
  return parts;
}

function aboutAnswers(item) {
  const count = data.counts[item];
  const text = `In ${count.toLocaleString("en")} ${count === 1 ? "comparison" : "comparisons"}.`;
  if (!thinItems.has(item)) return paragraph("quiet", text);
  const doubt = "Its place is uncertain: they are too few, too noisy or too easy.";
  return paragraph("caution", `${text} ${doubt}`);
}

function neighboursTable(item) {
  const neighbours = data.neighbours[item];
  if (!neighbours.length) return make("p", {}, "No answer links it to another item.");

  const support = data.support?.[item];
  const titles = ["Nearest", "Distance"];
  if (support) titles.push("Support");
  const rows = neighbours.map((neighbour, rank) => {
    const cells = [itemButton(neighbour), data.distances[item][rank].toPrecision(3)];
    if (support) cells.push(`${support[rank]}%`);
    return tableRow("td", cells);
  });
  return make("table", {}, tableRow("th", titles), ...rows);
}

const tableRow = (tag, cells) => make("tr", {}, ...cells.map((cell) => make(tag, {}, cell)));

function listOfItems(items) {
  if (!items.length) return [];
  const entries = items.slice(0, MOST_LISTED).map((item) => make("li", {}, itemButton(item)));
  const parts = [make("ul", {}, ...entries)];
  const nMore = items.length - MOST_LISTED;
  if (nMore > 0) parts.push(paragraph("quiet", `And ${nMore} more. Type more of the name.`));
  return parts;
}

function aboutPinned() {
  const unpinButton = make("button", { id: "unpin", onclick: unpin }, "Unpin");
  const parts = [...aboutItem(state.pinned), make("p", {}, unpinButton)];
  const others = matches.filter((item) => item !== state.pinned);
  if (others.length) parts.push(paragraph("quiet", "Other matches"), ...listOfItems(others));
  return parts;
}

// For each reason, the dropped items that the search finds.
function aboutDropped() {
  const found = searchDropped(state.search).slice(0, MOST_LISTED);
  const reasons = new Set(found.map(({ reason }) => reason));
  return [...reasons].map((reason) => {
    const names = found.filter((entry) => entry.reason === reason).map(({ name }) => name);
    return paragraph("caution dropped", `Dropped items ${reason}: ${names.join(", ")}`);
  });
}

function aboutMatches() {
  const dropped = aboutDropped();
  const count = matches.length === 1 ? "1 match" : `${matches.length || "No"} matches`;
  const title = dropped.length && !matches.length ? "Not on the map" : count;
  return [make("h3", { tabIndex: -1 }, title), ...listOfItems(matches), ...dropped];
}

function panelContents(hovered) {
  if (state.pinned !== null) return [...aboutPinned(), ...aboutDropped()];
  if (state.search.trim()) return aboutMatches();
  if (hovered !== null) return aboutItem(hovered);
  const hint = "Click or tap an item, or search for one, to pin it and see its nearest items.";
  return [paragraph("quiet", hint)];
}

function fillPanel(hovered = null) {
  const hadFocus = details.contains(document.activeElement);
  details.replaceChildren(...panelContents(hovered));
  showPlaying(playing);
  if (hadFocus) {
    const target = details.querySelector("h3") ?? byId("search");
    target.focus({ preventScroll: true });
  }
}

// Changes of state

// The controls always show the state, which the browser's history keeps for Back.
function update() {
  for (const id of [...AXIS_MENUS, "size"]) byId(id).value = state[id];
  for (const id of SWITCHES) byId(id).checked = state[id];
  if (byId("search").value !== state.search) byId("search").value = state.search;
  byId("explorer").classList.toggle("searching", state.search.trim() !== "");
  history.replaceState(state, "");
  fillPanel();
  return draw();
}

function change(changes) {
  Object.assign(state, changes);
  return update();
}

function pin(item) {
  bringIntoView(item);
  const hidden = state.hidden.filter((number) => number !== classOf[item]);
  return change({ pinned: item, hidden });
}

function unpin() {
  play(null);
  clearSearch();
  return change({ pinned: null });
}

function toggleClass(legendEntry) {
  const number = Number(legendEntry.dataset.number);
  const others = state.hidden.filter((other) => other !== number);
  return change({ hidden: state.hidden.includes(number) ? others : [...others, number] });
}

// The search

function searchFor(text) {
  const { items, meant } = search(text);
  state.search = text;
  matches = items;
  if (meant !== null) return pin(meant);
  if (matches.length) state.ranges = null;
  return change({ pinned: null });
}

function clearSearch() {
  state.search = "";
  matches = [];
}

// Events

const zoomIn = () => zoomBy(ZOOM_STEP);
const zoomOut = () => zoomBy(1 / ZOOM_STEP);
const KEY_ACTIONS = {
  ArrowLeft: () => moveView({ across: -PAN_STEP }),
  ArrowRight: () => moveView({ across: PAN_STEP }),
  ArrowUp: () => moveView({ up: PAN_STEP }),
  ArrowDown: () => moveView({ up: -PAN_STEP }),
  "+": zoomIn,
  "=": zoomIn,
  "-": zoomOut,
  0: showWhole,
  Escape: unpin,
};

function onMapKey(event) {
  const pressesLegend = event.target.dataset.number && ["Enter", " "].includes(event.key);
  const action = pressesLegend ? () => toggleClass(event.target) : KEY_ACTIONS[event.key];
  if (!action || event.ctrlKey || event.altKey || event.metaKey) return;
  event.preventDefault();
  action();
}

function itemUnder(event) {
  return event.target.matches(".plot") && !event.buttons ? itemAt(event) : null;
}

function onMapHover(event) {
  const item = itemUnder(event);
  tip.hidden = item === null;
  if (item === null) return;
  tip.textContent = data.names[item];
  const rightmost = document.documentElement.clientWidth - tip.offsetWidth - 4;
  tip.style.left = `${clamp(event.clientX + 12, 0, rightmost)}px`;
  tip.style.top = `${event.clientY + 16}px`;
  if (state.pinned === null && !state.search) fillPanel(item);
}

function hideTip() {
  tip.hidden = true;
}

let lastClick = null; // Its place, and the item there or null.

function onMapClick(event) {
  const legendEntry = event.target.closest("[data-number]");
  if (legendEntry) {
    toggleClass(legendEntry);
    return;
  }
  map.focus({ preventScroll: true });
  hideTip(); // After a tap, no pointer leaves the map to hide it.

  // The first of two clicks may have moved the names and pictures, so the second chooses nothing.
  const point = { x: event.clientX, y: event.clientY };
  const isSecond = event.detail > 1 && lastClick !== null;
  if (isSecond && distance(point, lastClick) < NEAR_A_DOT) return;

  const item = hasDragged ? null : itemUnder(event);
  lastClick = { ...point, item };
  if (item === null) return;
  clearSearch();
  if (state.sounds) play(item);
  change({ pinned: item });
}

// On an item, it is only a click that was made twice.
function onMapDoubleClick({ target }) {
  if (!target.closest(".legend") && lastClick?.item === null) showWhole();
}

function onMapResize() {
  const isPrinting = matchMedia("print").matches;
  if (!isPrinting && map.clientWidth !== sheet.width.baseVal.value) draw();
}

async function downloadMap() {
  await draw();
  make("a", { href: mapAsSvg(), download: "map.svg" }).click();
}

function listenToControls() {
  byId("search").oninput = ({ target }) => {
    searchFor(target.value);
    details.querySelector("h3")?.scrollIntoView({ block: "nearest" });
  };
  byId("search").onkeydown = ({ key }) => {
    if (key === "Enter" && state.pinned === null && matches.length) pin(matches[0]);
  };
  for (const id of SWITCHES) {
    byId(id).onchange = ({ target }) => change({ [id]: target.checked });
  }
  for (const id of AXIS_MENUS) {
    byId(id).onchange = ({ target }) => change({ [id]: Number(target.value), ranges: null });
  }
  byId("size").oninput = ({ target }) => change({ size: Number(target.value) });
  byId("closer").onclick = zoomIn;
  byId("farther").onclick = zoomOut;
  byId("whole").onclick = showWhole;
  byId("download").onclick = downloadMap;
}

function listenToMap() {
  for (const id of ["map", "closer", "farther", "whole"]) {
    byId(id).addEventListener("keydown", onMapKey);
  }
  map.addEventListener("mousemove", onMapHover);
  map.addEventListener("mouseleave", hideTip);
  map.addEventListener("click", onMapClick);
  map.addEventListener("pointerdown", startDrag);
  map.addEventListener("dblclick", onMapDoubleClick);
  new ResizeObserver(onMapResize).observe(map);
}

// The start

function preparePage() {
  details.classList.toggle("with-pictures", Object.keys(data.images).length > 0);
  for (const id of AXIS_MENUS) {
    data.axes.forEach((_, axis) => byId(id).add(new Option(`Axis ${axis + 1}`, axis)));
    byId(id).parentElement.hidden = data.axes.length <= 2;
  }
  for (const link of document.querySelectorAll("figure a[download]")) {
    link.href = link.closest("figure").querySelector("img").src;
  }
  addEventListener("beforeprint", () => {
    for (const part of document.querySelectorAll("details")) part.open = true;
  });
}

// Another report may have stood at this address, so what the history holds is used only if it is
// about this one.
function restoreState() {
  if (history.state?.report === data.id) Object.assign(state, history.state);
  state.report = data.id;
  matches = search(state.search).items;
}

preparePage();
restoreState();
listenToControls();
update().then(() => {
  listenToMap();
  addEventListener("pageshow", update);
  document.body.dataset.ready = "true";
});
