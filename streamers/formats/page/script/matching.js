// Finds the words that a correction left in place, as transcripts/alignment.py does.
// Words are compared by their keys. A run is { old, now, size }: where it starts in each text.

import { sentenceStarts } from "./words.js";

export const ANCHOR_WORDS = 3; // fewer in a row may be the same by chance
const MOST_PAIRS = 1_000_000; // of words that are compared, each with each
const MOST_SHIFT = 20; // words by which a cut is moved, to each side

// A correction of case or punctuation leaves a word where it was.
export function keyOf(text) {
  const folded = text.normalize("NFKC").toUpperCase().toLowerCase();
  return folded.replace(/[^\p{L}\p{N}]/gu, "");
}

// The runs, in the order of both texts. Some may be empty.
export function sameRuns(old, now) {
  const keysOf = (words) => words.map((word) => word.key);
  const runs = longThenShortRuns(keysOf(old), keysOf(now));
  for (let at = 1; at < runs.length; at++) {
    const [before, after] = [runs[at - 1], runs[at]];
    const isCut = before.now + before.size === after.now && before.old + before.size < after.old;
    if (isCut) {
      const shift = bestShift(old, now, before, after);
      runs[at - 1] = { ...before, size: before.size + shift };
      runs[at] = { old: after.old + shift, now: after.now + shift, size: after.size - shift };
    }
  }
  return runs;
}

function longThenShortRuns(old, now) {
  const anchors = byEditDistance(old, now).filter((run) => run.size >= ANCHOR_WORDS);
  const runs = [];
  let [oldAt, nowAt] = [0, 0];
  for (let anchor of [...anchors, { old: old.length, now: now.length, size: 0 }]) {
    // The words just before an anchor belong with it, wherever else they might be found.
    while (
      anchor.size &&
      anchor.old > oldAt &&
      anchor.now > nowAt &&
      old[anchor.old - 1] === now[anchor.now - 1]
    ) {
      anchor = { old: anchor.old - 1, now: anchor.now - 1, size: anchor.size + 1 };
    }
    const between = shortRuns(old.slice(oldAt, anchor.old), now.slice(nowAt, anchor.now));
    runs.push(...movedRuns(between, oldAt, nowAt));
    if (anchor.size) runs.push(anchor);
    [oldAt, nowAt] = [anchor.old + anchor.size, anchor.now + anchor.size];
  }
  return runs;
}

function movedRuns(runs, oldBy, nowBy) {
  return runs.map(({ old, now, size }) => ({ old: old + oldBy, now: now + nowBy, size }));
}

// The edit distance would scatter a sentence's small words over a passage that was cut.
function shortRuns(old, now) {
  if (Math.abs(old.length - now.length) < ANCHOR_WORDS) return byEditDistance(old, now);
  return old.length * now.length > MOST_PAIRS ? [] : longestFirst(old, now);
}

// The longest run, and in the same way those on each side of it.
function longestFirst(old, now) {
  let best = { size: 0 };
  let sizes = []; // of the runs that end at the old word before, and at each new one
  for (const [oldAt, key] of old.entries()) {
    sizes = now.map((other, nowAt) => (other === key ? (sizes[nowAt - 1] ?? 0) + 1 : 0));
    for (const [nowAt, size] of sizes.entries()) {
      if (size > best.size) best = { old: oldAt + 1 - size, now: nowAt + 1 - size, size };
    }
  }
  if (!best.size) return [];
  const [oldEnd, nowEnd] = [best.old + best.size, best.now + best.size];
  return [
    ...longestFirst(old.slice(0, best.old), now.slice(0, best.now)),
    best,
    ...movedRuns(longestFirst(old.slice(oldEnd), now.slice(nowEnd)), oldEnd, nowEnd),
  ];
}

// Only what lies between the two texts' common start and end needs comparing.
function byEditDistance(old, now) {
  const shorter = Math.min(old.length, now.length);
  let [lead, tail] = [0, 0];
  while (lead < shorter && old[lead] === now[lead]) lead++;
  while (lead + tail < shorter && old.at(-1 - tail) === now.at(-1 - tail)) tail++;
  const [oldEnd, nowEnd] = [old.length - tail, now.length - tail];
  return [
    { old: 0, now: 0, size: lead },
    ...movedRuns(leftByFewestEdits(old.slice(lead, oldEnd), now.slice(lead, nowEnd)), lead, lead),
    { old: oldEnd, now: nowEnd, size: tail },
  ].filter((run) => run.size);
}

// Walks back through the table of distances. Among equal ways it takes the one that RapidFuzz does.
function leftByFewestEdits(old, now) {
  if (old.length * now.length > MOST_PAIRS) return [];
  const distances = editDistances(old, now);
  const runs = [];
  let [oldAt, nowAt] = [old.length, now.length];
  while (oldAt && nowAt) {
    const [row, above] = [distances[nowAt], distances[nowAt - 1]];
    if (row[oldAt] > row[oldAt - 1]) {
      oldAt--;
    } else if (above[oldAt] < above[oldAt - 1]) {
      nowAt--;
    } else {
      const joinsNext = runs[0]?.old === oldAt && runs[0].now === nowAt;
      oldAt--;
      nowAt--;
      if (old[oldAt] !== now[nowAt]) continue;
      const size = joinsNext ? runs.shift().size + 1 : 1;
      runs.unshift({ old: oldAt, now: nowAt, size });
    }
  }
  return runs;
}

// From each start of the old words (the columns) to each start of the new ones (the rows).
function editDistances(old, now) {
  const rows = [[...Array(old.length + 1).keys()]];
  for (const key of now) {
    const above = rows.at(-1);
    const row = [rows.length];
    for (const [at, other] of old.entries()) {
      const replacing = other === key ? above[at] : above[at] + 1;
      row.push(Math.min(replacing, above[at + 1] + 1, row[at] + 1));
    }
    rows.push(row);
  }
  return rows;
}

// Where a passage that was cut starts as the next one does, the cut fits in several places. The
// best keeps case and punctuation, and lies between sentences or else at a pause.
function bestShift(old, now, before, after) {
  const [first, last] = [before.old + before.size, after.old];
  const areAlike = (offset) => old[first + offset].key === old[last + offset].key;
  let [least, most] = [0, 0];
  while (-least < Math.min(before.size, MOST_SHIFT) && areAlike(least - 1)) least--;
  while (most < Math.min(after.size, MOST_SHIFT) && areAlike(most)) most++;

  const choices = [];
  for (let shift = least; shift <= most; shift++) {
    let unchanged = 0;
    for (let at = least; at < most; at++) {
      if (old[(at < shift ? first : last) + at].text === now[after.now + at].text) unchanged++;
    }
    const edge = old.slice(Math.max(0, first + shift - 1), first + shift + 1);
    const sentences = sentenceStarts(edge.map((word) => word.text)).length;
    choices.push({ shift, unchanged, sentences, pause: edge.at(-1).start - edge[0].end });
  }
  choices.sort(
    (a, b) => b.unchanged - a.unchanged || b.sentences - a.sentences || b.pause - a.pause,
  );
  return choices[0].shift;
}
