// The interactive map. Users' text reaches the page through textContent, and reaches Plotly through plain().
const byId = (id) => document.getElementById(id);
const data = JSON.parse(byId("data").textContent);
const map = byId("map");
const everyone = data.names.map((_, item) => item);
const isScale = data.axes.length === 1;
const dots = everyone.length > 2000 && document.createElement("canvas").getContext("webgl") ? "scattergl" : "scatter";
const plain = (text) => text.replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;").replaceAll("$", "&#36;");
const folded = (text) => text.normalize("NFD").replace(/\p{M}/gu, "").replaceAll("_", " ").toLowerCase();
const searchable = data.names.map(folded);
const width = data.axes.length;
let found = [];

if (isScale) {
  const ranks = [];
  [...everyone].sort((a, b) => data.axes[0].values[a] - data.axes[0].values[b]).forEach((item, rank) => (ranks[item] = rank + 1));
  data.axes = [{ title: "Position on the scale", values: data.axes[0].values }, { title: "Rank", values: ranks }];
}
for (const [id, start] of [["across", 0], ["up", 1]]) {
  data.axes.forEach((_, axis) => byId(id).add(new Option(`Axis ${axis + 1}`, axis, false, axis === start)));
  byId(id).parentElement.hidden = width <= 2;
}
const chosenAxes = () => [Number(byId("across").value), Number(byId("up").value)];

function regionTrace(items) {
  const [a, b] = chosenAxes();
  const x = [], y = [];
  for (const item of data.shapes ? items : []) {
    const shape = data.shapes[item], cx = data.axes[a].values[item], cy = data.axes[b].values[item];
    const across = Math.sqrt(shape[a * width + a]);
    // The Cholesky factor of the region's matrix maps a circle onto it.
    const lean = isScale || !across ? 0 : shape[a * width + b] / across;
    const up = isScale ? 0.3 : Math.sqrt(Math.max(shape[b * width + b] - lean ** 2, 0));
    for (let step = 0; step <= 24; step++) {
      const cos = Math.cos((step * Math.PI) / 12), sin = Math.sin((step * Math.PI) / 12);
      x.push(cx + across * cos);
      y.push(cy + lean * cos + up * sin);
    }
    x.push(null);
    y.push(null);
  }
  const line = { width: 0.6, color: "rgba(43,106,153,0.35)" };
  return { x, y, mode: "lines", fill: "toself", fillcolor: "rgba(43,106,153,0.08)", line, hoverinfo: "skip", showlegend: false };
}

// Names and images for the items in view, as many as fit without covering each other.
function decorations() {
  const [xs, ys] = chosenAxes().map((axis) => data.axes[axis].values);
  const { xaxis, yaxis } = map.layout;
  const plot = map.querySelector(".nsewdrag").getBoundingClientRect();
  const perX = plot.width / (xaxis.range[1] - xaxis.range[0]), perY = plot.height / (yaxis.range[1] - yaxis.range[0]);
  const inView = [...new Set([...found.slice(0, 50), ...everyone])]
    .map((item) => ({ item, x: (xs[item] - xaxis.range[0]) * perX, y: (ys[item] - yaxis.range[0]) * perY }))
    .filter(({ x, y }) => x > 0 && y > 0 && x < plot.width && y < plot.height)
    .slice(0, 4000);
  const taken = [], images = [], annotations = [], pictured = new Set();
  const claim = (x, y, w, h) => {
    const free = !taken.some((box) => Math.abs(box.x - x) < (box.w + w) / 2 && Math.abs(box.y - y) < (box.h + h) / 2);
    if (free) taken.push({ x, y, w, h });
    return free;
  };
  const side = Math.max(32, Math.min(64, 360 / Math.sqrt(inView.length)));
  for (const { item, x, y } of byId("images").checked ? inView : []) {
    if (data.images[item] && claim(x, y, 0.9 * side, 0.9 * side)) {
      const place = { x: xs[item], y: ys[item], sizex: side / perX, sizey: side / perY };
      images.push({ source: data.images[item], xref: "x", yref: "y", xanchor: "center", yanchor: "middle", ...place });
      pictured.add(item);
    }
  }
  for (const { item, x, y } of byId("names").checked ? inView : []) {
    const text = data.names[item].length > 28 ? `${data.names[item].slice(0, 27)}…` : data.names[item];
    const reach = pictured.has(item) ? side / 2 + 8 : 10, half = 3.3 * text.length + 3;
    const xshift = Math.max(half - x, 0) - Math.max(x + half - plot.width, 0);
    const yshift = annotations.length < 120 && [reach, -reach].find((shift) => claim(x + xshift, y + shift, 2 * half, 14));
    if (yshift) annotations.push({ x: xs[item], y: ys[item], xshift, yshift, text: plain(text), showarrow: false, bgcolor: "#fffb", borderpad: 0, font: { size: 11 } });
  }
  return { images, annotations };
}

