// The explorer of sweeps and matrices. Points are places in columns, and become objects only where they are drawn.
"use strict";

/**
 * @typedef {{value: string | number | boolean | null, text: string, phrase: string}} Level
 * @typedef {{key: string, label: string, is_label: boolean, levels: Level[], codes: number[]}} Variable
 * @typedef {"count" | "rate" | "seconds" | "hertz"} Unit
 * @typedef {{key: string, label: string, unit: Unit, deviation: string | null, figures: (number | null)[]}} Metric
 * @typedef {{variables: Variable[], metrics: Metric[]}} Sweep
 * @typedef {object} View
 * @property {Variable} x
 * @property {Metric} y
 * @property {Map<Variable, number>} fixed Each one's level. The others are overlaid.
 * @property {boolean} bars
 * @property {boolean} ceiling
 * @property {boolean} log True for a logarithmic axis of the metric.
 * @property {string} typed The user's own ceiling.
 * @typedef {{point: number, x: number, y: number}} Mark
 */

/** In pixels. `fitPlot` sets the right and the bottom, so that text keeps its size on any screen. */
const PLOT = { left: 84, right: 0, top: 14, bottom: 0 };
const MOST_LINES = 500;
/** Six colours, in four dashes. */
const STYLES = 24;
/** More markers and error bars than these hide the lines. */
const MOST_MARKERS = 1500;
const USUAL_AXES = ["queue_depth", "cpus", "devices", "block_bytes", "queues", "engine"];
/** @type {Record<Unit, [number, string][]>} */
const PREFIXES = {
  count: [[1, ""], [1e3, " k"], [1e6, " M"], [1e9, " G"]],
  rate: [[1, " B/s"], [2 ** 10, " KiB/s"], [2 ** 20, " MiB/s"], [2 ** 30, " GiB/s"], [2 ** 40, " TiB/s"]],
  seconds: [[1e-9, " ns"], [1e-6, " µs"], [1e-3, " ms"], [1, " s"]],
  hertz: [[1e6, " MHz"], [1e9, " GHz"]],
};
/** @type {Record<Unit, string>} */
const EXAMPLES = { count: "37M", rate: "64 GB/s", seconds: "100 us", hertz: "3 GHz" };

/** @type {(figure: number, unit: Unit) => [number, string]} */
const prefixOf = (figure, unit) => PREFIXES[unit].filter(([size]) => size <= figure).at(-1) ?? PREFIXES[unit][0];
/** @type {(sweep: Sweep, key: string | null) => (number | null)[]} */
const figuresOf = (sweep, key) => sweep.metrics.find((metric) => metric.key === key)?.figures ?? [];
/** @type {(sweep: Sweep) => Variable[]} */
const varyingIn = (sweep) => sweep.variables.filter((variable) => variable.levels.length > 1);
/** @type {(variable: Variable, point: number) => Level} */
const levelAt = (variable, point) => variable.levels[variable.codes[point]];
/** @type {(sweep: Sweep) => number[]} */
const allPoints = (sweep) => sweep.variables[0].codes.map((_, point) => point);
/** @type {(count: number, noun: string) => string} */
const counted = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
/** @type {(metric: Metric) => boolean} */
const isThroughput = (metric) => metric.key === "iops" || metric.key === "bytes_per_second";

/** @type {(figure: number, unit: Unit) => string} */
function showFigure(figure, unit) {
  const [size, name] = prefixOf(figure, unit);
  return figure === 0 ? "0" : `${Number((figure / size).toPrecision(4))}${name}`;
}

/**
 * Units as on the command line: of bytes, `G` and `GiB` are binary and `GB` is decimal.
 * @type {(text: string, unit: Unit) => number | undefined}
 */
function parseFigure(text, unit) {
  const [, digits, word] = /^((?:\d+|[1-9]\d{0,2}(?:,\d{3})+)?(?:\.\d+)?(?:e[+-]?\d+)?)\s*(\D*)$/.exec(text.trim().toLowerCase()) ?? [];
  const forms = { count: /^([kmg]?)\s*(?:iops)?$/, rate: /^([kmgt]?)(i?b?)(?:\/s)?$/, seconds: /^(?:([nuµμm]?)s)?$/, hertz: /^([kmg]?)(?:hz)?$/ };
  const [whole, prefix, bytes] = forms[unit].exec(word ?? "?") ?? [];
  if (whole === undefined) return undefined;
  const power = unit === "seconds" ? -" mun".indexOf((prefix || " ").replace(/[µμ]/, "u")) : " kmgt".indexOf(prefix || " ");
  const figure = Number(digits.replaceAll(",", "")) * (unit === "rate" && bytes !== "b" ? 1024 : 1000) ** power;
  return figure > 0 && figure < 1e18 ? figure : undefined;
}

