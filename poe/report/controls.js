// The search, the panel beside the map, the mouse and the keys. Users' text reaches the page only through textContent.
const folded = (text) => text.normalize("NFD").replace(/\p{M}/gu, "").replace(/[\s_/\\\p{Pd}]+/gu, " ").trim().toLowerCase();
const searchable = data.names.map(folded), details = byId("details"), tip = byId("tip");
const make = (tag, properties, ...children) => {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
};
const pictureOf = (item) => (item in data.images ? [make("img", { src: data.images[item].source, alt: "" })] : []);
const collator = new Intl.Collator("en", { numeric: true }), byName = (one, other) => collator.compare(data.names[one], data.names[other]);
const MOST_LISTED = 15, ZOOM = 0.7, SWITCHES = ["names", "images", "regions", "sounds", "pan"];

// One sound at a time. It plays on while the panel is redrawn, so the buttons only show the player's state.
const player = new Audio();
let playing = null;
function showPlaying(item) {
  playing = item;
  for (const button of details.querySelectorAll(".play")) button.setAttribute("aria-pressed", button.value === String(item));
}
function play(item) {
  player.pause();
  showPlaying(item in data.sounds ? item : null);
  if (playing === null) return;
  player.src = data.sounds[item];
  player.play().catch(() => {}); // It is refused if another sound interrupts its start.
}
player.onended = () => showPlaying(null);
player.onerror = () => {
  details.prepend(make("p", { className: "caution", textContent: `This browser cannot play ${data.names[playing]}.` }));
  showPlaying(null);
};
function playButton(item) {
  const onclick = () => play(item === playing ? null : item);
  return item in data.sounds ? [make("button", { className: "play", value: item, title: `Play or stop ${data.names[item]}`, ariaLabel: `Play ${data.names[item]}`, onclick })] : [];
}

function itemButton(item) {
  const words = data.names[item].split(/(?<=_)/).flatMap((word) => [word, make("wbr")]);
  const button = make("button", { className: isThin.has(item) ? "thin" : "", onclick: () => pin(item) }, ...words);
  const remark = isThin.has(item) ? [make("small", { textContent: " (uncertain)" })] : [];
  return make("span", {}, ...playButton(item), button, ...remark);
}

function aboutItem(item) {
  const row = (tag, ...cells) => make("tr", {}, ...cells.filter((cell) => cell !== null).map((cell) => make(tag, {}, cell)));
  const rows = data.neighbours[item].map((other, rank) =>
    row("td", itemButton(other), data.distances[item][rank].toPrecision(3), data.support && `${data.support[item][rank]}%`));
  const answers = `In ${data.counts[item].toLocaleString("en")} comparison${data.counts[item] === 1 ? "" : "s"}.`;
  return [
    make("h3", { tabIndex: -1 }, ...playButton(item), data.names[item]),
    ...pictureOf(item),
    ...[data.classes[classOf[item]].fullName].filter(Boolean).map((name) => make("p", { className: "class", textContent: name })),
    make("p", isThin.has(item) ? { className: "caution", textContent: `${answers} Its place is uncertain: they are too few, too noisy or too easy.` } : { className: "quiet", textContent: answers }),
    rows.length ? make("table", {}, row("th", "Nearest", "Distance", data.support && "Support"), ...rows) : make("p", { textContent: "No answer links it to another item." }),
  ];
}

function describe(hovered = null) {
  const hadFocus = details.contains(document.activeElement), others = matches.filter((item) => item !== state.pinned);
  const list = others.length ? [make("ul", {}, ...others.slice(0, MOST_LISTED).map((item) => make("li", {}, itemButton(item))))] : [];
  const more = others.length > MOST_LISTED ? [make("p", { className: "quiet", textContent: `And ${others.length - MOST_LISTED} more. Type more of the name.` })] : [];
  if (state.pinned !== null) {
    const also = others.length ? [make("p", { className: "quiet", textContent: "Other matches" })] : [];
    details.replaceChildren(...aboutItem(state.pinned), make("p", {}, make("button", { id: "unpin", textContent: "Unpin", onclick: unpin })), ...also, ...list, ...more);
  } else if (state.search.trim()) {
    details.replaceChildren(make("h3", { textContent: `${matches.length || "No"} matches`, tabIndex: -1 }), ...list, ...more);
  } else if (hovered !== null) {
    details.replaceChildren(...aboutItem(hovered));
  } else {
    details.replaceChildren(make("p", { className: "quiet", textContent: "Click or tap an item, or search for one, to pin it and see its nearest items." }));
  }
  showPlaying(playing);
  if (hadFocus) (details.querySelector("h3") ?? byId("search")).focus({ preventScroll: true });
}

// The controls always show the state, which the browser's history keeps for Back.
function update() {
  for (const id of ["across", "up", "size"]) byId(id).value = state[id];
  for (const id of SWITCHES) byId(id).checked = state[id];
  if (byId("search").value !== state.search) byId("search").value = state.search;
  history.replaceState(state, "");
  describe();
  return draw();
}

