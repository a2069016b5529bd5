// The caret in a paragraph that is being corrected: { id, from, to }, in characters of its text.

import { wordRanges } from "./blocks.js";
import { isInView, reveal } from "./following.js";
import { offsetsIn, selectedRange, selectOffsets } from "./offsets.js";
import { blockWithId } from "./transcript.js";
import { idAround, speechOf, view } from "./view.js";

export function currentCaret() {
  const [speech, range] = [document.activeElement, selectedRange()];
  if (!speech.isContentEditable || !range) return null;
  const [from, to] = offsetsIn(speech, range);
  return { id: idAround(speech), from, to };
}

export function placeCaret({ id, from, to = from }) {
  const speech = speechOf(id);
  if (!speech) return;
  if (view.isCorrecting) {
    speech.focus({ preventScroll: true });
    selectOffsets(speech, from, to);
  }
  const word = speech.children[placeOfCaret({ id, from }).index] ?? speech;
  if (!isInView(word)) reveal(word);
}

// The word that the caret is in, or else the one before it.
export function placeOfCaret({ id, from }) {
  const index = wordRanges(blockWithId(id)).findLastIndex(([start]) => start <= from);
  return { id, index: Math.max(0, index) };
}

// A word without its punctuation, so that typing replaces just the word.
export function caretAround({ id, index }) {
  const block = blockWithId(id);
  const [from, to] = wordRanges(block)[index] ?? [0, 0];
  const [, lead, letters] = block.text.slice(from, to).match(/^(\p{P}*)(.*?)\p{P}*$/su);
  return { id, from: from + lead.length, to: from + lead.length + letters.length };
}
