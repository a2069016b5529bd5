// Makes the elements of blocks, in the markup that formats/page writes and streamgen reads back.

import {
  continuesTurn,
  gapNote,
  isEmpty,
  isHeading,
  isOpenGap,
  onOneLine,
  shortClock,
  wordRanges,
} from "./blocks.js";

// Strings among the children become text, and never markup.
export function make(tag, attributes, ...children) {
  const element = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.append(...children);
  return element;
}

// The blocks as a file has them: no empty paragraph, and no stray spaces.
export function tidied(blocks) {
  return blocks
    .filter((block) => !isEmpty(block))
    .map((block) => {
      if (isHeading(block)) return block;
      const words = block.words.map((word) => ({ ...word, text: onOneLine(word.text) }));
      return { ...block, text: onOneLine(block.text).trim(), words };
    });
}

export function blockElement(block, before) {
  if (isHeading(block)) return make(`h${block.level}`, { dir: "auto" }, block.text);
  const speech = make("span", { class: "speech" }, ...speechNodes(block));
  const paragraph = make("p", {}, ...headNodes(block, before), speech);
  if (isOpenGap(block)) paragraph.className = "gap";
  else speech.dir = "auto";
  return paragraph;
}

// The speaker's name, if there is one, and the time.
export function headNodes(block, before) {
  const time = [make("button", {}, shortClock(block.start)), " "];
  if (!block.speaker || isOpenGap(block)) return time;
  const name = make("b", { class: `voice-${block.voice}`, dir: "auto" }, block.speaker);
  name.classList.toggle("continued", continuesTurn(block, before));
  return [name, " ", ...time];
}

export function speechNodes(block) {
  if (isOpenGap(block)) {
    return [make("span", { ...timeAttributes(block.gap), lang: "en" }, gapNote(block.gap))];
  }
  return wordNodes(block);
}

// A span for each word, and the spaces around them just as they were typed.
export function wordNodes(block) {
  const nodes = [];
  let done = 0;
  for (const [at, [from, to]] of wordRanges(block).entries()) {
    if (from > done) nodes.push(new Text(block.text.slice(done, from)));
    nodes.push(wordElement(block.words[at], block.text.slice(from, to)));
    done = to;
  }
  if (done < block.text.length) nodes.push(new Text(block.text.slice(done)));
  return nodes;
}

function wordElement(word, letters) {
  const attributes = timeAttributes(word);
  if (word.probability < 1) attributes["data-probability"] = word.probability.toFixed(2);
  if (word.isDoubtful) attributes.class = "doubtful";
  return make("span", attributes, letters);
}

function timeAttributes({ start, end }) {
  return { "data-start": start.toFixed(2), "data-end": end.toFixed(2) };
}
