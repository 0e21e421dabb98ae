// Keeps an admin form's unsaved input: the browser asks before it is left, and it is sent only while its page still opens.
"use strict";
{
  const { method } = document.currentScript.dataset;
  // A form that came back from a POST, such as a preview, shows input that was not saved.
  const cameBack = method === "POST";

  // The id of the template that says why a form cannot be sent now, if there is a reason.
  async function obstacle() {
    try {
      const answer = await fetch(location.href, { method: "HEAD", redirect: "manual", cache: "no-store", signal: AbortSignal.timeout(30_000) });
      if (answer.type === "opaqueredirect") return "logged-out";
      return answer.ok ? null : [403, 404].includes(answer.status) ? "gone" : "unreachable";
    } catch {
      return "unreachable";
    }
  }

  window.addEventListener("pageshow", () => {
    const form = document.querySelector("#content-main > form[id$=_form]");
    if (!form) return;
    // A page can list more roles than Django takes fields in one request.
    form.addEventListener("formdata", ({ formData }) => {
      for (const select of form.querySelectorAll("[data-sent-if-changed]")) {
        if (select.selectedOptions[0].defaultSelected) formData.delete(select.name);
      }
    });
    const entered = () => JSON.stringify([
      [...new FormData(form)].filter(([name]) => name !== "csrfmiddlewaretoken"),
      // Django selects the options of a "Chosen" box only when the form is sent.
      [...form.querySelectorAll(".selector-chosen option")].map((option) => option.value),
    ]);
    const atFirst = entered();
    let isChecking = false, isSent = false, notice;
    // A submit event cannot wait, so the first is cancelled and the form is submitted again after the check.
    form.addEventListener("submit", async (event) => {
      if (isSent) return; // If this is a second click, the server acts only once.
      event.preventDefault();
      if (isChecking) return;
      isChecking = true;
      const id = await obstacle();
      isChecking = false;
      notice?.remove();
      isSent = !id;
      if (isSent) return form.requestSubmit(event.submitter);
      notice = document.getElementById(id).content.firstElementChild.cloneNode(true);
      form.before(notice);
      notice.scrollIntoView({ block: "center" });
    });
    window.onbeforeunload = (event) => {
      if (!isSent && (cameBack || entered() !== atFirst)) event.preventDefault();
    };
  }, { once: true });
}
