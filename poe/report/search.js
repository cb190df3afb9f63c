// Which items a search finds, by their full names or by the labels that the map shows.

// Unicode does not split these into a plain letter and an accent.
const PLAIN_LETTERS = { Æ: "AE", Œ: "OE", Ø: "O", Ł: "L", Đ: "D", Ð: "D", Þ: "TH", ẞ: "SS" };

// The forms in which two texts are compared, each of which ignores more than the one before.
function spellingOf(text) {
  const exact = text.trim();
  const caseless = exact.normalize("NFKC").toUpperCase();
  const unaccented = caseless.normalize("NFD").replace(/\p{M}/gu, "");
  const plain = unaccented.replace(/./gu, (letter) => PLAIN_LETTERS[letter] ?? letter);
  const words = plain.match(/[\p{L}\p{N}]+/gu) ?? [];
  return { exact, caseless, words, spaced: words.join(" "), joined: words.join("") };
}

// The ways in which a name can match, best first. With these, the whole name was typed.
const WHOLE_MATCHES = ["exact", "caseless", "spaced", "joined"].map((form) => {
  return (name, typed) => typed[form] !== "" && name[form] === typed[form];
});
const PART_MATCHES = [
  (name, typed) => name.caseless.startsWith(typed.caseless),
  (name, typed) => typed.joined && name.joined.startsWith(typed.joined),
  (name, typed) => typed.spaced && name.spaced.includes(` ${typed.spaced}`),
  (name, typed) => name.caseless.includes(typed.caseless),
  (name, typed) => typed.joined && name.joined.includes(typed.joined),
  (name, typed) => typed.words.length > 1 && typed.words.every((word) => startsAWord(word, name)),
];
const MATCHES = [...WHOLE_MATCHES, ...PART_MATCHES];

const startsAWord = (start, name) => name.words.some((word) => word.startsWith(start));
const collator = new Intl.Collator("en", { numeric: true });
let spellings = null; // Of each item's label and name. They are made for the first search.
let droppedSpellings = null;

// The position in MATCHES of the best way in which any of these matches, or -1.
function rankOf(names, typed) {
  return MATCHES.findIndex((isMatch) => names.some((name) => isMatch(name, typed)));
}

// Of the items that were left out of the map, those that match, best first.
function searchDropped(text) {
  const typed = spellingOf(text);
  if (!typed.exact) return [];
  droppedSpellings ??= data.dropped.map(({ name }) => [spellingOf(name)]);
  const ranked = data.dropped.map((entry, number) => {
    return { ...entry, rank: rankOf(droppedSpellings[number], typed) };
  });
  return ranked.filter(({ rank }) => rank >= 0).sort((one, other) => one.rank - other.rank);
}

// The items found, best first, and the one that the text plainly means, or null.
function search(text) {
  const typed = spellingOf(text);
  if (!typed.exact) return { items: [], meant: null };
  spellings ??= allItems.map((item) => [data.labels[item], data.names[item]].map(spellingOf));

  const ranks = spellings.map((names) => rankOf(names, typed));
  const byLabel = (one, other) => collator.compare(data.labels[one], data.labels[other]);
  const items = allItems.filter((item) => ranks[item] >= 0);
  items.sort((one, other) => ranks[one] - ranks[other] || byLabel(one, other));

  const [best, next] = items;
  const isWholeAndAhead = ranks[best] < WHOLE_MATCHES.length && ranks[best] < ranks[next];
  const meansDropped = searchDropped(text)[0]?.rank < Math.min(ranks[best], WHOLE_MATCHES.length);
  const isPlain = (items.length === 1 || isWholeAndAhead) && !meansDropped;
  return { items, meant: isPlain ? best : null };
}
