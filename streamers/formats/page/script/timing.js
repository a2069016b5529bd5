// Gives corrected words their times, by the rules of --times-from in transcripts/alignment.py.
// Words that stayed keep theirs. Others share the time of those that they replace, and words that
// were added take the silence around them, or a gap in which speech was missed.

import { keyOf, sameRuns } from "./matching.js";
import {
  hundredths,
  sentenceStarts,
  separateWords,
  sharingTime,
  speakingSeconds,
  spokenLength,
  sum,
  typedWord,
} from "./words.js";

// Past these bounds, words did not replace others: a passage was cut, or one was added.
const MOST_STRETCH = 3;
const SPARE_WORDS = 6;
const SPARE_SECONDS = 6;
const GAP_WORDS = 3; // fewer new words beside a gap only correct the sentence there

// A word for each of a paragraph's texts. The words before and after it only bound its time.
export function retimed(texts, heard, { before, after, gaps }) {
  const keyed = (word) => ({ ...word, key: keyOf(word.text) });
  const opening = before.map((word, at) => ({ ...word, key: `before ${at}` }));
  const closing = after.map((word, at) => ({ ...word, key: `after ${at}` }));
  const old = [...opening, ...separateWords(heard).map(keyed), ...closing];
  const now = [...opening, ...texts.map((text) => keyed({ text })), ...closing];

  const words = [];
  let oldAt = 0;
  for (const run of [...sameRuns(old, now), { old: old.length, now: now.length, size: 0 }]) {
    if (words.length < run.now) {
      const change = {
        replaced: old.slice(oldAt, run.old),
        texts: now.slice(words.length, run.now).map((word) => word.text),
        previous: words.at(-1),
        following: now[run.now],
        start: old[oldAt - 1]?.end ?? 0,
        end: Math.max(old[oldAt - 1]?.end ?? 0, old[run.old]?.start ?? Infinity),
      };
      words.push(...timesOfChange(change, gaps));
    }
    for (const { start, end, probability, isDoubtful } of old.slice(run.old, run.old + run.size)) {
      words.push({ text: now[words.length].text, start, end, probability, isDoubtful });
    }
    oldAt = run.old + run.size;
  }
  return words.slice(before.length, before.length + texts.length);
}

export function fillingGap(texts, gap) {
  const end = Math.min(gap.end, hundredths(gap.start + MOST_STRETCH * speakingSeconds(texts)));
  return sharingTime(texts, gap.start, end);
}

// A change has texts where the replaced words were, in the time between two words that stayed.
function timesOfChange(change, gaps) {
  const { replaced, texts } = change;
  const gap = gaps.find((each) => change.start <= each.start && each.end <= change.end);
  if (gap && isMeantForGap(change)) return aroundGap(change, gap);

  const needed = speakingSeconds(texts);
  const taken = replaced.length ? replaced.at(-1).end - replaced[0].start : 0;
  if (!replaced.length || needed > MOST_STRETCH * taken + SPARE_SECONDS) return inSilence(change);

  const hasMoreWords = replaced.length > MOST_STRETCH * texts.length + SPARE_WORDS;
  const isSlower = replaced.length > texts.length && taken > MOST_STRETCH * needed + SPARE_SECONDS;
  if (!hasMoreWords && !isSlower) return inPlaceOf(replaced, texts);

  const count = countLeading(change); // the words are those at the edges of a cut
  return [
    ...inPlaceOf(replaced.slice(0, count), texts.slice(0, count)),
    ...inPlaceOf(replaced.slice(replaced.length - (texts.length - count)), texts.slice(count)),
  ];
}

function isMeantForGap(change) {
  const isOwnSentence = !change.replaced.length && sentenceStartsIn(change).length > 1;
  return isOwnSentence || change.texts.length - change.replaced.length >= GAP_WORDS;
}

// Each old word is replaced by one, and the rest share the gap.
function aroundGap({ replaced, texts }, gap) {
  const first = replaced.filter((word) => word.start < gap.start).length;
  const last = texts.length - (replaced.length - first);
  return [
    ...inPlaceOf(replaced.slice(0, first), texts.slice(0, first)),
    ...fillingGap(texts.slice(first, last), gap),
    ...inPlaceOf(replaced.slice(first), texts.slice(last)),
  ];
}

// Each text takes the time of whole old words, or a part of that of one.
function inPlaceOf(replaced, texts) {
  const oldTexts = replaced.map((word) => word.text);
  if (replaced.length < texts.length) {
    return groupsOf(texts, oldTexts).flatMap(([from, to], at) =>
      sharingTime(texts.slice(from, to), replaced[at].start, replaced[at].end),
    );
  }
  return groupsOf(oldTexts, texts).map(([from, to], at) => {
    const [first, last] = [replaced[from], replaced[to - 1]];
    return typedWord(texts[at], first.start, Math.max(first.end, last.end));
  });
}

// Words stay close to the sentence that they belong to, at no less than a usual pace.
function inSilence(change) {
  const { texts, start, end } = change;
  let count = change.previous ? countLeading(change) : 0;
  if (!change.following) count = texts.length;
  const [leading, trailing] = [texts.slice(0, count), texts.slice(count)];
  const haste = Math.min(1, (end - start) / speakingSeconds(texts));
  const within = (least, seconds) => Math.min(end, Math.max(least, hundredths(seconds)));
  const leadingEnd = within(start, start + speakingSeconds(leading) * haste);
  const trailingStart = within(leadingEnd, end - speakingSeconds(trailing) * haste);
  return [...sharingTime(leading, start, leadingEnd), ...sharingTime(trailing, trailingStart, end)];
}

// How many of the texts go with the words before them. The rest open the next sentence.
function countLeading(change) {
  return sentenceStartsIn(change).at(-1) ?? (change.previous ? change.texts.length : 0);
}

// The index of each text that starts a sentence, and their number if the following word does.
function sentenceStartsIn({ previous, texts, following }) {
  const around = [previous?.text ?? "", ...texts];
  if (following) around.push(following.text);
  return sentenceStarts(around).map((at) => at - 1);
}

// Divides many texts into a [from, to] for each of the few, by their lengths. None is empty.
function groupsOf(many, few) {
  const [lengths, fewLengths] = [many.map(spokenLength), few.map(spokenLength)];
  const [total, fewTotal] = [sum(lengths), sum(fewLengths)];
  const middles = lengths.map((length, at) => sum(lengths.slice(0, at)) + length / 2);
  const groups = [];
  for (let count = 1; count <= few.length; count++) {
    const from = groups.at(-1)?.[1] ?? 0;
    const share = (total * sum(fewLengths.slice(0, count))) / fewTotal;
    const to = middles.filter((middle) => middle < share).length;
    groups.push([from, Math.min(Math.max(to, from + 1), many.length - (few.length - count))]);
  }
  return groups;
}
