// Switches between listening and correcting, and leads to the words that need checking.

import { isHeading, isOpenGap } from "./blocks.js";
import { caretAround, currentCaret, placeCaret, placeOfCaret } from "./caret.js";
import { byId } from "./file.js";
import { currentPlace, elementAt, goTo, idOfTopBlock, isInView, playFrom } from "./following.js";
import { doubtBeyond } from "./places.js";
import { blockWithId, onChange, transcript } from "./transcript.js";
import { redo, undo } from "./typing.js";
import { draw, elementOf, view } from "./view.js";

export function toggleCorrecting() {
  if (byId("correct").disabled) return;
  const spoken = currentPlace();
  const place = spoken && isInView(elementAt(spoken)) ? spoken : { id: idOfTopBlock(), index: 0 };
  const anchor = elementAt(place) ?? elementOf(place.id);
  const top = anchor?.getBoundingClientRect().top;

  if (document.activeElement.isContentEditable) {
    document.activeElement.blur();
    getSelection().removeAllRanges();
  }
  view.isCorrecting = !view.isCorrecting;
  document.body.classList.toggle("correcting", view.isCorrecting);
  byId("correct").textContent = view.isCorrecting ? "Done" : "Correct";
  draw();

  // Every paragraph now shows its name or hides it, and the reader's line is to stay where it was.
  if (anchor?.isConnected && scrollY) scrollBy(0, anchor.getBoundingClientRect().top - top);
  const block = blockWithId(place.id);
  if (view.isCorrecting && block && !isHeading(block) && matchMedia("(hover: hover)").matches) {
    placeCaret({ id: place.id, from: caretAround(place).from });
  }
}

export function goToDoubt(direction) {
  const caret = currentCaret();
  const place = doubtBeyond(caret ? placeOfCaret(caret) : currentPlace(), direction);
  if (!place) return;
  goTo(place);
  if (view.isCorrecting) placeCaret(caretAround(place));
}

export function playFromCaret() {
  const caret = currentCaret();
  if (caret) playFrom(placeOfCaret(caret));
}

function showTools() {
  const { blocks } = transcript;
  const hasShading = blocks.some((block) => block.words?.some((word) => word.isDoubtful));
  byId("legend").hidden &&= !hasShading; // once shown it stays, or the text would jump
  byId("previous-doubt").disabled = byId("next-doubt").disabled =
    !hasShading && !blocks.some(isOpenGap);
  byId("undo").disabled = !transcript.undoable.length;
  byId("redo").disabled = !transcript.redoable.length;
}

byId("correct").addEventListener("click", toggleCorrecting);
byId("previous-doubt").addEventListener("click", () => goToDoubt(-1));
byId("next-doubt").addEventListener("click", () => goToDoubt(1));
byId("undo").addEventListener("click", undo);
byId("redo").addEventListener("click", redo);

// The caret stays in the text when a button is pressed, and so a phone's keyboard stays open.
byId("bar").addEventListener("mousedown", (event) => {
  if (event.target.closest("button, video")) event.preventDefault();
});

byId("correct").textContent = "Correct";
byId("legend").hidden = true;
showTools();
onChange(showTools);