/**
 * The view through the point that is best in the first metric, in which no result is hidden.
 * @type {(sweep: Sweep) => View}
 */
function firstView(sweep) {
  const [results, varying, rates] = [sweep.variables[0], varyingIn(sweep), figuresOf(sweep, "bytes_per_second")];
  const y = sweep.metrics.filter((metric) => metric.label)[0];
  /** @type {(a: number, b: number) => number} */
  const lead = (a, b) => (y.figures[a] ?? -1) - (y.figures[b] ?? -1) || (rates[a] ?? -1) - (rates[b] ?? -1);
  const best = allPoints(sweep).reduce((best, point) => (lead(point, best) > 0 ? point : best));
  const labels = varying.filter((variable) => variable.is_label && variable.key !== "step");
  const usual = [...USUAL_AXES.flatMap((key) => varying.filter((variable) => variable.key === key)), ...labels];
  const x = usual[0] ?? varying[0] ?? results;
  // A search for knees leaves gaps in these, so that fixing one would show little.
  const searched = figuresOf(sweep, "is_knee").length > 0 ? ["cpus", "queues"] : [];
  const fixed = new Map();
  for (const variable of varying) {
    const holders = new Set(results.codes.filter((_, point) => variable.codes[point] === variable.codes[best]));
    const isOverlaid = [...searched, "step"].includes(variable.key) || (results.levels.length === 1 && variable === usual[1]);
    if (holders.size === results.levels.length && !isOverlaid) fixed.set(variable, variable.codes[best]);
  }
  return { x, y, fixed, bars: true, ceiling: true, log: false, typed: "" };
}

/**
 * Takes each part that fits this sweep, and passes over the others.
 * @type {(sweep: Sweep, first: View, fragment: string) => View}
 */
function viewFrom(sweep, first, fragment) {
  const asked = new URLSearchParams(fragment);
  const fixed = new Map(first.fixed);
  for (const variable of varyingIn(sweep)) {
    const level = variable.levels.findIndex((level) => String(level.value) === asked.get(variable.key));
    if (level >= 0) fixed.set(variable, level);
    else if (asked.get(variable.key) === "*") fixed.delete(variable);
  }
  return {
    x: varyingIn(sweep).find((variable) => variable.key === asked.get("x")) ?? first.x,
    y: sweep.metrics.find((metric) => metric.label && metric.key === asked.get("y")) ?? first.y,
    fixed,
    bars: asked.get("bars") !== "0",
    ceiling: asked.get("ceiling") !== "0",
    log: asked.get("log") === "1",
    typed: asked.get("line") ?? "",
  };
}

/** @type {(sweep: Sweep, view: View) => string} */
function fragmentOf(sweep, view) {
  const parts = new URLSearchParams({ x: view.x.key, y: view.y.key });
  for (const variable of varyingIn(sweep)) {
    const level = view.fixed.get(variable);
    parts.set(variable.key, level === undefined ? "*" : String(variable.levels[level].value));
  }
  if (!view.bars) parts.set("bars", "0");
  if (!view.ceiling) parts.set("ceiling", "0");
  if (view.log) parts.set("log", "1");
  if (view.typed) parts.set("line", view.typed);
  return `#${parts}`;
}

/** @type {(sweep: Sweep, view: View) => number[]} */
function selectedPoints(sweep, view) {
  let points = allPoints(sweep);
  for (const [variable, level] of view.fixed) {
    if (variable !== view.x) points = points.filter((point) => variable.codes[point] === level);
  }
  return points;
}

/**
 * For each point, a number that is the same where these variables are, and sorts as they do.
 * @type {(variables: Variable[], points: number[]) => number[]}
 */
function groupKeys(variables, points) {
  const keys = points.map(() => 0);
  for (const { levels, codes } of variables) {
    for (let place = 0; place < keys.length; place++) keys[place] = keys[place] * levels.length + codes[points[place]];
  }
  return keys;
}

/**
 * Each line's points from left to right. Of too many lines, those with the best figures are kept.
 * @type {(view: View, overlaid: Variable[], points: number[]) => {lines: number[][], count: number}}
 */
