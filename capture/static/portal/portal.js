// Every page works without this file.
"use strict";

document.documentElement.classList.add("scripted");
{
  const zone = Intl.DateTimeFormat().resolvedOptions().timeZone;
  const reach = isSecureContext && top !== self ? "samesite=none; secure; partitioned" : "samesite=lax";
  // The server drew this page without knowing the zone, so live.js fetches it again at once.
  document.documentElement.toggleAttribute("data-stale", !document.cookie.includes(`capture_portal_zone=${zone}`));
  document.cookie = `capture_portal_zone=${zone}; path=/portal/; max-age=31536000; ${reach}`;
}

document.addEventListener("change", ({ target }) => {
  if (target.matches("[data-submits]")) target.form.requestSubmit();
  if (target.matches("[name=event_types]")) target.form.elements.receives.value = "some";
  if (target.matches("[name=receives][value=all]")) for (const box of target.form.querySelectorAll("[name=event_types]")) box.checked = false;
});

// Once the link has ended, Back cannot show the form again. So it stays on the screen, with what was typed.
document.addEventListener("submit", async (event) => {
  const form = event.target, notice = form.querySelector("#link-ended");
  if (!notice) return;
  event.preventDefault();
  const answer = await fetch(form.action, { method: "HEAD" }).catch(() => null);
  notice.hidden = answer?.status !== 410;
  if (notice.hidden) form.submit();
  else notice.scrollIntoView({ block: "center" });
});

// After Back, a browser shows the choice that led away from this page, and not the one that its list or count is for.
addEventListener("pageshow", ({ persisted }) => {
  if (persisted) document.querySelector(".filters, .counting")?.reset();
});
