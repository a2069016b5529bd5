// Keeps the reader's place over a reload: the time, the speed, and how far they have scrolled.

import { fingerprint } from "./file.js";
import { blockBeingRead, reveal } from "./following.js";
import { mayStore } from "./keeping.js";
import { player, secondsNow, seek, setSpeed } from "./player.js";
import { alsoLookAt, recordingAddress } from "./recording.js";
import { readBookmark, writeBookmark } from "./storage.js";
import { elementOf } from "./view.js";

let address = null; // at which the page that this one was saved from found the recording
let keptSecond = null;

export async function restoreBookmark() {
  const bookmark = await readBookmark();
  if (!bookmark) return;
  address = bookmark.address;
  if (address) alsoLookAt(address);
  setSpeed(bookmark.speed);
  if (bookmark.seconds) seek(bookmark.seconds);
  if (elementOf(bookmark.id)) reveal(elementOf(bookmark.id), "start");
}

// A saved page lands among the downloads. It gets no path of this machine, since it may be handed
// over, so only this browser is told where its recording is.
export function handOnBookmark(savedFingerprint) {
  if (!mayStore.checked) return;
  writeBookmark({ ...bookmarkNow(), id: null, address: recordingAddress() }, savedFingerprint);
}

function bookmarkNow() {
  const id = scrollY ? blockBeingRead() : null;
  return { seconds: secondsNow(), speed: player.playbackRate, id, address };
}

function keepBookmark() {
  keptSecond = Math.floor(secondsNow());
  if (!mayStore.checked) return;
  history.scrollRestoration = "manual"; // the heights that the browser goes by are only guesses
  writeBookmark(bookmarkNow(), fingerprint);
}

for (const type of ["jump", "pause", "ratechange"]) player.addEventListener(type, keepBookmark);
player.addEventListener("timeupdate", () => {
  if (Math.floor(secondsNow()) !== keptSecond) keepBookmark();
});
addEventListener("scrollend", keepBookmark);