function linesOf(view, overlaid, points) {
  /** @type {Map<number, {key: number, best: number, points: number[]}>} */
  const groups = new Map();
  const sign = view.y.unit === "seconds" ? -1 : 1;
  groupKeys(overlaid, points).forEach((key, place) => {
    let group = groups.get(key);
    if (!group) groups.set(key, (group = { key, best: -Infinity, points: [] }));
    group.points.push(points[place]);
    group.best = Math.max(group.best, sign * (view.y.figures[points[place]] ?? 0));
  });
  const kept = [...groups.values()].sort((a, b) => b.best - a.best).slice(0, MOST_LINES);
  const lines = kept.sort((a, b) => a.key - b.key).map((group) => group.points.sort((a, b) => view.x.codes[a] - view.x.codes[b]));
  return { lines, count: groups.size };
}

/**
 * By level of x: the most that a point's devices would give if each did as well as the best lone
 * device of its result, pattern and block size.
 * @type {(sweep: Sweep, view: View, points: number[]) => Map<number, number>}
 */
function ceilingsOf(sweep, view, points) {
  const [alone, ceilings] = [new Map(), new Map()];
  const devices = sweep.variables.find((variable) => variable.key === "devices");
  if (!devices || !view.ceiling || !isThroughput(view.y)) return ceilings;
  // The ceiling of lone devices would only repeat their best point.
  if (!points.some((point) => Number(levelAt(devices, point).value) > 1)) return ceilings;
  const alike = sweep.variables.filter((variable) => ["result", "pattern", "block_bytes"].includes(variable.key));
  const lone = allPoints(sweep).filter((point) => levelAt(devices, point).value === 1);
  groupKeys(alike, lone).forEach((key, place) => alone.set(key, Math.max(alone.get(key) ?? 0, view.y.figures[lone[place]] ?? 0)));
  groupKeys(alike, points).forEach((key, place) => {
    const [level, ceiling] = [view.x.codes[points[place]], alone.get(key) * Number(levelAt(devices, points[place]).value)];
    if (ceiling > (ceilings.get(level) ?? 0)) ceilings.set(level, ceiling);
  });
  return ceilings;
}

/**
 * Where each level of x stands. Numbers get the scale, linear or logarithmic, that crowds them least.
 * @type {(x: Variable, points: number[]) => Map<number, number>}
 */
function placesOf(x, points) {
  const levels = [...new Set(points.map((point) => x.codes[point]))].sort((a, b) => a - b);
  const values = levels.map((level) => x.levels[level].value);
  /** @type {(all: number[]) => number[]} */
  const spread = (all) => all.map((one) => (all.length > 1 ? (one - all[0]) / (all[all.length - 1] - all[0]) : 0.5));
  /** @type {(shares: number[]) => number} */
  const narrowest = (shares) => shares.slice(1).reduce((least, share, before) => Math.min(least, share - shares[before]), 1);
  let shares = levels.map((_, place) => (place + 0.5) / levels.length);
  if (values.every((value) => typeof value === "number" && value > 0)) {
    const [linear, logarithmic] = [spread(values.map(Number)), spread(values.map((value) => Math.log(Number(value))))];
    shares = narrowest(logarithmic) > narrowest(linear) ? logarithmic : linear;
  }
  return new Map(levels.map((level, place) => [level, Math.round(PLOT.left + 24 + shares[place] * (PLOT.right - PLOT.left - 48))]));
}

/** @type {(most: number, unit: Unit) => number[]} */
function ticksUpTo(most, unit) {
  const [size] = prefixOf(most, unit);
  const rough = (most / size || 1) / 5;
  const decade = 10 ** Math.floor(Math.log10(rough));
  const step = size * decade * ([1, 2, 5].find((factor) => factor * decade >= rough) ?? 10);
  return Array.from({ length: Math.max(1, Math.ceil(most / step - 1e-9)) + 1 }, (_, place) => place * step);
}

/**
 * Powers of ten of the unit's own prefixes, from the least figure to the most.
 * @type {(least: number, most: number, unit: Unit) => number[]}
 */
function logTicks(least, most, unit) {
  /** @type {(figure: number) => number} */
  const below = (figure) => prefixOf(figure, unit)[0] * 10 ** Math.floor(Math.log10(figure / prefixOf(figure, unit)[0]) + 1e-9);
  const ticks = [below(least)];
  while (ticks.length < 2 || ticks[ticks.length - 1] < most) ticks.push(below(ticks[ticks.length - 1] * 10.24001));
  return ticks;
}

