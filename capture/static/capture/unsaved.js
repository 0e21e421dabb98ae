// Keeps an admin form's unsaved input: the browser asks before it is left, and it is sent only while the login holds.
"use strict";
{
  const { method, probe } = document.currentScript.dataset;
  // A form that came back from a POST, such as a preview, shows input that was not saved.
  const cameBack = method === "POST";

  // The id of the template that says why a form cannot be sent now, if there is a reason.
  function obstacle() {
    const request = new XMLHttpRequest();
    request.open("HEAD", probe, false); // Synchronous, since a submit event cannot wait.
    try {
      request.send();
    } catch {
      return "unreachable";
    }
    if (request.status >= 500) return "unreachable";
    return request.status === 200 && new URL(request.responseURL).pathname === probe ? null : "logged-out";
  }

  window.addEventListener("pageshow", () => {
    const form = document.querySelector("#content-main > form[id$=_form]");
    if (!form) return;
    const entered = () => String(new URLSearchParams([...new FormData(form)].filter(([name]) => name !== "csrfmiddlewaretoken")));
    const atFirst = entered();
    let isSent = false, notice;
    form.addEventListener("submit", (event) => {
      if (isSent) return; // A double click.
      const id = obstacle();
      notice?.remove();
      isSent = !id;
      if (isSent) return;
      event.preventDefault();
      notice = document.getElementById(id).content.firstElementChild.cloneNode(true);
      form.before(notice);
      notice.scrollIntoView({ block: "center" });
    });
    window.onbeforeunload = (event) => {
      if (!isSent && (cameBack || entered() !== atFirst)) event.preventDefault();
    };
  }, { once: true });
}
