// The page's keys. head.html lists them for the reader.

import { goToDoubt, playFromCaret, toggleCorrecting } from "./correcting.js";
import { byId } from "./file.js";
import { returnToSpokenWord, stepParagraph, stepWord } from "./following.js";
import { playOrPause, skip, stepSpeed } from "./player.js";
import { savePage } from "./saving.js";
import { redo, undo } from "./typing.js";

const IS_APPLE = /Mac|iPhone|iPad/.test(navigator.platform);

// These type nothing, so they work in the text too.
const KEYS_ANYWHERE = {
  Escape: playOrPause,
  F1: () => skip(-1),
  F2: () => skip(1),
  F3: () => stepSpeed(-1),
  F4: () => stepSpeed(1),
  F8: () => goToDoubt(1),
  "Shift+F8": () => goToDoubt(-1),
  "Ctrl+Enter": playFromCaret,
  "Ctrl+e": toggleCorrecting,
  "Ctrl+s": savePage,
  "Ctrl+z": undo,
  "Ctrl+Shift+z": redo,
  "Ctrl+y": redo,
};

const KEYS_OUTSIDE_TEXT = {
  " ": playOrPause,
  ArrowLeft: () => stepWord(-1),
  ArrowRight: () => stepWord(1),
  k: () => stepParagraph(-1),
  j: () => stepParagraph(1),
  b: () => skip(-1),
  f: () => skip(1),
  "-": () => stepSpeed(-1),
  "+": () => stepSpeed(1),
  "=": () => stepSpeed(1),
  n: () => goToDoubt(1),
  p: () => goToDoubt(-1),
  "Shift+n": () => goToDoubt(-1),
  w: returnToSpokenWord,
  e: toggleCorrecting,
  "?": () => byId("help").showModal(),
};

function nameOfKey({ key, code, ctrlKey, metaKey, shiftKey }) {
  const command = (IS_APPLE ? metaKey : ctrlKey) ? "Ctrl+" : "";
  if (/^[^\p{L}\s]$/u.test(key)) return command + key; // a keyboard may need Shift for a sign
  let name = key.length === 1 ? key.toLowerCase() : key;
  // On a Greek or a Russian keyboard, a letter goes by where its key lies.
  if (/^[^ -~]$/.test(name) && code.startsWith("Key")) name = code.at(-1).toLowerCase();
  return command + (shiftKey ? "Shift+" : "") + name;
}

addEventListener("keydown", (event) => {
  if (event.altKey || (IS_APPLE ? event.ctrlKey : event.metaKey) || event.isComposing) return;
  if (event.defaultPrevented || document.querySelector("dialog[open]")) return;
  const name = nameOfKey(event);
  const action =
    KEYS_ANYWHERE[name] ?? (!event.target.isContentEditable && KEYS_OUTSIDE_TEXT[name]);
  if (!action) return;
  event.preventDefault();
  action();
});

if (IS_APPLE) {
  for (const key of document.querySelectorAll("kbd")) {
    key.textContent = key.textContent.replace("Ctrl", "⌘");
  }
}
