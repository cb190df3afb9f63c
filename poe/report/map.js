// Draws the map from `state`.
const byId = (id) => document.getElementById(id);
const data = JSON.parse(byId("data").textContent);
const map = byId("map");
const everyone = data.names.map((_, item) => item);
const isScale = data.axes.length === 1, isThin = new Set(data.thin), classOf = [];
const sheet = map.appendChild(svg("svg", { "font-family": FONT, fill: INK }));
const [PINNED, NEAR] = data.classes.length > 1 ? ["#000000", "#6a1b9a"] : ["#c0392b", "#d98c00"]; // Unlike any class.
const NAME_SIZE = 11, LEFT = 58, TOP = 10, BELOW = 44; // The last three are the margins of the plot.
const PRINT_WIDTH = 660, PRINT_HEIGHT = 780; // In pixels, within the margins of A4 and of Letter.
const state = { across: 0, up: 1, names: true, images: true, sounds: true, pan: false, regions: everyone.length <= 150, size: data.imageScale, search: "", pinned: null, hidden: [], ranges: null };
let matches = [];
let view = null; // The plot's width and height, and the ranges that it shows.
let drawn = { dots: [], pictures: [], names: [] }; // In pixels from the plot's top left corner.

data.classes.forEach(({ members }, number) => members.forEach((item) => (classOf[item] = number)));
if (isScale) {
  const ranks = [];
  [...everyone].sort((a, b) => data.axes[0].values[a] - data.axes[0].values[b]).forEach((item, rank) => (ranks[item] = rank + 1));
  data.axes = [{ title: "Position on the scale", values: data.axes[0].values }, { title: "Rank", values: ranks }];
}
const isShown = (item) => !state.hidden.includes(classOf[item]);
const coordinates = () => [data.axes[state.across].values, data.axes[state.up].values];
const plotRectangle = () => map.querySelector(".plot").getBoundingClientRect();
const currentRanges = () => view.ranges;
const nearPinned = () => (state.pinned === null ? [] : data.neighbours[state.pinned].filter(isShown));
const marked = () => (state.pinned === null ? matches.slice(0, 50) : [state.pinned]).filter(isShown);
const showsPictures = () => state.images && Object.keys(data.images).length > 0;
const dotSize = () => (everyone.length > 2000 ? 4 : showsPictures() ? 5 : 7);
const hasRegions = () => data.shapes !== null && (isScale || Math.max(state.across, state.up) < data.regionAxes);

// The lower triangle of a region's matrix is held row by row.
const entryOf = (item, a, b) => data.shapes[item][(Math.max(a, b) * (Math.max(a, b) + 1)) / 2 + Math.min(a, b)];

// With the regions, except for the far ends of very wide ones.
function wholeRanges() {
  return coordinates().map((values, side) => {
    const axis = [state.across, state.up][side], span = Math.max(...values) - Math.min(...values);
    const hasReach = state.regions && hasRegions() && !(isScale && axis);
    const reach = values.map((_, item) => clamp(hasReach ? 1.05 * Math.sqrt(entryOf(item, axis, axis)) : 0, 0.06 * span, 0.3 * span) || 1);
    return [Math.min(...values.map((value, item) => value - reach[item])), Math.max(...values.map((value, item) => value + reach[item]))];
  });
}

function inPixels(x, y) {
  const [[left, right], [bottom, top]] = view.ranges;
  return { x: ((x - left) / (right - left)) * view.width, y: ((top - y) / (top - bottom)) * view.height };
}

function outlineOf(item) {
  const entry = (a, b) => entryOf(item, a, b); // The matrix's Cholesky factor maps a circle onto the region.
  const [xs, ys] = coordinates(), across = Math.sqrt(entry(state.across, state.across));
  const lean = isScale || !across ? 0 : entry(state.across, state.up) / across;
  const up = isScale ? 0.3 : Math.sqrt(Math.max(entry(state.up, state.up) - lean ** 2, 0));
  return Array.from({ length: 37 }, (_, step) => {
    const cos = Math.cos((step * Math.PI) / 18), sin = Math.sin((step * Math.PI) / 18);
    return inPixels(xs[item] + across * cos, ys[item] + lean * cos + up * sin);
  });
}