/** @type {(chart: Element) => void} */
function fitPlot(chart) {
  const width = Math.max(280, chart.parentElement?.clientWidth ?? 0);
  [PLOT.right, PLOT.bottom] = [width - 12, width < 640 ? 260 : 386];
  chart.setAttribute("viewBox", `0 -10 ${width} ${PLOT.bottom + 58}`);
}

/** @type {(parent: Element, name: string, attributes: Record<string, string | number>, text?: string) => SVGElement} */
function addShape(parent, name, attributes, text = "") {
  const shape = document.createElementNS("http://www.w3.org/2000/svg", name);
  for (const [key, value] of Object.entries(attributes)) shape.setAttribute(key, String(value));
  shape.textContent = text;
  return parent.appendChild(shape);
}

/**
 * Returns the height of a figure. `figures` are all that must fit.
 * @type {(chart: Element, view: View, places: Map<number, number>, figures: number[]) => (figure: number) => number}
 */
function drawAxes(chart, view, places, figures) {
  const most = figures.reduce((a, b) => Math.max(a, b), 0);
  const isLog = view.log && most > 0;
  const least = figures.reduce((least, figure) => (figure > 0 ? Math.min(least, figure) : least), most);
  const ticks = isLog ? logTicks(least, most, view.y.unit) : ticksUpTo(most, view.y.unit);
  /** @type {(figure: number) => number} */
  const warp = (figure) => (isLog ? Math.log(Math.max(1, figure / ticks[0])) : figure);
  /** @type {(figure: number) => number} */
  const height = (figure) => Math.round(10 * (PLOT.bottom - (warp(figure) / warp(ticks[ticks.length - 1])) * (PLOT.bottom - PLOT.top))) / 10;
  for (const tick of ticks) {
    addShape(chart, "path", { class: "grid", d: `M${PLOT.left} ${height(tick)}H${PLOT.right}` });
    addShape(chart, "text", { x: PLOT.left - 7, y: height(tick) + 4, "text-anchor": "end" }, showFigure(tick, view.y.unit));
  }
  let taken = -Infinity;
  for (const [level, x] of places) {
    const whole = view.x.levels[level].text;
    const text = whole.length > 28 ? `…${whole.slice(-27)}` : whole;
    if (x - 3.5 * text.length < taken) continue;
    taken = x + 3.5 * text.length + 8;
    addShape(chart, "path", { class: "grid", d: `M${x} ${PLOT.bottom}v5` });
    addShape(chart, "text", { x, y: PLOT.bottom + 19, "text-anchor": "middle" }, text);
  }
  addShape(chart, "text", { x: (PLOT.left + PLOT.right) / 2, y: PLOT.bottom + 40, "text-anchor": "middle" }, view.x.label);
  addShape(chart, "text", { transform: `translate(12 ${PLOT.bottom / 2}) rotate(-90)`, "text-anchor": "middle" }, view.y.label);
  return height;
}

/** @type {(style: number) => string} */
const styleClass = (style) => `s${style % 6} d${Math.floor(style / 6) % 4}`;

/**
 * Leaves out steps too small to see, which are most of a long line.
 * @type {(marks: {x: number, y: number}[]) => string}
 */
function pathThrough(marks) {
  let last = marks[0];
  let path = `M${last.x} ${last.y}`;
  for (const mark of marks) {
    if (mark.x - last.x < 4 && Math.abs(mark.y - last.y) < 2 && mark !== marks[marks.length - 1]) continue;
    path += `L${mark.x} ${mark.y}`;
    last = mark;
  }
  return path;
}

/** @type {(legend: Element, chart: Element, entries: [number, string][]) => void} */
function drawLegend(legend, chart, entries) {
  legend.replaceChildren();
  for (const [style, name] of entries) {
    const entry = legend.appendChild(Object.assign(document.createElement("button"), { type: "button", ariaPressed: "true" }));
    addShape(addShape(entry, "svg", { viewBox: "0 0 28 10", class: styleClass(style) }), "path", { class: "trace", d: "M0 5H28" });
    entry.append(name);
    entry.addEventListener("click", () => {
      const hides = entry.ariaPressed === "true";
      entry.ariaPressed = String(!hides);
      chart.querySelectorAll(`[data-style="${style}"]`).forEach((group) => group.classList.toggle("off", hides));
      chart.querySelectorAll(".chosen").forEach((shape) => shape.remove());
    });
  }
}

