// Messages on top of the App.

const LOOK = "font: 16px sans-serif; color: white; padding: 12px 20px; border: 0;";

/** Show `text` in a bar at the top until it is clicked. An empty text takes the bar away. */
export function notify(text) {
  document.getElementById("aoi-notice")?.remove();
  if (!text) return;
  const bar = document.createElement("div");
  Object.assign(bar, { id: "aoi-notice", role: "alert", textContent: text });
  bar.style.cssText = `${LOOK} position: fixed; top: 0; left: 25%; right: 25%; z-index: 1000000;
    background: #b3261e; text-align: center; cursor: pointer;`;
  bar.addEventListener("click", () => bar.remove());
  document.body.append(bar);
}

/** Show `text` in a dialog that cannot be closed, so that nothing more is edited in vain. */
export function block(text) {
  const dialog = document.createElement("dialog");
  Object.assign(dialog, { id: "aoi-blocked", textContent: text });
  dialog.style.cssText = `${LOOK} margin: auto; background: #b3261e;`;
  dialog.addEventListener("close", () => dialog.showModal());
  window.addEventListener("keydown", (event) => event.stopImmediatePropagation(), true);
  document.body.append(dialog);
  dialog.showModal();
}
