// Where pictures and names go, in pixels. It follows plots/pictures.py and plots/labels.py.
// A box is {x, y, w, h}: its centre, and half its width and height.
const MOST_PICTURES = 400, SPACING = 1.12, SMALLEST = 0.6, IN_PLACE = 0.2, DOT = 2.5, CROWD = 600;
const BESIDE = [[1, 0], [-1, 0], [0, -1], [0, 1], [1, -1], [-1, 1], [1, 1], [-1, -1]];
const DIRECTIONS = Array.from({ length: 16 }, (_, turn) => [Math.cos((turn * Math.PI) / 8), Math.sin((turn * Math.PI) / 8)]);
const LEADER_LENGTHS = [10, 19, 30, 45], GAP = 1.5, CLEARLY = 4;

const squared = (a, b) => (a.x - b.x) ** 2 + (a.y - b.y) ** 2;
const overlap = (a, b, spare = 0) => Math.abs(a.x - b.x) < a.w + b.w + spare && Math.abs(a.y - b.y) < a.h + b.h + spare;
const gapBetween = (a, b) => Math.hypot(Math.max(Math.abs(a.x - b.x) - a.w - b.w, 0), Math.max(Math.abs(a.y - b.y) - a.h - b.h, 0));
const covers = (centre, dot, side) => Math.max(Math.abs(centre.x - dot.x), Math.abs(centre.y - dot.y)) < side / 2 + DOT;
const clamp = (value, low, high) => Math.max(low, Math.min(high, value));

// Points along a line, as boxes of no size.
function along([from, to]) {
  const steps = Math.ceil(Math.sqrt(squared(from, to)) / 3) + 1;
  return Array.from({ length: steps }, (_, step) => {
    const share = (step + 1) / steps;
    return { x: from.x + share * (to.x - from.x), y: from.y + share * (to.y - from.y), w: 0, h: 0 };
  });
}

// A box for each dot's picture, apart from the others. If not all fit, those that cover the view get one.
// Where there is room, no picture covers another item's dot among `allDots`.
function placePictures(dots, allDots, plot, scale, shapeOf) {
  const share = Math.min(Math.sqrt(0.3 / Math.min(dots.length, MOST_PICTURES)), 0.13);
  const side = Math.min(scale * sideInPlace(dots, share * Math.sqrt(plot.width * plot.height)), Math.min(plot.width, plot.height) / SPACING);
  const step = side * SPACING, slots = [];
  const [columns, rows] = [plot.width, plot.height].map((length) => Math.max(Math.floor(length / step), 1));
  for (let slot = 0; slot < columns * rows; slot++) {
    slots.push({ x: ((slot % columns) + 0.5) * (plot.width / columns), y: (Math.floor(slot / columns) + 0.5) * (plot.height / rows) });
  }
  const chosen = spreadOut(dots, Math.min(slots.length, MOST_PICTURES));
  const fromSlots = (slots, avoided) => {
    const placed = assign(chosen, slots).map((slot, number) => ({ ...slot, w: step / 2, h: step / 2, dot: chosen[number] }));
    settle(placed, avoided, plot, side);
    return placed;
  };
  const free = slots.filter((slot) => !allDots.some((dot) => covers(slot, dot, side))), nearest = fromSlots(slots, []);
  const coversOthers = (picture) => allDots.some((dot) => dot.item !== picture.dot.item && covers(picture, dot, side));
  const pictures = free.length >= chosen.length && nearest.some(coversOthers) ? fromSlots(free, allDots) : nearest;
  return pictures.map(({ x, y, dot }) => {
    const [w, h] = shapeOf(dot.item).map((length) => (length * side) / 2), dx = dot.x - x, dy = dot.y - y;
    const reach = Math.min(0.75 / Math.max(Math.abs(dx) / w, Math.abs(dy) / h), 1);
    const hasMoved = Math.max(Math.abs(dx), Math.abs(dy)) > IN_PLACE * side;
    return { x, y, w, h, item: dot.item, leader: hasMoved ? [dot, { x: x + reach * dx, y: y + reach * dy }] : null };
  });
}

// A somewhat shorter side, if nearly every picture could then stay on its dot.
function sideInPlace(dots, side) {
  if (dots.length > MOST_PICTURES) return side;
  const gaps = dots.map((dot) => Math.min(...dots.map((other) => (other === dot ? Infinity : Math.max(Math.abs(dot.x - other.x), Math.abs(dot.y - other.y))))));
  const gap = gaps.sort((a, b) => a - b)[Math.floor(0.1 * (dots.length - 1))] / SPACING;
  return gap >= SMALLEST * side && gap < side ? gap : side;
}

// The first dot, and then each time the farthest from those before it.
function spreadOut(dots, count) {
  if (dots.length <= count) return dots;
  const chosen = [dots[0]], gaps = dots.map(() => Infinity);
  while (chosen.length < count) {
    let farthest = 0;
    dots.forEach((dot, number) => {
      gaps[number] = Math.min(gaps[number], squared(dot, chosen.at(-1)));
      if (gaps[number] > gaps[farthest]) farthest = number;
    });
    chosen.push(dots[farthest]);
    gaps[farthest] = -1;
  }
  return chosen;
}