function pin(item) {
  state.pinned = item;
  state.hidden = state.hidden.filter((number) => number !== classOf[item]);
  const place = coordinates().map((values) => values[item]);
  const isWellInside = ([low, high], axis) => Math.abs(place[axis] - (low + high) / 2) < 0.46 * (high - low);
  if (state.ranges && !state.ranges.every(isWellInside)) {
    state.ranges = state.ranges.map(([low, high], axis) => [place[axis] - (high - low) / 2, place[axis] + (high - low) / 2]);
  }
  return update();
}

function unpin() {
  play(null);
  matches = [];
  Object.assign(state, { pinned: null, search: "" });
  return update();
}

function findMatches() {
  const text = folded(state.search);
  matches = text ? everyone.filter((item) => searchable[item].includes(text)).sort(byName) : [];
  const exact = data.names.indexOf(state.search.trim());
  return exact >= 0 ? exact : (matches.find((item) => searchable[item] === text) ?? (matches.length === 1 ? matches[0] : null));
}

function toggleClass({ dataset }) {
  const number = Number(dataset.number);
  state.hidden = state.hidden.includes(number) ? state.hidden.filter((other) => other !== number) : [...state.hidden, number];
  return update();
}

function listenToControls() {
  byId("search").oninput = ({ target }) => {
    Object.assign(state, { search: target.value, pinned: null });
    const item = findMatches();
    if (item === null && matches.length) state.ranges = null;
    return item === null ? update() : pin(item);
  };
  byId("search").onkeydown = ({ key }) => {
    if (key === "Enter" && state.pinned === null && matches.length) pin(matches[0]);
  };
  for (const id of SWITCHES) byId(id).onchange = ({ target }) => update(Object.assign(state, { [id]: target.checked }));
  for (const id of ["across", "up"]) byId(id).onchange = ({ target }) => update(Object.assign(state, { [id]: Number(target.value), ranges: null }));
  byId("size").oninput = ({ target }) => update(Object.assign(state, { size: Number(target.value) }));
  byId("closer").onclick = () => zoomBy(ZOOM);
  byId("farther").onclick = () => zoomBy(1 / ZOOM);
  byId("whole").onclick = showWhole;
  byId("download").onclick = async () => make("a", { href: await draw().then(mapAsSvg), download: "map.svg" }).click();
}

function listenToMap() {
  const pan = (across, up) => () => moveView(across, up, 1), zoomIn = () => zoomBy(ZOOM);
  const actions = { ArrowLeft: pan(-0.2, 0), ArrowRight: pan(0.2, 0), ArrowUp: pan(0, 0.2), ArrowDown: pan(0, -0.2), "+": zoomIn, "=": zoomIn, "-": () => zoomBy(1 / ZOOM), 0: showWhole, Escape: unpin };
  const onKey = (event) => {
    const isOnLegend = event.target.dataset.number && ["Enter", " "].includes(event.key);
    const action = isOnLegend ? () => toggleClass(event.target) : actions[event.key];
    if (!action || event.ctrlKey || event.altKey || event.metaKey) return;
    event.preventDefault();
    action();
  };
  for (const id of ["map", "closer", "farther", "whole"]) byId(id).addEventListener("keydown", onKey);
  const itemUnder = (event) => (event.target.matches(".plot") && !event.buttons ? itemAt(event) : null);
  map.addEventListener("mousemove", (event) => {
    const item = itemUnder(event);
    tip.hidden = item === null;
    if (item === null) return;
    tip.textContent = data.names[item];
    tip.style.left = `${Math.max(Math.min(event.clientX + 12, document.documentElement.clientWidth - tip.offsetWidth - 4), 0)}px`;
    tip.style.top = `${event.clientY + 16}px`;
    if (state.pinned === null && !state.search) describe(item);
  });
  map.addEventListener("mouseleave", () => (tip.hidden = true));
  map.addEventListener("click", (event) => {
    const item = hasDragged ? null : itemUnder(event), entry = event.target.closest("[data-number]");
    if (entry) return toggleClass(entry);
    map.focus({ preventScroll: true });
    tip.hidden = true; // After a tap, no pointer leaves the map to hide it.
    if (item === null) return;
    [matches, state.search] = [[], ""];
    if (state.sounds) play(item);
    pin(item);
  });
  map.addEventListener("pointerdown", startDrag);
  map.addEventListener("dblclick", ({ target }) => target.closest(".legend") || showWhole());
  new ResizeObserver(() => !matchMedia("print").matches && map.clientWidth !== sheet.width.baseVal.value && draw()).observe(map);
}

for (const id of ["across", "up"]) {
  data.axes.forEach((_, axis) => byId(id).add(new Option(`Axis ${axis + 1}`, axis)));
  byId(id).parentElement.hidden = data.axes.length <= 2;
}
for (const link of document.querySelectorAll("figure a[download]")) link.href = link.closest("figure").querySelector("img").src;
addEventListener("beforeprint", () => document.querySelectorAll("details").forEach((part) => (part.open = true)));
// Another report may have stood at this address, so what the history holds is used only if it is about this one.
if (history.state?.report === data.id) Object.assign(state, history.state);
state.report = data.id;
findMatches();
listenToControls();
update().then(() => {
  listenToMap();
  addEventListener("pageshow", update);
  document.body.dataset.ready = "true";
});
