// Asks for the recording if it is missing, and warns of one that does not fit the transcript.

import { shortClock } from "./blocks.js";
import { byId, main } from "./file.js";
import { make } from "./markup.js";
import { player, secondsNow, seek, transcriptEnd } from "./player.js";

const SPARE_LENGTH_SECONDS = 2; // formats pad a recording differently
const LONGEST_SILENT_END_SECONDS = 60;
const MP3_HEADER_BYTES = 1 << 20; // a cover picture may come first
const MISSING = "The recording was not found, or this browser can't play it.";
const INEXACT =
  "This MP3 has a variable bit rate, so the sound may be seconds away from the word. " +
  "An M4A, Ogg or WAV copy is exact.";

const picker = byId("picker");
let chosenFile = null; // { name, isInexact, seconds }, where it is to go on from those seconds

// Where the page itself found the recording.
export function recordingAddress() {
  return player.readyState && !chosenFile ? player.currentSrc : null;
}

// One more place to look, after those that the page names.
export function alsoLookAt(address) {
  const source = make("source", { src: address });
  source.addEventListener("error", () => warn(MISSING));
  player.append(source);
  if (player.networkState === player.NETWORK_NO_SOURCE) player.load();
}

function warn(message) {
  byId("warning").hidden = !message;
  byId("warning-text").textContent = message;
}

function lengthWarning() {
  const length = player.duration;
  if (!Number.isFinite(length)) return "";
  const lasts = `${chosenFile?.name ?? "The recording"} lasts ${shortClock(length)}`;
  const expected = Number(main.dataset.duration);
  if (expected) {
    if (Math.abs(length - expected) <= SPARE_LENGTH_SECONDS) return "";
    return `${lasts}, but this transcript is of ${shortClock(expected)}. Is it the right file?`;
  }
  const isShort = length < transcriptEnd - SPARE_LENGTH_SECONDS;
  const isLong = chosenFile && length > transcriptEnd + LONGEST_SILENT_END_SECONDS;
  if (!isShort && !isLong) return "";
  return `${lasts}, but the transcript ends at ${shortClock(transcriptEnd)}. Is it the right file?`;
}

function seeksInexactly() {
  if (chosenFile) return chosenFile.isInexact;
  const sources = [...player.querySelectorAll("[data-inexact]")];
  return sources.some((source) => source.src === player.currentSrc);
}

// An encoder marks such a file with one of these names.
async function hasVariableBitRate(file) {
  if (file.type !== "audio/mpeg") return false;
  return /Xing|VBRI/.test(await file.slice(0, MP3_HEADER_BYTES).text());
}

function showRecording() {
  warn(lengthWarning() || (seeksInexactly() ? INEXACT : ""));
  document.body.classList.toggle("has-picture", player.videoWidth > 0);
  if (chosenFile) seek(chosenFile.seconds);
}

picker.addEventListener("change", async () => {
  const [file] = picker.files;
  if (!file) return;
  const isInexact = await hasVariableBitRate(file);
  chosenFile = { name: file.name, isInexact, seconds: secondsNow() };
  URL.revokeObjectURL(player.src);
  player.src = URL.createObjectURL(file);
  picker.value = ""; // so that the same file can be chosen again
  byId("choose-again").hidden = false;
});
for (const id of ["choose", "choose-again"]) {
  byId(id).addEventListener("click", () => picker.click());
}
byId("dismiss").addEventListener("click", () => warn(""));

player.addEventListener("loadedmetadata", showRecording);
player.addEventListener("error", () => {
  warn(chosenFile ? `This browser can't play ${chosenFile.name}.` : MISSING);
});

// The browser tries each source in turn, and may be through with them before this script runs.
const lastSource = player.querySelector("source:last-of-type");
lastSource?.addEventListener("error", () => warn(MISSING));
if (player.readyState) showRecording();
else if (!lastSource || player.networkState === player.NETWORK_NO_SOURCE) warn(MISSING);
