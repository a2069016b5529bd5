// Finds words by their time and by their order. A place is { id, index }: a block's word or gap.

import { isOpenGap, spokenIn } from "./blocks.js";
import { blockWithId, indexOfBlock, transcript } from "./transcript.js";

const SLACK_SECONDS = 0.005; // a player may stop just short of the time that it was given

// The word or the gap, unless a correction has taken it away.
export function spokenAt(place) {
  const block = place && blockWithId(place.id);
  return block ? spokenIn(block)[place.index] : undefined;
}

// The last word that has started by this time, if any has. People on separate channels talk at
// once, so the order of time is not always that of the text.
export function placeAtTime(seconds) {
  const hasStarted = (word) => word.start <= seconds + SLACK_SECONDS;
  let [place, latest] = [null, -Infinity];
  for (const block of transcript.blocks) {
    const spoken = spokenIn(block);
    if (!spoken.length || !hasStarted(spoken[0])) continue;
    const index = spoken.findLastIndex(hasStarted);
    if (spoken[index].start >= latest) {
      place = { id: block.id, index };
      latest = spoken[index].start;
    }
  }
  return place;
}

// The nearest place in this direction that passes the test. From nowhere, it starts at that end.
export function placeBeyond(from, direction, passes) {
  const { blocks } = transcript;
  const end = direction > 0 ? 0 : blocks.length - 1;
  for (let at = from ? indexOfBlock(from.id) : end; blocks[at]; at += direction) {
    const block = blocks[at];
    const isBeyond = (index) => block.id !== from?.id || (index - from.index) * direction > 0;
    const found = [...spokenIn(block).keys()].filter(
      (each) => isBeyond(each) && passes(block, each),
    );
    if (found.length) return { id: block.id, index: direction > 0 ? found[0] : found.at(-1) };
  }
  return null;
}

// After the last doubtful word or gap comes the first again.
export function doubtBeyond(from, direction) {
  const isDoubt = (block, index) => isOpenGap(block) || block.words[index].isDoubtful;
  return placeBeyond(from, direction, isDoubt) ?? placeBeyond(null, direction, isDoubt);
}
