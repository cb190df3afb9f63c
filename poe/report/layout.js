// Where pictures and names go, in pixels. It follows plots/pictures.py and plots/labels.py.
// A box is {x, y, w, h}: its centre, and half its width and height.

// Geometry

const clamp = (value, low, high) => Math.max(low, Math.min(high, value));
const squaredDistance = (a, b) => (a.x - b.x) ** 2 + (a.y - b.y) ** 2;
const distance = (a, b) => Math.sqrt(squaredDistance(a, b));
const longerOffset = (a, b) => Math.max(Math.abs(a.x - b.x), Math.abs(a.y - b.y));

function overlap(a, b, spare = 0) {
  return Math.abs(a.x - b.x) < a.w + b.w + spare && Math.abs(a.y - b.y) < a.h + b.h + spare;
}

function gapBetween(a, b) {
  const across = Math.max(Math.abs(a.x - b.x) - a.w - b.w, 0);
  const up = Math.max(Math.abs(a.y - b.y) - a.h - b.h, 0);
  return Math.hypot(across, up);
}

// Points along a line, as boxes of no size.
function along([from, to]) {
  const steps = Math.ceil(distance(from, to) / 3) + 1;
  return Array.from({ length: steps }, (_, step) => {
    const share = (step + 1) / steps;
    return { x: from.x + share * (to.x - from.x), y: from.y + share * (to.y - from.y), w: 0, h: 0 };
  });
}

// Pictures

const MOST_PICTURES = 400;
const COVERED = 0.3; // The share of the plot's area that all the pictures cover.
const LARGEST = 0.13; // The longest side of a picture, as a share of the plot's mean side.
const SMALLEST = 0.6; // Pictures shrink to this share of the usual side, to stay in place.
const SPACING = 1.12; // Between the centres of two pictures, in their sides.
const IN_PLACE = 0.2; // A picture within this share of its side from its dot needs no leader.
const LEADER_END = 0.75; // A leader ends a little inside its picture, to reach a round object too.
const DOT = 2.5; // The radius of a dot.
const ROUNDS_OF_SWAPS = 40;
const ROUNDS_OF_SLIDING = 8;
const ROUNDING = 1e-6;
// The shares of the way to its dot that a picture tries: straight, only across, and only up.
const STEPS = [1, 0.6, 0.3, 0.12].flatMap((share) => [
  [share, share],
  [share, 0],
  [0, share],
]);

const covers = (centre, dot, side) => longerOffset(centre, dot) < side / 2 + DOT;

// A box for each dot's picture, apart from the others. If not all fit, those that cover the view
// get one. Where there is room, they keep off the `bareDots`, of the items that have no picture.
// To keep off one another's dots too would leave a hole where the items are densest.
function placePictures(dots, { bareDots, plot, scale, shapeOf }) {
  const side = pictureSide(dots, plot, scale);
  const slots = gridOfSlots(plot, side * SPACING);
  const chosen = spreadOut(dots, Math.min(slots.length, MOST_PICTURES));

  const freeSlots = slots.filter((slot) => !bareDots.some((dot) => covers(slot, dot, side)));
  const squares =
    freeSlots.length >= chosen.length
      ? settle(assign(chosen, freeSlots), bareDots, plot, side)
      : settle(assign(chosen, slots), [], plot, side);
  return squares.map((square) => pictureIn(square, shapeOf(square.dot.item), side));
}

// The longer side of every picture.
function pictureSide(dots, plot, scale) {
  const share = Math.min(Math.sqrt(COVERED / Math.min(dots.length, MOST_PICTURES)), LARGEST);
  const usual = share * Math.sqrt(plot.width * plot.height);
  const longest = Math.min(plot.width, plot.height) / SPACING;
  return Math.min(scale * sideInPlace(dots, usual), longest);
}

// A somewhat shorter side, if nearly every picture could then stay on its dot.
function sideInPlace(dots, side) {
  if (dots.length > MOST_PICTURES) return side;
  const gaps = dots.map((dot) => {
    const others = dots.filter((other) => other !== dot);
    return Math.min(...others.map((other) => longerOffset(dot, other)));
  });
  gaps.sort((a, b) => a - b);
  const shorter = gaps[Math.floor(0.1 * (dots.length - 1))] / SPACING;
  return shorter >= SMALLEST * side && shorter < side ? shorter : side;
}

// Square boxes that fill the plot.
function gridOfSlots(plot, step) {
  const columns = Math.max(Math.floor(plot.width / step), 1);
  const rows = Math.max(Math.floor(plot.height / step), 1);
  const slots = [];
  for (let row = 0; row < rows; row++) {
    for (let column = 0; column < columns; column++) {
      const x = (column + 0.5) * (plot.width / columns);
      const y = (row + 0.5) * (plot.height / rows);
      slots.push({ x, y, w: step / 2, h: step / 2 });
    }
  }
  return slots;
}

