// SVG elements, and the axes and legend around a plot. Users' text enters only as text nodes.
// Every style is an attribute, so that a downloaded map looks as it does here.
const FONT = "Arial, Helvetica, sans-serif", INK = "#1d262d", MUTED = "#667079", RULE = "#8a949c";
const LEGEND_ROW = 20, TICK = 5;
const ruler = document.createElement("canvas").getContext("2d");

function textWidth(text, size, weight = "normal") {
  ruler.font = `${weight} ${size}px ${FONT}`;
  return ruler.measureText(text).width;
}

function svg(tag, attributes, children = []) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) {
    element.setAttributeNS(name.startsWith("xlink:") ? "http://www.w3.org/1999/xlink" : null, name, value);
  }
  for (const child of children) element.append(child);
  return element;
}

// Each line is a list of points.
function strokes(name, lines, stroke, width, others = {}) {
  const d = lines.map((line) => `M${line.map(({ x, y }) => `${x.toFixed(2)},${y.toFixed(2)}`).join("L")}`).join("");
  return svg("path", { class: name, d, stroke, "stroke-width": width, fill: "none", "stroke-linecap": "round", ...others });
}

// Round values within a range, about `count` of them, each with its text.
function ticks([low, high], count, leastStep) {
  const rough = Math.max((high - low) / count, leastStep), power = 10 ** Math.floor(Math.log10(rough));
  const step = [1, 2, 5, 10].find((multiple) => multiple * power >= rough) * power, found = [];
  const digits = Math.max(-Math.floor(Math.log10(step) + 1e-9), 0);
  for (let number = Math.ceil(low / step); number * step <= high; number++) {
    found.push({ share: (number * step - low) / (high - low), text: (number * step).toFixed(digits).replace("-", "−") });
  }
  return found;
}

// In pixels from the plot's top left corner.
function axesOf({ width, height }, ranges, titles, isRankUp) {
  const across = ticks(ranges[0], width / 60, 0).map(({ share, text }) => ({ x: share * width, y: height, text }));
  const up = ticks(ranges[1], height / 45, isRankUp ? 1 : 0).map(({ share, text }) => ({ x: 0, y: (1 - share) * height, text }));
  const marks = [...across.map(({ x, y }) => [{ x, y }, { x, y: y + TICK }]), ...up.map(({ x, y }) => [{ x, y }, { x: x - TICK, y }])];
  return svg("g", { "font-size": 12, "text-anchor": "middle" }, [
    strokes("rule", [[{ x: 0, y: 0 }, { x: 0, y: height }, { x: width, y: height }], ...marks], RULE, 1),
    ...across.map(({ x, y, text }) => svg("text", { class: "xtick", x, y: y + 18 }, [text])),
    ...up.map(({ y, text }) => svg("text", { class: "ytick", x: -TICK - 3, y: y + 4, "text-anchor": "end" }, [text])),
    svg("text", { class: "xtitle", x: width / 2, y: height + 37, "font-size": 14 }, [titles[0]]),
    svg("text", { class: "ytitle", transform: `translate(-45 ${height / 2}) rotate(-90)`, "font-size": 14 }, [titles[1]]),
  ]);
}

const legendWidth = (classes) => Math.max(...classes.map(({ name }) => textWidth(name, 12))) + 34;

// A button for each class, row by row from the point (x, y).
function legendOf(classes, hidden, x, y, columns) {
  const width = legendWidth(classes);
  return svg("g", { class: "legend", "font-size": 12 }, classes.map(({ name, fullName, colour }, number) => {
    const transform = `translate(${x + (number % columns) * width} ${y + Math.floor(number / columns) * LEGEND_ROW})`;
    const isOn = !hidden.includes(number);
    return svg("g", { transform, role: "button", tabindex: 0, "aria-pressed": isOn, "data-number": number, opacity: isOn ? 1 : 0.4 }, [
      svg("title", {}, [fullName]),
      svg("rect", { width, height: LEGEND_ROW, fill: "white" }),
      svg("circle", { cx: 12, cy: 10, r: 5, fill: colour }),
      svg("text", { x: 23, y: 14 }, [name]),
    ]);
  }));
}
