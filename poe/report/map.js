// Draws the map from `state`. An item is its position in `data.names`.
const byId = (id) => document.getElementById(id);
const data = JSON.parse(byId("data").textContent);
const map = byId("map");
const sheet = map.appendChild(svg("svg", { "font-family": FONT, fill: INK }));

// The colours of the pinned item and its nearest are unlike those of any class.
const PINNED = data.classes.length > 1 ? "#000000" : "#c0392b";
const NEAR = data.classes.length > 1 ? "#6a1b9a" : "#d98c00";
const REGION = "#2b6a99";
const FADED = 0.4;

// These are in pixels.
const NAME_SIZE = 11;
const MARGIN = { left: 58, right: 12, top: 10, below: 44 };
const PRINTABLE = { width: 660, height: 780 }; // Within the margins of A4 and of Letter.
const NARROW = 600; // A map that is narrower than this is laid out for a phone.
const URGENT_RADIUS = 7; // Names keep this far from a dot that has a ring.
const ON_A_DOT = 4; // A pointer within this distance is on the dot.
const NEAR_A_DOT = 14;
const KEY_ROW = 14;
const ROOM_AROUND_PLOT = 150; // Of the window's height, for the controls and the lower axis.

const MOST_NAMES = 200;
const MOST_NAMES_IN_CROWD = 70;
const MOST_MARKED = 50;
const MANY_DOTS = 2000;

// The items, and what the reader has chosen to see

const allItems = data.names.map((_, item) => item);
const thinItems = new Set(data.thin); // Their places are uncertain.
const classOf = [];
data.classes.forEach(({ members }, number) => {
  for (const item of members) classOf[item] = number;
});

// A map with one axis is drawn against the items' ranks.
const isScale = data.axes.length === 1;
if (isScale) {
  const { values } = data.axes[0];
  data.axes = [
    { title: "Position on the scale", values },
    { title: "Rank", values: ranksOf(values) },
  ];
}

function ranksOf(values) {
  const rising = [...allItems].sort((a, b) => values[a] - values[b]);
  const ranks = [];
  rising.forEach((item, position) => {
    ranks[item] = position + 1;
  });
  return ranks;
}

const state = {
  across: 0, // The numbers of the two axes in view.
  up: 1,
  names: true,
  images: true,
  sounds: true,
  pan: false,
  regions: data.showsRegions,
  size: data.imageScale,
  search: "",
  pinned: null,
  hidden: [], // The numbers of classes.
  ranges: null, // Null for the whole map.
};
let matches = []; // The items that the search has found.
let view = null; // The plot's width and height, and the ranges that it shows.
let drawn = { dots: [], pictures: [], names: [] }; // In pixels from the plot's top left corner.

const isShown = (item) => !state.hidden.includes(classOf[item]);
const axesInView = () => [state.across, state.up];
const coordinates = () => axesInView().map((axis) => data.axes[axis].values);
const plotRectangle = () => map.querySelector(".plot").getBoundingClientRect();
const currentRanges = () => view.ranges;
const showsPictures = () => state.images && Object.keys(data.images).length > 0;
const nameWeight = (item) => (item === state.pinned ? "bold" : "normal");
const leadersOf = (boxes) => boxes.map((box) => box.leader).filter(Boolean);

function nearPinned() {
  if (state.pinned === null) return [];
  return data.neighbours[state.pinned].filter(isShown);
}

// The pinned item, or else what the search has found.
function marked() {
  const items = state.pinned === null ? matches.slice(0, MOST_MARKED) : [state.pinned];
  return items.filter(isShown);
}

function dotRadius() {
  if (allItems.length > MANY_DOTS) return 2;
  return showsPictures() ? 2.5 : 3.5;
}

// Coordinates and regions

function hasRegions() {
  if (data.shapes === null) return false;
  return isScale || Math.max(state.across, state.up) < data.regionAxes;
}

// The lower triangle of a region's matrix is held row by row.
function regionEntry(item, oneAxis, otherAxis) {
  const row = Math.max(oneAxis, otherAxis);
  const column = Math.min(oneAxis, otherAxis);
  return data.shapes[item][(row * (row + 1)) / 2 + column];
}

