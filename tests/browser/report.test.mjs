// Real results' pages in headless Chromium. `scripts/test browser` runs it.
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { after, before, test } from "node:test";
import { pathToFileURL } from "node:url";
import { PHONE, assertAllOnScreen, smallestText, useBrowser } from "./browser.mjs";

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
const visitAddress = useBrowser();
const visit = (path, look, options) => visitAddress(pathToFileURL(join(home, path)).href, look, options);

function feedbench(words, ...more) {
  execFileSync(process.env.FEEDBENCH, [...words.split(" "), ...more], { cwd: home, stdio: "pipe" });
}

before(() => {
  for (const [name, [command]] of Object.entries(RUNS)) {
    feedbench(`${command} --data-dir null://?latency=1ms --result-folder-name ${name}`, "--systemname", name + HOSTILE);
  }
  feedbench("report results -o all.html");
});

after(() => rmSync(home, { recursive: true }));

for (const [name, [, title]] of Object.entries(RUNS)) {
  test(`the ${name} page draws its charts, keeps text as text, and fits a phone`, () =>
    visit(`results/${name}/report.html`, async (page) => {
      assert.ok((await page.locator("figure h3").allTextContents()).includes(title));
      for (const line of await page.locator(".plot g").all()) {
        const [drawn, chart] = [await line.boundingBox(), await line.locator("xpath=ancestor::div[1]").boundingBox()];
        assert.ok(drawn.width > 0 && drawn.x >= chart.x && drawn.y + drawn.height <= chart.y + chart.height);
      }
      assert.ok((await page.locator(".kicker").textContent()).includes(HOSTILE));
      assert.equal(await page.locator(".metrics td:empty").count(), 0, "a metric lacks its definition");
      await page.setViewportSize({ width: 390, height: 800 });
      assert.ok(await page.evaluate("document.documentElement.scrollWidth <= 390"));
      await assertAllOnScreen(page, "svg text");
      assert.ok((await smallestText(page)) >= 11);
    }));
}

test("the legend hides a line, and the pointer reads a point", () =>
  visit("results/checkpoint/report.html", async (page) => {
    const figure = page.locator("figure").first();
    await figure.getByRole("button", { name: "Write", exact: true }).click();
    assert.ok(await figure.locator('g[data-name="Write"]').isHidden());
    await figure.locator(".plot").hover({ position: { x: 200, y: 15 } });
    assert.match(await figure.locator("output").textContent(), /^Read: .*s at \d+$/);
  }));

test("a tap reads the point under it", () =>
  visit(
    "results/search/report.html",
    async (page) => {
      const point = page.locator("figure circle").last();
      await point.tap({ force: true });
      const read = await page.locator("output:not(:empty)").textContent();
      assert.ok(read.endsWith(await point.getAttribute("data-text")), read);
    },
    PHONE,
  ));

test("a card names its metric, and its label leads to the definition", () =>
  visit("results/checkpoint/report.html", async (page) => {
    const card = page.locator(".cards div", { hasText: "write_seconds" });
    await card.getByRole("link", { name: "Write takes" }).click();
    assert.match(await page.textContent(":target + dd"), /^write_seconds The mean time to write one checkpoint/);
  }));

test("dark follows the system and the button, the choice outlasts a reload, and paper is light", () =>
  visit(
    "results/search/report.html",
    async (page) => {
      const isLight = async () => (await page.evaluate("getComputedStyle(document.body).backgroundColor")) === "rgb(255, 255, 255)";
      assert.ok(!(await isLight()));
      await page.click("#theme");
      assert.ok(await isLight());
      await page.reload();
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
    await page.click("#columns summary");
    const table = page.locator(".whole", { hasText: "Accelerator Type" });
    const firstRow = () => table.locator("tbody tr").first().textContent();
    for (const kind of ["search<", "training<"]) {
      await table.getByRole("button", { name: "# Simulated Accelerators" }).click();
      assert.ok((await firstRow()).startsWith(kind));
    }
    for (const words of ["llama3-70b", "TRAINING  search<"]) {
      await page.fill("#filter", words);
      assert.equal(await page.locator(".brief tbody tr:visible").count(), 1);
      assert.equal(await page.locator(".results:visible").count(), 2);
    }
  }));
