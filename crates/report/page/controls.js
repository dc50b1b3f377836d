// The page is whole without this. It adds the controls.
"use strict";

function offerThemes() {
  const button = document.getElementById("theme");
  if (!button) return;
  button.hidden = false;
  button.addEventListener("click", () => {
    const chosen = document.documentElement.dataset;
    const preferred = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
    chosen.theme = (chosen.theme ?? preferred) === "dark" ? "light" : "dark";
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
 * @param {SVGSVGElement} chart
 * @param {PointerEvent} pointer
 * @returns {SVGCircleElement | undefined}
 */
function nearestPoint(chart, pointer) {
  const at = new DOMPoint(pointer.clientX, pointer.clientY).matrixTransform(chart.getScreenCTM()?.inverse());
  /** @param {SVGCircleElement} point */
  const distance = (point) => Math.hypot(point.cx.baseVal.value - at.x, point.cy.baseVal.value - at.y);
  const shown = [...chart.querySelectorAll("circle")].filter((point) => !point.closest(".off"));
  return shown.sort((a, b) => distance(a) - distance(b))[0];
}

/** @param {HTMLElement} figure */
function offerReadout(figure) {
  const [chart, readout] = [figure.querySelector("svg"), figure.querySelector("output")];
  if (!chart || !readout) return;
  /** @param {SVGCircleElement | undefined} point */
  const mark = (point) => {
    chart.querySelector(".near")?.classList.remove("near");
    point?.classList.add("near");
    readout.textContent = point ? `${point.closest("g")?.dataset.name}: ${point.dataset.text}` : "";
  };
  chart.addEventListener("pointermove", (pointer) => mark(nearestPoint(chart, pointer)));
  chart.addEventListener("pointerleave", () => mark(undefined));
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
    heading.addEventListener("click", () => {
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
    for (const row of document.querySelectorAll(".sheet tbody tr")) {
      row.classList.toggle("off", !row.textContent?.toLowerCase().includes(input.value.toLowerCase()));
    }
  });
}

// Paper cannot be clicked open.
function openAllForPrinting() {
  /** @type {HTMLDetailsElement[]} */
  let closed = [];
  addEventListener("beforeprint", () => {
    closed = [...document.querySelectorAll("details")].filter((details) => !details.open);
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