// The range that holds every item and region, except for the far ends of very wide ones.
function wholeRange(axis) {
  const { values } = data.axes[axis];
  const span = Math.max(...values) - Math.min(...values);
  const isRank = isScale && axis > 0;
  const showsRegions = state.regions && hasRegions() && !isRank;
  const margins = allItems.map((item) => {
    const reach = showsRegions ? 1.05 * Math.sqrt(regionEntry(item, axis, axis)) : 0;
    return span > 0 ? clamp(reach, 0.06 * span, 0.3 * span) : 1;
  });
  const lows = values.map((value, item) => value - margins[item]);
  const highs = values.map((value, item) => value + margins[item]);
  return [Math.min(...lows), Math.max(...highs)];
}

const spanOf = ([low, high]) => high - low;

// On a map, a unit is as long across as up. So the range that has room to spare is widened.
function toScale(ranges, lengths) {
  const perPixel = Math.max(...ranges.map((range, side) => spanOf(range) / lengths[side]));
  return ranges.map(([low, high], side) => {
    const span = perPixel * lengths[side];
    return [(low + high - span) / 2, (low + high + span) / 2];
  });
}

function inPixels(x, y) {
  const [[left, right], [bottom, top]] = view.ranges;
  return {
    x: ((x - left) / (right - left)) * view.width,
    y: ((top - y) / (top - bottom)) * view.height,
  };
}

// The Cholesky factor [[across, 0], [lean, up]] of a region's matrix maps a circle onto it.
function regionFactor(item) {
  const across = Math.sqrt(regionEntry(item, state.across, state.across));
  if (isScale) return { across, lean: 0, up: 0.3 };
  const lean = across ? regionEntry(item, state.across, state.up) / across : 0;
  const up = Math.sqrt(Math.max(regionEntry(item, state.up, state.up) - lean ** 2, 0));
  return { across, lean, up };
}

function outlineOf(item) {
  const [xs, ys] = coordinates();
  const { across, lean, up } = regionFactor(item);
  return Array.from({ length: 37 }, (_, step) => {
    const angle = (step * Math.PI) / 18;
    const cos = Math.cos(angle);
    const sin = Math.sin(angle);
    return inPixels(xs[item] + across * cos, ys[item] + lean * cos + up * sin);
  });
}

// What goes where

function arrange() {
  const urgent = new Set([...marked(), ...nearPinned()]);
  const visible = visibleDots(urgent);
  const dots = visible.filter((dot) => isInPlot(dot));
  const onEdge = visible.filter((dot) => !isInPlot(dot));

  const pictured = dotsWithPictures(dots);
  const pictures = arrangePictures(pictured, dots);
  const boxOf = new Map(pictures.map((box) => [box.item, { ...box, isPicture: true }]));
  const marks = dots.map((dot) => ({
    ...(boxOf.get(dot.item) ?? dot),
    isUrgent: urgent.has(dot.item),
    isPinned: dot.item === state.pinned,
  }));

  const leaders = leadersOf(pictures);
  const leftBehind = leaders.map(([dot]) => dot);
  const names = placeNames(marks, {
    otherDots: [...onEdge, ...leftBehind],
    lines: leaders,
    plot: view,
    sizeOf: nameSize,
    most: mostNames(dots.length),
  });
  return { dots, onEdge, pictures, names, nPictured: pictured.length };
}

function isInPlot({ x, y }, spare = 0) {
  return x >= -spare && y >= -spare && x <= view.width + spare && y <= view.height + spare;
}

// In the order in which to name them, with the urgent ones first.
function visibleDots(urgent) {
  const [xs, ys] = coordinates();
  const radius = dotRadius();
  const items = [...new Set([...urgent, ...data.order])].filter(isShown);
  const dots = items.map((item) => {
    const half = urgent.has(item) ? URGENT_RADIUS : radius;
    return { item, ...inPixels(xs[item], ys[item]), w: half, h: half };
  });
  return dots.filter((dot) => isInPlot(dot, radius + 1));
}

// In the items' own order, so that pinning one does not move the pictures.
function dotsWithPictures(dots) {
  if (!state.images) return [];
  const pictured = dots.filter(({ item }) => item in data.images);
  pictured.sort((a, b) => a.item - b.item);
  // Where some will be left out, the pinned item comes first, so that it is not one of them.
  const priority = (dot) => (dot.item === state.pinned ? 1 : 0);
  if (pictured.length > MOST_PICTURES) pictured.sort((a, b) => priority(b) - priority(a));
  return pictured;
}

