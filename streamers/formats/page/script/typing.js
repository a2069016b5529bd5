// Turns typing into corrections. The browser edits a paragraph's text, which input methods need,
// and only that text is taken from it. What reaches past one paragraph is done here.

import { hasWords, isEmpty, isHeading, onOneLine } from "./blocks.js";
import { currentCaret, placeCaret } from "./caret.js";
import { withJoin, withSplit, withText } from "./edits.js";
import { main } from "./file.js";
import { change, continueChange, indexOfBlock, takeStep, transcript } from "./transcript.js";
import { draw, idAround, view } from "./view.js";

const STEP_MILLISECONDS = 1500; // after a longer pause, typing is a new step to undo

let caretBeforeInput = null;
let lastInput = null; // { blocks, caret, time }, as they were just after it

export function undo() {
  retrace(transcript.undoable, transcript.redoable);
}

export function redo() {
  retrace(transcript.redoable, transcript.undoable);
}

function retrace(from, to) {
  const caret = takeStep(from, to, currentCaret());
  if (caret) placeCaret(caret);
}

function takeInput({ target, isComposing }) {
  view.isComposing = isComposing;
  const at = indexOfBlock(idAround(target));
  if (target.textContent === transcript.blocks[at].text) return;
  const blocks = withText(transcript.blocks, at, target.textContent);
  if (goesOnTyping(isComposing)) continueChange(blocks);
  else change(blocks, caretBeforeInput);
  lastInput = { blocks, caret: currentCaret(), time: performance.now() };
}

function goesOnTyping(isComposing) {
  if (lastInput?.blocks !== transcript.blocks) return false;
  if (lastInput.caret?.id !== caretBeforeInput?.id) return false;
  const hasStayed = lastInput.caret?.to === caretBeforeInput?.from;
  return (hasStayed || isComposing) && performance.now() - lastInput.time < STEP_MILLISECONDS;
}

function insertText(inserted) {
  const caret = currentCaret();
  const at = indexOfBlock(caret.id);
  const { text } = transcript.blocks[at];
  const lead = text.slice(0, caret.from) + onOneLine(inserted);
  change(withText(transcript.blocks, at, lead + text.slice(caret.to)), caret);
  placeCaret({ id: caret.id, from: lead.length });
}

function splitAtCaret(caret) {
  const at = indexOfBlock(caret.id);
  const block = transcript.blocks[at];
  if (!hasWords(block)) return;
  const [before, after] = [block.text.slice(0, caret.from), block.text.slice(caret.to)];
  change(withSplit(transcript.blocks, at, before, after), caret);
  placeCaret({ id: transcript.blocks[at + 1].id, from: 0 });
}

// Backspace at a paragraph's start, or Delete at its end. A gap goes only from within itself.
function deleteAtEdge(caret, direction) {
  const { blocks } = transcript;
  const at = indexOfBlock(caret.id);
  const neighbour = blocks[at + direction];
  if (!hasWords(blocks[at])) {
    if (!moveToNeighbour(at, direction) && !moveToNeighbour(at, -direction)) return;
    change(blocks.toSpliced(at, 1), caret);
  } else if (neighbour && isEmpty(neighbour)) {
    change(blocks.toSpliced(at + direction, 1), caret);
  } else if (neighbour && hasWords(neighbour)) {
    const first = Math.min(at, at + direction);
    change(withJoin(blocks, first), caret);
    const { id, text } = transcript.blocks[first];
    placeCaret({ id, from: text.length - blocks[first + 1].text.trim().length });
  }
}

// Whether there is a paragraph in that direction.
function moveToNeighbour(at, direction) {
  const { blocks } = transcript;
  const others = direction > 0 ? blocks.slice(at + 1) : blocks.slice(0, at).reverse();
  const block = others.find((each) => !isHeading(each));
  if (block) placeCaret({ id: block.id, from: direction > 0 ? 0 : block.text.length });
  return Boolean(block);
}

function isAtEdge(caret, direction) {
  const edge = direction > 0 ? transcript.blocks[indexOfBlock(caret.id)].text.length : 0;
  return caret.from === edge && caret.to === edge;
}

main.addEventListener("beforeinput", (event) => {
  const type = event.inputType;
  const caret = currentCaret();
  const direction = type.endsWith("Backward") ? -1 : 1;
  caretBeforeInput = caret;
  if (type === "historyUndo") undo();
  else if (type === "historyRedo") redo();
  else if (!caret) return;
  else if (type === "insertParagraph" || type === "insertLineBreak") splitAtCaret(caret);
  else if (/^delete.*ward$/.test(type) && isAtEdge(caret, direction))
    deleteAtEdge(caret, direction);
  else if (!type.startsWith("format")) return;
  event.preventDefault();
});

main.addEventListener("keydown", (event) => {
  const caret = currentCaret();
  if (!caret || event.shiftKey || event.isComposing) return;
  const right = getComputedStyle(event.target).direction === "rtl" ? -1 : 1;
  const direction = { ArrowUp: -1, ArrowDown: 1, ArrowLeft: -right, ArrowRight: right }[event.key];
  if (!direction || !isAtEdge(caret, direction)) return;
  if (moveToNeighbour(indexOfBlock(caret.id), direction)) event.preventDefault();
});

main.addEventListener("input", takeInput);
main.addEventListener("paste", (event) => {
  if (!currentCaret()) return;
  event.preventDefault();
  insertText(event.clipboardData.getData("text/plain"));
});
main.addEventListener("drop", (event) => event.preventDefault()); // it would bring markup
main.addEventListener("compositionstart", () => {
  view.isComposing = true;
});
main.addEventListener("compositionend", () => {
  view.isComposing = false;
  setTimeout(draw); // by when the next syllable may have been started
});
