// Keeps corrections over a reload, and says whether they are saved.

import { byId, openedBlocks } from "./file.js";
import {
  clearAllTranscripts,
  clearThisTranscript,
  readCorrections,
  writeCorrections,
  writeWhetherOn,
} from "./storage.js";
import { change, continueChange, onChange, transcript } from "./transcript.js";

export const mayStore = byId("may-store");
let savedBlocks = openedBlocks; // those that are in a file
let keptBlocks = openedBlocks; // those that a reload would bring back
let writesUnderWay = 0;
let lastStamp = null; // of the stored corrections that this tab last wrote or read

export async function restoreCorrections() {
  const stored = await readCorrections();
  if (stored) continueChange(takenOver(stored));
}

export function noteSaved() {
  savedBlocks = transcript.blocks;
  keepCorrections();
}

function takenOver({ blocks, isSaved, stamp }) {
  lastStamp = stamp;
  keptBlocks = blocks;
  if (isSaved) savedBlocks = blocks;
  return blocks;
}

// Another tab may have gone on with this transcript, or have cleared it.
async function catchUp() {
  const before = transcript.blocks;
  const stored = await readCorrections();
  if (transcript.blocks !== before) return;
  if (!stored) keptBlocks = openedBlocks;
  else if (stored.stamp !== lastStamp) change(takenOver(stored));
  showStatus();
}

async function keepCorrections() {
  if (!mayStore.checked) return showStatus();
  const { blocks } = transcript;
  lastStamp = Math.random();
  writesUnderWay++;
  showStatus();
  try {
    if (isShown(openedBlocks)) await clearThisTranscript();
    else await writeCorrections({ blocks, isSaved: !isUnsaved(), stamp: lastStamp });
    keptBlocks = blocks;
  } catch (error) {
    console.warn(error); // as when the disk is full. The status says that they are not kept.
  }
  writesUnderWay--;
  showStatus();
}

function isShown(blocks) {
  const shown = transcript.blocks;
  return blocks.length === shown.length && blocks.every((block, at) => block === shown[at]);
}

function isUnsaved() {
  return !isShown(openedBlocks) && !isShown(savedBlocks);
}

function statusText() {
  if (isShown(openedBlocks)) return "";
  const isKept = writesUnderWay > 0 || isShown(keptBlocks);
  if (isUnsaved()) return isKept ? "Not saved. Kept in this browser." : "Not saved, and not kept.";
  return isKept ? "Saved. Also kept in this browser." : "Saved.";
}

function showStatus() {
  const text = statusText();
  if (byId("status").textContent !== text) byId("status").textContent = text;
  document.body.classList.toggle("corrected", text !== "");
  document.body.classList.toggle("unsaved", isUnsaved());
}

// The corrections go from the page too, but as a step that can be undone.
function discard(clearStorage) {
  if (!isShown(openedBlocks)) change(openedBlocks);
  keptBlocks = openedBlocks;
  byId("storage").close();
  if (!mayStore.disabled) clearStorage();
}

onChange(() => {
  if (transcript.blocks === keptBlocks && !writesUnderWay) showStatus();
  else keepCorrections();
});
addEventListener("focus", () => {
  if (mayStore.checked) catchUp();
});
addEventListener("beforeunload", (event) => {
  if (isUnsaved() && !isShown(keptBlocks)) event.preventDefault();
});
mayStore.addEventListener("change", () => {
  writeWhetherOn(mayStore.checked);
  if (!mayStore.checked) clearThisTranscript();
  keptBlocks = openedBlocks;
  keepCorrections();
});
byId("clear").addEventListener("click", () => discard(clearThisTranscript));
byId("clear-all").addEventListener("click", () => {
  const question = "Discard the unsaved corrections of every transcript in this browser?";
  if (confirm(question)) discard(clearAllTranscripts);
});