function arrangePictures(pictured, allDots) {
  if (!pictured.length) return [];
  const shapeOf = (item) => data.images[item].shape;
  const bareDots = allDots.filter(({ item }) => !(item in data.images));
  return placePictures(pictured, { bareDots, plot: view, scale: state.size, shapeOf });
}

function nameSize(item) {
  const width = textWidth(data.labels[item], NAME_SIZE, nameWeight(item));
  return { w: width / 2 + 2, h: 7 };
}

function mostNames(nDots) {
  if (!state.names) return 0;
  return nDots > CROWD ? MOST_NAMES_IN_CROWD : MOST_NAMES;
}

// Layers

// Dots and their leaders lie under the pictures, so as not to deface them. An item that has a
// picture is marked by a frame, so its ring lies under them too.
function contents() {
  const nameLook = { class: "names", "font-size": NAME_SIZE, "text-anchor": "middle" };
  const pictured = new Set(drawn.pictures.map(({ item }) => item));
  const dots = [...drawn.dots, ...drawn.onEdge];
  const regions = regionLayers();
  return svg("g", { class: "contents" }, [
    ...(showsPictures() ? [] : regions),
    ...leaderLayers(drawn.pictures, MUTED),
    dotLayer(dots),
    ...ringLayers(dots.filter(({ item }) => pictured.has(item))),
    ...drawn.pictures.map(pictureOnMap),
    ...(showsPictures() ? regions : []),
    ...ringLayers(dots.filter(({ item }) => !pictured.has(item))),
    ...leaderLayers(drawn.names, "#333"),
    ...frameLayers(),
    svg("g", nameLook, drawn.names.flatMap(nameOnMap)),
  ]);
}

// A frame may have a picture's own colour. So the pinned item and its nearest stand out as the
// pictures that have not faded.
function pictureOnMap(box) {
  const isFaded = state.pinned !== null && ![state.pinned, ...nearPinned()].includes(box.item);
  const look = { opacity: isFaded ? FADED : 1, "xlink:href": data.images[box.item].source };
  return svg("image", { ...cornerAndSize(box), ...look });
}

// Over pictures, each outline lies on a white one. Beside the pinned item's region, they fade.
function regionLayers() {
  if (!hasRegions()) return [];
  const ofPinned = state.pinned === null ? [] : marked().map(outlineOf);
  const ofAll = state.regions ? allItems.filter(isShown).map(outlineOf) : [];
  const strength = ofPinned.length ? 0.35 : 1;
  const isOverPictures = showsPictures();
  return [
    strokes("halos", isOverPictures ? ofAll : [], "white", 2.4, { opacity: 0.7 * strength }),
    strokes("regions", ofAll, REGION, 0.8, {
      opacity: strength,
      "stroke-opacity": isOverPictures ? 0.9 : 0.5,
      fill: REGION,
      "fill-opacity": isOverPictures ? 0 : 0.08,
    }),
    strokes("halos", ofPinned, "white", 4.5),
    strokes("pinned-region", ofPinned, PINNED, 2.2, { fill: PINNED, "fill-opacity": 0.13 }),
  ];
}

function dotLayer(dots) {
  const radius = dotRadius();
  const circles = dots.map(({ item, x, y }) => {
    const { colour } = data.classes[classOf[item]];
    const shape = { "data-item": item, cx: x.toFixed(2), cy: y.toFixed(2), r: radius };
    const look = thinItems.has(item) ? { fill: "none", stroke: colour } : { fill: colour };
    return svg("circle", { ...shape, ...look });
  });
  return svg("g", { class: "dots" }, circles);
}

function ringLayers(dots) {
  function rings(className, items, colour, r) {
    const ringed = dots.filter(({ item }) => items.includes(item));
    const look = { class: className, fill: "none", stroke: colour, "stroke-width": 2 };
    const ring = ({ x, y }) => svg("circle", { cx: x, cy: y, r });
    return svg("g", look, ringed.map(ring));
  }

  return [rings("near", nearPinned(), NEAR, 6.5), rings("marked", marked(), PINNED, 9)];
}

function leaderLayers(boxes, colour) {
  const pinnedBoxes = boxes.filter(({ item }) => item === state.pinned);
  return [
    strokes("leaders", leadersOf(boxes), colour, 0.7),
    strokes("leaders", leadersOf(pinnedBoxes), PINNED, 1.8),
  ];
}

