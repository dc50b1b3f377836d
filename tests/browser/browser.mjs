// A headless Chromium, which is started before a file's tests and closed after them.
import assert from "node:assert/strict";
import { after, before } from "node:test";
import { chromium } from "playwright-core";

export const PHONE = { viewport: { width: 390, height: 800 }, hasTouch: true, isMobile: true };

export function launch() {
  const args = ["--disable-background-networking", "--disable-component-update", "--disable-sync"];
  return chromium.launch({ executablePath: process.env.CHROMIUM, args });
}

// Returns how to visit an address. A visit fails if the page logs an error, or asks for anything but itself.
export function useBrowser() {
  let browser;
  before(async () => (browser = await launch()));
  after(() => browser?.close());
  return async (url, look, options = {}) => {
    const [page, complaints] = [await browser.newPage(options), []];
    page.on("console", (message) => complaints.push(message.text()));
    page.on("pageerror", (error) => complaints.push(String(error)));
    page.on("request", (request) => request.url().startsWith(url.split("#")[0]) || complaints.push(request.url()));
    await page.goto(url);
    await look(page);
    await page.close();
    assert.deepEqual(complaints, []);
  };
}

// Fails unless there are such elements, and all lie within the width of the screen.
export async function assertAllOnScreen(page, selector) {
  const edges = await page.locator(`${selector}:visible`).evaluateAll((all) => all.map((one) => one.getBoundingClientRect()).flatMap((box) => [box.left, box.right]));
  const { width } = page.viewportSize();
  assert.ok(edges.length > 0 && edges.every((edge) => edge >= 0 && edge <= width + 0.5), `${selector} reaches ${Math.min(...edges)} to ${Math.max(...edges)} of ${width}`);
}

// The height, in pixels of the screen, of the smallest text of the charts.
export async function smallestText(page) {
  return Math.min(...(await page.locator("svg text:visible").evaluateAll((all) => all.filter((one) => !one.hasAttribute("transform")).map((one) => one.getBoundingClientRect().height))));
}