// A slot for each dot. Slots are swapped for as long as that shortens the moves.
function assign(dots, slots) {
  for (let round = 0, swapped = true; swapped && round < 40; round++) {
    swapped = false;
    dots.forEach((dot, own) => {
      for (let other = own + 1; other < slots.length; other++) {
        const theirs = other < dots.length ? squared(dots[other], slots[own]) - squared(dots[other], slots[other]) : 0;
        if (squared(dot, slots[other]) - squared(dot, slots[own]) + theirs < -1e-6) {
          [slots[own], slots[other], swapped] = [slots[other], slots[own], true];
        }
      }
    });
  }
  return slots.slice(0, dots.length);
}

// Each picture slides towards its dot for as long as it touches no other picture or dot.
function settle(pictures, dots, plot, side) {
  for (let round = 0; round < 8; round++) {
    for (const picture of pictures) {
      const goal = { x: clamp(picture.dot.x, side / 2, plot.width - side / 2), y: clamp(picture.dot.y, side / 2, plot.height - side / 2) };
      const tries = [1, 0.6, 0.3, 0.12].flatMap((share) => [[share, share], [share, 0], [0, share]]).map(([across, up]) => ({
        x: picture.x + across * (goal.x - picture.x), y: picture.y + up * (goal.y - picture.y), w: picture.w, h: picture.h,
      }));
      tries.sort((a, b) => squared(a, goal) - squared(b, goal));
      const isClear = (box) => !pictures.some((other) => other !== picture && overlap(box, other, -1e-6)) && !dots.some((dot) => dot.item !== picture.dot.item && covers(box, dot, side));
      Object.assign(picture, tries.find(isClear));
    }
  }
}

// A name stands beside its mark only if that is clearly the nearest. Otherwise it gets a leader line, or is left out.
// `marks` are the dots and pictures to name, in order. A name that is `urgent` may cover dots, as any may in a crowd,
// and its leader may be long. The name that `isPinned` always has a leader, and only it may cover a picture, for want of room.
function placeNames(marks, otherDots, lines, plot, sizeOf, most) {
  const everything = [...marks, ...otherDots], pictures = marks.filter(({ isPicture }) => isPicture), names = [], ink = lines.flatMap(along);
  for (const mark of marks.slice(0, 700)) {
    if (names.length >= most && !mark.urgent) break;
    const size = sizeOf(mark.item), reach = { ...mark, w: mark.w + 3 * size.w + 50, h: mark.h + size.w + 60 };
    const near = (boxes) => boxes.filter((box) => box !== mark && overlap(box, reach));
    const rivals = near(everything), written = [...near(names), ...near(ink)];
    const solid = [...written, ...rivals.filter((box) => box.isPicture || everything.length <= CROWD)];
    const spot = (mark.isPinned ? null : beside(mark, size, rivals, solid, plot)) ?? onLeader(mark, size, solid, plot)
      ?? (mark.urgent ? urgently(mark, size, [...names, ...pictures], plot) : null) ?? (mark.isPinned ? anywhere(mark, size, plot) : null);
    if (spot) names.push({ ...spot, item: mark.item });
    if (spot?.leader) ink.push(...along(spot.leader));
  }
  return names;
}

const isFree = (box, solid, plot) =>
  box.x >= box.w && box.y >= box.h && box.x + box.w <= plot.width && box.y + box.h <= plot.height && !solid.some((other) => overlap(box, other, 0.5));

function beside(mark, size, rivals, solid, plot) {
  return BESIDE.map(([across, up]) => ({ ...size, x: mark.x + across * (mark.w + size.w + GAP), y: mark.y + up * (mark.h + size.h + GAP) })).find(
    (box) => isFree(box, solid, plot) && rivals.every((rival) => gapBetween(box, rival) > GAP + CLEARLY && Math.sqrt(squared(box, rival)) > Math.sqrt(squared(box, mark)) + CLEARLY),
  );
}

const urgently = (mark, size, solid, plot) => onLeader(mark, size, solid, plot, [...LEADER_LENGTHS, 65, 90, 120, 160], []);

function anywhere(mark, size, plot) {
  const x = clamp(mark.x, size.w, plot.width - size.w), down = mark.y < plot.height / 2 ? 1 : -1, y = mark.y + down * (mark.h + 10 + size.h);
  return { ...size, x, y, leader: [mark, { x, y: y - down * size.h }] };
}

// The leader keeps off what is `inTheWay`, except where that touches the mark itself.
function onLeader(mark, size, solid, plot, lengths = LEADER_LENGTHS, inTheWay = solid.filter((box) => box.w > 8 || !overlap(box, mark))) {
  for (const length of lengths) {
    for (const [cos, sin] of DIRECTIONS) {
      const edge = mark.isPicture ? 1 / Math.max(Math.abs(cos) / mark.w, Math.abs(sin) / mark.h) : mark.w;
      const [start, end] = [edge, edge + length].map((far) => ({ x: mark.x + far * cos, y: mark.y + far * sin }));
      // A name is held by the middle of the side that faces its mark.
      const box = { ...size, ...(Math.abs(cos) > 0.3 ? { x: end.x + Math.sign(cos) * size.w, y: end.y } : { x: end.x, y: end.y + Math.sign(sin) * size.h }) };
      if (isFree(box, solid, plot) && !along([start, end]).some((point) => inTheWay.some((other) => overlap(point, other, 1.5)))) {
        return { ...box, leader: [mark.isPicture ? start : mark, end] };
      }
    }
  }
  return null;
}
