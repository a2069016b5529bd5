// What can be said of a block, in the words of formats/prose.py.

export function isHeading(block) {
  return "level" in block;
}

export function hasWords(block) {
  return !isHeading(block) && block.words.length > 0;
}

export function isOpenGap(block) {
  return Boolean(block.gap) && !block.words.length;
}

// Such a paragraph is there only to be typed into.
export function isEmpty(block) {
  return !isHeading(block) && !block.gap && !block.words.length;
}

// All that has a time in it: its words, or its gap.
export function spokenIn(block) {
  if (isHeading(block)) return [];
  return isOpenGap(block) ? [block.gap] : block.words;
}

// A gap and a heading end a turn, so the name is given again after them.
export function continuesTurn(block, before) {
  return Boolean(block.speaker) && block.speaker === before?.speaker && !isOpenGap(before);
}

// MM:SS, or H:MM:SS from one hour on. It is rounded down, so it is never after a word.
export function shortClock(seconds) {
  const twoDigits = (number) => String(Math.floor(number) % 60).padStart(2, "0");
  const hours = seconds >= 3600 ? `${Math.floor(seconds / 3600)}:` : "";
  return `${hours}${twoDigits(seconds / 60)}:${twoDigits(seconds)}`;
}

export function gapNote({ start, end }) {
  return `[speech not transcribed, ${shortClock(start)} to ${shortClock(Math.ceil(end))}]`;
}

// The text with single spaces, and nothing that a document can't hold. No-break spaces stay.
export function onOneLine(text) {
  return text
    .replace(/\s+/g, (spaces) => (/^[\u00a0\u202f]$/.test(spaces) ? spaces : " "))
    .replace(/[\p{Cc}\p{Cs}\ufffe\uffff]/gu, "\ufffd");
}

// Where each word's letters lie in the paragraph's text, as [from, to].
export function wordRanges({ text, words }) {
  let to = 0;
  return words.map((word) => {
    const letters = word.text.trimStart();
    const from = text.indexOf(letters, to);
    to = from + letters.length;
    return [from, to];
  });
}
