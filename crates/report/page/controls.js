// The page is whole without this. It adds the controls.
"use strict";

/**
 * Reads the saved choice of light or dark, after saving `theme` if there is one.
 * @param {string} [theme]
 * @returns {string | undefined}
 */
function savedTheme(theme) {
  try {
    if (theme) localStorage.setItem("feedbench-theme", theme);
    return localStorage.getItem("feedbench-theme") ?? undefined;
  } catch {
    // A page in a sandbox, as CI servers show it, has no storage.
    return theme;
  }
}

function offerThemes() {
  const [button, chosen, saved] = [document.getElementById("theme"), document.documentElement.dataset, savedTheme()];
  if (!button) return;
  if (saved) chosen.theme = saved;
  button.hidden = false;
  button.addEventListener("click", () => {
    const preferred = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
    chosen.theme = savedTheme((chosen.theme ?? preferred) === "dark" ? "light" : "dark");
  });
}

/** @param {HTMLElement} figure */
function offerLegend(figure) {
  for (const button of figure.querySelectorAll("button")) {
    button.addEventListener("click", () => {
      const hides = button.ariaPressed === "true";
      button.ariaPressed = String(!hides);
      for (const drawn of figure.querySelectorAll(`:not(button)[data-series="${button.dataset.series}"]`)) {
        drawn.classList.toggle("off", hides);
      }
    });
  }
}

/**
 * @param {Element} chart
 * @param {PointerEvent} pointer
 * @returns {SVGCircleElement | undefined}
 */
function nearestPoint(chart, pointer) {
  const box = chart.querySelector("svg")?.getBoundingClientRect() ?? new DOMRect();
  const at = { x: pointer.clientX - box.x, y: pointer.clientY - box.y };
  /** @param {SVGCircleElement} point */
  const distance = (point) => Math.hypot(point.cx.baseVal.value - at.x, point.cy.baseVal.value - at.y);
  const shown = [...chart.querySelectorAll("circle")].filter((point) => !point.closest(".off"));
  return shown.sort((a, b) => distance(a) - distance(b))[0];
}

/** @param {HTMLElement} figure */
function offerReadout(figure) {
  const [chart, readout] = [/** @type {HTMLElement | null} */ (figure.querySelector(".plot")), figure.querySelector("output")];
  if (!chart || !readout) return;
  /** @param {SVGCircleElement | undefined} point */
  const mark = (point) => {
    chart.querySelector(".near")?.classList.remove("near");
    point?.classList.add("near");
    readout.textContent = point ? `${point.closest("g")?.dataset.name}: ${point.dataset.text}` : "";
  };
  chart.addEventListener("pointermove", (pointer) => mark(nearestPoint(chart, pointer)));
  chart.addEventListener("pointerdown", (pointer) => mark(nearestPoint(chart, pointer)));
  // A finger leaves as soon as it has tapped, and its reading must stay.
  chart.addEventListener("pointerleave", (pointer) => pointer.pointerType === "mouse" && mark(undefined));
}

/**
 * @param {HTMLTableCellElement} a
 * @param {HTMLTableCellElement} b
 * @returns {number}
 */
function compareCells(a, b) {
  const byNumber = Number(a.dataset.value ?? -1) - Number(b.dataset.value ?? -1);
  return byNumber || (a.textContent ?? "").localeCompare(b.textContent ?? "");
}

/** @param {HTMLTableElement} table */
function offerSorting(table) {
  const [body, headings] = [table.tBodies[0], [...(table.tHead?.querySelectorAll("th") ?? [])]];
  headings.forEach((heading, column) => {
    heading.querySelector("button")?.addEventListener("click", () => {
      const sign = heading.ariaSort === "descending" ? 1 : -1;
      headings.forEach((other) => (other.ariaSort = null));
      heading.ariaSort = sign > 0 ? "ascending" : "descending";
      body.append(...[...body.rows].sort((a, b) => sign * compareCells(a.cells[column], b.cells[column])));
    });
  });
}

function offerFilter() {
  const input = document.getElementById("filter");
  if (!(input instanceof HTMLInputElement)) return;
  input.hidden = false;
  input.addEventListener("input", () => {
    const words = input.value.toLowerCase().split(/\s+/);
    for (const results of document.querySelectorAll(".results")) {
      for (const row of results.querySelectorAll("tbody tr")) {
        const text = [results.querySelector("h3"), ...row.children].map((part) => part?.textContent).join(" ").toLowerCase();
        row.classList.toggle("off", !words.every((word) => text.includes(word)));
      }
      results.classList.toggle("off", !results.querySelector("tbody tr:not(.off)"));
    }
  });
}

// Paper cannot be clicked open.
function openAllForPrinting() {
  /** @type {HTMLDetailsElement[]} */
  let closed = [];
  addEventListener("beforeprint", () => {
    // Each result's own report would bury the comparison, unless the reader has opened it.
    closed = [...document.querySelectorAll("details")].filter((details) => !details.open && !details.matches(".result"));
    closed.forEach((details) => (details.open = true));
  });
  addEventListener("afterprint", () => closed.forEach((details) => (details.open = false)));
}

offerThemes();
offerFilter();
openAllForPrinting();
document.querySelectorAll("figure").forEach(offerLegend);
document.querySelectorAll("figure").forEach(offerReadout);
document.querySelectorAll("table").forEach(offerSorting);
