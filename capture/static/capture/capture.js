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
const isEdited = (box) =>
  box.checked !== box.defaultChecked || box.value !== Object.assign(box.cloneNode(), { value: box.defaultValue }).value;

// A URL of this list knows nothing of what was typed since the page was drawn. So the filters are posted in its place,
// with what the URL changes. What was typed wins, unless the control is there to replace it.
function keepTyped(event, url, replaced = []) {
  const form = document.querySelector("form.filters");
  if (!form || url.origin + url.pathname !== form.action) return;
  const typed = [...form.querySelectorAll("input")].filter((box) => isEdited(box) && !replaced.includes(box.name));
  if (!typed.length) return;
  event.preventDefault();
  event.stopPropagation();
  if (!form.reportValidity()) return;

  const fields = new FormData(form), shown = new URLSearchParams(location.search), wanted = url.searchParams;
  const changed = [...shown.keys(), ...wanted.keys()].filter((name) => `${shown.getAll(name)}` !== `${wanted.getAll(name)}`);
  for (const name of [...changed, ...replaced]) {
    if (typed.some((box) => box.name === name)) continue;
    fields.delete(name);
    for (const value of wanted.getAll(name)) fields.append(name, value);
  }
  const copy = Object.assign(document.createElement("form"), { method: "post", action: form.action, hidden: true });
  for (const [name, value] of fields) copy.append(Object.assign(document.createElement("input"), { type: "hidden", name, value }));
  document.body.appendChild(copy).submit();
}

document.addEventListener("click", (event) => {
  const link = event.target.closest("main a[href]:not(.back)");
  if (!link || event.ctrlKey || event.metaKey || event.shiftKey) return;
  // An action on all that is listed would cover more than what was typed. So the list is narrowed first.
  const target = link.matches("[data-bulk]") ? location.href : link.getAttribute("href");
  keepTyped(event, new URL(target, location), link.dataset.replaces?.split(" "));
}, { capture: true });

document.addEventListener("submit", (event) => {
  const form = event.target;
  if (form.matches(".switch")) keepTyped(event, new URL(`?${new URLSearchParams(new FormData(form))}`, form.action));
}, { capture: true });

// The same for the admin's lists, where a search is posted to the URL that has the filters and the order.
document.addEventListener("click", (event) => {
  const link = event.target.closest("#changelist-filter a, #result_list thead a");
  const box = document.getElementById("searchbar");
  if (!link || !box || !isEdited(box) || event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  box.form.action = link.href;
  box.form.requestSubmit();
});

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

// Back loads a page afresh, with no row ticked. By then the browser has cut its position down to fit the page that was left.
document.addEventListener("htmx:beforeHistoryUpdate", () => {
  const ticked = [...document.querySelectorAll("[name=event_ids]:checked")].map((box) => box.value);
  history.replaceState({ ...history.state, left: { scrollY, ticked } }, "");
});
// htmx empties the state before it reloads.
addEventListener("popstate", ({ state }) => state?.left && sessionStorage.setItem("left", JSON.stringify(state.left)));
addEventListener("load", () => {
  const left = JSON.parse(sessionStorage.getItem("left"));
  sessionStorage.removeItem("left");
  if (!left) return;
  for (const box of document.getElementsByName("event_ids")) box.checked = left.ticked.includes(box.value);
  if (left.scrollY) setTimeout(() => scrollTo(0, left.scrollY)); // After the browser's own try.
});

// Without this, a click would seem to do nothing while the server is away.
document.addEventListener("htmx:sendError", () => alert("Capture cannot be reached. Try again shortly."));
