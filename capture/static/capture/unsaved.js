// Has the browser ask before a button or a link leaves an admin form that holds unsaved input.
"use strict";
{
  // A form that came back from a POST, such as a preview, shows input that was not saved.
  const cameBack = document.currentScript.dataset.method === "POST";
  window.addEventListener("pageshow", () => {
    const form = document.querySelector("#content-main > form[id$=_form]");
    if (!form) return;
    const entered = () => String(new URLSearchParams(new FormData(form)));
    const atFirst = entered();
    let isSent = false;
    form.addEventListener("submit", () => (isSent = true));
    window.onbeforeunload = (event) => {
      if (!isSent && (cameBack || entered() !== atFirst)) event.preventDefault();
    };
  }, { once: true });
}
