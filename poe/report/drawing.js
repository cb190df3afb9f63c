// SVG elements, and the axes and legend around a plot. Users' text enters only as text nodes.
// Every style is an attribute, so that a downloaded map looks as it does here.
const FONT = "Arial, Helvetica, sans-serif";
const INK = "#1d262d";
const MUTED = "#667079";
const RULE = "#8a949c";
const SVG_NAMESPACE = "http://www.w3.org/2000/svg";
const XLINK_NAMESPACE = "http://www.w3.org/1999/xlink";

// These are in pixels.
const SMALL_TEXT = 12;
const TITLE_TEXT = 14;
const LEGEND_ROW = 20;
const TICK = 5;
const ROOM_FOR_X_TICK = 60;
const ROOM_FOR_Y_TICK = 45;

const ruler = document.createElement("canvas").getContext("2d");

function textWidth(text, size, weight = "normal") {
  ruler.font = `${weight} ${size}px ${FONT}`;
  return ruler.measureText(text).width;
}

function svg(tag, attributes, children = []) {
  const element = document.createElementNS(SVG_NAMESPACE, tag);
  for (const [name, value] of Object.entries(attributes)) {
    const namespace = name.startsWith("xlink:") ? XLINK_NAMESPACE : null;
    element.setAttributeNS(namespace, name, value);
  }
  for (const child of children) element.append(child);
  return element;
}

const cornerAndSize = ({ x, y, w, h }) => ({ x: x - w, y: y - h, width: 2 * w, height: 2 * h });

// One path for all the lines, each of which is a list of points.
function strokes(className, lines, colour, width, attributes = {}) {
  const pointText = ({ x, y }) => `${x.toFixed(2)},${y.toFixed(2)}`;
  const lineText = (line) => "M" + line.map(pointText).join("L");
  return svg("path", {
    class: className,
    d: lines.map(lineText).join(""),
    stroke: colour,
    "stroke-width": width,
    fill: "none",
    "stroke-linecap": "round",
    ...attributes,
  });
}

// Round values within a range, about `count` of them, each with its text.
function ticks([low, high], count, leastStep) {
  const roughStep = Math.max((high - low) / count, leastStep);
  const power = 10 ** Math.floor(Math.log10(roughStep));
  const step = [1, 2, 5, 10].find((multiple) => multiple * power >= roughStep) * power;
  const digits = Math.max(-Math.floor(Math.log10(step) + 1e-9), 0);
  const result = [];
  for (let number = Math.ceil(low / step); number * step <= high; number++) {
    const value = number * step;
    const text = value.toFixed(digits).replace("-", "−");
    result.push({ share: (value - low) / (high - low), text });
  }
  return result;
}

// In pixels from the plot's top left corner.
function axesOf({ width, height, ranges }, [xTitle, yTitle], { isRankUp }) {
  const [xRange, yRange] = ranges;
  const lines = [
    [
      { x: 0, y: 0 },
      { x: 0, y: height },
      { x: width, y: height },
    ],
  ];
  const texts = [];
  for (const { share, text } of ticks(xRange, width / ROOM_FOR_X_TICK, 0)) {
    const x = share * width;
    lines.push([
      { x, y: height },
      { x, y: height + TICK },
    ]);
    texts.push(svg("text", { class: "xtick", x, y: height + 18 }, [text]));
  }
  for (const { share, text } of ticks(yRange, height / ROOM_FOR_Y_TICK, isRankUp ? 1 : 0)) {
    const y = (1 - share) * height;
    const look = { class: "ytick", x: -TICK - 3, y: y + 4, "text-anchor": "end" };
    lines.push([
      { x: 0, y },
      { x: -TICK, y },
    ]);
    texts.push(svg("text", look, [text]));
  }
  const below = { x: width / 2, y: height + 37 };
  const upright = { transform: `translate(-45 ${height / 2}) rotate(-90)` };
  return svg("g", { "font-size": SMALL_TEXT, "text-anchor": "middle" }, [
    strokes("rule", lines, RULE, 1),
    ...texts,
    svg("text", { class: "xtitle", ...below, "font-size": TITLE_TEXT }, [xTitle]),
    svg("text", { class: "ytitle", ...upright, "font-size": TITLE_TEXT }, [yTitle]),
  ]);
}

function legendEntryWidth(classes) {
  if (!classes.length) return 0;
  const widths = classes.map(({ name }) => textWidth(name, SMALL_TEXT));
  return Math.max(...widths) + 34;
}

// A button for each class, row by row from the point (x, y).
function legendOf(classes, hidden, { x, y, columns }) {
  const width = legendEntryWidth(classes);
  const entries = classes.map(({ name, fullName, colour }, number) => {
    const column = number % columns;
    const row = Math.floor(number / columns);
    const isOn = !hidden.includes(number);
    const button = {
      transform: `translate(${x + column * width} ${y + row * LEGEND_ROW})`,
      role: "button",
      tabindex: 0,
      "aria-pressed": isOn,
      "data-number": number,
      opacity: isOn ? 1 : 0.4,
    };
    return svg("g", button, [
      svg("title", {}, [fullName]),
      svg("rect", { width, height: LEGEND_ROW, fill: "white" }),
      svg("circle", { cx: 12, cy: 10, r: 5, fill: colour }),
      svg("text", { x: 23, y: 14 }, [name]),
    ]);
  });
  return svg("g", { class: "legend", "font-size": SMALL_TEXT }, entries);
}