// Over pictures, each outline lies on a white one. Beside a marked item's region, the others fade.
function regionLayers() {
  if (!hasRegions()) return [];
  const own = marked().slice(0, 20).map(outlineOf), others = (state.regions ? everyone.filter(isShown) : []).map(outlineOf);
  const strength = own.length ? 0.35 : 1;
  return [
    strokes("halos", showsPictures() ? others : [], "white", 2.4, { opacity: 0.7 * strength }),
    strokes("regions", others, "#2b6a99", 0.8, { opacity: strength, "stroke-opacity": showsPictures() ? 0.9 : 0.5, fill: "#2b6a99", "fill-opacity": showsPictures() ? 0 : 0.08 }),
    strokes("halos", own, "white", 4.5),
    strokes("pinned-region", own, PINNED, 2.2, { fill: PINNED, "fill-opacity": 0.13 }),
  ];
}

function arrange() {
  const plot = view, [xs, ys] = coordinates(), urgent = new Set([...marked(), ...nearPinned()]), radius = dotSize() / 2;
  const isWithin = (spare) => ({ x, y }) => x >= -spare && y >= -spare && x <= plot.width + spare && y <= plot.height + spare;
  const visible = [...new Set([...urgent, ...data.order])]
    .filter(isShown)
    .map((item) => ({ item, ...inPixels(xs[item], ys[item]) }))
    .filter(isWithin(radius + 1))
    .map((dot) => ({ ...dot, w: urgent.has(dot.item) ? 7 : radius, h: urgent.has(dot.item) ? 7 : radius }));
  const inView = visible.filter(isWithin(0)), onEdge = visible.filter((dot) => !isWithin(0)(dot));
  // In the items' own order, so that pinning one does not move the pictures. Only the marked must come first.
  const pictured = state.images ? inView.filter(({ item }) => item in data.images).sort((a, b) => a.item - b.item) : [];
  if (pictured.length > MOST_PICTURES) pictured.sort((a, b) => (b.item === state.pinned) - (a.item === state.pinned));
  const pictures = pictured.length ? placePictures(pictured, inView, plot, state.size, (item) => data.images[item].shape) : [];
  const pictureOf = new Map(pictures.map((picture) => [picture.item, { ...picture, isPicture: true }]));
  const marks = inView.map((dot) => ({ ...(pictureOf.get(dot.item) ?? dot), urgent: urgent.has(dot.item), isPinned: dot.item === state.pinned }));
  const leaders = pictures.map(({ leader }) => leader).filter(Boolean);
  const sizeOf = (item) => ({ w: textWidth(data.labels[item], NAME_SIZE, item === state.pinned ? "bold" : "normal") / 2 + 2, h: 7 });
  const most = !state.names ? 0 : inView.length > CROWD ? 70 : 200;
  const names = placeNames(marks, [...onEdge, ...leaders.map(([dot]) => dot)], leaders, plot, sizeOf, most);
  return { dots: inView, onEdge, pictures, names, nPictured: pictured.length };
}

function dotLayers() {
  const all = [...drawn.dots, ...drawn.onEdge], r = dotSize() / 2;
  const dot = ({ item, x, y }) => {
    const { colour } = data.classes[classOf[item]], rim = showsPictures() ? { stroke: "white", "stroke-width": 0.8 } : {};
    return svg("circle", { "data-item": item, cx: x.toFixed(2), cy: y.toFixed(2), r, ...(isThin.has(item) ? { fill: "none", stroke: colour } : { fill: colour, ...rim }) });
  };
  const rings = (name, items, stroke, r) =>
    svg("g", { class: name, fill: "none", stroke, "stroke-width": 2 }, all.filter(({ item }) => items.includes(item)).map(({ x, y }) => svg("circle", { cx: x, cy: y, r })));
  return [svg("g", { class: "dots" }, all.map(dot)), rings("near", nearPinned(), NEAR, 6.5), rings("marked", marked(), PINNED, 9)];
}

