// Panning and zooming: which part of the map is in view.
const LEAST_DRAG = 5; // In pixels. A shorter move is part of a click.
const CLOSEST_ZOOM = 0.01; // For one drag, as a share of the view.
let hasDragged = false;

// `across` and `up` are shares of the view, and `zoom` multiplies its size.
function moveView({ across = 0, up = 0, zoom = 1 }) {
  // A move that has not been drawn yet counts too.
  const ranges = pendingDrawing && state.ranges ? state.ranges : currentRanges();
  const shifts = [across, up];
  state.ranges = ranges.map(([low, high], side) => {
    const middle = (low + high) / 2 + shifts[side] * (high - low);
    return rangeAround(middle, zoom * (high - low));
  });
  return update();
}

const rangeAround = (middle, span) => [middle - span / 2, middle + span / 2];

// A pinned item that is in view keeps its place on the screen.
function zoomBy(zoom) {
  const middle = { x: view.width / 2, y: view.height / 2 };
  const fixed = drawn.dots.find(({ item }) => item === state.pinned) ?? middle;
  const across = (1 - zoom) * (fixed.x / view.width - 0.5);
  const up = (1 - zoom) * (0.5 - fixed.y / view.height);
  return moveView({ across, up, zoom });
}

function zoomToBox({ x, y, w, h }, plot) {
  const zoom = Math.max((2 * w) / plot.width, (2 * h) / plot.height, CLOSEST_ZOOM);
  return moveView({ across: x / plot.width - 0.5, up: 0.5 - y / plot.height, zoom });
}

function showWhole() {
  state.ranges = null;
  return update();
}

// Move the view to an item that is outside it, or near its edge.
function bringIntoView(item) {
  if (!state.ranges) return;
  const point = coordinates().map((values) => values[item]);
  const isWellInside = state.ranges.every(([low, high], side) => {
    return Math.abs(point[side] - (low + high) / 2) < 0.46 * (high - low);
  });
  if (isWellInside) return;
  state.ranges = state.ranges.map((range, side) => rangeAround(point[side], spanOf(range)));
}

// The part of the plot between two pointer events.
function boxBetween(start, end, plot) {
  const [from, to] = [start, end].map(({ clientX, clientY }) => ({
    x: clamp(clientX - plot.left, 0, plot.width),
    y: clamp(clientY - plot.top, 0, plot.height),
  }));
  return {
    x: (from.x + to.x) / 2,
    y: (from.y + to.y) / 2,
    w: Math.abs(to.x - from.x) / 2,
    h: Math.abs(to.y - from.y) / 2,
  };
}

function showChosenBox(box) {
  const look = { fill: INK, "fill-opacity": 0.08, stroke: INK };
  const rectangle = svg("rect", { class: "chosen", ...cornerAndSize(box), ...look });
  sheet.querySelector(".chosen")?.remove();
  sheet.querySelector(".contents").after(rectangle);
}

// A drag pans the map, or draws a box to zoom to. A finger only pans, and only when asked, so that
// a swipe can scroll the page.
function startDrag(start) {
  hasDragged = false;
  const isSwipe = start.pointerType === "touch" && !state.pan;
  if (!start.target.matches(".plot") || start.button || isSwipe) return;

  const plot = plotRectangle();
  const isPan = state.pan || start.shiftKey;
  const listening = new AbortController();
  const shiftTo = (event) => [event.clientX - start.clientX, event.clientY - start.clientY];

  function listen(kind, action) {
    const forThisPointer = (event) => {
      if (event.pointerId === start.pointerId) action(event);
    };
    addEventListener(kind, forThisPointer, { signal: listening.signal });
  }

  listen("pointermove", (event) => {
    const [dx, dy] = shiftTo(event);
    if (Math.hypot(dx, dy) > LEAST_DRAG) hasDragged = true;
    if (!hasDragged) return;
    if (isPan) sheet.querySelector(".contents").setAttribute("transform", `translate(${dx},${dy})`);
    else showChosenBox(boxBetween(start, event, plot));
  });
  listen("pointercancel", () => {
    listening.abort();
    draw();
  });
  listen("pointerup", (event) => {
    listening.abort();
    if (!hasDragged) return;
    const [dx, dy] = shiftTo(event);
    if (isPan) moveView({ across: -dx / plot.width, up: dy / plot.height });
    else zoomToBox(boxBetween(start, event, plot), plot);
  });
}
