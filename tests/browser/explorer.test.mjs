// The sweep explorer in headless Chromium. `scripts/test browser` runs it.
import assert from "node:assert/strict";
import { mkdtempSync, readFileSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { after, before, test } from "node:test";
import { PHONE, assertAllOnScreen, smallestText, useBrowser } from "./browser.mjs";
import { report, saveSweep } from "./sweeps.mjs";

const HOSTILE = `=1+1,"</script><!--<script>throw 1</script><b id="bold">;@x&y=#`;
const AXES = { block_bytes: [512, 4096], queue_depth: [1, 2, 4, 8], cpus: [1, 2], devices: [1, 2, 4] };
const iops = (point) => 1000 * point.queue_depth * point.cpus + 500 * (point.devices - 1);
const upTo = (count) => Array.from({ length: count }, (_, place) => place + 1);
const home = mkdtempSync(join(tmpdir(), "feedbench-explorer-"));
const pages = {};
const visit = useBrowser();

before(() => {
  saveSweep(join(home, "one"), "one", AXES, iops, (point) => point.queue_depth === 4 && point.cpus === 2);
  saveSweep(join(home, "two/a"), HOSTILE, AXES, iops);
  saveSweep(join(home, "two/b"), "other", { ...AXES, engine: ["fio"] }, (point) => 2 * iops(point));
  for (const set of upTo(21)) saveSweep(join(home, `many/${set}`), null, { queue_depth: upTo(4), cpus: upTo(30) }, iops);
  saveSweep(join(home, "lone"), null, {}, iops);
  for (const name of ["one", "two", "many", "lone"]) pages[name] = report(join(home, name));
});

after(() => rmSync(home, { recursive: true }));

const choose = (page, name, label) => page.selectOption(`[name=${name}]`, { label });
const says = async (page, selector, pattern) => assert.match(await page.textContent(selector), pattern);

async function download(page, button) {
  const [file] = await Promise.all([page.waitForEvent("download"), page.click(`[name=${button}]`)]);
  return readFileSync(await file.path(), "utf8").trimEnd().split("\n");
}

test("the first view passes through the best point, and the keys read it", () =>
  visit(pages.one, async (page) => {
    assert.deepEqual(await page.locator(".key button").allTextContents(), ["1 CPU", "2 CPUs"]);
    await says(page, ".caption", /^8 points in 2 lines.*knees/);
    await page.focus("[name=devices]");
    for (const key of ["Tab", "ArrowRight", "ArrowRight", "ArrowRight", "ArrowDown"]) await page.keyboard.press(key);
    await says(page, ".readout", /^IOPS 9.5 k ± 950, depth 4, 2 CPUs \(knee\)$/);
    await page.locator(".knees").hover({ force: true });
    await says(page, ".readout", /^IOPS 9.5 k/);
    await page.setViewportSize({ width: 390, height: 800 });
    assert.ok(await page.evaluate("document.documentElement.scrollWidth <= 390"));
  }));

test("lines, error bars and ceilings stand at their figures", () =>
  visit(`${pages.one}#x=devices&queue_depth=8&cpus=1`, async (page) => {
    await page.fill("[name=line]", "40k");
    await page.keyboard.press("Enter");
    const box = (selector) => page.locator(`#explorer .drawing ${selector}`).first().evaluate((shape) => [shape.getBBox().y, shape.getBBox().height]);
    const [[zero], [typed]] = [await box(".grid"), await box(".own")];
    // The ceiling starts from 8 deep on two CPUs, though one CPU is selected.
    for (const [selector, least, most] of [[".trace", 8000, 9500], [".bars", 7200, 10450], [".rule", 16000, 64000]]) {
      const [top, height] = await box(selector);
      const [low, high] = [top + height, top].map((y) => (40000 * (zero - y)) / (zero - typed));
      assert.ok(Math.abs(low - least) < 50 && Math.abs(high - most) < 50, `${selector}: ${low} to ${high}`);
    }
    await page.uncheck("[name=bars]");
    await page.uncheck("[name=ceiling]");
    assert.equal(await page.locator(".bars, .ceiling").count(), 0);
  }));

test("a typed ceiling takes units, and says when it is no figure", async () => {
  for (const [metric, text, shown] of [
    ["iops", "1,500,000", /1.5 M$/],
    ["bytes_per_second", "2 GiB/s", /2 GiB\/s$/],
    ["bytes_per_second", "1.024 kB/s", /1 KiB\/s$/],
    ["latency_mean_seconds", "250us", /250 µs$/],
  ]) {
    await visit(`${pages.one}#y=${metric}&line=${text}`, (page) => says(page, ".typed", shown));
  }
  await visit(`${pages.one}#line=1,5M`, (page) => says(page, ".caption", /not a figure such as 37M/));
});

test("the address keeps the selection, and what does not fit is ignored", async () => {
  await visit(pages.two, async (page) => {
    await choose(page, "x", "CPUs");
    await choose(page, "y", "Bandwidth");
    await choose(page, "devices", "Overlay all");
    await page.selectOption("[name=result]", { index: 1 });
    await says(page, ".caption", /^6 points in 3 lines/);
    const drawn = await page.innerHTML("#explorer .drawing");
    await visit(page.url(), async (again) => assert.equal(await again.innerHTML("#explorer .drawing"), drawn));
  });
  await visit(`${pages.one}#x=turbo&y=__proto__&devices=3&%E0%=&result=gone`, (page) => says(page, ".caption", /^8 points in 2 lines/));
});

test("results are overlaid, and their names stay text, also in a spreadsheet", () =>
  visit(pages.two, async (page) => {
    assert.deepEqual(await page.locator(".key button").allTextContents(), [`${HOSTILE}, io-uring`, "other, fio"]);
    assert.equal(await page.locator("#bold").count(), 0);
    const rows = await download(page, "selection");
    assert.equal(rows.length, 1 + 2 * 4);
    assert.match(rows[0], /^result,engine,pattern,block_bytes,queue_depth,queues,cpus,devices,.*,stress,iops,iops_stdev,/);
    assert.ok(rows[1].startsWith(`"'=1+1,""</script>`) && rows[1].includes(";'@x"));
    assert.ok(rows[8].startsWith(`other,fio,randread,4096,8,,2,4,,,,,false,35000,3500,${35000 * 4096},`));
    assert.equal((await download(page, "all")).length, 1 + 2 * 48);
    await choose(page, "y", "P99 latency");
    await says(page, ".caption", /^4 points in 1 line\./);
    await choose(page, "engine", "fio");
    await says(page, ".caption", /^No point/);
  }));

test("of too many lines the best are drawn, and one point is enough", async () => {
  await visit(`${pages.many}#cpus=*`, async (page) => {
    await says(page, ".caption", /^2,520 points in 630 lines. The best 500 lines .* Colours follow Result/);
    assert.equal(await page.locator(".key button").count(), 21);
  });
  await visit(pages.lone, (page) => says(page, ".caption", /^1 point in 1 line/));
});

test("without scripts, a table has the best point and the knees", () =>
  visit(
    pages.one,
    async (page) => {
      assert.ok(await page.locator("#explorer").isHidden());
      const best = await page.locator(".points tr", { hasText: "best" }).locator("td").allTextContents();
      assert.deepEqual(best.slice(0, 6), ["best", "4 KiB", "8", "2", "4", "17,500"]);
      assert.equal(await page.locator(".points tr", { hasText: "knee" }).count(), 2 * 3);
    },
    { javaScriptEnabled: false },
  ));

test("the legend hides a line, which the pointer then passes over", () =>
  visit(pages.one, async (page) => {
    await page.getByRole("button", { name: "2 CPUs" }).click();
    assert.equal(await page.locator(".drawing g:visible").count(), 1);
    await page.locator(".drawing svg").hover({ position: { x: 1000, y: 30 } });
    await says(page, ".readout", /1 CPU$/);
  }));

test("on a logarithmic axis, equal ratios are equally far apart", () =>
  visit(`${pages.one}#devices=1&cpus=1`, async (page) => {
    await page.check("[name=log]");
    const heights = [...(await page.getAttribute(".drawing .dots", "d")).matchAll(/ ([\d.]+)h/g)].map((found) => Number(found[1]));
    const steps = heights.slice(1).map((height, place) => heights[place] - height);
    assert.ok(steps.length === 3 && steps.every((step) => step > 20 && Math.abs(step - steps[0]) < 0.3), String(steps));
    assert.match(page.url(), /log=1/);
    assert.equal(await page.locator(".ceiling").count(), 0, "lone devices have no ceiling");
  }));

test("a phone shows every point in legible type, and a tap reads one", () =>
  visit(
    pages.one,
    async (page) => {
      await assertAllOnScreen(page, ".drawing path");
      assert.ok((await smallestText(page)) >= 11);
      await page.locator(".knees").tap({ force: true });
      await says(page, ".readout", /^IOPS 9.5 k/);
    },
    PHONE,
  ));