/**
 * Returns what was drawn, line by line, and a caption.
 * @type {(chart: Element, legend: Element, sweep: Sweep, view: View) => {marks: Mark[][], caption: string}}
 */
function drawView(chart, legend, sweep, view) {
  const { figures, unit } = view.y;
  fitPlot(chart);
  const points = selectedPoints(sweep, view).filter((point) => figures[point] !== null);
  const overlaid = varyingIn(sweep).filter((one) => one !== view.x && points.some((point) => one.codes[point] !== one.codes[points[0]]));
  const { lines, count } = linesOf(view, overlaid, points);
  const drawn = /** @type {number[]} */ ([]).concat(...lines);
  const isSparse = drawn.length <= MOST_MARKERS;
  const [deviations, knees] = [view.bars && isSparse ? figuresOf(sweep, view.y.deviation) : [], figuresOf(sweep, "is_knee")];
  const [places, ceilings, typed] = [placesOf(view.x, drawn), ceilingsOf(sweep, view, drawn), parseFigure(view.typed, unit)];
  const reach = drawn.flatMap((point) => [figures[point] ?? 0, (figures[point] ?? 0) + (deviations[point] ?? 0)]);
  chart.replaceChildren();
  chart.classList.toggle("crowded", lines.length > STYLES || !isSparse);
  const height = drawAxes(chart, view, places, reach.concat(typed ?? 0, [...ceilings.values()]));

  const marks = lines.map((line) => line.map((point) => ({ point, x: places.get(view.x.codes[point]) ?? 0, y: height(figures[point] ?? 0) })));
  const isNamed = lines.length <= STYLES;
  /** @type {Map<number, string>} */
  const names = new Map();
  marks.forEach((line, place) => {
    const [style, naming] = isNamed ? [place, overlaid] : [overlaid[0].codes[line[0].point], [overlaid[0]]];
    names.set(style, naming.map((variable) => levelAt(variable, line[0].point).phrase).join(", "));
    const group = addShape(chart, "g", { class: styleClass(style), "data-style": style });
    addShape(group, "path", { class: "trace", d: pathThrough(line) });
    if (isSparse || line.length === 1) addShape(group, "path", { class: "dots", d: line.map(({ x, y }) => `M${x} ${y}h0`).join("") });
    const bars = line.filter(({ point }) => deviations[point]).map(({ point, x }) => {
      const [low, high] = [-1, 1].map((sign) => height(Math.max(0, (figures[point] ?? 0) + sign * (deviations[point] ?? 0))));
      return `M${x - 3} ${low}h6m-3 0V${high}m-3 0h6`;
    });
    if (bars.length > 0) addShape(group, "path", { class: "bars", d: bars.join("") });
    const rings = line.filter(({ point }) => knees[point] === 1);
    if (rings.length > 0) addShape(group, "path", { class: "knees", d: rings.map(({ x, y }) => `M${x} ${y - 9}l9 9-9 9-9-9z`).join("") });
  });
  drawLegend(legend, chart, overlaid.length > 0 && names.size <= STYLES ? [...names] : []);

  const roof = [...places].filter(([level]) => ceilings.has(level)).map(([level, x]) => ({ x, y: height(ceilings.get(level) ?? 0), level }));
  const last = roof.at(-1);
  if (last) {
    addShape(chart, "path", { class: "rule", d: roof.length > 1 ? pathThrough(roof) : `M${last.x - 20} ${last.y}h40` });
    addShape(chart, "text", { class: "ceiling", x: last.x, y: last.y - 11, "text-anchor": "end" }, `ceiling ${showFigure(ceilings.get(last.level) ?? 0, unit)}`);
  }
  if (typed) {
    addShape(chart, "path", { class: "rule own", d: `M${PLOT.left} ${height(typed)}H${PLOT.right}` });
    addShape(chart, "text", { class: "typed", x: PLOT.left + 6, y: height(typed) - 6 }, `your ceiling ${showFigure(typed, unit)}`);
  }
  const caption = [
    points.length > 0 ? `${counted(points.length, "point")} in ${counted(count, "line")}.` : "No point has these settings and this metric; overlay a variable.",
    count > lines.length && `The best ${lines.length} lines are drawn; the CSV has all.`,
    !isNamed && `Colours follow ${overlaid[0].label}.`,
    chart.querySelector(".bars") && "Bars are one standard deviation either way.",
    !isSparse && view.bars && view.y.deviation && "Select fewer points to see error bars.",
    chart.querySelector(".knees") && "Diamonds are knees.",
    last && "The ceiling is devices × the best single device, at the same pattern and block size.",
    view.typed.trim() && !typed && `Your ceiling is not a figure such as ${EXAMPLES[unit]}.`,
  ];
  return { marks, caption: caption.filter(Boolean).join(" ") };
}