function frameLayers() {
  return [
    ...data.classes.flatMap(classFrames),
    pictureFrames(nearPinned(), NEAR, 2.5),
    pictureFrames(marked(), PINNED, 3),
  ];
}

// A picture is framed in the colour of its class, if it has one, and in dots if it is uncertain.
function classFrames({ name, colour }, number) {
  const members = drawn.pictures.map(({ item }) => item).filter((item) => classOf[item] === number);
  const sure = members.filter((item) => !thinItems.has(item));
  const uncertain = members.filter((item) => thinItems.has(item));
  return [
    pictureFrames(name === "" ? [] : sure, colour, 2),
    pictureFrames(uncertain, colour, 2, { "stroke-dasharray": "1 4" }),
  ];
}

function pictureFrames(items, colour, width, attributes = {}) {
  const framed = drawn.pictures.filter(({ item }) => items.includes(item));
  return strokes("frames", framed.map(outlineOfBox), colour, width, attributes);
}

function outlineOfBox({ x, y, w, h }) {
  const first = { x: x - w, y: y - h };
  return [first, { x: x + w, y: y - h }, { x: x + w, y: y + h }, { x: x - w, y: y + h }, first];
}

function nameOnMap(box) {
  const isPinned = box.item === state.pinned;
  const isThin = thinItems.has(box.item);
  const usualColour = isThin ? MUTED : INK;
  const look = {
    "font-weight": nameWeight(box.item),
    "font-style": isThin ? "italic" : "normal",
    fill: isPinned ? PINNED : usualColour,
  };
  const backing = isPinned ? { stroke: PINNED } : { "fill-opacity": 0.75 };
  return [
    svg("rect", { ...cornerAndSize(box), fill: "white", ...backing }),
    svg("text", { x: box.x, y: box.y + 4, ...look }, [data.labels[box.item]]),
  ];
}

// The whole sheet

// What the map leaves out or has moved, in words.
function note() {
  const count = (number) => number.toLocaleString("en");
  const { dots, names, pictures, nPictured } = drawn;
  const nLeftOut = nPictured - pictures.length;
  const sentences = [];
  if (state.names && names.length < dots.length) {
    sentences.push(`${count(names.length)} of the ${count(dots.length)} names in view fit.`);
  }
  if (nLeftOut) sentences.push(`${count(nLeftOut)} of ${count(nPictured)} pictures are left out.`);
  if (leadersOf(pictures).length) {
    sentences.push("Pictures were moved apart; dots beneath are the true places.");
  }
  if (data.axes.length > 2) sentences.push(`2 of ${data.axes.length} axes.`);
  if (thinItems.size) sentences.push("Items with an uncertain place are hollow.");
  if (state.regions && data.shapes && !hasRegions()) {
    sentences.push(`Only the first ${data.regionAxes} axes have regions here.`);
  }
  return sentences.join(" ");
}

// The size of the plot, the place of the legend and the height of the sheet, at this width.
function divideSheet(width, [xRange, yRange], classes) {
  const isNarrow = width < NARROW;
  const ratio = isScale ? 0.75 : spanOf(yRange) / spanOf(xRange);
  const lowest = isNarrow ? 340 : 440;
  const highest = Math.min(760, 1.3 * width, innerHeight - ROOM_AROUND_PLOT);
  const plotHeight = Math.round(clamp(ratio * (width - MARGIN.left), lowest, highest));
  const plotWidth = width - MARGIN.left - MARGIN.right;
  const bottom = MARGIN.top + plotHeight + MARGIN.below;

  const entryWidth = legendEntryWidth(classes);
  const fitsBeside = entryWidth <= width / 4 && classes.length * LEGEND_ROW <= plotHeight;
  if (!classes.length || (fitsBeside && !isNarrow)) {
    return {
      plot: { width: plotWidth - entryWidth, height: plotHeight },
      legend: { x: width - entryWidth, y: MARGIN.top, columns: 1 },
      height: bottom,
    };
  }
  const columns = Math.max(Math.floor(width / entryWidth), 1);
  return {
    plot: { width: plotWidth, height: plotHeight },
    legend: { x: 0, y: bottom, columns },
    height: bottom + LEGEND_ROW * Math.ceil(classes.length / columns),
  };
}

