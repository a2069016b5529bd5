// Copies a passage with its speaker and time, as in: Anna [05:01] Her words.

import { gapNote, isHeading, isOpenGap, onOneLine, shortClock, wordRanges } from "./blocks.js";
import { offsetsIn, selectedRange } from "./offsets.js";
import { transcript } from "./transcript.js";
import { elementOf, speechOf } from "./view.js";

// The part of a block that is in the range, with the words that it touches.
function selectedPart(block, range) {
  const element = speechOf(block.id) ?? elementOf(block.id);
  const [from, to] = offsetsIn(element, range);
  const text = onOneLine(element.textContent.slice(from, to)).trim();
  if (isHeading(block)) return { block, text, words: [] };
  const ranges = wordRanges(block);
  const words = block.words.filter((_, at) => ranges[at][1] > from && ranges[at][0] < to);
  return { block, text, words };
}

function quoted({ block, text, words }) {
  if (isHeading(block)) return text;
  if (isOpenGap(block)) return gapNote(block.gap);
  const name = block.speaker ? `${block.speaker} ` : "";
  return `${name}[${shortClock(words[0].start)}] ${text}`;
}

document.addEventListener("copy", (event) => {
  const range = selectedRange();
  // Words that are being moved within the text need no source.
  if (!range || document.activeElement.matches("input, [role=textbox]")) return;
  const parts = transcript.blocks
    .filter((block) => elementOf(block.id) && range.intersectsNode(elementOf(block.id)))
    .map((block) => selectedPart(block, range))
    .filter((part) => part.text);
  if (!parts.length) return;
  const [{ block, text, words }] = parts;
  const isOneWord = parts.length === 1 && words.length === 1 && text !== block.text;
  event.clipboardData.setData("text/plain", isOneWord ? text : parts.map(quoted).join("\n\n"));
  event.preventDefault();
});
