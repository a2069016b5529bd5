// The dialog that gives a paragraph to another speaker, or renames its speaker everywhere.

import { onOneLine } from "./blocks.js";
import { placeCaret } from "./caret.js";
import { speakersOf, voiceOf, withName, withSpeaker } from "./edits.js";
import { byId, main } from "./file.js";
import { make } from "./markup.js";
import { blockWithId, change, indexOfBlock, transcript } from "./transcript.js";
import { idAround, view } from "./view.js";

let askedId = null; // of the paragraph

function askForSpeaker(id) {
  askedId = id;
  const { speaker } = blockWithId(id);
  byId("known-speakers").replaceChildren(...speakersOf(transcript.blocks).map(speakerButton));
  byId("new-speaker").value = "";
  byId("rename").hidden = !speaker;
  byId("old-name").textContent = byId("new-name").value = speaker ?? "";
  byId("speakers").showModal();
}

function speakerButton(name) {
  const colour = `voice-${voiceOf(transcript.blocks, name)}`;
  const button = make("button", { type: "button", class: colour, dir: "auto" }, name);
  button.ariaPressed = name === blockWithId(askedId).speaker;
  button.addEventListener("click", () => giveTo(name));
  return button;
}

function giveTo(name) {
  answer(name, withSpeaker(transcript.blocks, indexOfBlock(askedId), name));
}

function renameTo(name) {
  answer(name, withName(transcript.blocks, blockWithId(askedId).speaker, name));
}

function answer(name, blocks) {
  byId("speakers").close();
  const caret = { id: askedId, from: 0 };
  if (name !== blockWithId(askedId).speaker) change(blocks, caret);
  if (matchMedia("(hover: hover)").matches) placeCaret(caret); // a phone would raise its keyboard
}

function onName(input, use) {
  input.form.addEventListener("submit", (event) => {
    event.preventDefault();
    // Markdown reads a colon after a name as no part of it.
    const name = onOneLine(input.value)
      .replace(/[\s:]+$/, "")
      .trim();
    if (name) use(name);
  });
}

onName(byId("new-speaker"), giveTo);
onName(byId("new-name"), renameTo);
main.addEventListener("click", ({ target }) => {
  if (view.isCorrecting && target.matches("b")) askForSpeaker(idAround(target));
});
main.addEventListener("keydown", (event) => {
  if (event.key !== "Enter" || !event.target.matches("b")) return;
  event.preventDefault();
  askForSpeaker(idAround(event.target));
});
