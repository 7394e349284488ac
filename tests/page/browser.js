// Makes pages, and opens them in one browser: Chromium, or Firefox if BROWSER says so.
// STACKLENS, CHROMIUM and FIREFOX name the programs, if they are not target/debug/stacklens and those on PATH.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { after, afterEach } from "node:test";
import { fileURLToPath, pathToFileURL } from "node:url";
import { launch } from "puppeteer-core";

/** @import { KeyInput } from "puppeteer-core" */

const root = fileURLToPath(new URL("../..", import.meta.url));
export const folder = mkdtempSync(join(tmpdir(), "stacklens-page-"));

/** @param {string} name */
function onPath(name) {
  return execFileSync("sh", ["-c", `command -v ${name}`], { encoding: "utf8" }).trim();
}

const browser = await (process.env.BROWSER === "firefox"
  ? launch({ browser: "firefox", executablePath: process.env.FIREFOX ?? onPath("firefox-esr") })
  : launch({ executablePath: process.env.CHROMIUM ?? onPath("chromium"), args: ["--no-sandbox"] }));
export const page = await browser.newPage();
/** Errors and messages of the page. Its policy forbids every request, which would be one. @type {string[]} */
const complaints = [];
page.on("pageerror", (error) => void complaints.push(String(error)));
page.on("console", (message) => void complaints.push(message.text()));
let [pages, visits] = [0, 0];

afterEach(() => assert.deepEqual(complaints.splice(0), []));
after(async () => {
  await browser.close();
  rmSync(folder, { recursive: true });
});

/** @param {string[]} args */
export function stacklens(...args) {
  const program = process.env.STACKLENS ?? join(root, "target/debug/stacklens");
  return execFileSync(program, args, { cwd: root, encoding: "utf8", stdio: "pipe", maxBuffer: 1 << 26 });
}

/** @param {string} target @param {string[]} options */
export function build(target, ...options) {
  const file = join(folder, `${++pages}.html`);
  stacklens("html", target, "-o", file, ...options);
  return pathToFileURL(file).href;
}

/** Waits until the page has drawn, and has had its scroll and resize events. */
export async function settle() {
  await page.waitForSelector("#kind:not(:empty)");
  await page.evaluate(() => new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(done))));
}

/** @param {string} url @param {number[]} size */
export async function open(url, [width, height] = [1280, 720]) {
  await page.setViewport({ width, height });
  // A query makes it load anew, even if only the step differs.
  await page.goto(url.replace(/(\?\d+)?(#|$)/, `?${++visits}$2`));
  await settle();
}

/** @param {string} selector */
export function texts(selector) {
  return page.$$eval(selector, (all) => all.map((element) => element.textContent ?? ""));
}

/** The number of the event on screen. */
export async function seqOn() {
  const [position] = await texts("#position");
  return Number(position.replaceAll(",", "").match(/\d+/)?.[0]);
}

/** @param {string[]} keys */
export async function press(...keys) {
  for (const key of keys) await page.keyboard.press(/** @type {KeyInput} */ (key));
  return seqOn();
}

/** The middle of the first element that matches and has `text`. @param {string} selector @param {string} text */
export async function middleOf(selector, text = "") {
  const middle = await page.$$eval(
    selector,
    (all, text) => {
      const element = all.find((element) => element.textContent?.includes(text));
      element?.scrollIntoView({ block: "nearest" });
      const box = element?.getBoundingClientRect();
      return box && [box.x + box.width / 2, box.y + box.height / 2];
    },
    text,
  );
  assert.ok(middle, `there is no ${selector} with ${text}`);
  return /** @type {[number, number]} */ (middle);
}

/** @param {string} selector @param {string} text */
export async function click(selector, text = "") {
  await page.mouse.click(...(await middleOf(selector, text)));
  return seqOn();
}