function paint() {
  const width = map.clientWidth;
  const whole = axesInView().map(wholeRange);
  const classes = data.classes[0].name === "" ? [] : data.classes;
  const { plot, legend, height } = divideSheet(width, whole, classes);
  const ranges = state.ranges ?? whole;
  view = { ...plot, ranges: isScale ? ranges : toScale(ranges, [plot.width, plot.height]) };
  drawn = arrange();

  const titles = axesInView().map((axis) => data.axes[axis].title);
  const focusedClass = document.activeElement.dataset?.number;
  sheet.replaceChildren(
    svg("rect", { width, height, fill: "white" }),
    svg("g", { transform: `translate(${MARGIN.left} ${MARGIN.top})` }, [
      svg("clipPath", { id: "within" }, [svg("rect", plot)]),
      svg("g", { "clip-path": "url(#within)" }, [contents()]),
      axesOf(view, titles, { isRankUp: isScale }),
      svg("rect", { class: "plot", ...plot, fill: "none", "pointer-events": "all" }),
    ]),
    legendOf(classes, state.hidden, legend),
  );
  sheet.setAttribute("width", width);
  sheet.setAttribute("height", height);
  sheet.querySelector(`[data-number="${focusedClass}"]`)?.focus({ preventScroll: true });
  map.classList.toggle("panning", state.pan);
  byId("note").textContent = note();

  // A page is narrower than most screens, and printing cannot wait for a new drawing. So the style
  // sheet scales this one.
  const printZoom = Math.min(PRINTABLE.width / width, PRINTABLE.height / height, 1);
  map.style.setProperty("--width", `${width}px`);
  map.style.setProperty("--print-zoom", printZoom);
}

// Changes that come faster than they can be drawn share one drawing.
let pendingDrawing = null;

function draw() {
  pendingDrawing ??= new Promise((resolve) => setTimeout(resolve)).then(() => {
    pendingDrawing = null;
    paint();
  });
  return pendingDrawing;
}

// A picture or a name stands for its own item, whatever dot is nearest. The exception is a pointer
// right on the dot of an item that has no picture.
function itemAt({ clientX, clientY }) {
  const plot = plotRectangle();
  const pointer = { x: clientX - plot.left, y: clientY - plot.top, w: 0, h: 0 };
  const { dot, gap } = nearestDot(pointer);
  if (gap < ON_A_DOT && !(state.images && dot.item in data.images)) return dot.item;
  const covering = [...drawn.names, ...drawn.pictures].find((box) => overlap(pointer, box));
  if (covering) return covering.item;
  return gap < NEAR_A_DOT ? dot.item : null;
}

function nearestDot(point) {
  let nearest = { dot: null, gap: Infinity };
  for (const dot of drawn.dots) {
    const gap = distance(dot, point);
    if (gap < nearest.gap) nearest = { dot, gap };
  }
  return nearest;
}

// The sentences that explain a downloaded map, which has no page around it.
function keyToMap() {
  const texts = [];
  if (hasRegions() && (state.regions || state.pinned !== null)) {
    texts.push(`Ellipses:${byId("regions").parentElement.textContent}.`);
  }
  if (state.pinned !== null) texts.push("Rings: the pinned item and its nearest.");
  if (state.pinned !== null && drawn.pictures.length) texts.push("The other pictures are faded.");
  if (leadersOf(drawn.pictures).length) {
    texts.push("Where a picture had to move, a line joins it to its dot.");
  }
  texts.push(note());
  return texts.filter(Boolean).flatMap((text) => text.split(/(?<=\.) /));
}

// The address of an SVG file of the map, with its key below it.
function mapAsSvg() {
  const copy = sheet.cloneNode(true);
  const background = copy.firstChild;
  const sentences = keyToMap();
  const keyTop = sheet.height.baseVal.value;
  const height = keyTop + KEY_ROW * sentences.length;
  copy.setAttribute("height", height);
  background.setAttribute("height", height);
  sentences.forEach((sentence, row) => {
    const y = keyTop + 10 + KEY_ROW * row;
    copy.append(svg("text", { x: MARGIN.left, y, "font-size": 10, fill: MUTED }, [sentence]));
  });
  const text = new XMLSerializer().serializeToString(copy);
  return URL.createObjectURL(new Blob([text], { type: "image/svg+xml" }));
}
