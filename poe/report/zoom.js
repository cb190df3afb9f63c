// Panning and zooming: which part of the map is in view.
function moveView(across, up, zoom) {
  state.ranges = ((waiting && state.ranges) || currentRanges()).map(([low, high], axis) => {
    const middle = (low + high) / 2 + [across, up][axis] * (high - low);
    return [middle - (zoom * (high - low)) / 2, middle + (zoom * (high - low)) / 2];
  });
  return update();
}

// A pinned item that is in view keeps its place on the screen.
function zoomBy(factor) {
  const dot = drawn.dots.find(({ item }) => item === state.pinned) ?? { x: view.width / 2, y: view.height / 2 };
  return moveView((1 - factor) * (dot.x / view.width - 0.5), (1 - factor) * (0.5 - dot.y / view.height), factor);
}

function showWhole() {
  state.ranges = null;
  return update();
}

// A drag pans the map or draws a box to zoom to. A finger only pans, and only when asked, so that a swipe can scroll the page.
let hasDragged = false;
function startDrag(start) {
  hasDragged = false;
  if (!start.target.matches(".plot") || start.button || (start.pointerType === "touch" && !state.pan)) return;
  const plot = plotRectangle(), isPan = state.pan || start.shiftKey, listening = new AbortController();
  const at = ({ clientX, clientY }) => ({ x: clamp(clientX - plot.left, 0, plot.width), y: clamp(clientY - plot.top, 0, plot.height) });
  const boxTo = (event) => {
    const [from, to] = [at(start), at(event)];
    return { x: (from.x + to.x) / 2, y: (from.y + to.y) / 2, w: Math.abs(to.x - from.x) / 2, h: Math.abs(to.y - from.y) / 2 };
  };
  const shift = ({ clientX, clientY }) => [clientX - start.clientX, clientY - start.clientY];
  const listen = (kind, action) => addEventListener(kind, (event) => event.pointerId === start.pointerId && action(event), { signal: listening.signal });
  listen("pointermove", (event) => {
    if (!(hasDragged ||= Math.hypot(...shift(event)) > 5)) return;
    const layers = sheet.querySelector(".contents");
    if (isPan) return layers.setAttribute("transform", `translate(${shift(event)})`);
    sheet.querySelector(".chosen")?.remove();
    layers.after(svg("rect", { class: "chosen", ...cornerAndSize(boxTo(event)), fill: INK, "fill-opacity": 0.08, stroke: INK }));
  });
  listen("pointercancel", () => {
    listening.abort();
    draw();
  });
  listen("pointerup", (event) => {
    listening.abort();
    if (!hasDragged) return;
    const [across, up] = shift(event), { x, y, w, h } = boxTo(event);
    if (isPan) moveView(-across / plot.width, up / plot.height, 1);
    else moveView(x / plot.width - 0.5, 0.5 - y / plot.height, Math.max((2 * w) / plot.width, (2 * h) / plot.height, 0.01));
  });
}