// The first dot, and then each time the farthest from those before it.
function spreadOut(dots, count) {
  if (dots.length <= count) return dots;
  const chosen = [dots[0]];
  const gaps = dots.map(() => Infinity);
  while (chosen.length < count) {
    let farthest = 0;
    dots.forEach((dot, number) => {
      gaps[number] = Math.min(gaps[number], squaredDistance(dot, chosen.at(-1)));
      if (gaps[number] > gaps[farthest]) farthest = number;
    });
    chosen.push(dots[farthest]);
    gaps[farthest] = -1;
  }
  return chosen;
}

// A square for each dot, in one of the slots. Slots are swapped while that shortens the moves.
function assign(dots, offered) {
  const slots = [...offered];
  for (let round = 0; round < ROUNDS_OF_SWAPS; round++) {
    let hasSwapped = false;
    for (let one = 0; one < dots.length; one++) {
      for (let other = one + 1; other < slots.length; other++) {
        let change = costOfMoving(dots[one], slots[one], slots[other]);
        if (other < dots.length) change += costOfMoving(dots[other], slots[other], slots[one]);
        if (change < -ROUNDING) {
          [slots[one], slots[other]] = [slots[other], slots[one]];
          hasSwapped = true;
        }
      }
    }
    if (!hasSwapped) break;
  }
  return dots.map((dot, number) => ({ ...slots[number], dot }));
}

const costOfMoving = (dot, from, to) => squaredDistance(dot, to) - squaredDistance(dot, from);

// Each square slides towards its dot, while it touches no other square or avoided dot.
function settle(squares, avoided, plot, side) {
  for (let round = 0; round < ROUNDS_OF_SLIDING; round++) {
    for (const square of squares) {
      const { x, y, w, h, dot } = square;
      const goal = {
        x: clamp(dot.x, side / 2, plot.width - side / 2),
        y: clamp(dot.y, side / 2, plot.height - side / 2),
      };
      const tries = STEPS.map(([across, up]) => {
        return { x: x + across * (goal.x - x), y: y + up * (goal.y - y), w, h };
      });
      tries.sort((a, b) => squaredDistance(a, goal) - squaredDistance(b, goal));
      const best = tries.find((box) => {
        const touches = squares.some((other) => other !== square && overlap(box, other, -ROUNDING));
        return !touches && !avoided.some((bare) => covers(box, bare, side));
      });
      if (best) Object.assign(square, best);
    }
  }
  return squares;
}

// The box of the picture itself, with a leader from its dot if it has had to move.
function pictureIn(square, [width, height], side) {
  const { x, y, dot } = square;
  const w = (width * side) / 2;
  const h = (height * side) / 2;
  let leader = null;
  if (longerOffset(dot, square) > IN_PLACE * side) {
    const dx = dot.x - x;
    const dy = dot.y - y;
    const share = Math.min(LEADER_END / Math.max(Math.abs(dx) / w, Math.abs(dy) / h), 1);
    leader = [dot, { x: x + share * dx, y: y + share * dy }];
  }
  return { x, y, w, h, item: dot.item, leader };
}

// Names

const CROWD = 600; // Among more marks than this, a name has to cover some dots.
const MOST_TRIED = 700;
const GAP = 1.5; // Between a name and its own mark.
const CLEARLY = 4; // Other marks must be this much farther.
const CLEARLY_FOR_PICTURES = 6; // And other pictures, even from a name that has a leader.
const CLEARANCE = 1.5; // Around a leader.
const LARGEST_DOT = 8; // A box with more than this half width is a name or a picture.
// Where a name may go, best first: beside its mark, and then ever farther along these directions.
const BESIDE = [
  [1, 0],
  [-1, 0],
  [0, -1],
  [0, 1],
];
const AT_CORNERS = [
  [1, -1],
  [-1, 1],
  [1, 1],
  [-1, -1],
];
const DIRECTIONS = Array.from({ length: 16 }, (_, turn) => {
  const angle = (turn * Math.PI) / 8;
  return [Math.cos(angle), Math.sin(angle)];
});
const LEADER_LENGTHS = [10, 19, 30, 45];
const URGENT_LEADER_LENGTHS = [...LEADER_LENGTHS, 65, 90, 120, 160];

