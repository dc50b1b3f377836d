// Real results' pages in headless Chromium. `scripts/test browser` runs it.
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { after, before, test } from "node:test";
import { pathToFileURL } from "node:url";
import { chromium } from "playwright-core";

const HOSTILE = `</title><script>throw 1</script><img src="http://127.0.0.1:9/x">"'`;
const RUNS = {
  training: ["training run -m retinanet -p dataset.num_files_train=480 train.epochs=2", "Accelerator utilization over time"],
  search: ["training search -m retinanet --duration 0.6 --max-accelerators 8", "The search"],
  checkpoint: [
    "checkpointing run -m llama3-70b --scale 0.01 --num-checkpoints-write 2 --num-checkpoints-read 2 -p checkpoint.time_between_checkpoints=0.2",
    "Checkpoint time of each rank",
  ],
  kvcache: ["kvcache run --scale 0.001 --trials 1 --duration 1 --gpu-mem-gb 4m --option 1,2", "Cache tiers"],
  vectors: ["vectordb run --num-vectors 1000 --dimension 64 --search-list 10,40 --duration 0.5", "Queries against recall"],
};
const home = mkdtempSync(join(tmpdir(), "feedbench-browser-"));
let browser;

function feedbench(words, ...more) {
  execFileSync(process.env.FEEDBENCH, [...words.split(" "), ...more], { cwd: home, stdio: "pipe" });
}

before(async () => {
  for (const [name, [command]] of Object.entries(RUNS)) {
    feedbench(`${command} --data-dir null://?latency=1ms --result-folder-name ${name}`, "--systemname", name + HOSTILE);
  }
  feedbench("report results -o all.html");
  const args = ["--disable-background-networking", "--disable-component-update", "--disable-sync"];
  browser = await chromium.launch({ executablePath: process.env.CHROMIUM, args });
});

after(async () => {
  await browser?.close();
  rmSync(home, { recursive: true });
});

// Fails if the page logs an error, or asks for anything but itself.
async function visit(path, look, options = {}) {
  const [page, url, complaints] = [await browser.newPage(options), pathToFileURL(join(home, path)).href, []];
  page.on("console", (message) => complaints.push(message.text()));
  page.on("pageerror", (error) => complaints.push(String(error)));
  page.on("request", (request) => request.url() === url || complaints.push(request.url()));
  await page.goto(url);
  await look(page);
  await page.close();
  assert.deepEqual(complaints, []);
}

for (const [name, [, title]] of Object.entries(RUNS)) {
  test(`the ${name} page draws its charts, keeps text as text, and fits a phone`, () =>
    visit(`results/${name}/report.html`, async (page) => {
      assert.ok((await page.locator("figure h3").allTextContents()).includes(title));
      for (const line of await page.locator("svg g").all()) {
        const [drawn, chart] = [await line.boundingBox(), await line.locator("..").boundingBox()];
        assert.ok(drawn.width > 0 && drawn.x >= chart.x && drawn.y + drawn.height <= chart.y + chart.height);
      }
      assert.ok((await page.locator(".kicker").textContent()).includes(HOSTILE));
      assert.equal(await page.locator(".metrics td:empty").count(), 0, "a metric lacks its definition");
      await page.setViewportSize({ width: 390, height: 800 });
      assert.ok(await page.evaluate("document.documentElement.scrollWidth <= 390"));
    }));
}

test("the legend hides a line, and the pointer reads a point", () =>
  visit("results/checkpoint/report.html", async (page) => {
    const figure = page.locator("figure").first();
    await figure.getByRole("button", { name: "Write", exact: true }).click();
    assert.ok(await figure.locator('g[data-name="Write"]').isHidden());
    await figure.locator("svg").hover({ position: { x: 200, y: 5 } });
    assert.match(await figure.locator("output").textContent(), /^Read: .*s at \d+$/);
  }));

test("dark follows the system and the button, and paper is light", () =>
  visit(
    "results/search/report.html",
    async (page) => {
      const isLight = async () => (await page.evaluate("getComputedStyle(document.body).backgroundColor")) === "rgb(255, 255, 255)";
      assert.ok(!(await isLight()));
      await page.click("#theme");
      assert.ok(await isLight());
      await page.click("#theme");
      assert.ok(!(await isLight()));
      await page.emulateMedia({ media: "print" });
      assert.ok(await isLight());
    },
    { colorScheme: "dark" },
  ));

test("charts need no script", () =>
  visit("results/search/report.html", async (page) => assert.ok(await page.locator("circle").first().isVisible()), { javaScriptEnabled: false }));

test("the merged table sorts and filters", () =>
  visit("all.html", async (page) => {
    const table = page.locator(".sheet", { hasText: "Accelerator Type" });
    const firstRow = () => table.locator("tbody tr").first().textContent();
    for (const kind of ["search<", "training<"]) {
      await table.getByRole("button", { name: "# Simulated Accelerators" }).click();
      assert.ok((await firstRow()).startsWith(kind));
    }
    await page.fill("#filter", "llama3-70b");
    assert.equal(await page.locator(".sheet tbody tr:visible").count(), 1);
  }));
