// Buttons that copy an element's text, or what a URL gives.
"use strict";

async function textToCopy({ copy, copyFrom }) {
  if (copy) return document.querySelector(copy).textContent;
  const response = await fetch(copyFrom, { redirect: "error" });
  if (!response.ok) throw new Error(response.statusText);
  return response.text();
}

async function copy(button) {
  const label = (button.dataset.label ??= button.textContent);
  try {
    const coming = textToCopy(button.dataset);
    if (navigator.clipboard) {
      // Safari allows writing only during the click, so the clipboard is handed a promise.
      const blob = coming.then((text) => new Blob([text], { type: "text/plain" }));
      await Promise.all([blob, navigator.clipboard.write([new ClipboardItem({ "text/plain": blob })])]);
    } else {
      const text = await coming;
      // Browsers offer the clipboard only to https and localhost.
      const write = (event) => {
        event.clipboardData.setData("text/plain", text);
        event.preventDefault();
      };
      document.addEventListener("copy", write, { once: true });
      if (!document.execCommand("copy")) throw new Error("refused");
    }
    button.textContent = "Copied";
  } catch {
    button.textContent = "Could not copy";
  }
  setTimeout(() => (button.textContent = label), 2000);
}

document.addEventListener("click", ({ target }) => {
  if (target.matches("[data-copy], [data-copy-from]")) copy(target);
});