// A name stands beside its mark only if that is clearly the nearest. Otherwise it gets a leader
// line, or is left out. A reader takes a name for that of the nearest picture, whatever a line
// says, so no name stands near another item's. `marks` are the dots and pictures to name, in order.
//
// The name of a dot that `isUrgent` may cover dots, as any may in a crowd, and its leader may be
// long. That of the mark that `isPinned` always has a leader. Only it may cover a picture, for
// want of room.
function placeNames(marks, { otherDots, lines, plot, sizeOf, most }) {
  const allMarks = [...marks, ...otherDots];
  const isCrowd = allMarks.length > CROWD;
  const pictures = marks.filter((mark) => mark.isPicture);
  const ink = lines.flatMap(along);
  const names = [];
  for (const mark of marks.slice(0, MOST_TRIED)) {
    if (names.length >= most && !mark.isUrgent) break;
    const size = sizeOf(mark.item);
    const reach = { ...mark, w: mark.w + 3 * size.w + 50, h: mark.h + size.w + 60 };
    const near = (boxes) => boxes.filter((box) => box !== mark && overlap(box, reach));
    const rivals = near(allMarks);
    const solidRivals = isCrowd ? rivals.filter((rival) => rival.isPicture) : rivals;
    const solid = [...near(names), ...near(ink), ...solidRivals];
    const otherPictures = pictures.filter((picture) => picture !== mark);
    const isAllowed = (box) => isInside(box, plot) && isClearOfPictures(box, mark, otherPictures);

    let spot = null;
    if (!mark.isPinned) spot = beside(mark, size, { rivals, solid, isAllowed });
    spot ??= onShortLeader(mark, size, { solid, isAllowed });
    if (mark.isUrgent && !mark.isPicture) {
      spot ??= onLongLeader(mark, size, { names, otherPictures, isAllowed });
    }
    if (mark.isPinned) spot ??= anywhere(mark, size, plot);
    if (!spot) continue;

    names.push({ ...spot, item: mark.item });
    if (spot.leader) ink.push(...along(spot.leader));
  }
  return names;
}

function isInside(box, plot) {
  const fitsAcross = box.x >= box.w && box.x + box.w <= plot.width;
  const fitsUp = box.y >= box.h && box.y + box.h <= plot.height;
  return fitsAcross && fitsUp;
}

function isClearOfPictures(box, mark, otherPictures) {
  const least = gapBetween(box, mark) + CLEARLY_FOR_PICTURES;
  return otherPictures.every((picture) => gapBetween(box, picture) > least);
}

const isFree = (box, solid) => !solid.some((other) => overlap(box, other, 0.5));

// A name at a picture's corner seems to float.
function beside(mark, size, { rivals, solid, isAllowed }) {
  for (const [across, up] of mark.isPicture ? BESIDE : [...BESIDE, ...AT_CORNERS]) {
    const x = mark.x + across * (mark.w + size.w + GAP);
    const y = mark.y + up * (mark.h + size.h + GAP);
    const box = { ...size, x, y };
    const isClearlyFarther = (rival) =>
      gapBetween(box, rival) > GAP + CLEARLY &&
      distance(box, rival) > distance(box, mark) + CLEARLY;
    if (isFree(box, solid) && isAllowed(box) && rivals.every(isClearlyFarther)) return box;
  }
  return null;
}

function onShortLeader(mark, size, { solid, isAllowed }) {
  // A dot that touches the mark itself cannot be avoided.
  const inTheWay = solid.filter((box) => box.w > LARGEST_DOT || !overlap(box, mark));
  return onLeader(mark, size, { solid, isAllowed, lengths: LEADER_LENGTHS, inTheWay });
}

function onLongLeader(mark, size, { names, otherPictures, isAllowed }) {
  const lengths = URGENT_LEADER_LENGTHS;
  return onLeader(mark, size, { solid: names, isAllowed, lengths, inTheWay: otherPictures });
}

// The name keeps off what is `solid`, and its leader keeps off what is `inTheWay`.
function onLeader(mark, size, { solid, isAllowed, lengths, inTheWay }) {
  const isBlocked = (point) => inTheWay.some((other) => overlap(point, other, CLEARANCE));
  for (const length of lengths) {
    for (const [cos, sin] of DIRECTIONS) {
      const outBy = (far) => ({ x: mark.x + far * cos, y: mark.y + far * sin });
      const toEdge = mark.isPicture
        ? 1 / Math.max(Math.abs(cos) / mark.w, Math.abs(sin) / mark.h)
        : mark.w;
      const start = outBy(toEdge);
      const end = outBy(toEdge + length);

      // A name is held by the middle of the side that faces its mark.
      const box = { ...size, ...end };
      if (Math.abs(cos) > 0.3) box.x += Math.sign(cos) * size.w;
      else box.y += Math.sign(sin) * size.h;

      if (isFree(box, solid) && isAllowed(box) && !along([start, end]).some(isBlocked)) {
        return { ...box, leader: [mark.isPicture ? start : mark, end] };
      }
    }
  }
  return null;
}

// Above or below the mark, towards the middle of the plot, whatever is there.
function anywhere(mark, size, plot) {
  const down = mark.y < plot.height / 2 ? 1 : -1;
  const x = clamp(mark.x, size.w, plot.width - size.w);
  const start = mark.isPicture ? { x: mark.x, y: mark.y + down * mark.h } : mark;
  const y = mark.y + down * (mark.h + LEADER_LENGTHS[0] + size.h);
  return { ...size, x, y, leader: [start, { x, y: y - down * size.h }] };
}