function lineLayers() {
  const leaders = (boxes) => boxes.map(({ leader }) => leader).filter(Boolean), boxes = [...drawn.pictures, ...drawn.names];
  const corners = ({ x, y, w, h }) => [[-1, -1], [1, -1], [1, 1], [-1, 1], [-1, -1]].map(([across, up]) => ({ x: x + across * w, y: y + up * h }));
  const frames = (isChosen, ...look) => strokes("frames", drawn.pictures.filter(({ item }) => isChosen(item)).map(corners), ...look);
  const [near, found] = [nearPinned(), marked()];
  return [
    strokes("halos", leaders(drawn.pictures), "white", 2, { opacity: 0.6 }),
    strokes("leaders", leaders(boxes), "#333", 0.7),
    ...data.classes.flatMap(({ name, colour }, number) => [
      frames((item) => classOf[item] === number && name !== "" && !isThin.has(item), colour, 2),
      frames((item) => classOf[item] === number && isThin.has(item), colour, 2, { "stroke-dasharray": "1 4" }),
    ]),
    strokes("leaders", leaders(boxes.filter(({ item }) => item === state.pinned)), PINNED, 1.8),
    frames((item) => near.includes(item), NEAR, 2.5),
    frames((item) => found.includes(item), PINNED, 3),
  ];
}

const cornerAndSize = ({ x, y, w, h }) => ({ x: x - w, y: y - h, width: 2 * w, height: 2 * h });

function nameOnMap(box) {
  const isPinned = box.item === state.pinned, isMuted = isThin.has(box.item);
  const look = { "font-weight": isPinned ? "bold" : "normal", "font-style": isMuted ? "italic" : "normal", fill: isPinned ? PINNED : isMuted ? MUTED : INK };
  return [
    svg("rect", { ...cornerAndSize(box), fill: "white", "fill-opacity": isPinned ? 1 : 0.75 }),
    svg("text", { x: box.x, y: box.y + 4, ...look }, [data.labels[box.item]]),
  ];
}

// The pictures lie below everything else, so that they hide no region, colour or mark.
function contents() {
  return svg("g", { class: "contents" }, [
    ...drawn.pictures.map((box) => svg("image", { ...cornerAndSize(box), "xlink:href": data.images[box.item].source })),
    ...regionLayers(),
    ...dotLayers(),
    ...lineLayers(),
    svg("g", { class: "names", "font-size": NAME_SIZE, "text-anchor": "middle" }, drawn.names.flatMap(nameOnMap)),
  ]);
}

function note() {
  const count = (number) => number.toLocaleString("en"), parts = [], leftOut = drawn.nPictured - drawn.pictures.length;
  if (state.names && drawn.names.length < drawn.dots.length) parts.push(`${count(drawn.names.length)} of the ${count(drawn.dots.length)} names in view fit.`);
  if (leftOut) parts.push(`${count(leftOut)} of ${count(drawn.nPictured)} pictures are left out.`);
  if (data.axes.length > 2) parts.push(`2 of ${data.axes.length} axes.`);
  if (isThin.size) parts.push("Items with an uncertain place are hollow.");
  if (state.regions && data.shapes && !hasRegions()) parts.push(`Only the first ${data.regionAxes} axes have regions here.`);
  return parts.join(" ");
}

// On a map, a unit is as long across as up. So the range that has room to spare is widened.
function toScale(ranges, lengths) {
  const perPixel = Math.max(...ranges.map(([low, high], axis) => (high - low) / lengths[axis]));
  return ranges.map(([low, high], axis) => [-1, 1].map((side) => (low + high + side * perPixel * lengths[axis]) / 2));
}

