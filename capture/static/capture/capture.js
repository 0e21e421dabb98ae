// Every page works without this file. It listens on the document, because htmx replaces the body.
"use strict";

const root = document.documentElement;
root.classList.add("scripted");
if (localStorage.getItem("theme")) root.dataset.theme = localStorage.getItem("theme");
document.cookie = `capture_zone=${Intl.DateTimeFormat().resolvedOptions().timeZone}; path=/; max-age=31536000; samesite=lax`;

function switchTheme() {
  const isDark = root.dataset.theme ? root.dataset.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  root.dataset.theme = isDark ? "light" : "dark";
  localStorage.setItem("theme", root.dataset.theme);
}

document.addEventListener("click", ({ target }) => {
  if (target.matches("[data-theme-switch]")) switchTheme();
  if (target.matches("[data-fills]")) {
    const [field] = document.getElementsByName(target.dataset.fills);
    field.value = target.value;
    field.focus();
  }
});

// Through a copy, because a time's box drops seconds that are zero.
const isEdited = (box) => box.value !== Object.assign(box.cloneNode(), { value: box.defaultValue }).value;

// A tab or a range knows nothing of what was typed since the page was drawn, so the form goes in its place.
function applyWithLink(event) {
  const name = event.target.dataset?.sets, form = document.querySelector("form.filters");
  if (!name || event.ctrlKey || event.metaKey || event.shiftKey) return;
  if (![...form.querySelectorAll("[type=search], [type=datetime-local]")].some(isEdited)) return;
  event.preventDefault();
  event.stopPropagation();
  const replaced = name === "range" ? ["since", "until", "span"] : [name];
  for (const field of form.elements) if (replaced.includes(field.name)) field.value = "";
  const value = new URL(event.target.href).searchParams.get(name) ?? "";
  form.append(Object.assign(document.createElement("input"), { type: "hidden", name, value }));
  form.requestSubmit();
}

document.addEventListener("click", applyWithLink, { capture: true });

document.addEventListener("change", ({ target }) => {
  if (target.matches("[data-submits]")) target.form.requestSubmit();
  if (target.matches("[data-ticks]")) {
    for (const box of document.getElementsByName(target.dataset.ticks)) box.checked = target.checked;
  }
});

// A second click would make the browser drop the first answer, and with it the cookie of a link that works once.
document.addEventListener("submit", ({ target, submitter }) => {
  if (target.matches("[data-once]")) submitter.disabled = true;
});

// A login in another tab replaces the token. The cookie has the new one.
// Django checks the last one that is posted. The first stays, since it tells this form from an earlier showing of it.
function renewToken({ target }) {
  const [shown, renewed] = target.querySelectorAll("[name=csrfmiddlewaretoken]");
  const token = document.cookie.match(/(?:^|; )csrftoken=(\w+)/)?.[1];
  if (shown && token) (renewed ?? shown.insertAdjacentElement("afterend", shown.cloneNode())).value = token;
}

document.addEventListener("submit", renewToken, { capture: true });

// Back loads a page afresh, and by then the browser has cut its position down to fit the page that was left.
document.addEventListener("htmx:beforeHistoryUpdate", () => history.replaceState({ ...history.state, scrollY }, ""));
// htmx empties the state before it reloads.
addEventListener("popstate", ({ state }) => state?.scrollY && sessionStorage.setItem("scrollY", state.scrollY));
addEventListener("load", () => {
  const left = sessionStorage.getItem("scrollY");
  if (left) setTimeout(() => scrollTo(0, left)); // After the browser's own try.
  sessionStorage.removeItem("scrollY");
});

// Without this, a click would seem to do nothing while the server is away.
document.addEventListener("htmx:sendError", () => alert("Capture cannot be reached. Try again shortly."));
