// How long the sweep explorer takes from a change to the next painted frame, at 40,000 points.
// After `npm ci`: FEEDBENCH=target/release/feedbench CHROMIUM=$(command -v chromium) node benches/explorer.mjs
/* global document, requestAnimationFrame */
import { mkdtempSync, rmSync, statSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { launch } from "../tests/browser/browser.mjs";
import { report, saveSweep } from "../tests/browser/sweeps.mjs";

const CHANGES = 15;
const upTo = (count) => Array.from({ length: count }, (_, place) => place + 1);
const SWEEPS = {
  "seven variables": {
    engine: ["io-uring", "userspace"], block_bytes: [512, 4096], queue_depth: upTo(10).map((power) => 2 ** power),
    cpus: upTo(10), devices: upTo(25), turbo: [false, true], stress: [false, true],
  },
  "long lines": { queue_depth: upTo(1000), cpus: upTo(40) },
};

function iops(point) {
  const host = point.cpus * (point.engine === "userspace" ? 4e6 : 7e5) * (point.turbo ? 1.2 : 1) * (point.stress ? 0.9 : 1);
  const drives = point.devices * Math.min(point.queue_depth / 70e-6, point.block_bytes > 512 ? 1.7e6 : 3.2e6);
  return 1 / Math.hypot(1 / host, 1 / drives);
}

// Runs in the page. The second frame begins once the first has been drawn.
async function timeChange(index) {
  const [metric, start] = [document.querySelector("[name=y]"), performance.now()];
  metric.selectedIndex = index;
  metric.dispatchEvent(new Event("change", { bubbles: true }));
  for (let frame = 0; frame < 2; frame++) await new Promise(requestAnimationFrame);
  return performance.now() - start;
}

const [home, browser] = [mkdtempSync(join(tmpdir(), "feedbench-explorer-")), await launch()];
try {
  for (const [name, axes] of Object.entries(SWEEPS)) {
    const folder = join(home, "sweep");
    saveSweep(folder, name, axes, iops);
    const url = report(folder);
    const [record, html] = [join(folder, "result.json"), `${folder}.html`].map((file) => (statSync(file).size / 1e6).toFixed(1));
    console.log(`${name}: record ${record} MB, page ${html} MB`);
    for (const [view, fragment] of [["first view", ""], ["all overlaid", Object.keys(axes).map((key) => `${key}=*`).join("&")]]) {
      const [page, times] = [await browser.newPage(), []];
      await page.goto(`${url}#${fragment}`);
      await page.locator("#explorer .scroll").scrollIntoViewIfNeeded();
      for (const change of upTo(CHANGES)) times.push(await page.evaluate(timeChange, change % 2));
      times.sort((a, b) => a - b);
      const [shown] = (await page.textContent(".caption")).split(".");
      console.log(`  ${view}, ${shown}: median ${times[CHANGES >> 1].toFixed(0)} ms, slowest ${times.at(-1).toFixed(0)} ms`);
      await page.close();
    }
  }
} finally {
  await browser.close();
  rmSync(home, { recursive: true });
}
