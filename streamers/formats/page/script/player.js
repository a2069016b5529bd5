// The player's controls. They are the page's own, since the browser's swallow the page's keys.

import { shortClock, spokenIn } from "./blocks.js";
import { byId, openedBlocks } from "./file.js";

const SKIP_SECONDS = 3;

export const player = byId("recording");
export const transcriptEnd = openedBlocks.reduce(
  (end, block) => Math.max(end, spokenIn(block).at(-1)?.end ?? 0),
  0,
);
const slider = byId("slider");
const speeds = byId("speed");
let soughtSeconds = 0;

// Without a recording, the text still goes to where it was sent.
export function secondsNow() {
  return player.readyState ? player.currentTime : soughtSeconds;
}

export function play() {
  if (player.networkState === player.NETWORK_NO_SOURCE) return; // the page already says so
  player.play().catch(() => {}); // as when it is paused before it has started
}

export function playOrPause() {
  if (player.paused) play();
  else player.pause();
}

export function seek(seconds) {
  player.currentTime = soughtSeconds = Math.max(0, seconds);
  player.dispatchEvent(new Event("jump")); // unlike "seeking": at once, and also with no recording
}

export function skip(direction) {
  seek(secondsNow() + direction * SKIP_SECONDS);
}

export function setSpeed(speed) {
  player.defaultPlaybackRate = player.playbackRate = speed;
  speeds.value = speed;
}

export function stepSpeed(direction) {
  const option = speeds.options[speeds.selectedIndex + direction];
  if (option) setSpeed(Number(option.value));
}

function showTime() {
  const length = Number.isFinite(player.duration) ? player.duration : transcriptEnd;
  slider.max = length;
  slider.value = secondsNow();
  slider.style.setProperty("--played", `${(100 * secondsNow()) / (length || 1)}%`);
  slider.ariaValueText = byId("time").textContent = shortClock(secondsNow());
  byId("length").textContent = shortClock(length);
}

function showWhetherPlaying() {
  byId("play").classList.toggle("playing", !player.paused);
  byId("play").ariaLabel = player.paused ? "Play" : "Pause";
}

for (const type of ["timeupdate", "jump", "durationchange"]) {
  player.addEventListener(type, showTime);
}
for (const type of ["play", "pause", "emptied"]) player.addEventListener(type, showWhetherPlaying);
player.addEventListener("click", playOrPause);
byId("play").addEventListener("click", playOrPause);
byId("back").addEventListener("click", () => skip(-1));
slider.addEventListener("input", () => seek(slider.valueAsNumber));
speeds.addEventListener("change", () => setSpeed(Number(speeds.value)));

player.controls = false;
showTime();
