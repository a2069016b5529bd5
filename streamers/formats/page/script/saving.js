// Gives the corrected transcript as a page, as Markdown, and on paper.

import { continuesTurn, gapNote, isHeading, isOpenGap, shortClock } from "./blocks.js";
import { handOnBookmark } from "./bookmark.js";
import { byId, fileWith, fingerprintOf, main } from "./file.js";
import { noteSaved } from "./keeping.js";
import { blockElement, make, tidied } from "./markup.js";
import { transcript } from "./transcript.js";

// As in formats/prose.py: speech never starts a line, so only inline markup needs escaping.
const MARKDOWN_MARKUP = /[\\`*_[\]<~]|&(?=#?[\p{L}\p{N}_]+;)|\$(?!\p{Nd})/gu;

export function savePage() {
  const content = `\n${tidyElements()
    .map((element) => `${element.outerHTML}\n`)
    .join("")}`;
  download(fileWith(content), "html", "text/html");
  noteSaved();
  handOnBookmark(fingerprintOf(content));
}

function saveMarkdown() {
  const blocks = tidied(transcript.blocks);
  const lines = blocks.map((block, at) => `${markdownOf(block, blocks[at - 1])}\n`);
  download(lines.join("\n"), "md", "text/markdown");
  noteSaved();
}

function tidyElements() {
  const blocks = tidied(transcript.blocks);
  return blocks.map((block, at) => blockElement(block, blocks[at - 1]));
}

function markdownOf(block, before) {
  const escaped = (text) => text.replace(MARKDOWN_MARKUP, "\\$&");
  if (isHeading(block)) {
    return `${"#".repeat(block.level)} ${escaped(block.text).replace(/#$/, "\\#")}`;
  }
  if (isOpenGap(block)) return `*${gapNote(block.gap)}*`;
  const startsTurn = block.speaker && !continuesTurn(block, before);
  const name = startsTurn ? `**${escaped(block.speaker)}** ` : "";
  return `${name}[${shortClock(block.start)}] ${escaped(block.text)}`;
}

function download(text, extension, type) {
  const href = URL.createObjectURL(new Blob([text], { type }));
  const name = `${document.title.replace(/\.corrected$/, "")}.corrected.${extension}`;
  byId("saving").close();
  make("a", { href, download: name }).click();
}

byId("save-page").addEventListener("click", savePage);
byId("save-markdown").addEventListener("click", saveMarkdown);

// Chromium takes minutes to make a PDF of hours of words, if each is an element. So a copy is
// printed, in which only the doubtful ones are.
let printed = null;
addEventListener("beforeprint", () => {
  if (printed) return;
  printed = make("main", { class: "printed" }, ...tidyElements());
  for (const word of printed.querySelectorAll("[data-start]:not(.doubtful)")) {
    word.replaceWith(word.textContent);
  }
  printed.normalize();
  main.after(printed);
});
addEventListener("afterprint", () => {
  printed?.remove();
  printed = null;
});
