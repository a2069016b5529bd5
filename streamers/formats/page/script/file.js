// Reads the page as its file has it. This runs before anything changes the page.
//
// A transcript is a list of blocks, and a correction makes new blocks in place of old ones.
//   A heading:   { id, level, text }
//   A paragraph: { id, speaker, voice, start, text, words, heard, gap }
// `voice` numbers the speaker's colour. `heard` are the words that corrections take their times
// from. A gap is a paragraph that has a `gap`, and no words until some are typed.

import { openingSpace } from "./words.js";

export const main = document.querySelector("main");

const source = document.documentElement.outerHTML;
const mainTag = main.cloneNode().outerHTML.replace(/<\/main>$/, "");
const contentStart = source.lastIndexOf(mainTag) + mainTag.length;

export const openedBlocks = [...main.children].map(readBlock);
export const fingerprint = fingerprintOf(source.slice(contentStart, source.lastIndexOf("</main>")));

export function byId(id) {
  return document.getElementById(id);
}

// The file, with other markup for its transcript.
export function fileWith(content) {
  return `<!DOCTYPE html>\n${source.slice(0, contentStart)}${content}</main>\n</body>\n</html>\n`;
}

// Tells one transcript's markup from any other's. The browser's own digests need HTTPS on the web.
export function fingerprintOf(content) {
  let [first, second] = [1, 2];
  for (let at = 0; at < content.length; at++) {
    first = Math.imul(first ^ content.charCodeAt(at), 0x01000193);
    second = Math.imul(second ^ (second >>> 15) ^ content.charCodeAt(at), 0x9e3779b1);
  }
  return [content.length, first >>> 0, second >>> 0].join("-");
}

function readBlock(element, id) {
  if (!element.matches("p")) {
    return { id, level: Number(element.tagName[1]), text: element.textContent };
  }
  const speech = element.querySelector(".speech");
  const words = [...speech.querySelectorAll("[data-start]")].map(readWord);
  if (element.matches(".gap")) {
    const { start = speech.dataset.gapStart, end = speech.dataset.gapEnd } = words[0] ?? {};
    const gap = { start: Number(start), end: Number(end) };
    return { id, speaker: null, voice: 0, start: gap.start, text: "", words: [], heard: [], gap };
  }
  const start = words[0]?.start ?? 0;
  const name = element.querySelector("b[class^=voice]");
  const speaker = name?.textContent ?? null;
  const voice = Number(name?.className.match(/\d+/) ?? 0);
  return { id, speaker, voice, start, text: speech.textContent, words, heard: words, gap: null };
}

function readWord(span) {
  const before = span.previousSibling;
  const space = before ? (before.nodeValue ?? "") : openingSpace(span.textContent);
  return {
    text: space + span.textContent,
    start: Number(span.getAttribute("data-start")),
    end: Number(span.getAttribute("data-end")),
    probability: Number(span.getAttribute("data-probability") ?? 1),
    isDoubtful: span.className === "doubtful",
  };
}
