// What the browser stores, in IndexedDB, which writes at once and so outlasts a crash.
// Each key starts with the transcript's fingerprint, so nothing can land on another one:
//   [fingerprint, "order"]  { version, ids, isSaved, stamp }, for the corrected transcript
//   [fingerprint, id]       what differs from the file in that block
//   [fingerprint, "place"]  { version, seconds, speed, id, address }
//   ["off"]                 true, if the reader wants nothing stored

import { fingerprint, openedBlocks } from "./file.js";

const STORED_VERSION = 1;
const TABLE = "transcripts";
const OWN_KEYS = IDBKeyRange.bound([fingerprint], [fingerprint, []]);
const OWN_BLOCKS = IDBKeyRange.bound([fingerprint, 0], [fingerprint, Infinity]);

let database = null;
let storedBlocks = null; // by their ids, as they were last written, if that is known

// Gives whether the reader lets the browser store anything, and fails if it can't.
export async function openStorage() {
  const request = indexedDB.open("streamgen");
  request.onupgradeneeded = () => request.result.createObjectStore(TABLE);
  database = await new Promise((resolve, reject) => {
    request.onsuccess = () => resolve(request.result);
    request.onerror = () => reject(request.error);
  });
  const [isOff] = await transact("readonly", (table) => [table.get(["off"])]);
  return !isOff;
}

// Gives { blocks, isSaved, stamp }, or null if there are no corrections.
export async function readCorrections() {
  const [order, changes] = await transact("readonly", (table) => [
    table.get([fingerprint, "order"]),
    table.getAll(OWN_BLOCKS),
  ]);
  storedBlocks = null;
  if (!order) return null;
  if (order.version !== STORED_VERSION) throw new Error("A later page stored these corrections.");
  const changed = new Map(changes.map((each) => [each.id, { ...openedBlocks[each.id], ...each }]));
  const blocks = order.ids.map((id) => changed.get(id) ?? openedBlocks[id]).filter(Boolean);
  return { blocks, isSaved: order.isSaved, stamp: order.stamp };
}

// Writes only the blocks that have changed since last time, so a key costs little in a long text.
export async function writeCorrections({ blocks, isSaved, stamp }) {
  const before = storedBlocks;
  storedBlocks = new Map(blocks.map((block) => [block.id, block]));
  try {
    await transact("readwrite", (table) => {
      if (!before) table.delete(OWN_BLOCKS);
      for (const id of before?.keys() ?? []) {
        if (!storedBlocks.has(id)) table.delete([fingerprint, id]);
      }
      for (const block of blocks) {
        const last = before ? before.get(block.id) : openedBlocks[block.id];
        if (block !== last) table.put(differences(block), [fingerprint, block.id]);
      }
      const ids = [...storedBlocks.keys()];
      table.put({ version: STORED_VERSION, ids, isSaved, stamp }, [fingerprint, "order"]);
    });
  } catch (error) {
    storedBlocks = null;
    throw error;
  }
}

function differences(block) {
  const opened = openedBlocks[block.id] ?? {};
  const fields = Object.entries(block).filter(([name, value]) => value !== opened[name]);
  return { id: block.id, ...Object.fromEntries(fields) };
}

export async function readBookmark() {
  const [bookmark] = await transact("readonly", (table) => [table.get([fingerprint, "place"])]);
  return bookmark?.version === STORED_VERSION ? bookmark : null;
}

export function writeBookmark(bookmark, ofFingerprint) {
  return transact("readwrite", (table) => {
    table.put({ version: STORED_VERSION, ...bookmark }, [ofFingerprint, "place"]);
  });
}

export function clearThisTranscript() {
  storedBlocks = null;
  return transact("readwrite", (table) => {
    table.delete(OWN_KEYS);
  });
}

export function clearAllTranscripts() {
  storedBlocks = null;
  return transact("readwrite", (table) => {
    table.delete(IDBKeyRange.upperBound(["off"], true)); // a fingerprint starts with a digit
  });
}

export function writeWhetherOn(isOn) {
  return transact("readwrite", (table) => {
    table.put(!isOn, ["off"]);
  });
}

// Gives the results of the requests that `use` returns, once all that it did has been done.
function transact(mode, use) {
  return new Promise((resolve, reject) => {
    const transaction = database.transaction(TABLE, mode);
    const requests = use(transaction.objectStore(TABLE)) ?? [];
    transaction.oncomplete = () => resolve(requests.map((request) => request.result));
    transaction.onabort = () => reject(transaction.error);
    transaction.commit(); // now, in case the page is about to close
  });
}