function paint() {
  const whole = wholeRanges(), ranges = state.ranges ?? whole, width = map.clientWidth, isNarrow = width < 600;
  const ratio = isScale ? 0.75 : (whole[1][1] - whole[1][0]) / (whole[0][1] - whole[0][0]);
  const classes = data.classes[0].name === "" ? [] : data.classes, entry = classes.length && legendWidth(classes);
  const height = Math.round(clamp(ratio * (width - LEFT), isNarrow ? 340 : 440, Math.min(760, 1.3 * width)));
  const isLegendBelow = entry > 0 && (isNarrow || entry > width / 4 || classes.length * LEGEND_ROW > height);
  const columns = isLegendBelow ? Math.max(Math.floor(width / entry), 1) : 1;
  const plot = { width: width - LEFT - 12 - (isLegendBelow ? 0 : entry), height };
  const fullHeight = TOP + height + BELOW + (isLegendBelow ? LEGEND_ROW * Math.ceil(classes.length / columns) : 0);
  const focused = document.activeElement.dataset?.number;

  view = { ...plot, ranges: isScale ? ranges : toScale(ranges, [plot.width, height]) };
  drawn = arrange();
  sheet.replaceChildren(
    svg("rect", { width, height: fullHeight, fill: "white" }),
    svg("g", { transform: `translate(${LEFT} ${TOP})` }, [
      svg("clipPath", { id: "within" }, [svg("rect", plot)]),
      svg("g", { "clip-path": "url(#within)" }, [contents()]),
      axesOf(plot, view.ranges, [state.across, state.up].map((axis) => data.axes[axis].title), isScale),
      svg("rect", { class: "plot", ...plot, fill: "none", "pointer-events": "all" }),
    ]),
    legendOf(classes, state.hidden, ...(isLegendBelow ? [0, TOP + height + BELOW] : [width - entry, TOP]), columns),
  );
  sheet.setAttribute("width", width);
  sheet.setAttribute("height", fullHeight);
  sheet.querySelector(`[data-number="${focused}"]`)?.focus({ preventScroll: true });
  map.classList.toggle("panning", state.pan);
  // A page is narrower than most screens, and printing cannot wait for a new drawing. So the style sheet scales this one.
  map.style.setProperty("--width", `${width}px`);
  map.style.setProperty("--print-zoom", Math.min(PRINT_WIDTH / width, PRINT_HEIGHT / fullHeight, 1));
  byId("note").textContent = note();
}

// Changes that come faster than they can be drawn share one drawing.
let waiting = null;
function draw() {
  return (waiting ??= new Promise((resolve) => setTimeout(resolve)).then(() => {
    waiting = null;
    paint();
  }));
}

// A picture or a name stands for its own item, whatever dot is nearest, unless that dot is all that its item has.
function itemAt({ clientX, clientY }) {
  const plot = plotRectangle(), pointer = { x: clientX - plot.left, y: clientY - plot.top, w: 0, h: 0 };
  const box = [...drawn.names, ...drawn.pictures].find((each) => overlap(pointer, each));
  const dot = drawn.dots.reduce((best, each) => (best && squared(best, pointer) <= squared(each, pointer) ? best : each), null);
  const isOnLoneDot = dot && squared(dot, pointer) < 4 ** 2 && !drawn.pictures.some(({ item }) => item === dot.item);
  return (isOnLoneDot ? dot : box)?.item ?? (dot && squared(dot, pointer) < 14 ** 2 ? dot.item : null);
}

function mapAsSvg() {
  const copy = sheet.cloneNode(true);
  const key = [
    (state.regions || marked().length > 0) && hasRegions() && `Ellipses:${byId("regions").parentElement.textContent}.`,
    state.pinned !== null && "Rings: the pinned item and its nearest.",
    drawn.pictures.some(({ leader }) => leader) && "Where a picture had to move, a line joins it to its dot.",
    note(),
  ];
  const lines = key.filter(Boolean).flatMap((text) => text.split(/(?<=\.) /)), top = sheet.height.baseVal.value;
  const height = top + 14 * lines.length;
  for (const element of [copy, copy.firstChild]) element.setAttribute("height", height);
  copy.append(...lines.map((text, row) => svg("text", { x: LEFT, y: top + 10 + 14 * row, "font-size": 10, fill: MUTED }, [text])));
  return URL.createObjectURL(new Blob([new XMLSerializer().serializeToString(copy)], { type: "image/svg+xml" }));
}
