// Keeps a page current: it fetches itself again, and each part marked data-live is replaced if it has changed.
"use strict";
{
  const QUIET_AFTER = 120_000; // A page that has not changed for this long asks less often.
  let page, dueAt, changedAt, pointedAt = 0;

  // Links and forms hold times and tokens that differ each time.
  const looks = (part) => [part.textContent, ...[...part.querySelectorAll("button")].map((button) => button.disabled)].join();

  const isInUse = (part) =>
    part.querySelector("[name=event_ids]:checked, :popover-open") ||
    (!getSelection().isCollapsed && getSelection().containsNode(part, true)) ||
    (Date.now() - pointedAt < 1500 && part.matches(":hover"));

  function replace(part, fresh) {
    const focused = part.contains(document.activeElement) && document.activeElement;
    for (const details of part.querySelectorAll("details[id]")) fresh.querySelector(`#${details.id}`)?.toggleAttribute("open", details.open);
    for (const box of part.querySelectorAll("[name=endpoints]")) {
      const same = fresh.querySelector(`[name=endpoints][value="${box.value}"]`);
      if (same) same.checked = box.checked;
    }
    const scrolled = [...part.querySelectorAll(".table")].map((table) => table.scrollLeft);
    part.replaceWith(fresh);
    window.htmx?.process(fresh);
    fresh.querySelectorAll(".table").forEach((table, index) => (table.scrollLeft = scrolled[index] ?? 0));
    const isSame = (other) => (focused.id ? other.id === focused.id : other.textContent === focused.textContent);
    if (focused) [...fresh.querySelectorAll(focused.tagName)].find(isSame)?.focus({ preventScroll: true });
    changedAt = Date.now();
  }

  async function refresh(main) {
    const response = await fetch(main.dataset.refresh, { headers: { "Capture-Refresh": "1" }, signal: AbortSignal.timeout(30_000) });
    if (response.status >= 500) throw new Error(response.statusText);
    const answer = new DOMParser().parseFromString(await response.text(), "text/html");
    if (!main.isConnected) return;
    const pairs = [...document.querySelectorAll("[data-live]")].map((part) => [part, answer.getElementById(part.id)]);
    // The session or a role has ended, or there is a first role.
    if (pairs.some(([, fresh]) => !fresh) || answer.querySelectorAll("[data-live]").length > pairs.length) {
      return location.assign(main.dataset.refresh);
    }
    for (const [part, fresh] of pairs) if (looks(part) !== looks(fresh) && !isInUse(part)) replace(part, fresh);
  }

  async function tick() {
    const main = document.querySelector("[data-refresh]"), started = Date.now();
    const interval = main?.dataset.refreshSeconds * 1000;
    if (main !== page) [page, dueAt, changedAt] = [main, main?.closest("[data-stale]") ? started : started + interval, started];
    if (main && started >= dueAt && !document.hidden && !document.querySelector(".htmx-request")) {
      const notice = main.querySelector("#out-of-date");
      notice.hidden = await refresh(main).then(() => true, () => false);
      // A slow page takes at most a fifth of a web thread's time.
      dueAt = Date.now() + Math.max(interval * (started - changedAt > QUIET_AFTER ? 3 : 1), 4 * Math.min(Date.now() - started, 5000));
    }
    setTimeout(tick, 250);
  }

  document.addEventListener("pointermove", () => (pointedAt = Date.now()));
  tick();
}