async function draw() {
  const [a, b] = chosenAxes();
  const at = (items) => ({ x: items.map((item) => data.axes[a].values[item]), y: items.map((item) => data.axes[b].values[item]) });
  const size = everyone.length > 2000 ? 4 : 7;
  const traces = [
    regionTrace(byId("regions").checked ? everyone : found.slice(0, 20)),
    ...data.classes.map(({ name, members, colour }) => ({
      ...at(members), type: dots, mode: "markers", name: plain(name), showlegend: name !== "",
      text: members.map((item) => plain(data.names[item])), hoverinfo: "text", marker: { color: colour, size },
    })),
    { ...at(found), type: dots, mode: "markers", hoverinfo: "skip", showlegend: false, marker: { symbol: "circle-open", size: 16, color: "#c0392b", line: { width: 2 } } },
  ];
  const axis = (number) => ({ title: { text: data.axes[number].title }, zeroline: false, gridcolor: "#f0f3f5" });
  const layout = {
    xaxis: axis(a), yaxis: { ...axis(b), scaleanchor: isScale ? false : "x" },
    margin: { l: 55, r: 10, t: 30, b: 45 }, hovermode: "closest", uirevision: `${a},${b}`,
  };
  const buttons = [["zoom2d", "pan2d", "zoomIn2d", "zoomOut2d", "autoScale2d", "toImage"]];
  await Plotly.react(map, traces, layout, { responsive: true, displaylogo: false, modeBarButtons: buttons });
  await Plotly.relayout(map, decorations());
}

function describe(heading, caption, items, image) {
  const make = (tag, properties) => Object.assign(document.createElement(tag), properties);
  const list = make("ol");
  for (const item of items) {
    list.appendChild(make("li")).append(make("button", { textContent: data.names[item], onclick: () => select([item]) }));
  }
  const picture = image ? [make("img", { src: image, alt: "" })] : [];
  byId("details").replaceChildren(make("h3", { textContent: heading }), ...picture, make("div", { textContent: caption, className: "quiet" }), list);
}

const describeItem = (item) => describe(data.names[item], "Nearest items", data.neighbours[item], data.images[item]);

function select(items) {
  found = items;
  if (items.length === 1) describeItem(items[0]);
  else if (byId("search").value) describe(`${items.length} matches`, "", items.slice(0, 15));
  else describe("", "Point at an item, or search for one, to see its nearest items.", []);
  return draw();
}

byId("search").oninput = ({ target }) => {
  const text = folded(target.value.trim());
  select(text ? everyone.filter((item) => searchable[item].includes(text)) : []);
};
for (const id of ["across", "up", "names", "images", "regions"]) byId(id).onchange = draw;
select([]).then(() => {
  map.on("plotly_hover", ({ points: [point] }) => describeItem(data.classes[point.curveNumber - 1].members[point.pointNumber]));
  map.on("plotly_relayout", (change) => "annotations" in change || Plotly.relayout(map, decorations()));
  document.body.dataset.ready = "true";
});
