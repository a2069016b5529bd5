// Shows the transcript's blocks, and draws again only those that have changed.

import { continuesTurn, gapNote, isEmpty, isHeading, isOpenGap } from "./blocks.js";
import { main, openedBlocks } from "./file.js";
import { blockElement, headNodes, make, speechNodes, wordNodes } from "./markup.js";
import { offsetsIn, selectedRange, selectOffsets } from "./offsets.js";
import { onChange, transcript } from "./transcript.js";

export const view = { isCorrecting: false, isComposing: false };

// For each block's id: its element, and what its head and its speech were last drawn from.
const drawn = new Map();
const blockIds = new WeakMap();

export function elementOf(id) {
  return drawn.get(id)?.element;
}

export function speechOf(id) {
  return elementOf(id)?.querySelector(".speech");
}

// The id of the block that this element is a part of.
export function idAround(element) {
  return blockIds.get(element.closest("main > *"));
}

export function draw() {
  const blocks = transcript.blocks.filter((block) => view.isCorrecting || !isEmpty(block));
  const ids = new Set(blocks.map((block) => block.id));
  for (const [id, { element }] of drawn) {
    if (ids.has(id)) continue;
    element.remove();
    drawn.delete(id);
  }
  for (const [at, block] of blocks.entries()) {
    const before = blocks[at - 1];
    if (!drawn.has(block.id)) {
      remember(blockElement(block, before), block, before);
      if (before) elementOf(before.id).after(elementOf(block.id));
      else main.prepend(elementOf(block.id));
    }
    if (!isHeading(block)) updateParagraph(drawn.get(block.id), block, before);
  }
}

function remember(element, block, before) {
  const head = headState(block, before, false);
  drawn.set(block.id, { element, head, speech: speechState(block, false), isEditable: false });
  blockIds.set(element, block.id);
}

function headState(block, before, isCorrecting) {
  const flags = [continuesTurn(block, before), isOpenGap(block), isCorrecting];
  return [block.speaker, block.voice, Math.floor(block.start), ...flags];
}

function speechState(block, isCorrecting) {
  return [block.words, isOpenGap(block) && isCorrecting];
}

function updateParagraph(last, block, before) {
  const differ = (one, other) => one.some((value, at) => value !== other[at]);
  const head = headState(block, before, view.isCorrecting);
  if (differ(head, last.head)) {
    drawHead(block, before);
    last.head = head;
  }
  if (last.isEditable !== view.isCorrecting) {
    setEditable(speechOf(block.id), block);
    last.isEditable = view.isCorrecting;
  }
  const speech = speechState(block, view.isCorrecting);
  if (!differ(speech, last.speech)) return;
  if (isBeingComposed(block)) {
    last.speech = []; // it is drawn later, whatever it is by then
  } else {
    drawSpeech(block);
    last.speech = speech;
  }
}

function drawHead(block, before) {
  const [paragraph, speech] = [elementOf(block.id), speechOf(block.id)];
  while (speech.previousSibling) speech.previousSibling.remove();
  speech.before(...headNodes(block, before));
  paragraph.classList.toggle("gap", isOpenGap(block));
  if (!view.isCorrecting || isOpenGap(block)) return;
  if (!block.speaker) paragraph.prepend(make("b", { class: "continued", lang: "en" }, "Speaker?"));
  paragraph.firstChild.role = "button";
  paragraph.firstChild.tabIndex = 0;
}

function setEditable(speech, block) {
  speech.contentEditable = view.isCorrecting ? "true" : "inherit";
  speech.role = view.isCorrecting ? "textbox" : null;
  speech.ariaLabel = view.isCorrecting ? "Paragraph" : null;
  speech.dir = "auto";
  speech.spellcheck = false; // some browsers send the text to a server for that
  if (!block.gap) return;
  speech.dataset.note = `${gapNote(block.gap)} Type it here.`;
  speech.dataset.gapStart = block.gap.start.toFixed(2); // for the browser's own "Save page"
  speech.dataset.gapEnd = block.gap.end.toFixed(2);
}

// An input method loses its word if the nodes change under it. Phones compose nearly every word.
function isBeingComposed(block) {
  const speech = speechOf(block.id);
  return view.isComposing && speech === document.activeElement && speech.textContent === block.text;
}

function drawSpeech(block) {
  const speech = speechOf(block.id);
  const nodes = view.isCorrecting ? wordNodes(block) : speechNodes(block);
  if (hasSameText(speech, nodes)) {
    // The nodes stay, and so does what a keyboard knows of the word at the caret.
    for (const [at, node] of nodes.entries()) copyAttributes(node, speech.childNodes[at]);
    return;
  }
  const range = speech === document.activeElement && selectedRange();
  const offsets = range && offsetsIn(speech, range);
  speech.replaceChildren(...nodes);
  if (offsets) selectOffsets(speech, ...offsets);
}

function hasSameText(speech, nodes) {
  const isLike = (node, other) =>
    node.nodeName === other.nodeName &&
    node.textContent === other.textContent &&
    !other.childElementCount;
  const shown = speech.childNodes;
  return shown.length === nodes.length && nodes.every((node, at) => isLike(node, shown[at]));
}

function copyAttributes(from, to) {
  if (from instanceof Text) return;
  for (const name of to.getAttributeNames()) to.removeAttribute(name);
  for (const { name, value } of from.attributes) to.setAttribute(name, value);
}

// The browser's own "Save page" keeps whatever state the page was in.
if (document.body.className) {
  document.body.className = "";
  main.replaceChildren();
  draw();
} else {
  for (const [at, element] of [...main.children].entries()) {
    remember(element, openedBlocks[at], openedBlocks[at - 1]);
  }
}
onChange(draw);
