// Numbers and times for people. Times are seconds, and are shown in UTC like those of the records.

export const count = (n) => Math.round(n).toLocaleString("en-US");
export const plural = (n, one, many = `${one}s`) => `${count(n)} ${n === 1 ? one : many}`;
export const figure = (x, digits = 3) => x.toLocaleString("en-US", { maximumSignificantDigits: digits });
export const compact = (x) => x.toLocaleString("en-US", { notation: "compact", maximumSignificantDigits: 3 });
export const percent = (p) =>
  p > 0 && p < 0.001 ? "<0.1%" : p > 0.99 && p < 1 ? ">99%" : `${(100 * p).toFixed(p < 0.0995 && p > 0 ? 1 : 0)}%`;
export const bytes = (n) => (n < 1e6 ? `${figure(n / 1e3)} kB` : `${figure(n / 1e6)} MB`);
export const sentence = (text) => text[0].toUpperCase() + text.slice(1);

/** Gives a function that cuts each of these names to `most` letters, at whichever places leave them different. */
export function shortener(names, most) {
  const longest = names.reduce((a, b) => (b.length > a.length ? b : a), "");
  const shared = (at) => [...Array(longest.length).keys()].find((place) => names.some((name) => at(name, place) !== at(longest, place))) ?? 0;
  const [prefix, suffix] = [shared((name, place) => name[place]), shared((name, place) => name.at(-1 - place))];
  const cut = (from, to, head) => (name) => {
    if (name.length <= most) return name;
    const text = `${from ? "…" : ""}${name.slice(from, name.length - to)}${to ? "…" : ""}`;
    return text.length <= most ? text : `${text.slice(0, head)}…${text.slice(text.length - (most - 1 - head))}`;
  };
  const heads = [1 / 2, 2 / 3, 1 / 3].map((share) => Math.floor(share * most));
  const cuts = [[0, 0], [prefix, 0], [0, suffix], [prefix, suffix]].flatMap((ends) => heads.map((head) => cut(...ends, head)));
  const distinct = cuts.map((each) => new Set(names.map(each)).size);
  const best = cuts[distinct.indexOf(Math.max(...distinct))];
  const alike = [...Map.groupBy(names, best)].filter(([, its]) => its.length > 1 && its.length < names.length);
  const finer = new Map(alike.map(([short, its]) => [short, shortener(its, most)]));
  return (name) => (finer.get(best(name)) ?? best)(name);
}

const UNITS = [
  [86400, "d"],
  [3600, "h"],
  [60, "min"],
  [1, "s"],
  [0.001, "ms"],
];

export function duration(seconds) {
  if (seconds === 0) return "0 s";
  const [size, name] = UNITS.find(([size]) => seconds >= (size > 1 ? 2 : 1) * size || seconds === size) ?? UNITS.at(-1);
  const amount = seconds / size;
  return `${amount >= 10 ? count(amount) : figure(amount, 2)} ${name}`;
}

/** The unit in which a rate per second reads best: [seconds, name]. */
export const rateUnit = (rate) =>
  [
    [1, "second"],
    [60, "minute"],
    [3600, "hour"],
  ].find(([size]) => rate * size >= 1) ?? [86400, "day"];

const MONTHS = "Jan Feb Mar Apr May Jun Jul Aug Sep Oct Nov Dec".split(" ");

function parts(t) {
  const date = new Date(Math.round(t * 1000));
  const day = `${date.getUTCDate()} ${MONTHS[date.getUTCMonth()]}`;
  return { day, year: date.getUTCFullYear(), clock: date.toISOString().slice(11, 23) };
}

/** An undated time is on the log's own clock. */
export function moment(t, dated = true) {
  if (!dated) return `${t.toLocaleString("en-US", { maximumFractionDigits: 3 })} s`;
  const { day, year, clock } = parts(t);
  return `${day} ${year}, ${clock.slice(0, 8)}`;
}

/** As short as it can be among ticks that are `step` apart. */
export function tickTime(t, step, dated) {
  if (!dated) return moment(t, false);
  const { day, year, clock } = parts(t);
  if (step >= 28 * 86400) return `${day} ${year}`;
  return t % 86400 === 0 ? day : clock.slice(0, step >= 60 ? 5 : step >= 1 ? 8 : 12);
}

const LETTERS = { ß: "ss", ł: "l", ø: "o", đ: "d", ð: "d", ħ: "h", ı: "i", ŧ: "t", þ: "th", æ: "ae", œ: "oe" };

/** For searching: without letter case, accents, or spaces at the ends. The server folds alike. */
export const folded = (text) =>
  text.trim().toLowerCase().normalize("NFKD").replace(/\p{M}/gu, "").replace(/\P{ASCII}/gu, (letter) => LETTERS[letter] ?? letter);

/** When something was worked out, and how long ago that is on the stream's clock. */
export const asOf = (t, { now, dated }) => `as of ${moment(t, dated)}${now - t >= 1 ? `, ${duration(now - t)} ago` : ""}`;
