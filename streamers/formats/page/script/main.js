// The page's script. Each module sets up its own part of the page when it is imported.

// This comes first, since it reads the page before anything changes it.
import { byId } from "./file.js";
import { restoreBookmark } from "./bookmark.js";
import { mayStore, restoreCorrections } from "./keeping.js";
import { openStorage } from "./storage.js";
import "./correcting.js";
import "./speakers.js";
import "./quotes.js";
import "./keys.js";

for (const button of document.querySelectorAll("[data-opens]")) {
  button.addEventListener("click", () => {
    button.closest("dialog")?.close();
    byId(button.dataset.opens).showModal();
  });
}
for (const dialog of document.querySelectorAll("dialog")) {
  dialog.querySelector(".close").addEventListener("click", () => dialog.close());
}
document.body.classList.add("has-script");

try {
  const isOn = await openStorage();
  await restoreCorrections();
  await restoreBookmark();
  mayStore.checked = isOn;
  mayStore.disabled = false;
} catch (error) {
  console.warn(error); // the page works without storage, and says that corrections are not kept
}
byId("correct").disabled = false;
