// Marks the word that is spoken, and keeps it in view unless the reader has scrolled away.

import { byId, main } from "./file.js";
import { placeAtTime, placeBeyond, spokenAt } from "./places.js";
import { play, player, secondsNow, seek } from "./player.js";
import { onChange } from "./transcript.js";
import { idAround, speechOf, view } from "./view.js";

const LINGER_SECONDS = 1; // a word stays marked this long into a pause
const TYPING_MILLISECONDS = 4000; // the page holds still this long after the caret has moved
const LINE_PIXELS = 24; // of a long word or a gap, only the first line need be in view
const SETTLING_FRAMES = 4; // paragraphs get their true height only once they are near the window

const bar = byId("bar");
let marked = null;
let chosenPlace = null; // the one last gone to, which may share its time with others
let isFollowing = true;
let holdStillUntil = 0;
let settling = null; // what has just been scrolled to

export function currentPlace() {
  if (!secondsNow() && !chosenPlace) return null; // nothing has been heard yet
  const place = placeAtTime(secondsNow());
  return place && spokenAt(chosenPlace)?.start === spokenAt(place).start ? chosenPlace : place;
}

export function elementAt(place) {
  const speech = place && speechOf(place.id);
  return speech?.children[place.index] ?? speech ?? null; // a gap is empty while correcting
}

export function goTo(place) {
  if (!spokenAt(place)) return;
  chosenPlace = place;
  seek(spokenAt(place).start);
}

export function playFrom(place) {
  goTo(place);
  play();
}

export function stepWord(direction) {
  goTo(placeBeyond(currentPlace(), direction, () => true));
}

export function stepParagraph(direction) {
  const from = currentPlace();
  goTo(placeBeyond(from, direction, (block, index) => index === 0 && block.id !== from?.id));
}

export function returnToSpokenWord() {
  isFollowing = true;
  holdStillUntil = 0;
  markSpokenWord();
}

// The id of the first block in the window, if the reader has left the spoken word.
export function blockBeingRead() {
  return isFollowing && currentPlace() ? null : (idOfTopBlock() ?? null);
}

export function idOfTopBlock() {
  const top = topOfText();
  const element = [...main.children].find((each) => each.getBoundingClientRect().bottom > top);
  return element && idAround(element);
}

export function isInView(element) {
  const box = element.getClientRects()[0];
  return Boolean(box) && box.top >= topOfText() - 1 && box.top + LINE_PIXELS <= innerHeight;
}

// Scrolls to something, and so away from the spoken word unless that is near.
export function reveal(element, block = "center") {
  isFollowing = element === elementAt(currentPlace());
  if (block === "center" && !settling && isInView(element)) return;
  element.scrollIntoView({ block });
  if (!settling) requestAnimationFrame(settle);
  settling = { element, block, frames: SETTLING_FRAMES };
}

function settle() {
  settling.element.scrollIntoView({ block: settling.block });
  if (--settling.frames > 0) {
    requestAnimationFrame(settle);
  } else {
    settling = null;
    noteScroll();
  }
}

function topOfText() {
  return bar.getBoundingClientRect().bottom;
}

function markSpokenWord() {
  const place = currentPlace();
  const element = elementAt(place);
  const isSpoken = element && secondsNow() <= spokenAt(place).end + LINGER_SECONDS;
  if (marked !== element || !isSpoken) marked?.removeAttribute("aria-current");
  if (isSpoken && !element.ariaCurrent) element.ariaCurrent = "true";
  marked = element;
  const mayScroll = isFollowing && performance.now() >= holdStillUntil;
  if (element && mayScroll && element !== settling?.element) reveal(element);
  byId("return").hidden = !element || isFollowing || isInView(element);
}

function markEachFrame() {
  markSpokenWord();
  if (!player.paused) requestAnimationFrame(markEachFrame);
}

function noteScroll() {
  if (settling) return;
  isFollowing = !marked || isInView(marked);
  byId("return").hidden = isFollowing;
}

function holdStill() {
  holdStillUntil = performance.now() + TYPING_MILLISECONDS;
}

// Turning a phone moves every word, and the bar's height decides what it hides.
function noteResize() {
  document.documentElement.style.scrollPaddingTop = `${bar.offsetHeight}px`;
  if (!document.activeElement.isContentEditable) markSpokenWord();
}

main.addEventListener("click", ({ target }) => {
  const id = idAround(target);
  if (target.matches("button")) {
    playFrom({ id, index: 0 });
  } else if (target.matches("[data-start]") && !view.isCorrecting && getSelection().isCollapsed) {
    playFrom({ id, index: [...target.parentElement.children].indexOf(target) });
  }
});
byId("return").addEventListener("click", returnToSpokenWord);
player.addEventListener("play", markEachFrame);
player.addEventListener("timeupdate", markSpokenWord);
player.addEventListener("jump", returnToSpokenWord);
addEventListener("scroll", noteScroll);
addEventListener("resize", noteResize);
new ResizeObserver(noteResize).observe(bar);
document.addEventListener("selectionchange", () => {
  if (document.activeElement.isContentEditable || !getSelection().isCollapsed) holdStill();
});
onChange(() => {
  holdStill();
  markSpokenWord();
});