/** @type {(sweep: Sweep, view: View, point: number) => string} */
function describePoint(sweep, view, point) {
  const deviation = figuresOf(sweep, view.y.deviation)[point];
  const figure = showFigure(view.y.figures[point] ?? 0, view.y.unit) + (deviation ? ` ± ${showFigure(deviation, view.y.unit)}` : "");
  const free = varyingIn(sweep).filter((variable) => variable === view.x || !view.fixed.has(variable));
  const parts = [`${view.y.label} ${figure}`, ...free.map((variable) => levelAt(variable, point).phrase)];
  return parts.join(", ") + (figuresOf(sweep, "is_knee")[point] === 1 ? " (knee)" : "");
}

/**
 * A spreadsheet would run what starts like a formula, also behind blanks or a separator of its own.
 * @type {(value: Level["value"]) => string}
 */
function csvField(value) {
  if (typeof value !== "string") return String(value ?? "");
  const inert = value.replace(/[^\P{Cc}\n]/gu, "\ufffd").replace(/((?:^|[;\n])[\s"]*)(?=[=+\-@＝＋－＠])/g, "$1'");
  return /[",\n]/.test(inert) ? `"${inert.replaceAll('"', '""')}"` : inert;
}

/** @type {(sweep: Sweep, points: number[], name: string) => void} */
function downloadCsv(sweep, points, name) {
  const { variables, metrics } = sweep;
  const fields = variables.map((variable) => variable.levels.map((level) => csvField(level.value)));
  const rows = points.map((point) => [
    ...variables.map((variable, column) => fields[column][variable.codes[point]]),
    ...metrics.map((metric) => metric.figures[point] ?? ""),
  ]);
  const text = [[...variables, ...metrics].map((column) => column.key), ...rows].map((row) => `${row.join(",")}\n`).join("");
  const link = Object.assign(document.createElement("a"), { download: name, href: URL.createObjectURL(new Blob([text], { type: "text/csv" })) });
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), 60_000);
}

/**
 * Points are read with the pointer, or with the arrow keys. Returns how to give it a new drawing.
 * @type {(chart: SVGSVGElement, readout: Element, describe: (point: number) => string) => (marks: Mark[][]) => void}
 */
function offerReading(chart, readout, describe) {
  /** @type {Mark[][]} */
  let marks = [];
  let [line, step] = [0, -1];
  const show = () => {
    const mark = marks[line]?.[step];
    chart.querySelectorAll(".chosen").forEach((shape) => shape.remove());
    readout.textContent = mark ? describe(mark.point) : "";
    if (!mark) return;
    if (marks.length > 1) addShape(chart, "path", { class: "chosen", d: pathThrough(marks[line]) });
    addShape(chart, "circle", { class: "chosen", cx: mark.x, cy: mark.y, r: 6 });
  };
  const shownLines = () => [...chart.querySelectorAll("g")].flatMap((group, row) => (group.matches(".off") ? [] : [row]));
  /** @type {(pointer: PointerEvent) => void} */
  const readNearest = (pointer) => {
    const at = new DOMPoint(pointer.clientX, pointer.clientY).matrixTransform(chart.getScreenCTM()?.inverse());
    let least = Infinity;
    step = -1;
    for (const row of shownLines()) {
      marks[row].forEach(({ x, y }, place) => {
        const distance = (x - at.x) ** 2 + (y - at.y) ** 2;
        if (distance < least) [least, line, step] = [distance, row, place];
      });
    }
    show();
  };
  chart.addEventListener("pointermove", readNearest);
  chart.addEventListener("pointerdown", readNearest);
  chart.addEventListener("keydown", (event) => {
    const [across, down] = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] }[event.key] ?? [];
    const rows = shownLines();
    if (across === undefined || down === undefined || event.altKey || rows.length === 0) return;
    event.preventDefault();
    line = rows[(Math.max(0, rows.indexOf(line)) + down + rows.length) % rows.length];
    step = Math.max(0, Math.min(step + across, marks[line].length - 1));
    show();
  });
  return (drawn) => {
    [marks, line, step] = [drawn, 0, -1];
    show();
  };
}

