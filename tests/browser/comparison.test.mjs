// The comparison of systems in headless Chromium. SCREENSHOTS=DIR keeps a picture of each view.
import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import { mkdirSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { after, before, test } from "node:test";
import { pathToFileURL } from "node:url";
import { PHONE, assertAllOnScreen, smallestText, useBrowser } from "./browser.mjs";

const GIB = 2 ** 30;
const BETA = "beta <b id=bold>";
const DESK = { viewport: { width: 1280, height: 900 } };
// The width of A4 within its margins.
const PAPER = { viewport: { width: 718, height: 1000 } };
const home = mkdtempSync(join(tmpdir(), "feedbench-comparison-"));
const visitAddress = useBrowser();

function feedbench(words, code = 0) {
  const ended = spawnSync(process.env.FEEDBENCH, words.split(" "), { cwd: home, encoding: "utf8" });
  assert.equal(ended.status, code, ended.stderr);
}

// A real record, on a made-up mount.
function measured(command, code) {
  const name = command.split(" ", 2).join("-");
  feedbench(`${command} --result-folder-name ${name}`, code);
  const record = JSON.parse(readFileSync(join(home, "results", name, "result.json")));
  record.hosts[0].mounts = [{ mount_point: "/mnt", source: "server:/export", filesystem: "nfs4", options: "rw" }];
  record.plan.storage.data_dirs = ["/mnt/data"];
  return { ...record, warnings: [] };
}

function save(folder, record, systemname, metrics = {}, more = {}) {
  mkdirSync(join(home, folder), { recursive: true });
  writeFileSync(join(home, folder, "result.json"), JSON.stringify({ ...record, systemname, metrics: { ...record.metrics, ...metrics }, ...more }));
}

before(() => {
  const search = measured("training search -m retinanet --data-dir null:// --duration 0.5 --max-accelerators 1");
  const checkpoint = measured("checkpointing run -m llama3-70b --data-dir null:// --scale 0.001 -p checkpoint.time_between_checkpoints=0");
  const failed = measured("training run -m unet3d --data-dir .", 2);
  const rates = (write, read) => ({ write_bytes_per_second: write * GIB, read_bytes_per_second: read * GIB, write_seconds: 0.912 / write, read_seconds: 0.912 / read });
  for (const [folder, name, fed, write, cause] of [["a", "alpha", 300, 10, "bandwidth"], ["b", BETA, 200, 15, "latency"]]) {
    const limits = [{ subject: "retinanet", cause, evidence: "Probes showed it.", advice: "Give `-p reader.read_threads=16`." }];
    const counts = { max_accelerators: fed, max_accelerators_low: fed - 4, max_accelerators_high: fed + 3, failed_at_accelerators: fed + 4 };
    save(`two/${folder}/search`, search, name, counts, { limits });
    for (const share of [0.9, 1, 1.1]) save(`two/${folder}/checkpoint${share}`, checkpoint, name, rates(write * share, (20 + write / 10) * share));
  }
  save("two/b/failed", failed, BETA);
  for (let night = 1; night <= 12; night++) {
    const started_at = `2026-03-${String(night).padStart(2, "0")}T02:00:00.000Z`;
    for (const [name, write] of [["alpha", 10 + (night % 3) / 5], ["beta", night < 9 ? 15 : 13]]) save(`nights/${name}-${night}`, checkpoint, name, rates(write, 20), { started_at });
  }
  writeFileSync(join(home, "price.yaml"), "price: 120000\ncurrency: USD\nrack_units: 4\nwatts: 1800\ncapacity: 368 TB");
  writeFileSync(join(home, "needs.yaml"), readFileSync(new URL("../../docs/examples/requirements.yaml", import.meta.url)));
  feedbench("compare two/a two/b --system price.yaml --requirements needs.yaml -o compared.html", 3);
  feedbench("report two --system price.yaml --requirements needs.yaml -o merged.html", 3);
  feedbench("report nights -o nights.html");
  feedbench("report two/b/failed -o failed.html");
});

after(() => rmSync(home, { recursive: true }));

const visit = (name, view, options, look) =>
  visitAddress(
    pathToFileURL(join(home, `${name}.html`)).href,
    async (page) => {
      if (options === PAPER) {
        await page.emulateMedia({ media: "print" });
        await page.evaluate("dispatchEvent(new Event('beforeprint'))");
      }
      if (process.env.SCREENSHOTS) await page.screenshot({ path: join(process.env.SCREENSHOTS, `${name}-${view}.png`), fullPage: true });
      assert.equal(await page.evaluate("document.documentElement.scrollWidth"), options.viewport.width);
      await look(page);
    },
    options,
  );
const texts = async (page, selector) => (await page.locator(`${selector}:visible`).allTextContents()).sort();

for (const name of ["compared", "merged"]) {
  for (const [view, options] of Object.entries({ desk: DESK, phone: PHONE, paper: PAPER })) {
    test(`the ${name} page can be decided from on a ${view}`, () =>
      visit(name, view, options, async (page) => {
        assert.equal(await page.locator("h1").first().textContent(), `alpha and ${BETA} compared`);
        assert.deepEqual(await texts(page, ".verdict"), [
          `alpha is better than ${BETA} in B200s fed by 50% (45% to 55%).`,
          `${BETA} is better than alpha in write rate by 50% (20% to 88%); no clear difference in read rate.`,
        ]);
        assert.deepEqual(await texts(page, ".winner p b"), ["15.0 GiB/s", "300"]);
        assert.equal(await page.locator(".track i:visible").count(), 6);
        const standings = (await texts(page, ".standing")).join();
        for (const part of ["Latency. Give -p reader.read_threads=16", "400 USD for each B200 fed", "8,000 USD for each GiB/s of write rate", "scaled by 0.001", "(extrapolated)"]) {
          assert.ok(standings.includes(part), part);
        }
        assert.deepEqual(await texts(page, ".outcome > b"), ["met", "not met", ...Array(4).fill("not shown")]);
        assert.equal(await page.locator("#bold").count(), 0);
        for (const selector of [".estimate b", ".track i", ".standing dd", ".outcome pre", ".brief td"]) await assertAllOnScreen(page, selector);
      }));
  }
}

test("bars and error bars stand at their figures, and labels lead to definitions", () =>
  visit("compared", "desk", DESK, async (page) => {
    const [slow, fast] = await page.locator(".decision", { hasText: "Write rate" }).locator(".track").all();
    const [unit, bar, error] = await Promise.all([slow.locator("span"), fast.locator("span"), fast.locator("i")].map((part) => part.boundingBox()));
    const inGib = (pixels) => ((10 * pixels) / unit.width).toFixed(0);
    // Three repeats that deviate by a tenth leave a factor of exp(4.303 × 0.1 / √3) = 1.28 either way.
    assert.deepEqual([bar.width, error.x - bar.x, error.x + error.width - bar.x].map(inGib), ["15", "12", "19"]);
    await page.locator(".decision").getByRole("link", { name: "B200s fed" }).click();
    assert.match(await page.textContent(":target + dd"), /^max_accelerators The largest number of accelerators/);
  }));

test("on paper no column is lost, and no cell has a letter on a line", () =>
  visit("merged", "paper", PAPER, async (page) => {
    await assertAllOnScreen(page, ".whole td");
    const cells = await page.locator(".whole td:not(:empty)").evaluateAll((all) => all.map((cell) => cell.getBoundingClientRect().width));
    assert.ok(cells.length > 100 && Math.min(...cells) >= 90, String(Math.min(...cells)));
  }));

test("a failed run is shown as failed, and enters no comparison", async () => {
  await visit("merged", "desk", DESK, async (page) => {
    await page.fill("#filter", "beta training unet3d");
    assert.match((await texts(page, ".brief tbody tr")).join(), /^beta.*unet3dfailed/);
    assert.equal(await page.locator(".decision", { hasText: "unet3d" }).count(), 0);
  });
  await visit("failed", "phone", PHONE, async (page) => {
    assert.deepEqual([await page.textContent(".badge"), await page.textContent("h1")], ["failed", "Nothing was measured."]);
    assert.match(await page.textContent("p.alert"), /datagen/);
  });
});

for (const [view, options] of Object.entries({ desk: DESK, phone: PHONE })) {
  test(`over 20 results keep the comparison, and get a trend, on a ${view}`, () =>
    visit("nights", view, options, async (page) => {
      assert.match(await page.textContent(".verdict"), /^beta is better than alpha in write rate by 4\d%/);
      assert.deepEqual([await page.locator(".brief tbody tr").count(), await page.locator(".result").count()], [24, 0]);
      const readings = await page.locator('.trends g[data-name="beta"]').first().locator("circle").evaluateAll((all) => all.map((point) => point.dataset.text));
      assert.deepEqual(readings.slice(7, 9), ["15.0 GiB/s at 2026-03-08 02:00", "13.0 GiB/s at 2026-03-09 02:00"]);
      await assertAllOnScreen(page, "svg text");
      assert.ok((await smallestText(page)) >= 11);
    }));
}
