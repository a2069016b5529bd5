// Holds the transcript as it is now, and the steps that can be undone and redone.

import { openedBlocks } from "./file.js";

const MOST_STEPS = 1000;

export const transcript = { blocks: openedBlocks, undoable: [], redoable: [] };
const changeListeners = [];

export function onChange(listener) {
  changeListeners.push(listener);
}

export function indexOfBlock(id) {
  return transcript.blocks.findIndex((block) => block.id === id);
}

export function blockWithId(id) {
  return transcript.blocks[indexOfBlock(id)];
}

// Starts a step that can be undone. The caret is where it was before.
export function change(blocks, caret = null) {
  transcript.undoable.push({ blocks: transcript.blocks, caret });
  if (transcript.undoable.length > MOST_STEPS) transcript.undoable.shift();
  continueChange(blocks);
}

export function continueChange(blocks) {
  transcript.redoable = [];
  setBlocks(blocks);
}

// Takes the last step of one list, and leaves the way back in the other. Gives that step's caret.
export function takeStep(from, to, caret) {
  const step = from.pop();
  if (!step) return null;
  to.push({ blocks: transcript.blocks, caret });
  setBlocks(step.blocks);
  return step.caret;
}

function setBlocks(blocks) {
  transcript.blocks = blocks;
  for (const listener of changeListeners) listener();
}