/** @type {(root: HTMLElement, sweep: Sweep) => void} */
function offerExplorer(root, sweep) {
  /** @type {(selector: string) => HTMLElement} */
  const part = (selector) => /** @type {HTMLElement} */ (root.querySelector(selector));
  const [bars, ceiling, log, typed] = root.querySelectorAll("input");
  const chart = root.getElementsByTagName("svg")[0];
  /** @type {(row: string, name: string, label: string, options: string[]) => HTMLSelectElement} */
  const addChoice = (row, name, label, options) => {
    const select = Object.assign(document.createElement("select"), { name, ariaLabel: label });
    options.forEach((text) => select.add(new Option(text)));
    part(row).appendChild(document.createElement("label")).append(label, select);
    return select;
  };
  const [first, varying, metrics] = [firstView(sweep), varyingIn(sweep), sweep.metrics.filter((metric) => metric.label)];
  const axes = varying.length > 0 ? varying : [first.x];
  const x = addChoice(".axes", "x", "X axis", axes.map((axis) => axis.label));
  const y = addChoice(".axes", "y", "Metric", metrics.map((metric) => metric.label));
  const choices = varying.map((variable) => addChoice(".variables", variable.key, variable.label, ["Overlay all", ...variable.levels.map((level) => level.text)]));
  let view = first;
  const offerMarks = offerReading(chart, part(".readout"), (point) => describePoint(sweep, view, point));

  const show = () => {
    [x.selectedIndex, y.selectedIndex] = [axes.indexOf(view.x), metrics.indexOf(view.y)];
    varying.forEach((variable, place) => {
      choices[place].disabled = variable === view.x;
      choices[place].selectedIndex = variable === view.x ? 0 : (view.fixed.get(variable) ?? -1) + 1;
    });
    [bars.checked, bars.disabled, ceiling.checked, ceiling.disabled] = [view.bars, !view.y.deviation, view.ceiling, !isThroughput(view.y)];
    log.checked = view.log;
    [typed.value, typed.placeholder] = [view.typed, `such as ${EXAMPLES[view.y.unit]}`];
    typed.ariaInvalid = String(view.typed.trim() !== "" && !parseFigure(view.typed, view.y.unit));
    const { marks, caption } = drawView(chart, part(".key"), sweep, view);
    chart.ariaLabel = `${view.y.label} against ${view.x.label}. The arrow keys read the points.`;
    part(".caption").textContent = caption;
    offerMarks(marks);
  };
  const follow = () => {
    view = viewFrom(sweep, first, location.hash.slice(1));
    show();
  };
  root.addEventListener("change", () => {
    const [fixed, metric] = [new Map(view.fixed), metrics[y.selectedIndex]];
    varying.forEach((variable, place) => {
      if (variable === view.x) return;
      if (choices[place].selectedIndex > 0) fixed.set(variable, choices[place].selectedIndex - 1);
      else fixed.delete(variable);
    });
    // A ceiling that was typed for one metric means nothing for another.
    view = { x: axes[x.selectedIndex], y: metric, fixed, bars: bars.checked, ceiling: ceiling.checked, log: log.checked, typed: metric === view.y ? typed.value : "" };
    show();
    history.replaceState(null, "", fragmentOf(sweep, view));
  });
  part("[name=selection]").addEventListener("click", () => downloadCsv(sweep, selectedPoints(sweep, view), "sweep-selection.csv"));
  part("[name=all]").addEventListener("click", () => downloadCsv(sweep, allPoints(sweep), "sweep.csv"));
  // A link to a definition changes the address too, and must not undo the selection.
  addEventListener("hashchange", () => location.hash.startsWith("#about-") || follow());
  root.hidden = false;
  // A phone also resizes when its address bar hides, which changes only the height.
  let width = root.clientWidth;
  addEventListener("resize", () => {
    if (root.clientWidth !== width) show();
    width = root.clientWidth;
  });
  follow();
}

{
  const root = document.getElementById("explorer");
  /** @type {Sweep} */
  const sweep = JSON.parse(document.getElementById("points")?.textContent ?? "");
  if (root && sweep.metrics.some((metric) => metric.label)) offerExplorer(root, sweep);
}
