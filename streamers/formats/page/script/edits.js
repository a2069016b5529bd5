// The corrections that can be made. Each takes the blocks, and gives new ones.

import { hasWords, isOpenGap } from "./blocks.js";
import { ANCHOR_WORDS } from "./matching.js";
import { fillingGap, retimed } from "./timing.js";
import { spaceBetween, wordsOfParagraph } from "./words.js";

const VOICES = 6; // colours that the style has

export function withText(blocks, at, text) {
  const block = blocks[at];
  const words = timedAt(blocks, at, wordsOfParagraph(text));
  const { speaker, voice } = isOpenGap(block) ? likelySpeaker(blocks, at) : block;
  const start = words[0]?.start ?? block.start;
  return blocks.with(at, { ...block, speaker, voice, start, text, words });
}

// The text before and the text after become two paragraphs. Either may be empty.
export function withSplit(blocks, at, textBefore, textAfter) {
  const block = blocks[at];
  const leading = wordsOfParagraph(textBefore);
  const words = timedAt(blocks, at, [...leading, ...wordsOfParagraph(textAfter)]);
  const first = settled(block, textBefore, words.slice(0, leading.length));
  const id = Math.max(...blocks.map((each) => each.id)) + 1;
  const start = words.at(-1)?.end ?? block.start;
  const second = settled({ ...block, id, start }, textAfter, words.slice(leading.length));
  return blocks.toSpliced(at, 1, first, second);
}

// The paragraph goes on with the next one. Both have words.
export function withJoin(blocks, at) {
  const [first, second] = [blocks[at], blocks[at + 1]];
  const space = spaceBetween(first.text.trim(), second.text.trim());
  const [opening, ...rest] = second.words;
  const words = [...first.words, { ...opening, text: space + opening.text.trimStart() }, ...rest];
  const text = first.text.trim() + space + second.text.trim();
  return blocks.toSpliced(at, 2, settled(first, text, words));
}

export function withSpeaker(blocks, at, speaker) {
  const voice = voiceOf(blocks, speaker) ?? speakersOf(blocks).length % VOICES;
  return blocks.with(at, { ...blocks[at], speaker, voice });
}

// A name that somebody has already makes the two one speaker.
export function withName(blocks, old, speaker) {
  const voice = voiceOf(blocks, speaker) ?? voiceOf(blocks, old);
  return blocks.map((block) => (block.speaker === old ? { ...block, speaker, voice } : block));
}

export function speakersOf(blocks) {
  return [...new Set(blocks.map((block) => block.speaker).filter(Boolean))];
}

export function voiceOf(blocks, speaker) {
  return blocks.find((block) => block.speaker === speaker)?.voice;
}

// Words typed into a gap are those of whoever spoke last, as in Markdown.
function likelySpeaker(blocks, at) {
  const hasSpeaker = (block) => block.speaker;
  return blocks.slice(0, at + 1).findLast(hasSpeaker) ?? blocks.find(hasSpeaker) ?? blocks[at];
}

// Later corrections of this paragraph take their times from these words.
function settled(block, text, words) {
  const start = words[0]?.start ?? block.start;
  return { ...block, start, text: text.trim(), words, heard: words, gap: null };
}

function timedAt(blocks, at, texts) {
  const { heard, gap } = blocks[at];
  if (gap) return fillingGap(texts, gap);
  const before = blocks.slice(0, at).findLast(hasWords)?.words.slice(-ANCHOR_WORDS) ?? [];
  const after =
    blocks
      .slice(at + 1)
      .find(hasWords)
      ?.words.slice(0, ANCHOR_WORDS) ?? [];

  // People on separate channels talk at once, so the neighbours may reach into this one's time.
  const [start, end] = [heard[0]?.start ?? Infinity, heard.at(-1)?.end ?? 0];
  return retimed(texts, heard, {
    before: before.map((word) => ({ ...word, end: Math.min(word.end, start) })),
    after: after.map((word) => ({ ...word, start: Math.max(word.start, end) })),
    gaps: blocks.filter(isOpenGap).map((block) => block.gap),
  });
}
